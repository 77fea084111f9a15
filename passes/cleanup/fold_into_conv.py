"""The pass `fold-into-conv`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.evaluation.kernels import Array
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    constant_tensor,
    has_one_use,
    is_standard,
    optional_input,
    standard_nodes,
)
from onnx_mend.passes.cleanup.base import CleanupPass, CleanupRewriter
from onnx_mend.passes.cleanup.tensors import MAX_READ_BYTES, ComputedConstants

# In narrower types, scaling the weights rounds differently enough to matter.
_FLOATS = (ir.DataType.FLOAT, ir.DataType.DOUBLE)


class _Affine(NamedTuple):
    """`x * scale + shift`, with one number for each channel."""

    scale: Array
    shift: Array


class FoldIntoConv(CleanupPass):
    """Folds BatchNormalization, and per-channel arithmetic, into the convolution before it."""

    name = "fold-into-conv"

    def clean(self, rewriter: CleanupRewriter) -> None:
        computed = ComputedConstants(rewriter)
        with np.errstate(all="ignore"):
            for conv in standard_nodes(rewriter.graph, {"Conv", "ConvTranspose"}):
                while _fold_next(conv, rewriter, computed):
                    pass


def _fold_next(conv: ir.Node, rewriter: CleanupRewriter, computed: ComputedConstants) -> bool:
    output, weights, bias = conv.outputs[0], optional_input(conv, 1), optional_input(conv, 2)
    kernel, old_bias = constant_tensor(weights), constant_tensor(bias)
    if weights is None or kernel is None or kernel.dtype not in _FLOATS or len(kernel.shape) < 3:
        return False
    if not has_one_use(output) or (bias is not None and old_bias is None):
        return False
    user, shape, group = output.consumers()[0], kernel.shape.numpy(), attribute(conv, "group", 1)
    channels = shape[0] if conv.op_type == "Conv" else shape[1] * group
    affine = _affine_of(user, output, channels, len(shape)) if user.graph is conv.graph else None
    if affine is None or (old_bias is not None and old_bias.shape.numpy() != (channels,)):
        return False
    shift = affine.shift + (0 if old_bias is None else old_bias.numpy() * affine.scale)
    shift = shift.astype(kernel.dtype.numpy())
    if not np.isfinite(shift).all():
        return False
    if np.any(affine.scale != 1):
        # Weights that another node reads would be stored twice.
        is_cheap = has_one_use(weights) and kernel.nbytes <= MAX_READ_BYTES
        if not is_cheap or not computed.has_room(kernel.nbytes, [weights]):
            return False
        scaled = _scaled(kernel.numpy(), affine.scale, conv)
        if not np.isfinite(scaled).all():
            return False
        rewriter.set_input(conv, 1, computed.add(scaled, [weights]))
    freed = [bias] if bias is not None and has_one_use(bias) else []
    rewriter.set_input(conv, 2, computed.add(shift, freed))
    rewriter.replace_node(user, output)
    return True


def _scaled(kernel: Array, scale: Array, conv: ir.Node) -> Array:
    if conv.op_type == "Conv":
        factors = scale[:, None]
    else:  # ConvTranspose's weights are [inputs, outputs of the input's group, ...].
        per_group = scale.reshape(-1, kernel.shape[1])
        factors = np.repeat(per_group, len(kernel) // len(per_group), axis=0)
    factors = factors.reshape(factors.shape + (1,) * (kernel.ndim - 2))
    return np.asarray(kernel * factors.astype(kernel.dtype))


def _affine_of(node: ir.Node, value: ir.Value, channels: int, rank: int) -> _Affine | None:
    """What the node does to `value`, if that is affine in each channel."""
    is_first = node.inputs[0] is value
    if is_standard(node, "BatchNormalization") and is_first:
        return _normalization(node, channels)
    if not (is_standard(node, "Add", "Mul") or (is_first and is_standard(node, "Sub", "Div"))):
        return None
    tensor = constant_tensor(node.inputs[1 if is_first else 0])
    if tensor is None or len(tensor.shape) > rank:
        return None
    shape = [1] * (rank - len(tensor.shape)) + list(tensor.shape.numpy())
    if shape[1] not in (1, channels) or any(size != 1 for size in (shape[0], *shape[2:])):
        return None
    operand = np.broadcast_to(tensor.numpy().astype(np.float64).ravel(), channels)
    if node.op_type in ("Add", "Sub"):
        return _Affine(np.ones(channels), operand if node.op_type == "Add" else -operand)
    return _Affine(operand if node.op_type == "Mul" else 1 / operand, np.zeros(channels))


def _normalization(node: ir.Node, channels: int) -> _Affine | None:
    # Before opset 14, further outputs are what selects training.
    if len(node.outputs) != 1 or attribute(node, "training_mode"):
        return None
    tensors = [constant_tensor(value) for value in node.inputs[1:]]
    vectors = [t.numpy() for t in tensors if t is not None and t.shape.numpy() == (channels,)]
    if len(vectors) != 4:
        return None
    gain, offset, mean, variance = (vector.astype(np.float64) for vector in vectors)
    scale = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    return _Affine(scale, offset - mean * scale)
