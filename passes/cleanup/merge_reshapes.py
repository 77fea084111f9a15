"""The pass `merge-reshapes`."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, optional_input
from onnx_mend.passes.cleanup.base import CleanupRewriter, NodePass
from onnx_mend.passes.cleanup.views import VIEWS, View, constant_target, view_of

MAX_CHAIN = 8
"""How far back a node looks. Chains shrink from the front, so longer ones merge too."""


class MergeReshapes(NodePass):
    """Merges chains of Reshape, Flatten, Squeeze, Unsqueeze and Transposes that move no data."""

    name = "merge-reshapes"
    op_types = VIEWS

    def rewrite(self, node: ir.Node, source: ir.Value, rewriter: CleanupRewriter) -> None:
        roots = _earlier_forms(source, rewriter)
        view = view_of(node, rewriter) if roots else None
        for root in reversed(roots):
            if view is not None and _rebuild_from(root, view, node, rewriter):
                return
            if node.op_type == "Reshape" and _can_read_instead(root, node, rewriter):
                rewriter.set_input(node, 0, root)
                return


def _earlier_forms(value: ir.Value, rewriter: CleanupRewriter) -> list[ir.Value]:
    """The values that hold the same elements in the same order, nearest first."""
    forms: list[ir.Value] = []
    while len(forms) < MAX_CHAIN and (found := rewriter.step_back(value, *VIEWS)):
        producer, value = found
        if view_of(producer, rewriter) is None:
            break
        forms.append(value)
    return forms


def _rebuild_from(root: ir.Value, view: View, node: ir.Node, rewriter: CleanupRewriter) -> bool:
    """Replaces the node by at most one other, which needs no computed shape."""
    before = rewriter.fact(root).shape or ()
    rewriter.before(node)
    if before == view.shape:
        merged = root
    elif axes := _extra_ones(before, view.shape):
        merged = rewriter.add_with_axes("Unsqueeze", root, axes)
    elif axes := _extra_ones(view.shape, before):
        merged = rewriter.add_with_axes("Squeeze", root, axes)
    elif (target := constant_target(before, view)) is not None:
        merged = rewriter.add("Reshape", root, rewriter.constant(target))
    else:
        return False
    rewriter.replace_node(node, merged)
    return True


def _extra_ones(short: Sequence[Dim], long: Sequence[Dim]) -> list[int] | None:
    """The axes at which `long` has a 1 that `short` lacks, if they differ in nothing else."""
    axes: list[int] = []
    for axis, dim in enumerate(long):
        position = axis - len(axes)
        if position >= len(short) or short[position] != dim:
            axes.append(axis)
    is_match = len(long) - len(axes) == len(short) and all(long[axis] == 1 for axis in axes)
    return axes if is_match else None


def _can_read_instead(root: ir.Value, node: ir.Node, rewriter: CleanupRewriter) -> bool:
    """Whether a Reshape's target means the same for `root`: an entry of 0 copies an input dim."""
    if attribute(node, "allowzero"):
        return True
    entries = rewriter.fact(optional_input(node, 1)).dims
    old, new = rewriter.fact(node.inputs[0]).shape or (), rewriter.fact(root).shape or ()
    return entries is not None and all(
        entry == -1 or dims.is_at_most(1, entry) or old[axis : axis + 1] == new[axis : axis + 1]
        for axis, entry in enumerate(entries)
    )
