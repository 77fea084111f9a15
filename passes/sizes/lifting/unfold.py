"""Turns the Slices that TorchScript writes for `Tensor.unfold`, one a window, into one Gather.

Their number is then the shape of a constant, which the solver can make dynamic.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, optional_input, standard_nodes
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.analyses.precision import quantises


@dataclass(frozen=True)
class _Window:
    source: ir.Value
    order: tuple[int, ...]
    start: int
    size: int
    conversions: tuple[ir.Node, ...]
    """The changes of precision between the source and the stack, in order."""

    def form(self) -> Hashable:
        """What all windows of one stack have in common."""
        steps = (
            (node.op_identifier(), node.inputs[1:], str(list(node.attributes.values())))
            for node in self.conversions
        )
        return self.source, self.order, self.size, *steps


def gather_windows(edit: Rewriter) -> None:
    """Rewrites each such stack of windows."""
    for stack in list(standard_nodes(edit.graph, ["Concat"])):
        axis = attribute(stack, "axis", 0)
        found = [_window(edit.analysis, value, axis) for value in stack.inputs]
        windows = [window for window in found if window is not None]
        if len(windows) == len(found) > 1 and _slides(windows):
            first = windows[0]
            indices = np.add.outer([window.start for window in windows], np.arange(first.size))
            edit.before(stack)
            cut = edit.add("Gather", first.source, edit.constant(indices, np.int64), axis=axis)
            for node in first.conversions:
                operands, settings = [cut, *node.inputs[1:]], node.attributes.values()
                cut = edit.insert(ir.Node(node.domain, node.op_type, operands, settings)).outputs[0]
            order = [*range(axis + 1), *(place + 1 for place in first.order[axis:])]
            edit.replace_node(stack, edit.add("Transpose", cut, perm=order))


def _slides(windows: list[_Window]) -> bool:
    step = windows[1].start
    is_alike = len({window.form() for window in windows}) == 1
    return is_alike and step > 0 and all(it.start == n * step for n, it in enumerate(windows))


def _window(analysis: ShapeAnalysis, value: ir.Value | None, axis: int) -> _Window | None:
    """A Slice along the axis, with that axis moved to the back and a new one in its place."""
    conversions: list[ir.Node] = []

    def unconverted(value: ir.Value | None) -> ir.Value | None:
        while value is not None and (node := value.producer()) and _converts_alike(analysis, node):
            conversions.insert(0, node)
            value = node.inputs[0]
        return value

    def producer(value: ir.Value | None) -> ir.Node | None:
        value = unconverted(value)
        return None if value is None else value.producer()

    def ints(node: ir.Node, index: int) -> tuple[int, ...] | None:
        return analysis.fact(optional_input(node, index)).ints

    node = producer(value)
    if node is None or not is_standard(node, "Unsqueeze") or axis < 0:
        return None
    if tuple(attribute(node, "axes") or ints(node, 1) or ()) != (axis,):
        return None
    node, order = producer(node.inputs[0]), None
    if node is not None and is_standard(node, "Transpose"):
        order, node = tuple(attribute(node, "perm", ())), producer(node.inputs[0])
    if node is None or not is_standard(node, "Slice"):
        return None
    if (source := unconverted(node.inputs[0])) is None:
        return None
    axes = tuple(range(analysis.fact(source).rank or 0))
    moved = (*axes[:axis], *axes[axis + 1 :], axis)
    starts, ends = ints(node, 1), ints(node, 2)
    is_plain = ints(node, 3) == (axis,) and (
        optional_input(node, 4) is None or ints(node, 4) == (1,)
    )
    if (order or axes) != moved or not is_plain or not starts or not ends or ends <= starts:
        return None
    return _Window(source, moved, starts[0], ends[0] - starts[0], tuple(conversions))


def _converts_alike(analysis: ShapeAnalysis, node: ir.Node) -> bool:
    """Whether the node changes each element's precision in one way, wherever the element is."""
    converts = is_standard(node, "Cast") or (quantises(node) and len(node.inputs) > 1)
    return converts and all(it is None or analysis.fact(it).rank == 0 for it in node.inputs[1:])
