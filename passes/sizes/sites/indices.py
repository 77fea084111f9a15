"""Sizes in the indices of Gather, GatherND, GatherElements and the scatters."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.nodes import upstream_values
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.contents import FIXED_INDICES, INDICES_WALK, OWN_ROW, TABLE
from onnx_mend.passes.sizes.constants.contents import Array, UnrestorableError, contents_of
from onnx_mend.passes.sizes.constants.folded import input_of, open_constant, plan_rebuild
from onnx_mend.passes.sizes.constants.from_content import Recipe, combined, judge_of
from onnx_mend.passes.sizes.constants.indices import (
    IndexReader,
    PartialWalkError,
    row_offsets,
)
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.operands import fit_operands

_INT64 = ir.DataType.INT64
_INDEX_DEPTH = 64


def _gather(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    shape = op.shape(0)
    axis = op.axis(len(shape))
    mended = _mend_indices(walk, op, [shape[axis]], (), ()) if walk.is_frozen(shape[axis]) else None
    return None if mended is None else walk.general(op, {1: mended})


def _gather_nd(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """ScatterND's updates tell the shape that its indices must have."""
    shape, width, batch = op.shape(0), op.shape(1)[-1], op.attribute("batch_dims", 0)
    if not isinstance(width, int) or not walk.is_frozen(*shape[: batch + width]):
        return None
    hints = op.input(2).shape or ()
    mended = _mend_indices(walk, op, shape[batch : batch + width], shape[:batch], hints)
    return None if mended is None else walk.general(op, {1: mended})


def _mend_indices(
    walk: Walk,
    op: Operation,
    lengths: Sequence[Dim],
    leading: Sequence[Dim],
    hints: Sequence[Dim],
) -> Fact | None:
    """The indices' new fact, if they are folded."""
    node, fact, indices = op.node, op.inputs[1], op.node.inputs[1]
    assert indices is not None
    lengths = [walk.equations.origins.recall(length) for length in lengths]
    needed, present = dims.symbols_of(*lengths), dims.symbols_of(*op.shape(1))
    if walk.equations.holes_in(*lengths):
        # The indices' dims are those of the axes that they walk along, once these are known.
        array = walk.shared(contents_of).of(indices) if walk.is_constant(indices) else None
    else:
        is_computed = fact.elements is not None and fact.ints is None and len(fact.elements) == 1
        array = None if is_computed or needed <= present else walk.shared(contents_of).of(indices)
    if array is None:
        _add_row_offsets(walk, op, lengths)
        return None
    if len(lengths) == len(layout.factors_of(lengths[0])) == 1 and (array < 0).any():
        return None
    try:
        shape, recipe = _read_indices(walk, op, array, lengths, leading, hints)
    except UnrestorableError as error:
        is_partial = isinstance(error, PartialWalkError)
        if is_partial and (opened := _count_by_equations(walk, op, lengths)):
            return opened
        message = f"the indices {indices.name!r} are for one size: {error}"
        walk.plan.refuse(node, "content-lost", message, *lengths)
        return None
    if recipe is not None:
        plan_rebuild(
            walk, node, indices, shape, replace(recipe, rule=INDICES_WALK), input_of(node, 1)
        )
    return Fact(fact.dtype, shape)


def _count_by_equations(walk: Walk, op: Operation, lengths: Sequence[Dim]) -> Fact | None:
    """Treats the indices into one plain axis as any other folded tensor."""
    node, indices = op.node, op.node.inputs[1]
    is_plain = node.op_type == "Gather" and len(layout.factors_of(lengths[0])) == 1
    if indices is None or not is_plain or not walk.is_constant(indices):
        return None
    axes = [axis for axis, size in enumerate(op.shape(1)) if size != 1]
    opened = open_constant(walk, node, 1, indices, axes, input_of(node, 1))
    if opened == op.inputs[1]:
        slot = Slot(
            node, "folded-tensor", "indices", f"the list into {lengths[0]}", depends_on=lengths
        )
        walk.decide.pick(slot, [Candidate(None, FIXED_INDICES)])
    return opened


def _read_indices(
    walk: Walk,
    op: Operation,
    array: Array,
    lengths: Sequence[Dim],
    leading: Sequence[Dim],
    hints: Sequence[Dim],
) -> tuple[tuple[Dim, ...], Recipe | None]:
    is_tuples, dtype = op.node.op_type != "Gather", op.inputs[1].dtype or _INT64
    columns = list(np.moveaxis(array, -1, 0)) if is_tuples else [array]
    has_unit = any(walk.sample.is_unit(f) for dim in lengths for f in layout.factors_of(dim))
    # A flat list of indices has no axis for the rows, so it gets one and loses it again.
    lacks_axis = has_unit and columns[0].ndim > 0 and 1 not in columns[0].shape
    columns = [column[None] if lacks_axis else np.asarray(column) for column in columns]
    reader = IndexReader(
        walk.shared(judge_of), [*leading, *columns[0].shape[len(leading) :]], hints
    )
    parts = reader.read(columns, lengths)
    if not reader.is_changed:
        return array.shape, None
    shape = [layout.merge(reader.shape[:2]), *reader.shape[2:]] if lacks_axis else reader.shape
    shape = [*shape, len(columns)] if is_tuples else shape

    def build(edit: Rewriter, values: list[ir.Value]) -> ir.Value:
        result = values[0]
        if is_tuples:
            last = len(reader.shape)
            unsqueezed = (edit.add_with_axes("Unsqueeze", value, [last]) for value in values)
            result = edit.add("Concat", *unsqueezed, axis=last)
        return edit.cast(edit.builder.reshape(result, shape) if lacks_axis else result, dtype)

    return tuple(shape), combined(parts, build)


def _add_row_offsets(walk: Walk, op: Operation, lengths: Sequence[Dim]) -> None:
    """At a batch of 1, `arange(batch)` in computed indices is a zero, or is gone altogether."""
    node, shape, dtype = op.node, op.shape(1), op.inputs[1].dtype or _INT64
    rows, *stride = layout.factors_of(lengths[0]) or (1,)
    is_tuples = node.op_type != "Gather"
    if not (walk.sample.is_unit(rows) and rows in shape and (stride or is_tuples)):
        return
    indices = node.inputs[1]
    source = None if indices is None else indices.producer()
    if source is None or _counts_rows(walk, source, rows):
        return

    def apply(edit: Rewriter) -> None:
        offsets = row_offsets(edit, rows, shape.index(rows), len(shape), stride)
        if is_tuples:
            first_only = edit.constant([1, *[0] * (len(lengths) - 1)])
            offsets = edit.add("Mul", offsets, first_only)
        moved = edit.add("Add", node.inputs[1], edit.cast(offsets, dtype))
        node.replace_input_with(1, moved)

    slot = Slot(node, "folded-tensor", "indices", "row 0", depends_on=[rows])
    walk.decide.pick(slot, [Candidate(True, OWN_ROW, label=f"each of {rows}")])
    walk.plan.edit(node, apply)


def _counts_rows(walk: Walk, source: ir.Node, rows: Dim) -> bool:
    nearby = itertools.islice(upstream_values(source), _INDEX_DEPTH)
    return any(
        is_standard(value.producer(), "Range") and walk.fact(value).shape == (rows,)
        for value in (source.outputs[0], *nearby)
    )


def _elements(walk: Walk, op: Operation) -> Sequence[Fact]:
    """Indices may be smaller than the data. Where they were as large, they stay so."""
    node, data = op.node, op.shape(0)
    axis = op.axis(len(data))

    def require(inputs: Sequence[Fact]) -> None:
        for other, pair in enumerate(zip(inputs[0].shape or (), inputs[1].shape or ())):
            if other != axis and walk.sample.at(pair[0]) == walk.sample.at(pair[1]):
                op.equal(*pair)

    outputs = fit_operands(walk, op, require if walk.problem.frozen else lambda _: None)
    is_table = any(
        it.choice and it.choice.chosen.rule is TABLE for it in walk.plan.decisions_at(node)
    )
    if is_table and not isinstance(data[axis], int):
        message = f"its indices into {data[axis]} follow no pattern"
        walk.plan.refuse(node, "content-lost", message, data[axis])
    return outputs


SITES: dict[str, Site] = {
    "Gather": _gather,
    "GatherElements": _elements,
    "GatherND": _gather_nd,
    "ScatterElements": _elements,
    "ScatterND": _gather_nd,
}
