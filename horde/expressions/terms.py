"""Terms: expressions after parsing, as small immutable trees that are equal if they mean the same.

A term names its sensors and holds no addresses, so it outlives changes to the rest of the spec.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from horde.errors import InvalidInput
from horde.expressions import arithmetic

MAX_DEPTH = 100
MAX_BYTES = 32 << 20
NODE_BYTES = 256  # About what one operation takes in the graph, apart from its numbers.

# What a term depends on, anywhere inside it.
HISTORY = 1
CHOICE = 2
PRED = 4
PRED_NOW = 8  # A pred() that is not under a prev().


class Term(NamedTuple):
    """An operation on `size` numbers at once. Operands of size 1 are broadcast."""

    op: str
    args: tuple["Term", ...] = ()
    value: Any = None
    size: int = 1
    flags: int = 0
    depth: int = 0
    bytes: int = 0  # Memory needed to evaluate it, were nothing shared.

    @property
    def constant(self) -> float | None:
        return self.value if self.op == "const" else None

    @property
    def text(self) -> str:
        """A spelling that is the same in every process and every version."""
        return f"{self.op}:{self.size}:{self.value!r}({','.join(arg.text for arg in self.args)})"


class TermError(InvalidInput):
    """A term cannot be built. The parser adds the field and the expression to the message."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def constant(value: float) -> Term:
    return Term("const", value=float(value) + 0.0)  # Adding 0.0 turns -0.0 into 0.0.


ZERO, ONE = constant(0), constant(1)
TERMINAL = Term("terminal")
ACTION, DT, THE_CHOICE = Term("action"), Term("dt"), Term("choice", flags=CHOICE)


def sensor(name: str, size: int) -> Term:
    return Term("sensor", value=(name, 0), size=size)


def taken(part: int) -> Term:
    """Return a part of the continuous action that led to the frame."""
    return Term("taken", value=part)


def supposed(part: int) -> Term:
    """Return a part of the action that is supposed to follow the frame; as a rule it is missing."""
    return Term("supposed", value=part)


def chosen(part: int) -> Term:
    """Return a part of the action whose value is wanted; see `spec.steering`."""
    return Term("chosen", value=part, flags=CHOICE)


def prediction(question: str, action: int) -> Term:
    return Term("pred", value=(question, action), flags=PRED | PRED_NOW, bytes=NODE_BYTES)


def _node(op: str, args: Sequence[Term], size: int, value: Any = None, history: int = 0) -> Term:
    flags = HISTORY if history else 0
    depth, needed = 0, NODE_BYTES + 8 * (size + history)
    for arg in args:
        flags |= arg.flags
        depth = max(depth, arg.depth)
        needed += arg.bytes
    if depth >= MAX_DEPTH:
        raise too_deep()
    if needed > MAX_BYTES:
        raise TermError(
            f"it needs more than the limit of {MAX_BYTES >> 20} MiB; "
            "use smaller arrays or a shorter history"
        )
    return Term(op, tuple(args), value, size, flags, depth + 1, needed)


def too_deep() -> TermError:
    return TermError(
        f"it is nested more than {MAX_DEPTH} deep; a long sum can be written sum([a, b, ...])"
    )


def _common_size(args: Sequence[Term]) -> int:
    sizes = {arg.size for arg in args} - {1}
    if len(sizes) > 1:
        lengths = " and ".join(map(str, sorted(sizes)))
        raise TermError(f"arrays of {lengths} values cannot be combined; slice them to one length")
    return sizes.pop() if sizes else 1


def operation(op: str, *args: Term) -> Term:
    """Return one of `arithmetic.OPERATIONS`, element by element, folded if it is constant."""
    if any(arg.op != "const" for arg in args):
        return _node(op, args, _common_size(args))
    operands: Any = np.array([*(arg.value for arg in args), 0.0, 0.0][:3])
    with np.errstate(all="ignore"):
        result = arithmetic.apply(arithmetic.CODES[op], *operands)
    if not np.isfinite(result):
        raise TermError(f"a constant in it comes to {result}; it must be a finite number")
    return constant(result)


def with_args(term: Term, args: Sequence[Term]) -> Term:
    """Return the same operation on other operands, of the same sizes."""
    flags = reduce(or_, (arg.flags for arg in args), term.flags)
    return term._replace(args=tuple(args), flags=flags & ~PRED_NOW if term.op == "prev" else flags)


def reduction(op: str, arg: Term) -> Term:
    return _node(op, (arg,), 1)


def joined(args: Sequence[Term], op: str = "join") -> Term:
    """Combine terms pairwise, in a balanced tree: into one array, or by the given operation."""
    if len(args) == 1:
        return args[0]
    half = len(args) // 2
    left, right = joined(args[:half], op), joined(args[half:], op)
    if op == "join":
        return _node(op, (left, right), left.size + right.size)
    return operation(op, left, right)


def sliced(arg: Term, start: int, size: int) -> Term:
    if size == arg.size:
        return arg
    if arg.op == "sensor":
        name, offset = arg.value
        return Term("sensor", value=(name, offset + start), size=size)
    return _node("slice", (arg,), size, start)


def strided(arg: Term, chosen: range) -> Term:
    return _node("stride", (arg,), len(chosen), (chosen.start, chosen.step))


def previous(arg: Term, frames: int) -> Term:
    if frames == 0:
        return arg
    term = _node("prev", (arg,), arg.size, frames, history=frames * arg.size)
    return term._replace(flags=term.flags & ~PRED_NOW)


def smoothed(arg: Term, rate: Term) -> Term:
    size = _common_size((arg, rate))
    return _node("ema", (arg, rate), size, history=size)


def predictions(terms: Iterable[Term], flag: int = PRED) -> Iterator[tuple[str, int]]:
    """Yield (question, action or -1) for each pred(); with `PRED_NOW`, those outside prev()."""
    for term in terms:
        if term.op == "pred":
            yield term.value
        elif term.flags & flag:
            yield from predictions(term.args, flag)


def sensors(terms: Iterable[Term]) -> Iterator[str]:
    """Yield the name of each sensor that is read, as often as it is."""
    return (name for name, _ in readings(terms))


def readings(terms: Iterable[Term]) -> Iterator[tuple[str, int]]:
    """As `sensors`, each with the first of its elements that is read."""
    for term in terms:
        if term.op == "sensor":
            yield term.value
        else:
            yield from readings(term.args)


def plausible(x: Term, span: tuple[float, float] | None) -> Term:
    """Return x, but missing where it is a glitch, by its range if it has one."""
    return _node("plausible", (x, *map(constant, span or (0, 0))), x.size, history=4 * x.size)


# Operations whose result is no larger for a wild operand.
_BOUNDED = ("eq", "ne", "lt", "le", "gt", "ge", "not", "missing", "argmin", "argmax")


def guarded(term: Term, ranges: Mapping[str, tuple[float, float] | None]) -> Term:
    """Return the term with each sensor whose size can reach its result made `plausible`."""
    if term.op == "sensor":
        return plausible(term, ranges[term.value[0]])
    if not term.args or term.op in _BOUNDED:
        return term
    return with_args(term, [guarded(arg, ranges) for arg in term.args])


def reads_part(term: Term) -> bool:
    """Tell whether it reads a part of `choice`."""
    return term.op == "chosen" or (bool(term.flags & CHOICE) and any(map(reads_part, term.args)))
