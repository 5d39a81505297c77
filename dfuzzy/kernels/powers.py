"""Logarithms, exponentials and powers of vectors, to about 1e-7 in float32 and 1e-14 in float64."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from dfuzzy.kernels.jit import OPTIONS, inlined
from dfuzzy.kernels.simd import (
    VECTOR_BYTES,
    Vector,
    call_llvm,
    fma,
    join,
    operation,
    shuffle,
    where,
)

# How `power` takes an exponent. Each kind compiles to its own code: None is 1, an int is
# reached by multiplying, and a float goes through the logarithm.
Exponent = int | float | None


def _economized(series: list[float], low: float, high: float, n_terms: int) -> list[float]:
    """The polynomial of `n_terms` terms that is nearly the closest to a series on an interval."""
    polynomial = Polynomial(series).convert(domain=[low, high], kind=Chebyshev).truncate(n_terms)
    return [float(term.real) for term in polynomial.convert(kind=Polynomial).coef]


_LOG = [2 / math.log(2) / (2 * k + 1) for k in range(14)]
_EXP = [math.log(2) ** k / math.factorial(k) for k in range(1, 17)]
# For float64, then for float32.
_LOG_SERIES = [_economized(_LOG, 0, (3 - 8**0.5) ** 2, n_terms) for n_terms in (7, 3)]
_EXP_SERIES = [_economized(_EXP, -0.5, 0.5, n_terms) for n_terms in (10, 5)]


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


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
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
    series = _polynomial(builder, builder.fmul(s, s), _LOG_SERIES[_is_single(x)])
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
    return builder.fmul(f, _polynomial(builder, f, _EXP_SERIES[_is_single(f)]))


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


@inlined
def begin_power(x: Vector, exponent: Exponent) -> Vector:
    """The first half of `power`, for an exponent of at least 1."""
    return log2(x) * exponent if isinstance(exponent, float) else power(x, exponent)


@inlined
def end_power(half: Vector, exponent: Exponent) -> Vector:
    """The second half."""
    return exp2(half) if isinstance(exponent, float) else half


def _avx512_guess(builder: Any, x: Any) -> Any:
    """Emit `1 / sqrt(x)` to 14 bits, for doubles."""
    kind, mask = ir.VectorType(ir.DoubleType(), 8), ir.IntType(8)
    signature = ir.FunctionType(kind, [kind, kind, mask])
    guess = cgutils.get_or_insert_function(
        builder.module, signature, "llvm.x86.avx512.rsqrt14.pd.512"
    )
    parts = (shuffle(builder, x, x, range(at, at + 8)) for at in range(0, x.type.count, 8))
    return join(builder, [builder.call(guess, [part, part, mask(-1)]) for part in parts])


@operation
def inverse_sqrt(builder: Any, x: Any) -> Any:
    """`1 / sqrt(x)` for positive x, refined from a guess, which is quicker than the divider."""
    if _is_single(x):  # the processor has a guess of its own, and LLVM refines it
        root = call_llvm(builder, "sqrt", x)
        root.fastmath.add("fast")
        return builder.fdiv(_constant(x.type, 1), root, flags=["fast"])
    if VECTOR_BYTES == 64:
        y, rounds = _avx512_guess(builder, x), 1
    else:
        # Halving the bits halves the logarithm; the constant that restores the bias errs by 3.5%.
        integers = _Format(x).integers
        half_bits = builder.lshr(builder.bitcast(x, integers), _constant(integers, 1))
        bits = builder.sub(_constant(integers, 0x5FE6EB50C7B537A9), half_bits)
        y, rounds = builder.bitcast(bits, x.type), 2
    for _ in range(rounds):  # expand 1 / sqrt(1 - e), where e = 1 - x * y**2; this leaves 1e-12
        e = call_llvm(builder, "fmuladd", builder.fmul(builder.fneg(x), y), y, _constant(x.type, 1))
        series = _polynomial(builder, e, [1 / 2, 3 / 8])
        y = call_llvm(builder, "fmuladd", builder.fmul(y, e), series, y)
    return y
