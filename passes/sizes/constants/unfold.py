"""Turns the Slices that TorchScript writes for `Tensor.unfold`, one a window, into one Gather.

Their number is then the shape of a constant, which the solver can make dynamic.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.nodes import attribute, is_standard, optional_input, standard_nodes
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis


@dataclass(frozen=True)
class _Window:
    source: ir.Value
    order: tuple[int, ...]
    start: int
    size: int


def gather_windows(model: ir.Model, analysis: ShapeAnalysis) -> bool:
    """Rewrites each such stack of windows, and says whether there was any."""
    edit = Rewriter(model, analysis)
    for stack in list(standard_nodes(model.graph, ["Concat"])):
        axis = attribute(stack, "axis", 0)
        found = [_window(analysis, value, axis) for value in stack.inputs]
        windows = [window for window in found if window is not None]
        if len(windows) == len(found) > 1 and _slides(windows):
            first = windows[0]
            indices = np.add.outer([window.start for window in windows], np.arange(first.size))
            edit.before(stack)
            cut = edit.add("Gather", first.source, edit.constant(indices, np.int64), axis=axis)
            order = [*range(axis + 1), *(place + 1 for place in first.order[axis:])]
            edit.replace_node(stack, edit.add("Transpose", cut, perm=order))
    edit.finish()
    return edit.changes > 0


def _slides(windows: list[_Window]) -> bool:
    step = windows[1].start
    is_alike = len({(window.source, window.order, window.size) for window in windows}) == 1
    return is_alike and step > 0 and all(it.start == n * step for n, it in enumerate(windows))


def _window(analysis: ShapeAnalysis, value: ir.Value | None, axis: int) -> _Window | None:
    """A Slice along the axis, with that axis moved to the back and a new one in its place."""

    def producer(node: ir.Node) -> ir.Node | None:
        return None if node.inputs[0] is None else node.inputs[0].producer()

    def ints(node: ir.Node, index: int) -> tuple[int, ...] | None:
        return analysis.fact(optional_input(node, index)).ints

    node = None if value is None else value.producer()
    if node is None or not is_standard(node, "Unsqueeze") or axis < 0:
        return None
    if tuple(attribute(node, "axes") or ints(node, 1) or ()) != (axis,):
        return None
    node, order = producer(node), None
    if node is not None and is_standard(node, "Transpose"):
        order, node = tuple(attribute(node, "perm", ())), producer(node)
    if node is None or not is_standard(node, "Slice") or (source := node.inputs[0]) is None:
        return None
    axes = tuple(range(analysis.fact(source).rank or 0))
    moved = (*axes[:axis], *axes[axis + 1 :], axis)
    starts, ends = ints(node, 1), ints(node, 2)
    is_plain = ints(node, 3) == (axis,) and (
        optional_input(node, 4) is None or ints(node, 4) == (1,)
    )
    if (order or axes) != moved or not is_plain or not starts or not ends or ends <= starts:
        return None
    return _Window(source, moved, starts[0], ends[0] - starts[0])
