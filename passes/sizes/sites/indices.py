"""Sizes in the indices of Gather, GatherND, GatherElements and the scatters."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.constants.contents import Array
from onnx_mend.passes.sizes.constants.folded import input_of, open_constant, plan_rebuild
from onnx_mend.passes.sizes.constants.from_content import TABLE, Recipe, combined
from onnx_mend.passes.sizes.constants.indices import (
    WALKS,
    IndexReader,
    PartialWalkError,
    row_offsets,
)
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Answer, UnrestorableError
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.operands import fit_operands
from onnx_mend.passes.sizes.sites.upstream import STAYS, upstream_values

OWN_ROW = "indices that were computed for a batch of 1 point into their own row"

_INT64 = ir.DataType.INT64
_MOST_PICKS = 4
_INDEX_DEPTH = 64


def _gather(trial: Trial, op: Operation) -> None:
    shape = op.shape(0)
    axis = op.axis(len(shape))
    if trial.is_frozen(shape[axis]):
        _refuse_unrolled(trial, op, axis)
        _mend_indices(trial, op, [shape[axis]], (), ())


def _gather_nd(trial: Trial, op: Operation) -> None:
    """ScatterND's updates tell the shape that its indices must have."""
    shape, width, batch = op.shape(0), op.shape(1)[-1], op.attribute("batch_dims", 0)
    if isinstance(width, int) and trial.is_frozen(*shape[: batch + width]):
        hints = op.input(2).shape or ()
        _mend_indices(trial, op, shape[batch : batch + width], shape[:batch], hints)


def _mend_indices(
    trial: Trial,
    op: Operation,
    lengths: Sequence[Dim],
    leading: Sequence[Dim],
    hints: Sequence[Dim],
) -> None:
    node, fact, indices = op.node, op.inputs[1], op.node.inputs[1]
    assert indices is not None
    lengths = [trial.equations.origins.recall(length) for length in lengths]
    needed, present = dims.symbols_of(*lengths), dims.symbols_of(*op.shape(1))
    if trial.equations.holes_in(*lengths):
        # The indices' dims are those of the axes that they walk along, once these are known.
        array = trial.contents.of(indices) if trial.is_constant(indices) else None
    else:
        is_computed = fact.elements is not None and fact.ints is None and len(fact.elements) == 1
        array = None if is_computed or needed <= present else trial.contents.of(indices)
    if array is None:
        _add_row_offsets(trial, op, lengths)
        return
    if len(lengths) == len(layout.factors_of(lengths[0])) == 1 and (array < 0).any():
        return
    try:
        shape, recipe = _read_indices(trial, op, array, lengths, leading, hints)
    except UnrestorableError as error:
        if isinstance(error, PartialWalkError) and _count_by_equations(trial, op, lengths):
            return
        message = f"the indices {indices.name!r} are for one size: {error}"
        trial.refuse(node, "content-lost", message, *lengths)
        return
    if recipe is not None:
        plan_rebuild(trial, node, indices, shape, recipe, Answer(0, WALKS), input_of(node, 1))
    op.inputs = [op.inputs[0], Fact(fact.dtype, shape), *op.inputs[2:]]


def _count_by_equations(trial: Trial, op: Operation, lengths: Sequence[Dim]) -> bool:
    """Treats the indices into one plain axis as any other folded tensor."""
    node, indices = op.node, op.node.inputs[1]
    is_plain = node.op_type == "Gather" and len(layout.factors_of(lengths[0])) == 1
    if indices is None or not is_plain or not trial.is_constant(indices):
        return False
    axes = [axis for axis, size in enumerate(op.shape(1)) if size != 1]
    opened = open_constant(trial, node, 1, indices, axes, input_of(node, 1))
    if opened == op.inputs[1]:
        message = f"indices into {lengths[0]} stay"
        trial.plan(node, "folded-tensor", message, STAYS, None, dims.symbols_of(*lengths), None)
    op.inputs = [op.inputs[0], opened]
    return True


def _read_indices(
    trial: Trial,
    op: Operation,
    array: Array,
    lengths: Sequence[Dim],
    leading: Sequence[Dim],
    hints: Sequence[Dim],
) -> tuple[tuple[Dim, ...], Recipe | None]:
    is_tuples, dtype = op.node.op_type != "Gather", op.inputs[1].dtype or _INT64
    columns = list(np.moveaxis(array, -1, 0)) if is_tuples else [array]
    has_unit = any(trial.sample.is_unit(f) for dim in lengths for f in layout.factors_of(dim))
    # A flat list of indices has no axis for the rows, so it gets one and loses it again.
    lacks_axis = has_unit and columns[0].ndim > 0 and 1 not in columns[0].shape
    columns = [column[None] if lacks_axis else np.asarray(column) for column in columns]
    reader = IndexReader(trial.judge, [*leading, *columns[0].shape[len(leading) :]], hints)
    parts = reader.read(columns, lengths)
    if not reader.is_changed:
        return array.shape, None
    shape = [layout.merge(reader.shape[:2]), *reader.shape[2:]] if lacks_axis else reader.shape
    shape = [*shape, len(columns)] if is_tuples else shape

    def build(emit: Emitter, values: list[ir.Value]) -> ir.Value:
        editor, result = emit.editor, values[0]
        if is_tuples:
            last = len(reader.shape)
            unsqueezed = (editor.add_with_axes("Unsqueeze", value, [last]) for value in values)
            result = editor.add("Concat", *unsqueezed, axis=last)
        return emit.cast(
            emit.builder.reshape(result, shape) if lacks_axis else result, _INT64, dtype
        )

    return tuple(shape), combined(parts, build)


def _add_row_offsets(trial: Trial, op: Operation, lengths: Sequence[Dim]) -> None:
    """At a batch of 1, `arange(batch)` in computed indices is a zero, or is gone altogether."""
    node, shape, dtype = op.node, op.shape(1), op.inputs[1].dtype or _INT64
    rows, *stride = layout.factors_of(lengths[0]) or (1,)
    is_tuples = node.op_type != "Gather"
    if not (trial.sample.is_unit(rows) and rows in shape and (stride or is_tuples)):
        return
    indices = node.inputs[1]
    source = None if indices is None else indices.producer()
    if source is None or _counts_rows(trial, source, rows):
        return

    def apply(emit: Emitter) -> None:
        offsets = row_offsets(emit, rows, shape.index(rows), len(shape), stride)
        if is_tuples:
            first_only = emit.editor.constant([1, *[0] * (len(lengths) - 1)])
            offsets = emit.editor.add("Mul", offsets, first_only)
        moved = emit.editor.add("Add", node.inputs[1], emit.cast(offsets, _INT64, dtype))
        node.replace_input_with(1, moved)

    message = f"indices: row 0 -> each of {rows}"
    trial.plan(node, "folded-tensor", message, OWN_ROW, None, dims.symbols_of(rows), apply)


def _counts_rows(trial: Trial, source: ir.Node, rows: Dim) -> bool:
    nearby = itertools.islice(upstream_values(source), _INDEX_DEPTH)
    return any(
        is_standard(value.producer(), "Range") and trial.fact(value).shape == (rows,)
        for value in (source.outputs[0], *nearby)
    )


def _refuse_unrolled(trial: Trial, op: Operation, axis: int) -> None:
    data, shape = op.node.inputs[0], op.shape(0)
    if data is None or op.inputs[1].ints is None or len(op.inputs[1].ints) != 1:
        return
    size = trial.sample.at(shape[axis])
    siblings = [
        trial.fact(user.inputs[1]).ints or ()
        for user, index in data.uses()
        if is_standard(user, "Gather") and index == 0
        if user.attributes.get_int("axis", 0) % len(shape) == axis
    ]
    picks = {ints[0] for ints in siblings if len(ints) == 1 and ints[0] >= 0}
    if len(picks) > _MOST_PICKS or len(picks) == size > 1:
        message = f"it takes one of many steps along {shape[axis]}: a loop was unrolled at one size"
        trial.refuse(op.node, "content-lost", message, shape[axis])


def _elements(trial: Trial, op: Operation) -> Sequence[Fact]:
    """Indices may be smaller than the data. Where they were as large, they stay so."""
    node, data = op.node, op.shape(0)
    axis = op.axis(len(data))

    def require(inputs: Sequence[Fact]) -> None:
        for other, pair in enumerate(zip(inputs[0].shape or (), inputs[1].shape or ())):
            if other != axis and trial.sample.at(pair[0]) == trial.sample.at(pair[1]):
                op.equal(*pair)

    outputs = fit_operands(trial, op, require if trial.problem.frozen else lambda _: None)
    is_table = any(edit.diagnostic.rule == TABLE for edit in trial.edits.get(node, ()))
    if is_table and not isinstance(data[axis], int):
        message = f"its indices into {data[axis]} follow no pattern"
        trial.refuse(node, "content-lost", message, data[axis])
    return outputs


SITES: dict[str, Site] = {
    "Gather": _gather,
    "GatherElements": _elements,
    "GatherND": _gather_nd,
    "ScatterElements": _elements,
    "ScatterND": _gather_nd,
}
