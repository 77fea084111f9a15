"""A NonZero of a constant mask is a list of indices, which may have been made for one size."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import nodes_of, upstream_values
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.lifting.at_sample import AtSample


def constant_masks(graph: ir.Graph) -> list[ir.Node]:
    """The NonZeros that read nothing of the inputs, not even a shape."""
    return [
        node
        for node in nodes_of(graph, "NonZero")
        if not any(value.is_graph_input() for value in upstream_values(node))
    ]


def list_masks(edit: Rewriter, static: AtSample, nodes: Iterable[ir.Node]) -> None:
    """Writes the indices down, so that their count is known and their pattern is read."""
    for node in nodes:
        if (mask := static.operand(node, 0)) is not None:
            edit.replace_node(node, edit.before(node).constant(np.argwhere(mask).T, np.int64))
