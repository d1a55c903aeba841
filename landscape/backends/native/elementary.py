"""Elementary functions as polynomials, with no branches, so that all lanes take them together.

Each is within a few units in the last place. As in XLA, a result too small for a normal number is zero.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from landscape.backends.native.graph import BOOL, Scalar, apply, where

_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")
_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_TAYLOR_TERMS = 24
# Each series' kth coefficient, the range of its argument, and the terms that float32 and float64 need.
_SERIES: dict[str, tuple[Callable[[int], float], tuple[float, float], int, int]] = {
    "sin": (lambda k: -((-1) ** k) / math.factorial(2 * k + 3), (0, 0.65), 3, 6),
    "cos": (lambda k: -((-1) ** k) / math.factorial(2 * k + 2), (0, 0.65), 4, 7),
    "exp": (lambda k: 2 / math.factorial(k + 1), (-0.347, 0.347), 5, 11),
    "expm1": (lambda k: 1 / math.factorial(k + 2), (-0.347, 0.347), 5, 11),
    "log": (lambda k: 2 / (2 * k + 3), (0, 0.0295), 3, 8),
    "atan": (lambda k: -((-1) ** k) / (2 * k + 3), (0, 0.172), 5, 11),
}


@cache
def _coefficients(name: str, is_single: bool) -> list[float]:
    """Taylor's, with the terms that are left out folded in as Chebyshev's best approximation of them."""
    term, domain, *counts = _SERIES[name]
    kept, taylor = counts[not is_single], np.array([term(k) for k in range(_TAYLOR_TERMS)])
    rest = Chebyshev.interpolate(Polynomial(taylor * (np.arange(_TAYLOR_TERMS) >= kept)), kept - 1, domain)
    return (taylor[:kept] + rest.convert(kind=Polynomial).coef).tolist()


def _series(name: str, z: Scalar) -> Scalar:
    *lower, highest = _coefficients(name, z.dtype == np.float32)
    total = z.like(highest)
    for coefficient in reversed(lower):
        total = _fma(total, z, coefficient)
    return total


def _fma(a: Scalar, b: Scalar | float, c: Scalar | float) -> Scalar:
    """a·b + c, with one rounding."""
    return apply("fma", a, a.like(b), a.like(c))


def _parts(exact: Fraction, like: Scalar, count: int) -> list[float]:
    """Floats that add up to it."""
    first = float(like.dtype.type(exact))
    return [first, *(_parts(exact - Fraction(first), like, count - 1) if count > 1 else ())]


def _bits(x: Scalar) -> Scalar:
    return x.view(f"int{8 * x.dtype.itemsize}")


def _nearest(x: Scalar, factor: float, offset: int = 0) -> tuple[Scalar, Scalar]:
    """The whole number nearest to x·factor, and an integer whose low bits are that number plus the offset."""
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant + offset
    shifted = _fma(x, factor, rounder)
    return shifted - rounder, _bits(shifted)


def _clipped(x: Scalar, low: float, high: float) -> Scalar:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def with_sign_of(size: Scalar, x: Scalar) -> Scalar:
    return apply("copysign", size, x)


def from_libm(name: str, *arguments: Scalar, needed: Scalar | None = None, otherwise: Scalar | None = None) -> Scalar:
    """The C library's function, one lane at a time. It can be kept for the few lanes that need it."""
    needed = needed or arguments[0].scope.constant(True, BOOL)
    return apply("libm", needed, otherwise or arguments[0], *arguments, value=name)


def _wave(name: str, quarters_ahead: int, x: Scalar) -> Scalar:
    quarters, count = _nearest(x, 2 / math.pi)
    r = x
    for part in _parts(_HALF_PI, x, 3):
        r = _fma(quarters, -part, r)
    z, is_odd = r * r, (count & 1).ne(0)
    both = _fma(r * z, _series("sin", z), r), _fma(z, _series("cos", z), 1)
    size = where(is_odd, both[1 - quarters_ahead], both[quarters_ahead])
    turned = count << 8 * x.dtype.itemsize - 2
    sign = (turned + (quarters_ahead << 8 * x.dtype.itemsize - 2)) & np.iinfo(count.dtype).min
    is_huge = abs(x) > 2.0 ** (np.finfo(x.dtype).nmant - 5)  # the count of quarter turns is no longer sure
    return from_libm(name, x, needed=is_huge, otherwise=(_bits(size) ^ sign).view(x.dtype))


sin, cos = partial(_wave, "sin", 0), partial(_wave, "cos", 1)


def _exp_parts(x: Scalar, low: Scalar | None = None) -> tuple[Scalar, Scalar]:
    """h and r, for exp(x + low) = 2·h·exp(r). Half the power of two is finite wherever the result is."""
    info = np.finfo(x.dtype)
    x = _clipped(x, (info.minexp - 0.4) * math.log(2), (info.maxexp + 0.4) * math.log(2))
    k, exponent = _nearest(x, 1 / math.log(2), info.maxexp - 2)
    first, second = _parts(_LN2, x, 2)
    r = _fma(k, -second, _fma(k, -first, x))
    return (exponent << info.nmant).view(x.dtype), r if low is None else r + low


def exp(x: Scalar, low: Scalar | None = None) -> Scalar:
    half, r = _exp_parts(x, low)
    return apply("mul", half, _fma(_series("exp", r), r, 2), value="rounded")


def exp2(x: Scalar) -> Scalar:
    first, second = _parts(_LN2, x, 2)
    high = x * first
    return exp(high, where(abs(high) < 1000, _fma(x, second, _fma(x, first, -high)), 0))


def expm1(x: Scalar) -> Scalar:
    half, r = _exp_parts(x)
    rest = _fma(r * r, _series("expm1", r), r)
    return where(abs(x) < 0.3, rest, 2 * _fma(half, rest, half - 0.5))


def tanh(x: Scalar) -> Scalar:
    rise = expm1(2 * _clipped(abs(x), 0, 20))
    return with_sign_of(rise / (rise + 2), x)


def cosh(x: Scalar) -> Scalar:
    root = exp(abs(x) * 0.5)  # for where exp itself overflows too soon
    whole = exp(abs(x))
    return where(whole < np.inf, (whole + 1 / whole) * 0.5, root * 0.5 * root)


def sinh(x: Scalar) -> Scalar:
    rise = expm1(abs(x))
    return with_sign_of(where(abs(x) > 20, cosh(x), (rise + rise / (rise + 1)) * 0.5), x)


def _log_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """k and f, for x = 2ᵏ·(1 + f) with 1 + f between √½ and √2."""
    info, bits = np.finfo(x.dtype), _bits(x)
    one, root, whole = (x.dtype.type(item).view(bits.dtype) for item in (1, math.sqrt(0.5), 2.0**info.nmant))
    exponent = (bits + (one - root)) >> info.nmant
    fraction = (bits - (exponent << info.nmant) + one).view(x.dtype) - 1
    return (exponent | whole).view(x.dtype) - (2.0**info.nmant + info.maxexp - 1), fraction


def _log_or_limit(x: Scalar, finite: Scalar) -> Scalar:
    return where(x > 0, where(x < np.inf, finite, x), where(x.eq(0), x.like(-np.inf), np.nan))


def log(x: Scalar) -> Scalar:
    k, f = _log_parts(x)
    s, (first, second) = f / (f + 2), _parts(_LN2, x, 2)
    return _log_or_limit(x, _fma(k, first, _fma(k, second, _fma(s, _fma(s * s, _series("log", s * s), -f), f))))


def log1p(x: Scalar) -> Scalar:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + where(abs(lost) < 1, lost, 0)


def _exact_sum(larger: Scalar, smaller: Scalar) -> tuple[Scalar, Scalar]:
    total = larger + smaller
    return total, smaller - (total - larger)


def _power_of_positive(x: Scalar, y: Scalar) -> Scalar:
    """The logarithm's rounding is magnified by its product with y, so it is carried in two floats."""
    if x.dtype == np.float32:
        return exp(y.astype(float) * log(x.astype(float))).astype(x.dtype)
    k, f = _log_parts(x)
    bottom, bottom_low = _exact_sum(x.like(2), f)
    inverse = 1 / bottom
    s = f * inverse
    s_low = _fma(-s, bottom_low, _fma(-s, bottom, f)) * inverse
    first = float(np.float32(_LN2))  # short, so that its product with k is exact
    high, low = _exact_sum(k * first, s + s)
    tail = _fma(s * (s * s), _series("log", s * s), _fma(k, float(_LN2 - Fraction(first)), _fma(s * s, 2, 2) * s_low))
    high, low = _exact_sum(high, low + tail)
    product = y * _log_or_limit(x, high)
    return exp(product, where(abs(product) < 1000, _fma(y, low, _fma(y, high, -product)), 0))


def power(x: Scalar, y: Scalar) -> Scalar:
    size, is_whole = _power_of_positive(abs(x), y), apply("floor", y).eq(y)
    is_odd = is_whole & apply("floor", y * 0.5).ne(y * 0.5)
    signed = where(~is_whole & (x < 0) & (x > -np.inf), np.nan, where(is_odd, with_sign_of(size, x), size))
    return where(y.eq(0) | x.eq(1) | abs(x).eq(1) & abs(y).eq(np.inf), 1, signed)


def atan(x: Scalar) -> Scalar:
    size = abs(x)
    is_steep, is_middling = size > math.tan(3 * math.pi / 8), size > math.tan(math.pi / 8)
    top = where(is_steep, -1, where(is_middling, size - 1, size))
    t = top / where(is_steep, size, where(is_middling, size + 1, 1))
    turned, (first, second) = where(is_steep, 1, where(is_middling, x.like(0.5), 0)), _parts(_HALF_PI, x, 2)
    return with_sign_of(_fma(turned, first, _fma(turned, second, _fma(t * (t * t), _series("atan", t * t), t))), x)
