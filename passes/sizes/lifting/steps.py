"""Turns the copies that Keras's `TimeDistributed` makes of a layer, one a step, into one Loop."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, subgraphs
from onnx_mend.ir_utils.rewriting.editing import named_after
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.lifting.at_sample import AtSample
from onnx_mend.passes.sizes.thresholds import MOST_CUTS


@dataclass
class _Step:
    """The nodes of the first step that each other step has a copy of."""

    nodes: set[ir.Node] = field(default_factory=set)
    cuts: dict[ir.Node, int] = field(default_factory=dict)
    """Those that slice the step out of a sequence, with the axis."""


def roll_steps(edit: Rewriter, static: AtSample) -> None:
    """Rewrites each Concat of many steps that are computed alike, each from its own slice."""
    for stack in [node for node in edit.graph if is_standard(node, "Concat")]:
        pieces = [piece for piece in stack.inputs if piece is not None]
        if len(pieces) <= MOST_CUTS or len(pieces) not in static.restored_sizes:
            continue
        shape, axis = static.shape(pieces[0]), attribute(stack, "axis", 0)
        if not shape or shape[axis] != 1:
            continue
        step = _common_step(static, pieces, 1)
        others = (_common_step(static, pieces, index) for index in range(2, len(pieces)))
        if step and step.cuts and all(it == step for it in others):
            _rewrite(edit, stack, step, axis % len(shape), len(shape))


def _common_step(static: AtSample, pieces: list[ir.Value], index: int) -> _Step | None:
    """Walks up from the first piece and from another together, as far as they differ."""
    step, pending = _Step(), [(pieces[0], pieces[index])]
    twins: dict[ir.Value, ir.Value] = {}
    while pending:
        first, other = pending.pop()
        if first in twins:
            if twins[first] is not other:
                return None
            continue
        twins[first] = other
        node, copy = first.producer(), other.producer()
        if first is other:
            continue
        if node is None or copy is None or first.index() != other.index():
            return None
        if _form(node) != _form(copy) or subgraphs(node):
            return None
        step.nodes.add(node)
        if (axis := _axis_of_cut(static, node, copy, index, len(pieces))) is not None:
            step.cuts[node] = axis
            continue
        for place, (own, theirs) in enumerate(zip(node.inputs, copy.inputs)):
            if own is not None and theirs is not None:
                is_equal = own is not theirs and _are_equal(static, node, copy, place)
                pending += [] if is_equal else [(own, theirs)]
    return step


def _form(node: ir.Node) -> object:
    """Equal for a node and its copy. A tensor in an attribute equals only itself."""
    settings = {name: it.value for name, it in node.attributes.items()}
    return node.op_identifier(), [value is None for value in node.inputs], settings


def _are_equal(static: AtSample, node: ir.Node, copy: ir.Node, place: int) -> bool:
    own, theirs = static.operand(node, place), static.operand(copy, place)
    return own is not None and theirs is not None and np.array_equal(own, theirs)


def _axis_of_cut(
    static: AtSample, node: ir.Node, copy: ir.Node, index: int, count: int
) -> int | None:
    """The axis of `count` steps from which the two take the first step and this one."""
    if not is_standard(node, "Slice") or node.inputs[0] is not copy.inputs[0]:
        return None
    whole, own, theirs = static.shape(node.inputs[0]), static.ranges(node), static.ranges(copy)
    every = list(map(range, whole))
    for axis in (axis for axis, size in enumerate(whole) if size == count):
        wanted = [[*every[:axis], range(at, at + 1), *every[axis + 1 :]] for at in (0, index)]
        if [own, theirs] == wanted:
            return axis
    return None


def _rewrite(edit: Rewriter, stack: ir.Node, step: _Step, axis: int, rank: int) -> None:
    counter, going = (
        ir.val(edit.unique_name(f"{stack.name}/{name}"), dtype, [])
        for name, dtype in (("step", ir.DataType.INT64), ("going", ir.DataType.BOOL))
    )
    still_going = edit.make_node("Identity", [going], "Identity")
    body = ir.Graph([counter, going], still_going.outputs, nodes=[still_going], name="step")
    copies: dict[ir.Value | None, ir.Value] = {}
    edit.before(still_going)
    for node in [node for node in edit.graph if node in step.nodes]:
        if node in step.cuts:
            row = edit.add("Gather", node.inputs[0], counter, axis=step.cuts[node])
            copies[node.outputs[0]] = edit.unsqueeze(row, step.cuts[node])
            continue
        inputs = [copies.get(value, value) for value in node.inputs]
        op_type, count = node.op_type, len(node.outputs)
        copy = edit.make_node(op_type, inputs, op_type, count, **node.attributes)
        copy.domain = node.domain
        copies.update(zip(node.outputs, edit.insert(copy).outputs))
    body.outputs.append(edit.squeeze(copies[stack.inputs[0]], axis))
    body.outputs[0].dtype, body.outputs[1].dtype = ir.DataType.BOOL, edit.dtype(stack.outputs[0])
    trips = edit.constant(len(stack.inputs))
    loop = edit.before(stack).add("Loop", trips, edit.constant(True), body=body)
    steps = named_after(loop, stack)
    order = [*range(1, axis + 1), 0, *range(axis + 1, rank)]
    edit.replace_node(stack, edit.add("Transpose", steps, perm=order) if axis else steps)
