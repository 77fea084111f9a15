"""The pass `share-nodes`."""

from __future__ import annotations

from collections.abc import Hashable

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import CONTROL_FLOW, RANDOM, has_no_effects
from onnx_mend.passes.cleanup.base import CleanupPass, CleanupRewriter
from onnx_mend.passes.cleanup.tensors import content_key, is_small

# Runtimes fuse a DequantizeLinear with its reader only if it has no other.
_NEVER_SHARED = RANDOM | CONTROL_FLOW | {"DequantizeLinear", "Dropout"}
_COMMUTATIVE = frozenset({"Add", "And", "Equal", "Mul", "Or", "Xor"})
_T = ir.AttributeType


class ShareNodes(CleanupPass):
    """Computes equal subexpressions once."""

    name = "share-nodes"

    def clean(self, rewriter: CleanupRewriter) -> None:
        rewriter.share(_key_of)


def _key_of(node: ir.Node) -> Hashable | None:
    op_type = node.op_type
    if op_type in _NEVER_SHARED or not has_no_effects(node):
        return None
    inputs = frozenset(node.inputs) if op_type in _COMMUTATIVE else tuple(node.inputs)
    attributes = frozenset(map(_attribute_key, node.attributes.data.values()))
    return op_type, inputs, attributes, *[not value.name for value in node.outputs]


def _attribute_key(attribute: ir.Attr) -> Hashable:
    kind, value = attribute.type, attribute.value
    if kind is _T.INT:
        return attribute.name, value
    if kind in (_T.INTS, _T.FLOAT, _T.FLOATS, _T.STRING, _T.STRINGS):
        return attribute.name, repr(value)  # As text, 0.0 and -0.0 differ.
    if kind is _T.TENSOR and is_small(value):
        return attribute.name, content_key(value)
    return object()
