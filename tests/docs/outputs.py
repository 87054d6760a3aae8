"""Hold the output that a page shows against what its example printed.

A page may leave lines out, and write `...` for a part of one. What it does show must have been
printed, in that order. Spacing and the rules of tables do not count. Words and whole numbers must
be equal. A decimal may be off by 2% or by one in its last place, since processors differ.
"""

import re

_TOKEN = re.compile(r"(?P<number>(?<![\w.])-?\d+(?:\.\d+)?(?:e-?\d+)?)|\w+|[^\s─]")


def first_not_printed(shown, printed, within=0.0):
    """Return the first line that was not printed, or None. Any number may be off by `within`."""
    rest = list(_TOKEN.finditer(printed))
    for line in shown.splitlines():
        for piece in line.split("..."):
            wanted = list(_TOKEN.finditer(piece))
            for start in range(len(rest) - len(wanted) + 1):
                if all(_agree(token, rest[start + i], within) for i, token in enumerate(wanted)):
                    rest = rest[start + len(wanted) :]
                    break
            else:
                return line
    return None


def _agree(shown, printed, within):
    if not (shown["number"] and printed["number"]):
        return shown[0] == printed[0]
    value = float(shown[0])
    if decimals := shown[0].partition(".")[2]:
        within = max(within, 0.02 * abs(value), 1.001 * 10.0 ** -len(decimals))
    return abs(float(printed[0]) - value) <= within
