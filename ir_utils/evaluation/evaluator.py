"""Computes one node's outputs from constant inputs, where a runtime would give the same."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.evaluation.kernels import KERNELS, Array, KernelCall

OLDEST_OPSET = 7

# Operators left to onnx's reference implementation, each with the first opset at which that agrees
# with onnxruntime. None is random, holds a subgraph, or dequantizes.
REFERENCE_OPERATORS = {
    "ArgMax": 7,
    "ArgMin": 7,
    "CumSum": 11,
    "Einsum": 12,
    "EyeLike": 9,
    "GatherElements": 11,
    "GatherND": 11,
    "Gemm": 7,
    "LogSoftmax": 13,
    "Pad": 11,
    "ScatterElements": 11,
    "ScatterND": 11,
    "Softmax": 13,
    "Trilu": 14,
}

# These only move elements, so they are exact for types that numpy has no arithmetic for.
MOVING_OPERATORS = frozenset(
    {"Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Shape", "Size", "Slice"}
    | {"Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)


def can_evaluate(node: ir.Node, opset: int) -> bool:
    """Whether `evaluate_node` knows this operator. It may still decline for some inputs."""
    if node.domain != "" or opset < OLDEST_OPSET:
        return False
    if node.op_type not in KERNELS and opset < REFERENCE_OPERATORS.get(node.op_type, opset + 1):
        return False
    return not any(attribute.is_ref() for attribute in node.attributes.data.values())


def evaluate_node(node: ir.Node, inputs: Sequence[Array | None], opset: int) -> list[Array] | None:
    """The node's outputs, or None where they are random, undefined, or a failure at run time.

    An input that the node leaves out is None. The caller bounds the size of the result.
    """
    if not can_evaluate(node, opset):
        return None
    if any(array is None and value is not None for value, array in zip(node.inputs, inputs)):
        return None
    kinds = {_kind(array) for array in inputs if array is not None}
    if "text" in kinds or ("narrow" in kinds and node.op_type not in MOVING_OPERATORS):
        return None
    kernel = KERNELS.get(node.op_type, _run_reference)
    try:
        with np.errstate(all="ignore"):
            result = kernel(KernelCall(node, inputs, opset))
    except Exception:  # numpy and the reference refuse a bad node with errors of every kind.
        return None
    outputs = [np.asarray(array) for array in (result if isinstance(result, list) else [result])]
    return outputs if len(outputs) == len(node.outputs) else None


def _kind(array: Array) -> str:
    if array.dtype.kind in "OSU":
        return "text"
    return "plain" if array.dtype.kind in "biuf" and array.dtype.isbuiltin != 2 else "narrow"


def _run_reference(call: KernelCall) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    if call.node.op_type == "GatherElements":
        # The reference wraps an index that is out of range; a runtime fails.
        length = call[0].shape[call.attribute("axis", 0)]
        call.require(bool(np.all((-length <= call[1]) & (call[1] < length))))
    if call.node.op_type == "Pad":
        call.require(
            bool(np.all(call[1] >= 0)) and call.attribute("mode", "constant") == "constant"
        )
    proto = ir.serde.serialize_node(call.node)
    proto.input[:] = ["" if array is None else f"in{i}" for i, array in enumerate(call.inputs)]
    proto.output[:] = [f"out{index}" for index in range(len(call.node.outputs))]
    feeds = {name: array for name, array in zip(proto.input, call.inputs) if name}
    evaluator = ReferenceEvaluator(proto, opsets={"": call.opset})
    return [np.asarray(output) for output in evaluator.run(None, feeds)]
