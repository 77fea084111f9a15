"""Reductions over the axes that an input names."""

from onnxscript import opset17 as op
from onnxscript import script


@script()
def log_sum_exp(x, highest, axes):
    shift = op.Where(op.Abs(highest) > 3e38, op.CastLike(0.0, x), highest)
    return op.Log(op.ReduceSum(op.Exp(x - shift), axes)) + shift


@script()
def normalized(x, norm):
    return op.Where(norm == 0.0, op.CastLike(0.0, x), x / norm)


@script()
def log_add_exp(a, b):
    gap = op.Where(a == b, op.CastLike(0.0, a), op.Abs(a - b))  # equal infinities would give NaN
    small = op.Exp(-gap)
    series = small * (1.0 - small * (0.5 - small / 3.0))
    return op.Max(a, b) + op.Where(small < 0.01, series, op.Log(1.0 + small))
