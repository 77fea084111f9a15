"""Elementwise formulas, in onnxscript. Importing this is slow, so do it where one is needed."""

from __future__ import annotations

from typing import Any

from onnxscript import opset17 as op
from onnxscript import script


@script()
def gelu(x):  # type: ignore[no-untyped-def]
    return 0.5 * x * (1.0 + op.Erf(x * 0.7071067811865476))


@script()
def tanh_gelu(x):  # type: ignore[no-untyped-def]
    return 0.5 * x * (1.0 + op.Tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


@script()
def quick_gelu(x, alpha):  # type: ignore[no-untyped-def]
    return x * op.Sigmoid(alpha * x)


FORMULAS: dict[str, Any] = {formula.name: formula for formula in (gelu, tanh_gelu, quick_gelu)}
