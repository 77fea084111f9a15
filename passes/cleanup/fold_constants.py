"""The pass `fold-constants`."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.evaluation.evaluator import MOVING_OPERATORS, can_evaluate, evaluate_node
from onnx_mend.ir_utils.graph.nodes import constant_tensor, has_one_use, standard_nodes
from onnx_mend.ir_utils.shapes.rechecking import infer_again
from onnx_mend.passes.cleanup.base import CleanupPass, CleanupRewriter
from onnx_mend.passes.cleanup.tensors import (
    MAX_READ_BYTES,
    SMALL_BYTES,
    ComputedConstants,
    is_grown,
)

MAX_CONTRACTED_BYTES = 2**20
"""The most that a folded MatMul, Gemm or Einsum reads: its work grows faster than its inputs."""

# A runtime may keep a chain of float16 arithmetic in float32, where folding would round, and could
# overflow, at every step.
_NEVER_ROUNDED_TWICE = MOVING_OPERATORS | {"Abs", "Cast", "CastLike", "Neg", "Trilu", "Where"}


@dataclass
class FoldConstants(CleanupPass):
    """Replaces what is the same in every run by a constant, and keeps every dynamic dim."""

    name = "fold-constants"
    max_growth: int = 2**20
    """The bytes that constants larger than what they replace may take, in the whole model."""

    def clean(self, rewriter: CleanupRewriter) -> None:
        computed, opset = ComputedConstants(rewriter), rewriter.opset
        for node in standard_nodes(rewriter.graph):
            inputs, outputs = node.inputs, node.outputs
            if node.op_type == "Identity" or not inputs or not outputs:
                continue
            if len(outputs) == 1 and _fold_known_integers(node, rewriter):
                continue
            if all(map(_is_constant, inputs)) and can_evaluate(node, opset):
                self._evaluate(node, rewriter, computed)

    def _evaluate(
        self, node: ir.Node, rewriter: CleanupRewriter, computed: ComputedConstants
    ) -> None:
        tensors = [constant_tensor(value) for value in node.inputs]
        dtypes = {tensor.dtype for tensor in tensors if tensor is not None}
        if ir.DataType.STRING in dtypes:
            return
        if ir.DataType.FLOAT16 in dtypes and node.op_type not in _NEVER_ROUNDED_TWICE:
            return
        sizes = {
            v: t.nbytes for v, t in zip(node.inputs, tensors) if v is not None and t is not None
        }
        if sum(sizes.values()) > _read_limit(node):
            return
        size = _estimate_bytes(node, rewriter)
        freed = [value for value in sizes if has_one_use(value)]
        if size is None or not computed.has_room(size, freed):
            return
        grows = size > sum(sizes[value] for value in freed if not is_grown(value)) + SMALL_BYTES
        if grows and computed.growth_after(size, freed) > self.max_growth:
            return
        arrays = [None if tensor is None else tensor.numpy() for tensor in tensors]
        results = evaluate_node(node, arrays, rewriter.opset)
        if results is not None:
            values = [computed.add(r, () if i else freed, grows) for i, r in enumerate(results)]
            rewriter.replace_node(node, *values)


def _is_constant(operand: ir.Value | None) -> bool:
    return operand is None or constant_tensor(operand) is not None


def _fold_known_integers(node: ir.Node, rewriter: CleanupRewriter) -> bool:
    """Folds what the analysis has worked out, such as the static entries of a dynamic shape."""
    output = node.outputs[0]
    fact = rewriter.fact(output)
    if fact.elements is None or fact.ints is None or fact.static_shape is None:
        return False
    # Other operators may be random or control flow, and may do more than give this value.
    is_plain = can_evaluate(node, rewriter.opset)
    if fact.dtype is None or not is_plain or rewriter.content(output) is None:
        return False
    try:
        array = np.array(fact.ints, fact.dtype.numpy()).reshape(fact.static_shape)
    except OverflowError:
        return False
    rewriter.replace_node(node, rewriter.constant(array))
    return True


def _read_limit(node: ir.Node) -> int:
    if node.op_type == "Einsum" and len(node.inputs) > 2:
        return SMALL_BYTES
    return MAX_CONTRACTED_BYTES if node.op_type in ("Einsum", "Gemm", "MatMul") else MAX_READ_BYTES


def _estimate_bytes(node: ir.Node, rewriter: CleanupRewriter) -> int | None:
    """A bound on the size of the node's outputs, found without computing them."""
    shape = rewriter.fact(node.inputs[0]).static_shape
    if node.op_type == "NonZero" and shape is not None:
        return 8 * max(len(shape), 1) * math.prod(shape)
    facts = [rewriter.fact(value) for value in node.outputs]
    if any(fact.static_shape is None for fact in facts):
        # An input that was just folded may settle the shape.
        facts = list(infer_again(node, rewriter.analysis)[0])
    bits = 0
    for fact in facts:
        if fact.static_shape is None or not fact.dtype or fact.dtype == ir.DataType.STRING:
            return None
        bits += math.prod(fact.static_shape) * fact.dtype.bitwidth
    return -(-bits // 8) if len(facts) >= len(node.outputs) else None
