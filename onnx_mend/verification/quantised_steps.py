"""The step between two values that a quantised output can take."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor, optional_input, produced_by
from onnx_mend.verification.results import Array

MOST_STEPS = 2
"""TFLite rounds its integer sums otherwise than onnxruntime, and each layer passes that on."""
_MOVING = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def is_within_steps(output: ir.Value, actual: Array, expected: Array) -> bool:
    """Whether two runtimes may have given these for one quantised model."""
    gaps = abs(np.asarray(actual, np.float64) - expected)
    step = _step_of(output)
    return step > 0 and bool((np.round(gaps / step) <= MOST_STEPS).all())


def _step_of(output: ir.Value) -> float:
    value: ir.Value | None = output
    while node := produced_by(value, *_MOVING):
        value = node.inputs[0]
    if (node := produced_by(value, "DequantizeLinear")) is None:
        return 1 if produced_by(value, "QuantizeLinear") else 0
    scale = constant_tensor(optional_input(node, 1))
    return float(scale.numpy().item()) if scale is not None and scale.size == 1 else 0
