"""`mask[rows, steps]` over all rows and all steps, which only gives the mask another shape.

If just the batch was dynamic, the steps are a folded list, and the rows are counted at run time.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, nodes_of, produced_by
from onnx_mend.ir_utils.rewriting.editing import named_after
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.lifting.at_sample import AtSample

_TRIED_BATCHES = (2, 3)


def reshape_flat_rows(edit: Rewriter, sample: Mapping[str, int]) -> None:
    """Turns each Gather or GatherND that takes every entry in its order into a Reshape."""
    found = {it: _batch_of(edit, it, sample) for it in nodes_of(edit.graph, "Gather", "GatherND")}
    batches = set(filter(None, found.values()))
    sizes = ({**sample, **dict.fromkeys(batches, rows)} for rows in _TRIED_BATCHES if batches)
    runs = [AtSample(edit.analysis, it) for it in sizes]
    for node in [it for it in found if found[it] and all(_takes_all(run, it) for run in runs)]:
        _spell_shapes(edit, node)
        target = edit.constant([-1, *runs[0].shape(node.outputs[0])[1:]])
        shaped = edit.before(node).add("Reshape", node.inputs[0], target)
        edit.replace_node(node, named_after(shaped, node))


def _batch_of(edit: Rewriter, node: ir.Node, sample: Mapping[str, int]) -> str | None:
    """The dim that the indices have rows of, if all their other dims are numbers."""
    first, *others = edit.fact(node.inputs[1]).shape or (0,)
    is_joined = produced_by(node.inputs[1], "Add", "Concat") and not dims.symbols_of(*others)
    is_plain = not attribute(node, "axis", 0) and not attribute(node, "batch_dims", 0)
    name = dims.symbol_name(first) if is_joined and is_plain else None
    return name if name in edit.analysis.input_symbols.keys() - sample.keys() else None


def _takes_all(static: AtSample, node: ir.Node) -> bool:
    indices, shape = static.operand(node, 1), static.shape(node.inputs[0])
    if indices is None or not shape or not static.shape(node.outputs[0]):
        return False
    width = 1 if node.op_type == "Gather" else indices.shape[-1]
    cells = indices.reshape(-1, width)
    is_whole = len(cells) == np.prod(shape[:width])
    return is_whole and np.array_equal(cells, np.argwhere(np.ones(shape[:width])))


def _spell_shapes(edit: Rewriter, node: ir.Node) -> None:
    """The indices are not to live on for their shape alone."""
    indices = node.inputs[1]
    for user in list(indices.consumers()) if indices else ():
        if is_standard(user, "Shape") and (sizes := edit.fact(user.outputs[0]).dims):
            edit.replace_node(user, edit.before(user).builder.shape(sizes))
