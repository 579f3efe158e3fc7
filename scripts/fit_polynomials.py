"""Fits the polynomials of the elementary functions, and prints the header that holds them.

python scripts/fit_polynomials.py > src/loops/math/coefficients.h
"""

import struct
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mpmath import mp, mpf

mp.prec = 400  # The normal equations square an already large condition number.

NODES = 200
REWEIGHTINGS = 16
PRECISION = {"f32": 24, "f64": 53}

# Maps a polynomial's argument to the value that it should have, and to the relative error that a
# unit of error in that value causes in the function's result.
Goal = Callable[[mpf], tuple[mpf, mpf]]


@dataclass(frozen=True)
class Fit:
    goal: Goal
    low: float
    high: float
    terms: int


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


def least_squares(
    nodes: Sequence[mpf], values: Sequence[mpf], weights: Sequence[mpf], terms: int, bits: int
) -> list[mpf]:
    """Coefficients of `bits` bits, lowest first. Each makes up for the rounding of those below."""
    moments, right, column = [], [], weights
    for power in range(2 * terms - 1):
        moments.append(mp.fsum(column))
        if power < terms:
            right.append(mp.fdot(column, values))
        column = [entry * node for entry, node in zip(column, nodes, strict=True)]
    rows = [[*moments[i : i + terms], right[i]] for i in range(terms)]
    for pivot in reversed(range(terms)):
        for i in range(pivot):
            factor = rows[i][pivot] / rows[pivot][pivot]
            rows[i] = [a - factor * b for a, b in zip(rows[i], rows[pivot], strict=True)]
    coefficients: list[mpf] = []
    for i, row in enumerate(rows):
        coefficients.append(rounded((row[-1] - mp.fdot(row[:i], coefficients)) / row[i], bits))
    return coefficients


def minimax(fit: Fit, bits: int) -> tuple[mpf, list[mpf]]:
    """The worst error and the coefficients, by Lawson's reweighting on Chebyshev nodes."""
    nodes = [
        fit.low + (fit.high - fit.low) * mp.sinpi(mpf(2 * i + 1) / (4 * NODES)) ** 2
        for i in range(NODES)
    ]
    values, gains = zip(*map(fit.goal, nodes), strict=True)
    weights = [gain**2 for gain in gains]
    candidates = []
    for _ in range(REWEIGHTINGS):
        coefficients = least_squares(nodes, values, weights, fit.terms, bits)
        errors = [
            abs((mp.polyval(coefficients[::-1], node) - value) * gain)
            for node, value, gain in zip(nodes, values, gains, strict=True)
        ]
        candidates.append((max(errors), coefficients))
        weights = [weight * error for weight, error in zip(weights, errors, strict=True)]
    return min(candidates)


def relative(value: mpf) -> tuple[mpf, mpf]:
    return value, 1 / value


def remainder(exact: mpf, leading: mpf, factor: mpf) -> tuple[mpf, mpf]:
    """The goal of P in `exact = leading + factor * P`."""
    return (exact - leading) / factor, factor / exact


def odd(function: Callable[[mpf], mpf]) -> Goal:
    """The goal of P in `function(x) = x + x^3 P(x^2)`."""
    return lambda z: remainder(function(mp.sqrt(z)), mp.sqrt(z), z * mp.sqrt(z))


def expm1(r: mpf) -> tuple[mpf, mpf]:
    return remainder(mp.expm1(r), r, r * r)


def exp2(r: mpf) -> tuple[mpf, mpf]:
    return remainder(2**r, 1, r)


def log1p(f: mpf) -> tuple[mpf, mpf]:
    return remainder(mp.log1p(f), f, f * f)


def log_of_ratio(z: mpf) -> tuple[mpf, mpf]:
    s = mp.sqrt(z)
    return remainder(2 * mp.atanh(s), 2 * s, s**3)


def log_for_pow(z: mpf) -> tuple[mpf, mpf]:
    s = mp.sqrt(z)
    return remainder(2 * mp.atanh(s), 2 * s + 2 * s**3 / 3, s**5)


def log2_for_pow(z: mpf) -> tuple[mpf, mpf]:
    s = mp.sqrt(z)
    return relative(2 * mp.atanh(s) / (s * mp.ln2))


def cos(z: mpf) -> tuple[mpf, mpf]:
    return remainder(mp.cos(mp.sqrt(z)), 1, z)


def erf(x: mpf) -> tuple[mpf, mpf]:
    return mp.log(mp.erfc(x)) / x + 1, x * mp.erfc(x) / mp.erf(x)


def erfc(t: mpf) -> tuple[mpf, mpf]:
    x = 2 * (0.5 + t) / (0.5 - t)
    return mp.log(mp.erfc(x) * (1 + 2 * x)) + x * x, mpf(1)


def erfinv(w: mpf) -> tuple[mpf, mpf]:
    x = mp.sqrt(-mp.expm1(-w))
    return relative(mp.erfinv(x) / x)


def both(goal: Goal, low: float, high: float, f32: int, f64: int) -> dict[str, Fit]:
    return {"f32": Fit(goal, low, high, f32), "f64": Fit(goal, low, high, f64)}


# Each interval is a little wider than the reduced argument's, which rounding may overstep.
HALF_LN2 = 0.3467
RATIO_SQUARED = 0.02944  # Of (m - 1) / (m + 1), for m up to sqrt(2).
EIGHTH_TURN_SQUARED = 0.617

# Name, defining identity, and a fit for each type that the polynomial is evaluated in.
POLYNOMIALS: list[tuple[str, str, dict[str, Fit]]] = [
    ("Expm1", "expm1(r) = r + r^2 P(r)", both(expm1, -HALF_LN2, HALF_LN2, 5, 11)),
    ("Exp2", "2^r = 1 + r P(r)", both(exp2, -0.5, 0.5, 6, 11)),
    ("Log1p", "log1p(f) = f + f^2 P(f)", {"f32": Fit(log1p, -0.293, 0.4143, 8)}),
    (
        "LogOfRatio",
        "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)",
        {"f64": Fit(log_of_ratio, 0, RATIO_SQUARED, 7)},
    ),
    (
        "LogForPow",
        "log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        {"f64": Fit(log_for_pow, 0, RATIO_SQUARED, 7)},
    ),
    (
        "Log2ForPow",
        "log2((1 + s) / (1 - s)) = s P(s^2), for results in f32",
        {"f64": Fit(log2_for_pow, 0, RATIO_SQUARED, 5)},
    ),
    ("Exp2ForPow", "2^r = 1 + r P(r), for results in f32", {"f64": Fit(exp2, -0.5, 0.5, 6)}),
    ("Sin", "sin(r) = r + r^3 P(r^2)", both(odd(mp.sin), 0, EIGHTH_TURN_SQUARED, 3, 6)),
    ("Cos", "cos(r) = 1 + r^2 P(r^2)", both(cos, 0, EIGHTH_TURN_SQUARED, 4, 7)),
    ("Tan", "tan(r) = r + r^3 P(r^2)", both(odd(mp.tan), 0, EIGHTH_TURN_SQUARED, 7, 15)),
    ("Asin", "asin(s) = s + s^3 P(s^2)", both(odd(mp.asin), 0, 0.25, 5, 12)),
    ("Atan", "atan(t) = t + t^3 P(t^2)", both(odd(mp.atan), 0, 1, 8, 20)),
    ("Sinh", "sinh(x) = x + x^3 P(x^2)", both(odd(mp.sinh), 0, 1, 4, 7)),
    ("Erf", "log(erfc(x)) = x P(x) - x", {"f32": Fit(erf, 0, 4, 8), "f64": Fit(erf, 0, 6, 24)}),
    (
        "Erfc",
        "erfc(x) = exp(P(x / (x + 2) - 1/2) - x^2) / (1 + 2 x)",
        {"f32": Fit(erfc, -0.5, 0.34, 14), "f64": Fit(erfc, -0.5, 0.434, 32)},
    ),
    (
        "ErfinvCentre",
        "erfinv(x) = x P(w - 2), where w = -log(1 - x^2)",
        both(lambda t: erfinv(t + 2), -2, 2, 9, 20),
    ),
    (
        "ErfinvTail",
        "erfinv(x) = x P(sqrt(w) - 3.5)",
        {
            "f32": Fit(lambda t: erfinv((t + 3.5) ** 2), -1.5, 0.5, 11),
            "f64": Fit(lambda t: erfinv((t + 3.5) ** 2), -1.5, 2.51, 34),
        },
    ),
]

# Name, value, and the bits of each part. The short parts have exact products with the integers
# that multiply them.
SPLIT_CONSTANTS: list[tuple[str, mpf, dict[str, list[int]]]] = [
    ("Ln2", +mp.ln2, {"f32": [16, 24], "f64": [42, 53]}),
    ("Log10Of2", mp.log10(2), {"f32": [16, 24], "f64": [42, 53]}),
    ("TwoThirds", mpf(2) / 3, {"f64": [53, 53]}),
    ("HalfPi", mp.pi / 2, {"f32": [24, 24], "f64": [53, 53]}),
    ("HalfPiInTwo", mp.pi / 2, {"f64": [29, 53]}),
    ("HalfPiInFour", mp.pi / 2, {"f64": [29, 29, 29, 53]}),
]

DIGIT_BITS = 24
DIGITS = 49  # As many as the largest f64 needs.


def split(value: mpf, widths: Sequence[int]) -> list[mpf]:
    parts: list[mpf] = []
    for bits in widths:
        parts.append(rounded(value - mp.fsum(parts), bits))
    return parts


def spell(value: mpf, dtype: str) -> str:
    """The shortest decimal that rounds to `value` in `dtype`."""
    if dtype == "f64":
        return repr(float(value))
    spellings = (f"{float(value):.{digits}g}" for digits in range(1, 10))
    return next(s for s in spellings if struct.pack("f", float(s)) == struct.pack("f", value))


def wrap(text: str, first: int, rest: int) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent=" " * first, subsequent_indent=" " * rest)


def table(name: str, rows: dict[str, list[mpf]]) -> Iterator[str]:
    yield f"inline constexpr Table k{name} = {{"
    for dtype, row in rows.items():
        yield from wrap(f".{dtype} = {{{', '.join(spell(c, dtype) for c in row)}}},", 4, 12)
    yield "};\n"


def two_over_pi() -> Iterator[str]:
    with mp.workprec(DIGIT_BITS * (DIGITS + 2)):
        shifted = [int(mp.ldexp(2 / mp.pi, DIGIT_BITS * (i + 1))) for i in range(DIGITS)]
    yield f"inline constexpr int kDigitBits = {DIGIT_BITS};\n"
    yield "/// The digits of 2 / pi after the point, in base 2^kDigitBits."
    yield f"inline constexpr std::array<int32_t, {DIGITS}> kTwoOverPiDigits = {{"
    yield from wrap(" ".join(f"{digit % 2**DIGIT_BITS:#08x}," for digit in shifted), 4, 4)
    yield "};\n"


def header() -> Iterator[str]:
    yield "// Printed by scripts/fit_polynomials.py; change that, not this."
    yield "#pragma once\n"
    yield "#include <array>\n#include <cstdint>\n"
    yield '#include "loops/math/polynomial.h"\n'
    yield "namespace wick::loops::math {\n"
    yield "// clang-format off\n"
    for name, identity, fits in POLYNOMIALS:
        yield f"/// {identity}"
        rows = {}
        for dtype, fit in fits.items():
            error, rows[dtype] = minimax(fit, PRECISION[dtype])
            yield (
                f"/// {dtype}: P on [{fit.low}, {fit.high}], "
                f"for a relative error of 2^{float(mp.log(error, 2)):.1f}."
            )
        yield from table(name, rows)
    yield "// Constants as sums of parts, largest first.\n"
    for name, value, widths in SPLIT_CONSTANTS:
        for dtype, bits in widths.items():
            yield f"/// {dtype}: {' + '.join(map(str, bits))} bits."
        yield from table(name, {dtype: split(value, bits) for dtype, bits in widths.items()})
    yield from two_over_pi()
    yield "// clang-format on\n"
    yield "}  // namespace wick::loops::math"


if __name__ == "__main__":
    print("\n".join(header()))
