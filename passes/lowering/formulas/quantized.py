"""Between floats and the levels of a quantised tensor. All values are float32."""

from onnxscript import opset17 as op
from onnxscript import script


@script()
def to_levels(steps, zero, lowest, highest):
    return op.Clip(op.Round(steps) + zero, lowest, highest)


@script()
def step_for(lowest, highest):
    """DynamicQuantizeLinear's scale. The range includes 0.

    What the quotient leaves over is exact, and mends one that came from a reciprocal.
    """
    span = op.Max(highest, 0.0) - op.Min(lowest, 0.0)
    rough = span / 255.0
    step = rough + (span - rough * 256.0 + rough) / 255.0
    return op.Where(span == 0.0, op.CastLike(1.0, span), step)
