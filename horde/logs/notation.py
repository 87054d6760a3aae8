"""Numbers as people write them: `1.234,5`, `−3`, `55.1 °C`, and `unavailable` in place of one."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.logs.recording import Recording, Rows
from horde.schema import checks
from hordeclient.resampling.framing import EMPTY

Floats = NDArray[np.float64]

# What loggers, historians and spreadsheets write in place of a reading. Any other word among
# numbers is missing too, but these do not make a column one of text, however many they are.
STATUS = r"(?i:unavailable|unknown|bad( \w+)?|err(or)?|invalid|offline|no ?data|missing|ovf"
STATUS += r"|i/o timeout|comm fail|over(flow|load| ?range)?|[-*?–—]+|#\S*|-?1[.,]#\w+)"

_OTHER = {".": ",", ",": "."}
_GAPS = "'’ \xa0\u2009\u202f"  # Between thousands, whichever the decimal mark is.
_SYMBOL = r"[a-zA-Z%/]|[^\x00-\x7f]"
_UNIT = rf"(?:deg |° )?(?:{_SYMBOL})(?:{_SYMBOL}|[23^]|-1)*"
_PREFIXES = {"": 1, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2}
_PREFIXES |= {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_UNCLEAR = r"[^\d.,]*[1-9]\d{0,2}[.,]\d{3}([^\d.,eE].*)?"
_BATCHES_SEARCHED = 16


class Ambiguous(InvalidInput):
    """A column can be read in two ways, and only its user knows which is meant."""


def matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    found = pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def is_text(cells: pa.Array) -> bool:
    return isinstance(cells, pa.StringArray | pa.LargeStringArray)


def trimmed(cells: pa.Array, words: Iterable[str] = ()) -> pa.Array:
    """Return text without padding, and null where it is empty or one of these words."""
    text = pc.utf8_trim_whitespace(cells)
    empty = pa.array([*EMPTY, *(word.strip().lower() for word in words)], text.type)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), empty), None, text)


def plain_numbers(cells: pa.Array, mark: str = ".") -> Floats | None:
    """Return the numbers, quickly, if no cell holds anything more."""
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        if pc.min(pc.binary_length(cells)).as_py() == 0:
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    return None


def _pattern(mark: str) -> str:
    groups = rf"(?:[{_OTHER[mark]}{_GAPS}]\d{{3}})+" + r"|(?:,\d\d)+,\d{3}" * (mark == ".")
    digits = rf"(?:[1-9]\d{{0,2}}(?:{groups})|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    number = rf"(?:{digits})(?:[eE][-+−]?\d+)?|(?i:inf|infinity)"
    return rf"[$€£]?(?P<sign>[-+−–]?)[$€£]? ?(?P<number>{number})[\s{_GAPS}]*(?P<unit>{_UNIT})?"


def quantities(text: pa.Array, mark: str, unit: str = "") -> tuple[Floats, str]:
    """Return each cell's number, or NaN, in this unit or else the commonest, and that unit."""
    for old, new in (("(?i)true", "1"), ("(?i)false", "0"), (r"\((.*\d)\)|(.*\d)-", r"-\1\2")):
        text = pc.replace_substring_regex(text, f"^(?:{old})$", new)
    signs, digits, units = pc.extract_regex(text, f"^{_pattern(mark)}$").flatten()
    for old, new in ((f"[{_OTHER[mark]}{_GAPS}]", ""), (",", "."), ("−", "-")):
        digits = pc.replace_substring_regex(digits, old, new)
    values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
    written = units.fill_null("").dictionary_encode()
    names, codes = written.dictionary.to_pylist(), written.indices.to_numpy()
    counts = zip(np.bincount(codes).tolist(), names, strict=True)
    usual = (each for each in counts if each[1] and 10 * each[0] > len(units) - units.null_count)
    unit = unit or max(usual, default=(0, ""))[1]  # A rare one is more likely a slip.
    scales = np.array([_scale(name, unit) for name in names])[codes]
    with np.errstate(over="ignore"):
        return np.where(matches(signs, "[-−–]"), -values, values) * scales, unit


def _scale(written: str, unit: str) -> float:
    """Dashboards write 950 W and then 1.2 kW. NaN is for units that differ by more than that."""
    for prefix, size in _PREFIXES.items():
        for own, own_size in _PREFIXES.items():
            base = written.removeprefix(prefix)
            is_metric = base or {prefix, own} <= {"", "k", "M"}
            if is_metric and (prefix + base, own + base) == (written, unit):
                return size / own_size
    return 1 if written.lower() in ("", unit.lower()) else math.nan


def read_numbers(
    rows: Rows, name: str, cells: pa.Array, owners: NDArray[np.int64], words: Sequence[str]
) -> Floats:
    """Read a column's cells of text, which lie in the rows `owners`. `words` are no readings."""
    table = rows.table
    mark = table.marks.get(name) or _decimal_mark(rows, name, cells, owners)
    if (values := plain_numbers(cells, mark)) is not None:
        return values
    text = trimmed(cells, words)
    values, unit = quantities(text, mark, table.units.get(name, ""))
    if unit:
        table.units[name] = unit
    odd = np.flatnonzero(np.isnan(values) & text.is_valid().to_numpy(zero_copy_only=False))
    problem = f"is not a number like the others, with the decimal mark {mark!r}"
    problem += f" and the unit {unit!r}" * bool(unit)
    problem += "; correct it, or give it as --missing (log.missing) if it stands for no reading"
    unread = dict(zip(owners[odd].tolist(), text.take(odd).to_pylist(), strict=True))
    pass_over(rows, name, unread, len(text) - text.null_count, problem)
    return values


def pass_over(rows: Rows, name: str, unread: dict[int, str], filled: int, problem: str) -> None:
    """Note cells as missing. Words may be many, but not cells that seem to hold a reading."""
    garbled = [
        row
        for row, cell in unread.items()
        if re.match(r"\W*\d", cell) and not re.fullmatch(STATUS, cell)
    ]
    if len(garbled) > max(filled / 10, 3):
        raise rows.error(garbled[0], name, f"{checks.shown(unread[garbled[0]])} {problem}")
    rows.unread |= unread.keys()
    rows.table.tally(
        "took these for missing readings",
        rows.unit,
        [rows.places[row] for row in unread],
        [f"{checks.shown(cell)} in {name}" for cell in dict.fromkeys(unread.values())],
    )


def _decimal_mark(rows: Rows, name: str, cells: pa.Array, owners: NDArray[np.int64]) -> str:
    """Settle a column's mark by its own cells or, if they are all like 1,234, by the file's."""
    table = rows.table
    if not pc.any(pc.match_substring_regex(cells, r"[.,]\d")).as_py():
        return table.decimal or "."
    text = pc.utf8_trim_whitespace(cells)
    if plain_numbers(text) is not None and _commoner_mark([text[:32]]) == ".":
        table.marks[name] = "."  # No other cell can vote for a comma.
        return "."
    mark = _commoner_mark([text])
    unclear = [] if mark else np.flatnonzero(matches(text, _UNCLEAR)).tolist()
    if unclear:
        cell = text[unclear[0]].as_py()
        seen = "," if "," in cell else "."
        # With three decimals always written, 987 would be 987,000.
        hundreds = pc.unique(text.filter(matches(text, r"-?[1-9]\d\d(\D*[^\d.,])?")))
        is_grouped = len(hundreds) >= 3 and len(unclear) >= 3
        mark = table.decimal or (_OTHER[seen] if is_grouped else _mark_of_file(table))
        if mark is None and seen == ",":
            problem = f"{checks.shown(cell)} may have a decimal comma or one between thousands"
            fix = "give the decimal mark as --decimal (log.decimal)"
            raise Ambiguous(str(rows.error(owners[unclear[0]], name, f"{problem}; {fix}")))
        if mark == _OTHER[seen] and not table.decimal:
            table.note(f"in {name}, took the {seen!r} of {checks.shown(cell)} to mark thousands")
    if mark or unclear:
        table.marks[name] = mark or "."
    return mark or "."


def _mark_of_file(table: Recording) -> str | None:
    if None not in table.marks:
        batches = islice(table.rows(table.names), _BATCHES_SEARCHED)
        marks = (_commoner_mark(filter(is_text, rows.columns.values())) for rows in batches)
        table.marks[None] = next(filter(None, marks), None)
    return table.marks[None]


def _commoner_mark(columns: Iterable[pa.Array]) -> str | None:
    """Count the cells that can be read with one mark only, as 1,5 and 1.234.567 can."""
    votes: Counter[str] = Counter()
    for text in columns:
        points, commas = (matches(text, _pattern(mark)) for mark in ".,")
        votes += {".": (points & ~commas).sum(), ",": (commas & ~points).sum()}
    return max(votes, key=votes.__getitem__, default=None)
