"""`Lanes`: one float32 for each of 16 questions, as a value that kernels compute with.

Arithmetic on it compiles to the processor's vector instructions, so an update can be written for
one question and runs for sixteen. No lane's result depends on another lane. The functions here
exist only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

LANES = 16


class Mask(Protocol):
    """A truth value per lane."""

    def __and__(self, other: "Mask | bool") -> "Mask": ...
    def __or__(self, other: "Mask | bool") -> "Mask": ...
    def __invert__(self) -> "Mask": ...


class Lanes(Protocol):
    """A number per lane. A plain number stands for the same in every lane."""

    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __radd__(self, other: float) -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __rsub__(self, other: float) -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __rmul__(self, other: float) -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...
    def __rtruediv__(self, other: float) -> "Lanes": ...
    def __neg__(self) -> "Lanes": ...
    def __lt__(self, other: "Lanes | float") -> Mask: ...
    def __le__(self, other: "Lanes | float") -> Mask: ...
    def __gt__(self, other: "Lanes | float") -> Mask: ...
    def __ge__(self, other: "Lanes | float") -> Mask: ...
    def __eq__(self, other: "Lanes | float") -> Mask: ...  # type: ignore[override]
    def __ne__(self, other: "Lanes | float") -> Mask: ...  # type: ignore[override]


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.llvm = ir.VectorType(element, LANES)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


LANES_TYPE = _Vector("Lanes", ir.FloatType())
MASK_TYPE = _Vector("Mask", ir.IntType(1))
INDICES = ir.VectorType(ir.IntType(32), LANES)


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a kernel function from `emit(builder, *arguments)`, which writes its LLVM code.

    Arguments are converted to the numba types `parameters`; a plain value fills all lanes.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = zip(values, signature.args, parameters, strict=True)
            value = emit(builder, *(context.cast(builder, *each) for each in given))
            return context.get_dummy_value() if result is types.void else value

        # numba reads the number of arguments from the typing function's own signature.
        typers: list[Callable[..., Any]] = [
            lambda _: (result(), generate),
            lambda _, a: (result(a), generate),
            lambda _, a, b: (result(a, b), generate),
            lambda _, a, b, c: (result(a, b, c), generate),
        ]
        return intrinsic(typers[len(parameters)])

    return decorate


@lower_cast(types.Number, _Vector)  # type: ignore[untyped-decorator]
@lower_cast(types.Boolean, _Vector)  # type: ignore[untyped-decorator]
def _cast(context: Any, builder: Any, source: Any, target: _Vector, value: Any) -> Any:
    element = types.float32 if target == LANES_TYPE else types.boolean
    return fill(builder, context.cast(builder, value, source, element))


def fill(builder: Any, scalar: Any) -> Any:
    """Emit a vector with one value in every lane."""
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INDICES([0] * LANES))


def call_llvm(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _operator(operation: Any, result: _Vector, operand: _Vector, emit: Callable[..., Any]) -> None:
    """Teach numba a binary operator, between two vectors or a vector and a plain value."""

    @type_callable(operation)  # type: ignore[untyped-decorator]
    def infer(_: Any) -> Any:
        return lambda a, b: result if operand in (a, b) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *each, operand) for each in given))

    for plain in (types.Number, types.Boolean):
        lower_builtin(operation, _Vector, plain)(generate)
        lower_builtin(operation, plain, _Vector)(generate)
    lower_builtin(operation, _Vector, _Vector)(generate)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    """As in Python, only != holds for NaN."""
    name = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return lambda builder, a, b: getattr(builder, name)(sign, a, b)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _form in (_name, f"i{_name}"):
        _operator(getattr(operator, _form), LANES_TYPE, LANES_TYPE, _arithmetic(_code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _operator(getattr(operator, _name), MASK_TYPE, LANES_TYPE, _comparison(_code))
for _operation in (operator.and_, operator.iand):
    _operator(_operation, MASK_TYPE, MASK_TYPE, lambda builder, a, b: builder.and_(a, b))
for _operation in (operator.or_, operator.ior):
    _operator(_operation, MASK_TYPE, MASK_TYPE, lambda builder, a, b: builder.or_(a, b))


def _unary(operation: Any, operand: _Vector, name: str) -> None:
    type_callable(operation)(lambda _: lambda a: operand if a == operand else None)
    lower_builtin(operation, _Vector)(lambda _, builder, __, a: getattr(builder, name)(*a))


_unary(operator.neg, LANES_TYPE, "fneg")
_unary(operator.invert, MASK_TYPE, "not_")


def _function(name: str, arguments: int = 1) -> Any:
    return instruction(LANES_TYPE, *[LANES_TYPE] * arguments)(
        lambda builder, *a: call_llvm(builder, f"llvm.{name}.v{LANES}f32", LANES_TYPE.llvm, *a)
    )


def _first_unless(sign: str) -> Any:
    return instruction(LANES_TYPE, LANES_TYPE, LANES_TYPE)(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)
    )


Number = Lanes | float

sqrt: Callable[[Number], Lanes] = _function("sqrt")
absolute: Callable[[Lanes], Lanes] = _function("fabs")
power: Callable[[Lanes, float], Lanes] = _function("pow", 2)
# Where either is NaN these give their first argument.
minimum: Callable[[Number, Number], Lanes] = _first_unless("<")
maximum: Callable[[Number, Number], Lanes] = _first_unless(">")

splat: Callable[[float], Lanes] = instruction(LANES_TYPE, LANES_TYPE)(lambda _, a: a)
where: Callable[[Mask | bool, Number, Number], Lanes] = instruction(
    LANES_TYPE, MASK_TYPE, LANES_TYPE, LANES_TYPE
)(lambda builder, mask, a, b: builder.select(mask, a, b))
lane: Callable[[Lanes, int], float] = instruction(types.float32, LANES_TYPE, types.int64)(
    lambda builder, a, index: builder.extract_element(a, index)
)

# A mask as an integer, with lane i in bit i, and back.
bits: Callable[[Mask], int] = instruction(types.int64, MASK_TYPE)(
    lambda builder, mask: builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))
)
from_bits: Callable[[int], Mask] = instruction(MASK_TYPE, types.uint16)(
    lambda builder, word: builder.bitcast(word, MASK_TYPE.llvm)
)
