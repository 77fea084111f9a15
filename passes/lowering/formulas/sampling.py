"""Weights and positions for reading between pixels."""

from onnxscript import opset17 as op
from onnxscript import script


@script()
def tent(distance):
    return op.Max(1.0 - distance, 0.0)


@script()
def keys_cubic(distance, a):
    near = ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
    far = (((distance - 5.0) * distance + 8.0) * distance - 4.0) * a
    return op.Where(distance < 1.0, near, op.Where(distance < 2.0, far, op.CastLike(0.0, far)))


@script()
def reflect(at, low, high):
    """Folds a position into the range, as between two mirrors."""
    period = op.Max((high - low) * 2.0, 1e-6)
    phase = at - low - op.Floor((at - low) / period) * period
    return low + op.Min(phase, period - phase)
