"""Logarithms, exponentials and powers of vectors, accurate to a few units in the last place."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload

from dfuzzy.kernels.jit import OPTIONS, inlined
from dfuzzy.kernels.simd import Vector, call_llvm, fma, operation, where

# How `power` takes an exponent. Each kind compiles to its own code: None is 1, an int is
# reached by multiplying, and a float goes through the logarithm.
Exponent = int | float | None

_LOG_SERIES = [2 / math.log(2) / (2 * k + 1) for k in range(10)]
_EXP_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(1, 13)]


def as_exponent(value: float) -> Exponent:
    """The cheapest form in which `power` can take `value`."""
    whole = round(value)
    if not 1 <= whole <= 16 or abs(value - whole) > 1e-14 * value:
        return float(value)
    return None if whole == 1 else whole


def _is_single(x: Any) -> bool:
    return isinstance(x.type.element, ir.FloatType)


def _constant(kind: Any, number: float) -> Any:
    return kind([number] * kind.count)


def _horner(builder: Any, x: Any, coefficients: list[float]) -> Any:
    result = _constant(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = call_llvm(builder, "fmuladd", result, x, _constant(x.type, coefficient))
    return result


class _Format:
    """The bit layout of a vector's floats."""

    def __init__(self, x: Any) -> None:
        self.info: Any = np.finfo(np.float32 if _is_single(x) else np.float64)
        self.integers = ir.VectorType(ir.IntType(self.info.bits), x.type.count)
        self.fraction_bits = _constant(self.integers, self.info.nmant)
        self.bias = self.info.maxexp - 1
        self.whole = 2.0**self.info.nmant  # from here up, the last bit counts ones

    def bits(self, number: float) -> Any:
        return _constant(
            self.integers, int(self.info.dtype.type(number).view(f"i{self.info.bits // 8}"))
        )


@operation
def log2(builder: Any, x: Any) -> Any:
    """The base 2 logarithm of positive numbers; 0 counts as the smallest normal number."""
    form = _Format(x)
    # Split x into 2**k * f with f within a factor sqrt(2) of 1, where the series is short.
    bits = builder.bitcast(x, form.integers)
    moved = builder.add(bits, builder.sub(form.bits(1), form.bits(0.5**0.5)))
    biased = builder.or_(builder.lshr(moved, form.fraction_bits), form.bits(form.whole))
    k = builder.fsub(builder.bitcast(biased, x.type), _constant(x.type, form.whole + form.bias))
    fraction = builder.and_(moved, _constant(form.integers, int(form.whole) - 1))
    f = builder.bitcast(builder.add(fraction, form.bits(0.5**0.5)), x.type)
    one = _constant(x.type, 1.0)
    s = builder.fdiv(builder.fsub(f, one), builder.fadd(f, one))
    series = _horner(builder, builder.fmul(s, s), _LOG_SERIES[: 4 if _is_single(x) else None])
    return call_llvm(builder, "fmuladd", s, series, k)


@operation
def _clip_exponent(builder: Any, y: Any) -> Any:
    bias = _Format(y).bias
    for symbol, limit in ((">", -bias), ("<", bias)):
        bound = _constant(y.type, float(limit))
        y = builder.select(builder.fcmp_ordered(symbol, y, bound), y, bound)
    return y


@operation
def _rint(builder: Any, y: Any) -> Any:
    return call_llvm(builder, "rint", y)


@operation
def _two_to_whole(builder: Any, k: Any) -> Any:
    form = _Format(k)
    biased = builder.fadd(k, _constant(k.type, form.whole + form.bias))
    exponent = builder.shl(builder.bitcast(biased, form.integers), form.fraction_bits)
    return builder.bitcast(exponent, k.type)


@operation
def _two_to_fraction_less_one(builder: Any, f: Any) -> Any:
    return builder.fmul(f, _horner(builder, f, _EXP_SERIES[: 6 if _is_single(f) else None]))


@inlined
def exp2_parts(y: Vector) -> tuple[Vector, Vector]:
    """`a` and `b` with `2**y == a * b + a`, from which `2**y - 1` follows without cancellation."""
    y = _clip_exponent(y)
    whole = _rint(y)
    return _two_to_whole(whole), _two_to_fraction_less_one(y - whole)


@inlined
def exp2(y: Vector) -> Vector:
    """`2**y`: 0 where that would underflow, and finite where it would overflow."""
    scale, rest = exp2_parts(y)
    return fma(scale, rest, scale)


def power(x: Vector, exponent: Exponent) -> Vector:
    """`x**exponent` for `x >= 0`, in compiled code. A float exponent gives 0 where x is 0."""
    raise TypeError("power() exists only inside compiled steps")


@overload(power, jit_options={"forceinline": True, **OPTIONS}, strict=False)
def _power(x: Any, exponent: Any) -> Any:
    def by_squaring(x: Vector, exponent: int) -> Vector:
        if exponent == 2:
            return x * x
        result, left = x, exponent - 1
        while left:
            if left & 1:
                result = result * x
            x = x * x
            left >>= 1
        return result

    if isinstance(exponent, types.NoneType):
        return lambda x, exponent: x
    if isinstance(exponent, types.Integer):
        return by_squaring
    return lambda x, exponent: where(x > 0, exp2(log2(x) * exponent), 0)


@operation
def inverse_sqrt(builder: Any, x: Any) -> Any:
    """`1 / sqrt(x)` for positive x, by Newton's method, which is quicker than the divider."""
    form = _Format(x)
    # Halving the bits halves the logarithm; the constant that restores the bias errs by 3.5%.
    half_bits = builder.lshr(builder.bitcast(x, form.integers), _constant(form.integers, 1))
    magic = 0x5F375A86 if _is_single(x) else 0x5FE6EB50C7B537A9
    y = builder.bitcast(builder.sub(_constant(form.integers, magic), half_bits), x.type)
    # Each round expands 1 / sqrt(1 - e), where e = 1 - x * y**2.
    series = [1 / 2, 3 / 8, 5 / 16]
    for terms in (2, 1) if _is_single(x) else (3, 2):
        e = call_llvm(builder, "fmuladd", builder.fmul(builder.fneg(x), y), y, _constant(x.type, 1))
        y = call_llvm(
            builder, "fmuladd", builder.fmul(y, e), _horner(builder, e, series[:terms]), y
        )
    return y
