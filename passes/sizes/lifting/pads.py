"""Turns the Slices and Concats that `jnp.pad` writes for each axis into one Pad."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, nodes_of, produced_by
from onnx_mend.ir_utils.rewriting.editing import named_after
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.operation import replaced
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.lifting.at_sample import AtSample

_Mode = Literal["reflect", "edge", "wrap"]
_SINCE_OPSET: dict[_Mode, int] = {"reflect": 11, "edge": 11, "wrap": 19}


@dataclass(frozen=True)
class _Padding:
    """What one Concat comes to. With no pads, every mode fits."""

    source: ir.Value
    axis: int
    pads: tuple[int, int]
    modes: frozenset[_Mode]


def join_pads(edit: Rewriter, static: AtSample) -> None:
    """Rewrites each run of such Concats, from its last one."""
    joined: set[ir.Node] = set()
    for node in reversed(nodes_of(edit.graph, "Concat")):
        source, rank = node.outputs[0], len(static.shape(node.outputs[0]))
        if not (dtype := static.fact(source).dtype) or not dtype.is_floating_point():
            continue
        pads = np.zeros((2, rank), np.int64)
        modes = {mode for mode, opset in _SINCE_OPSET.items() if opset <= edit.opset}
        while node not in joined and (step := _padding_of(static, source)):
            if modes.isdisjoint(step.modes) or pads[:, step.axis].any():
                break
            source, pads[:, step.axis] = step.source, step.pads
            modes &= step.modes
        if pads.any():
            joined |= set(_concats_between(static, node, source))
            amounts = edit.constant(pads.ravel())
            padded = edit.before(node).add("Pad", source, amounts, mode=min(modes))
            edit.replace_node(node, named_after(padded, node))


def _concats_between(static: AtSample, node: ir.Node | None, source: ir.Value) -> Iterator[ir.Node]:
    while node is not None and node.outputs[0] is not source:
        yield node
        node = _longest_piece(static, node).producer()


def _longest_piece(static: AtSample, concat: ir.Node) -> ir.Value:
    return max(filter(None, concat.inputs), key=lambda piece: np.prod(static.shape(piece)))


def _padding_of(static: AtSample, value: ir.Value) -> _Padding | None:
    """A reflection pads the front first, and takes the back's rows from the result."""
    node, rank = produced_by(value, "Concat"), len(static.shape(value))
    if node is None or not rank:
        return None
    axis, source = attribute(node, "axis") % rank, value
    found: _Padding | None = None
    while (inner := produced_by(source, "Concat")) and attribute(inner, "axis") % rank == axis:
        source = _longest_piece(static, inner)
        rows = _rows(static, value, source, axis)
        found = found if rows is None else _as_padding(source, axis, rows, static) or found
    return found


def _as_padding(source: ir.Value, axis: int, rows: Array, static: AtSample) -> _Padding | None:
    own = np.arange(static.shape(source)[axis])
    extra = len(rows) - len(own)
    for front in range(extra + 1) if extra < len(own) else ():
        pads = (front, extra - front)
        fitting = (it for it in _SINCE_OPSET if np.array_equal(rows, np.pad(own, pads, it)))
        if modes := frozenset(fitting):
            return _Padding(source, axis, pads, modes)
    return None


def _rows(static: AtSample, value: ir.Value | None, source: ir.Value, axis: int) -> Array | None:
    """The row of the source that each row of the value holds, if it holds nothing else."""
    shape, whole = static.shape(value), static.shape(source)
    if len(shape) != len(whole) or replaced(shape, axis) != replaced(whole, axis):
        return None
    if value is source or not shape[axis]:
        return np.arange(shape[axis])
    node = produced_by(value, "Concat", "Gather", "Reshape", "Slice")
    if node is None:
        return None
    if node.op_type == "Reshape":
        row = _rows(static, _before_repeat(static, node, axis), source, axis)
        return None if row is None or len(row) != 1 else row.repeat(shape[axis])
    if node.op_type != "Slice" and attribute(node, "axis", 0) % len(shape) != axis:
        return None
    if node.op_type == "Concat":
        pieces = [_rows(static, piece, source, axis) for piece in node.inputs]
        known = [piece for piece in pieces if piece is not None]
        return np.concatenate(known) if len(known) == len(pieces) else None
    rows = _rows(static, node.inputs[0], source, axis)
    picked = None if rows is None else _picked(static, node, axis)
    return None if rows is None or picked is None else rows[picked]


def _picked(static: AtSample, node: ir.Node, axis: int) -> Array | None:
    """The rows that a Gather or a Slice takes."""
    if node.op_type == "Gather":
        return static.operand(node, 1)
    ranges = static.ranges(node)
    is_forward = ranges is not None and all(it.step == 1 for it in ranges)
    return np.array(ranges[axis]) if ranges and is_forward else None


def _before_repeat(static: AtSample, merge: ir.Node, axis: int) -> ir.Value | None:
    """The one row that an Expand repeats, along a new axis beside this one."""
    expand = produced_by(merge.inputs[0], "Expand")
    split = None if expand is None else produced_by(expand.inputs[0], "Reshape")
    if expand is None or split is None:
        return None
    row, count = static.shape(split.inputs[0]), static.shape(merge.outputs[0])[axis]
    shapes = [(*row[: axis + 1], size, *row[axis + 1 :]) for size in (1, count)]
    is_repeat = shapes == [static.shape(it.outputs[0]) for it in (split, expand)]
    return split.inputs[0] if is_repeat else None
