"""The pass `share-initializers`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

import onnx_ir as ir

from onnx_mend.ir_utils.files.tensors.weights import leading_bytes
from onnx_mend.ir_utils.graph.nodes import standard_graphs
from onnx_mend.ir_utils.graph.tensor_headers import byte_count, header_of
from onnx_mend.passes.cleanup.base import CleanupPass, CleanupRewriter
from onnx_mend.passes.cleanup.tensors import MAX_READ_BYTES, SMALL_BYTES, content_key

Key = Callable[[ir.TensorProtocol], Hashable]

# From cheap to exact: a tensor is read whole only if it begins like another of its type and shape.
_KEYS: tuple[Key, ...] = (
    header_of,
    lambda tensor: leading_bytes(tensor, SMALL_BYTES),
    content_key,
)


class ShareInitializers(CleanupPass):
    """Stores equal initializers of a graph once."""

    name = "share-initializers"

    def clean(self, rewriter: CleanupRewriter) -> None:
        for graph in standard_graphs(rewriter.graph):
            groups = [[value for value in graph.initializers.values() if _is_shareable(value)]]
            for key in _KEYS:
                groups = [found for group in groups for found in _collisions(group, key)]
            for first, *others in groups:
                for other in others:
                    rewriter.replace(other, first)
                rewriter.changes += len(others)
                rewriter.release(others)


def _is_shareable(value: ir.Value) -> bool:
    tensor = value.const_value
    if tensor is None or value.is_graph_input() or value.is_graph_output():
        return False
    return byte_count(tensor) <= 4 * MAX_READ_BYTES


def _collisions(values: Iterable[ir.Value], key: Key) -> list[list[ir.Value]]:
    groups: dict[Hashable, list[ir.Value]] = defaultdict(list)
    for value in values:
        assert value.const_value is not None
        groups[key(value.const_value)].append(value)
    return [group for group in groups.values() if len(group) > 1]
