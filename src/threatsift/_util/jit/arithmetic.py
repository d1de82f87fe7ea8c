"""Numba's arithmetic, in Python. Where a result would depend on more than is known here, the operation raises.

An `int` stands for a signed integer, and a `float` for a double. Integers widen to 64 bits before any operation.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np

_LEAST, _MOST, _ALL_BITS = -(1 << 63), (1 << 63) - 1, (1 << 64) - 1

Cast = Callable[[Any], Any]
Operation = Callable[[Any, Any], Any]


class Unsigned(int):
    __slots__ = ()


class Single(float):
    __slots__ = ()


def kind_of(dtype: np.dtype[Any]) -> type:
    return Single if dtype.char == "f" else {"b": bool, "i": int, "u": Unsigned, "f": float}[dtype.kind]


@cache
def cast_to(dtype: np.dtype[Any]) -> Cast:
    kind = kind_of(dtype)
    if dtype.kind not in "iu":
        return (lambda value: Single(np.float32(value))) if kind is Single else kind
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def cast(value: Any) -> Any:
        if least <= value <= most:
            return value if type(value) is kind else kind(value)
        # An integer wraps around to fit. A float raises, because processors differ in what they make of it.
        return kind((value - least & most - least) + least)

    return cast


_signed, _unsigned, _single = (cast_to(np.dtype(name)) for name in ("i8", "u8", "f4"))
_WHOLE = int, Unsigned, bool
# What each pair of operands gives. An unsigned integer and a single are missing, because there its width decides.
_INTEGERS: dict[tuple[type, type], Cast] = dict.fromkeys(product(_WHOLE, _WHOLE), _signed)
_INTEGERS[Unsigned, Unsigned] = _unsigned
_FLOATS: dict[tuple[type, type], Cast] = {
    pair: cast
    for kind, others, cast in (
        (float, (*_WHOLE, float, Single), float),
        (Single, (int,), float),
        (Single, (Single, bool), _single),
    )
    for other in others
    for pair in ((kind, other), (other, kind))
}
_NUMBERS = _INTEGERS | _FLOATS
_BITS = _INTEGERS | {(bool, bool): bool}


def _exact(operation: Operation, casts: dict[tuple[type, type], Cast]) -> Operation:
    """For operations whose low bits do not depend on the operands' signs."""

    def exact(left: Any, right: Any) -> Any:
        result, kind = operation(left, right), type(left)
        # The two usual cases, which the table gives more slowly.
        if kind is Unsigned and type(right) is Unsigned:
            if result < 0:
                raise OverflowError("a variable that is unsigned only on some paths is signed, and would not wrap")
            return Unsigned(result & _ALL_BITS)
        if kind is not bool and type(result) is int and _LEAST <= result <= _MOST:
            return result
        return casts[kind, type(right)](result)

    return exact


def _converted(operation: Operation, casts: dict[tuple[type, type], Cast], left: Any, right: Any) -> Any:
    cast = casts[type(left), type(right)]
    return cast(operation(cast(left), cast(right)))


def _shift(operation: Operation) -> Operation:
    def shift(value: Any, bits: Any) -> Any:
        if bits >= 64:
            raise OverflowError("processors differ in shifts of 64 bits or more")
        result = operation(value, bits)
        if type(value) is Unsigned:
            return Unsigned(result & _ALL_BITS)
        return result if _LEAST <= result <= _MOST else _signed(result)

    return shift


def _power(value: Any, exponent: Any) -> Any:
    if exponent != 2 and not type(value) is type(exponent) is int:
        raise NotImplementedError("powers of floats are rounded in many ways")
    return _NUMBERS[type(value), type(value)](value * value if exponent == 2 else value**exponent)


def _invert(value: Any) -> Any:
    if type(value) is Unsigned and value < 1 << 32:
        raise NotImplementedError("the result depends on the integer's width")
    return not value if type(value) is bool else _INTEGERS[type(value), type(value)](~value)


def _extreme(choose: Operation) -> Callable[..., Any]:
    of_two = partial(_converted, choose, _FLOATS | _BITS)

    def extreme(first: Any, second: Any, *rest: Any) -> Any:
        if type(first) is type(second) and not rest:
            return choose(first, second)
        return reduce(of_two, (first, second, *rest))

    return extreme


_subtract = _exact(operator.sub, _NUMBERS)
# By the name of the operator in Python's syntax tree.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _exact(operator.add, _NUMBERS),
    "Sub": _subtract,
    "Mult": _exact(operator.mul, _NUMBERS),
    "Div": partial(_converted, operator.truediv, dict.fromkeys(_INTEGERS, float) | _FLOATS),
    "FloorDiv": partial(_converted, operator.floordiv, _INTEGERS),
    "Mod": partial(_converted, operator.mod, _INTEGERS),
    "Pow": _power,
    "LShift": _shift(operator.lshift),
    "RShift": _shift(operator.rshift),
    "BitAnd": _exact(operator.and_, _BITS),
    "BitOr": _exact(operator.or_, _BITS),
    "BitXor": _exact(operator.xor, _BITS),
    "USub": lambda value: -value if type(value) is float else _subtract(type(value)(0), value),
    "Invert": _invert,
}
BUILTINS = {
    **{builtin.__name__: builtin for builtin in (bool, float, len, ord, range, slice)},
    "abs": lambda value: _NUMBERS[type(value), type(value)](abs(value)),
    "int": lambda value: value if type(value) is Unsigned else _signed(value),
    "min": _extreme(min),
    "max": _extreme(max),
}
NUMPY = SimpleNamespace(
    **{name: cast_to(np.dtype(name)) for name in ("int64", "uint32", "uint64", "float32", "float64")},
    inf=math.inf,
    nan=math.nan,
    sqrt=lambda value: {Single: _single, float: float, int: float}[type(value)](math.sqrt(value)),
)
