"""What each operation does to single numbers. NaN stands for a missing value.

`apply` runs as it is to fold constants, and compiled to evaluate frames, so the two agree.
"""

import numpy as np

OPERATIONS = (
    *("add", "sub", "mul", "div", "floordiv", "mod", "pow", "neg"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "if", "missing"),
    *("bitand", "bitor", "shift", "lesser", "greater"),
    *("abs", "floor", "sqrt", "exp", "log", "sin", "cos", "tanh", "atan2"),
)
(
    ADD, SUB, MUL, DIV, FLOORDIV, MOD, POW, NEG,
    EQ, NE, LT, LE, GT, GE, AND, OR, NOT, IF, MISSING,
    BITAND, BITOR, SHIFT, LESSER, GREATER,
    ABS, FLOOR, SQRT, EXP, LOG, SIN, COS, TANH, ATAN2,
) = range(len(OPERATIONS))  # fmt: skip

CODES = {name: code for code, name in enumerate(OPERATIONS)}


def apply(code: int, a: float, b: float, c: float) -> float:
    """Return operation `code` of up to three operands. Unused operands must not be NaN."""
    if code == MISSING:
        return 1.0 if a != a else 0.0
    if a != a:
        return np.nan
    # A missing value does not spread through a branch that is not taken.
    if code == IF:
        return b if a != 0 else c
    if code == AND:
        return b if a != 0 else a
    if code == OR:
        return a if a != 0 else b
    if b != b:
        return np.nan
    if code == ADD:
        return a + b
    if code == SUB:
        return a - b
    if code == MUL:
        return a * b
    if code == DIV:
        return a / b
    if code == FLOORDIV:
        return a // b
    if code == MOD:
        return a % b
    if code == POW:
        return float(a**b)
    if code == NEG:
        return -a
    if code == EQ:
        return 1.0 if a == b else 0.0
    if code == NE:
        return 1.0 if a != b else 0.0
    if code == LT:
        return 1.0 if a < b else 0.0
    if code == LE:
        return 1.0 if a <= b else 0.0
    if code == GT:
        return 1.0 if a > b else 0.0
    if code == GE:
        return 1.0 if a >= b else 0.0
    if code == NOT:
        return 1.0 if a == 0 else 0.0
    if code == LESSER:
        return a if a < b else b
    if code == GREATER:
        return a if a > b else b
    if code == ABS:
        return abs(a)
    if code == FLOOR:
        return float(np.floor(a))
    if code == SQRT:
        return float(np.sqrt(a))
    if code == EXP:
        return float(np.exp(a))
    if code == LOG:
        return float(np.log(a))
    if code == SIN:
        return float(np.sin(a))
    if code == COS:
        return float(np.cos(a))
    if code == TANH:
        return float(np.tanh(a))
    if code == ATAN2:
        return float(np.arctan2(a, b))
    # Only whole numbers have bits.
    if not (abs(a) < 2.0**63 and abs(b) < 2.0**63 and a == np.floor(a) and b == np.floor(b)):
        return np.nan
    if code == BITAND:
        return float(int(a) & int(b))
    if code == BITOR:
        return float(int(a) | int(b))
    return float(int(a) >> int(b if b < 63 else 63.0)) if b >= 0 else np.nan
