"""Elementwise functions, in forms that are right at the edges too."""

from onnxscript import opset17 as op
from onnxscript import script


@script()
def power(base, exponent, nan):
    size = op.Pow(op.Abs(base), exponent)
    is_whole = op.Floor(exponent) == exponent
    is_even = op.Floor(exponent * 0.5) == exponent * 0.5
    signed = op.Where(base < 0.0, op.Where(is_even, size, op.Where(is_whole, -size, nan)), size)
    return op.Where(exponent == 0.0, op.CastLike(1.0, base), signed)


@script()
def expm1(x):
    series = x * (1.0 + x * (0.5 + x * (0.16666666666666666 + x * 0.041666666666666664)))
    return op.Where(op.Abs(x) < 0.03, series, op.Exp(x) - 1.0)


@script()
def log1p(x):
    series = x * (1.0 + x * (-0.5 + x * (0.3333333333333333 + x * (-0.25 + x * 0.2))))
    return op.Where(op.Abs(x) < 0.03, series, op.Log(1.0 + x))


@script()
def cosh(x):
    """The halves come first: exp(x) overflows a little before cosh(x) does."""
    root = op.Exp(op.Abs(x) * 0.5)
    return 0.5 * root * root + 0.5 / root / root


@script()
def sinh(x):
    root = op.Exp(op.Abs(x) * 0.5)
    series = x * (1.0 + x * x * (0.16666666666666666 + x * x * 0.008333333333333333))
    return op.Where(op.Abs(x) < 0.1, series, op.Sign(x) * (0.5 * root * root - 0.5 / root / root))


@script()
def asin(x):
    return 2.0 * op.Atan(x / (1.0 + op.Sqrt((1.0 - x) * (1.0 + x))))


@script()
def acos(x):
    return 2.0 * op.Atan(op.Sqrt((1.0 - x) / (1.0 + x)))


@script()
def asinh(x):
    """Past 1e8 the 1 under the root is lost, and the square would soon overflow."""
    size = op.Abs(x)
    far = op.Where(
        size > 1e8, op.Log(size) + 0.6931471805599453, op.Log(size + op.Sqrt(x * x + 1.0))
    )
    return op.Where(size < 0.03, x - x * x * x / 6.0, op.Sign(x) * far)


@script()
def acosh(x):
    return op.Log(x + op.Sqrt(x - 1.0) * op.Sqrt(x + 1.0))


@script()
def atanh(x):
    return op.Where(op.Abs(x) < 0.03, x + x * x * x / 3.0, 0.5 * op.Log((1.0 + x) / (1.0 - x)))


@script()
def quotient(x, y, splitter):
    """Corrects x / y by what it leaves over. Cut into halves, the factors multiply exactly."""
    q = x / y
    q_high = q * splitter - (q * splitter - q)
    y_high = y * splitter - (y * splitter - y)
    q_low = q - q_high
    y_low = y - y_high
    change = (x - q_high * y_high - q_high * y_low - q_low * y_high - q_low * y_low) / y
    return op.Where(op.Abs(change) < op.Abs(q), q + change, q)
