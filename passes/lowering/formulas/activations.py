"""Elementwise formulas."""

from onnxscript import opset17 as op
from onnxscript import script


@script()
def gelu(x):
    return 0.5 * x * (1.0 + op.Erf(x * 0.7071067811865476))


@script()
def tanh_gelu(x):
    return 0.5 * x * (1.0 + op.Tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


@script()
def quick_gelu(x, alpha):
    return x * op.Sigmoid(alpha * x)
