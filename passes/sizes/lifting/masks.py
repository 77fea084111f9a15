"""A constant mask that picks cells is a list of indices, which may have been made for one size."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, nodes_of, upstream_values
from onnx_mend.ir_utils.rewriting.editing import named_after
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.lifting.at_sample import AtSample


def constant_masks(graph: ir.Graph) -> list[ir.Node]:
    """Each NonZero and Compress whose mask reads nothing of the inputs, not even a shape."""
    return [it for it in nodes_of(graph, "Compress", "NonZero") if _is_fixed(it.inputs[-1])]


def _is_fixed(mask: ir.Value | None) -> bool:
    source = mask and mask.producer()
    values = itertools.chain([mask], upstream_values(source) if source else ())
    return not any(value is None or value.is_graph_input() for value in values)


def list_masks(edit: Rewriter, static: AtSample, nodes: Iterable[ir.Node]) -> None:
    """Writes the indices down, so that their count is known and their pattern is read."""
    for node in nodes:
        if (mask := static.operand(node, len(node.inputs) - 1)) is None:
            continue
        cells, data = np.argwhere(mask).T, node.inputs[0]
        edit.before(node)
        if node.op_type == "NonZero":
            edit.replace_node(node, edit.constant(cells, np.int64))
            continue
        if "axis" not in node.attributes:
            data = edit.add("Reshape", data, edit.constant([-1]))
        rows, axis = edit.constant(cells.ravel(), np.int64), attribute(node, "axis", 0)
        edit.replace_node(node, named_after(edit.add("Gather", data, rows, axis=axis), node))
