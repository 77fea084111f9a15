"""Sizes in the indices of Gather, GatherND, GatherElements and the scatters."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.contents import (
    COMPUTED_INDICES,
    FIXED_COUNT,
    FIXED_INDICES,
    GROWING_FRAMES,
    TABLE,
)
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sizes import (
    GROWING_CANVAS,
    LITERAL_STAYS,
    OUT_OF_REACH,
    ROUNDED_FORMULA,
)
from onnx_mend.passes.sizes.constants.choosing import choose, input_of
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.constants.folded import open_constant
from onnx_mend.passes.sizes.constants.selections import open_selected_table
from onnx_mend.passes.sizes.engine.decisions import Slot, text_of
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax
from onnx_mend.passes.sizes.generators.arrangement import Concat, Reshape
from onnx_mend.passes.sizes.generators.indices import (
    IndexReader,
    PartialWalkError,
    Scatter,
    TiedWalkError,
)
from onnx_mend.passes.sizes.generators.programs import Kind, Program, UnrestorableError
from onnx_mend.passes.sizes.generators.terms import Array, Term, cast
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.blocks import decide_block, fit_strided_buffer
from onnx_mend.passes.sizes.sites.nearest import resize_by_gather
from onnx_mend.passes.sizes.sites.operands import fit_operands, opened_operand
from onnx_mend.passes.sizes.sites.steps import decide_gathered_step, decide_step
from onnx_mend.passes.sizes.sites.upstream import is_margin
from onnx_mend.passes.sizes.thresholds import LARGEST_DENOMINATOR, SMALLEST_TELLING_SIZE

_INT64 = ir.DataType.INT64
_INDEX_DEPTH = 256


def _gather(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    shape = op.shape(0)
    axis = op.axis(len(shape))
    if table := open_selected_table(walk, op.node, [axis]):
        return walk.general(op, {0: table})
    if not walk.is_frozen(shape[axis]):
        return None
    if resized := resize_by_gather(walk, op, axis):
        return resized
    _keep_within_rows(walk, op, shape[axis])
    mended = _mend_indices(walk, op, [shape[axis]], (), ())
    return None if mended is None else walk.general(op, {1: mended})


def _keep_within_rows(walk: Walk, op: Operation, length: Dim) -> None:
    """`mask[rows, arange(keys)]` is gathered from a flat copy, and needs rows that are as long."""
    factors, shape = layout.factors_of(walk.equations.origins.recall(length)), op.shape(1)
    if len(factors) != 2 or len(shape) < 2 or not walk.sample.covers(factors[1], shape[-1]):
        return
    is_apart = not dims.symbols_of(factors[1]) & dims.symbols_of(shape[-1])
    is_counted = {factors[0], shape[-1]} <= {*_ranges_above(walk, op.node.inputs[1])}
    if is_apart and is_counted and walk.sample.at(factors[1]) == walk.sample.at(shape[-1]):
        walk.plan.guard(Limit(shape[-1], "<=", factors[1], op.node.name))


def _gather_nd(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """ScatterND's updates tell the shape that its indices must have."""
    shape, width, batch = op.shape(0), op.shape(1)[-1], op.attribute("batch_dims", 0)
    if not isinstance(width, int):
        return None
    if table := open_selected_table(walk, op.node, range(len(shape))[batch : batch + width]):
        return walk.general(op, {0: table})
    data = opened_operand(walk, op, 0)
    shape = data.shape or shape
    if op.node.op_type == "ScatterND":
        _doubt_a_fixed_buffer(walk, op.node, shape[:width], op.shape(1))
        fit_strided_buffer(walk, op, shape[:width])
        shape = tuple(map(walk.equations.resolve, shape))
    if not walk.is_frozen(*shape[: batch + width]):
        return None if data == op.inputs[0] else walk.general(op, {0: data})
    hints = op.input(2).shape or ()
    mended = _mend_indices(walk, op, shape[batch : batch + width], shape[:batch], hints)
    if mended is None and op.node.op_type == "ScatterND" and is_from_jax(walk.model):
        _refuse_literal_ranges(walk, op.node, shape)
    return walk.general(op, {0: data, 1: mended or op.inputs[1]})


def _doubt_a_fixed_buffer(
    walk: Walk, node: ir.Node, sizes: Sequence[Dim], counts: Sequence[Dim]
) -> None:
    """More and more updates may go to a grid of fixed size, or to one that grows with them."""
    data, is_fixed = node.inputs[0], all(isinstance(it, int) for it in sizes)
    growing = [it for it in counts if walk.is_frozen(it) and not walk.sample.is_unit(it)]
    if data is not None and is_fixed and growing and walk.is_constant(data):
        slot = Slot(node, "baked-count", "size of input 0", list(sizes), depends_on=growing)
        walk.decide.keep(slot, LITERAL_STAYS, Doubt(GROWING_CANVAS))


def _refuse_literal_ranges(walk: Walk, node: ir.Node, shape: Sequence[Dim]) -> None:
    """jax2onnx adds a start that depends on data to the offsets of a block of the sample's size."""
    ranges = _ranges_above(walk, node.inputs[1])
    for dim in shape:
        if walk.is_frozen(dim) and 1 < walk.sample.at(dim) in ranges:
            message = f"it writes a block that was as long as {dim}, at a place that the data gives"
            walk.plan.refuse(node, "content-lost", message, dim)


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
        is_computed |= needed <= present | dims.symbols_of(*_ranges_above(walk, indices))
        array = None if is_computed else walk.shared(contents_of).of(indices)
    if array is None:
        return None
    is_plain = len(layout.factors_of(lengths[0])) == 1
    if len(lengths) == 1 and ((array < 0).any() if is_plain else (array < 0).all()):
        return None
    try:
        shape, computed = _read_indices(walk, op, array, lengths, leading, hints)
    except UnrestorableError as error:
        is_partial = isinstance(error, PartialWalkError)
        opened = _count_by_equations(walk, op, lengths) if is_partial else None
        if opened and not (opened == fact and isinstance(error, TiedWalkError)):
            return opened
        message = f"the indices {indices.name!r} are for one size: {error}"
        walk.plan.refuse(node, "content-lost", message, *lengths)
        return None
    if computed is not None:
        slot = Slot(
            node, "folded-tensor", "indices", array.shape, depends_on=lengths, subject=indices
        )
        # Where a scatter's updates grow, so must its indices.
        may_be_fixed = not walk.is_frozen(*hints[: len(shape) - 1])
        signs = {
            FIXED_COUNT: may_be_fixed
            and (_may_be_spread(array, shape) or _is_part(walk, node, array, lengths)),
            GROWING_FRAMES: _has_long_frames(walk, shape, lengths),
        }
        doubts = tuple(Doubt(rival) for rival, is_shown in signs.items() if is_shown)
        program = Program(computed, Kind.INDICES, doubts=doubts)
        choose(walk, slot, [program], input_of(node, 1), text_of(shape))
    elif node.op_type == "Gather" and array.size == 1 and walk.is_resolved(lengths[0]):
        decide_gathered_step(walk, node, int(array.item()), lengths[0])
    else:  # each position in them has a decision of its own
        walk.decide.keep(Slot(node, "folded-tensor", "indices", array.shape), OUT_OF_REACH)
    return Fact(fact.dtype, shape)


def _may_be_spread(indices: Array, shape: Sequence[Dim]) -> bool:
    """Whether one list skips or repeats entries, as `linspace` to a fixed count does."""
    axes = [axis for axis, dim in enumerate(shape) if not isinstance(dim, int)]
    if len(axes) != 1 or indices.ndim != len(shape) or indices.shape[axes[0]] < 2:
        return False
    steps = abs(np.diff(indices, axis=axes[0]))
    moving = steps.any(axis=axes[0])
    return int(moving.sum()) == 1 and (steps.max() > 1 or steps.sum() < steps.shape[axes[0]] * 0.75)


def _is_part(walk: Walk, node: ir.Node, indices: Array, lengths: Sequence[Dim]) -> bool:
    """Whether a list leaves out some of one axis: `[0, 1, 2]` of 4 may end near its end by chance.

    A longer list for ScatterND or GatherND is how exporters write a slice.
    """
    is_list = indices.ndim == 1 and node.op_type == "Gather"
    is_typed = len(lengths) == 1 and (is_list or indices.size < SMALLEST_TELLING_SIZE)
    return is_typed and 1 < indices.size < walk.sample.at(lengths[0]) <= 2 * indices.size


def _has_long_frames(walk: Walk, shape: Sequence[Dim], lengths: Sequence[Dim]) -> bool:
    """Whether the indices cut one axis into frames that are each a half to a quarter of it."""
    if len(lengths) != 1 or len(shape) != 2 or not walk.sample.covers(*lengths):
        return False
    size = walk.sample.at(lengths[0])
    widths = (it for it in shape if isinstance(it, int) and it >= SMALLEST_TELLING_SIZE)
    return any(size % width == 0 and 1 < size // width <= LARGEST_DENOMINATOR for width in widths)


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
        array = walk.shared(contents_of).of(indices)
        size = walk.sample.at(lengths[0])
        is_small = array is not None and is_margin(int(abs(array).max()) + 1, size)
        refuted = (COMPUTED_INDICES,) if is_small else ()
        walk.decide.keep(slot, FIXED_INDICES, refuted=refuted)
    return opened


def _read_indices(
    walk: Walk,
    op: Operation,
    array: Array,
    lengths: Sequence[Dim],
    leading: Sequence[Dim],
    hints: Sequence[Dim],
) -> tuple[tuple[Dim, ...], Term | None]:
    is_tuples, dtype = op.node.op_type != "Gather", op.inputs[1].dtype or _INT64
    columns = list(np.moveaxis(array, -1, 0)) if is_tuples else [array]
    has_unit = any(walk.sample.is_unit(f) for dim in lengths for f in layout.factors_of(dim))
    # A flat list of indices has no axis for the rows, so it gets one and loses it again.
    lacks_axis = has_unit and columns[0].ndim > 0 and 1 not in columns[0].shape
    columns = [column[None] if lacks_axis else np.asarray(column) for column in columns]
    block = functools.partial(decide_block, walk, op.node, (1, *hints) if lacks_axis else hints)
    reader = IndexReader(
        walk.shared(context_of),
        [*leading, *columns[0].shape[len(leading) :]],
        functools.partial(_lone_position, walk, op.node, array.size),
        Scatter(hints, block) if op.node.op_type == "ScatterND" else None,
    )
    parts = reader.read(columns, lengths)
    if not reader.is_changed:
        return array.shape, None
    shape = [layout.merge(reader.shape[:2]), *reader.shape[2:]] if lacks_axis else reader.shape
    shape = [*shape, len(columns)] if is_tuples else shape

    result = parts[0]
    if is_tuples:
        stacked = tuple(Reshape(part, (*reader.shape, 1)) for part in parts)
        result = Concat(stacked, len(reader.shape))
    return tuple(shape), cast(Reshape(result, tuple(shape)) if lacks_axis else result, dtype)


def _lone_position(walk: Walk, node: ir.Node, count: int, index: int, length: Dim) -> Dim:
    """What an index stands for that is the same in all `count` entries. -1 is written as n - 1."""
    if index == walk.sample.at(length) - 1 > 1:
        return length - 1
    if (node.op_type == "Gather" and count == 1) or not walk.is_resolved(length):
        return index
    slot = Slot(node, "baked-slice", f"index into {length}", index)
    if index >= 0:
        return decide_step(walk, slot, length)
    if index < -1 and walk.is_frozen(length):
        walk.decide.keep(replace(slot, depends_on=[length]), LITERAL_STAYS, Doubt(ROUNDED_FORMULA))
    return index


def _ranges_above(walk: Walk, indices: ir.Value | None) -> list[Dim]:
    """The lengths of the Ranges from which the indices are computed at run time."""
    source = None if indices is None else indices.producer()
    if source is None:
        return []
    nearby = (source.outputs[0], *itertools.islice(upstream_values(source), _INDEX_DEPTH))
    ranges = (value for value in nearby if is_standard(value.producer(), "Range"))
    return [length for value in ranges for length in walk.fact(value).shape or ()]


def _elements(walk: Walk, op: Operation) -> Sequence[Fact]:
    """Indices may be smaller than the data. Where they were as large, they stay so."""
    node, data = op.node, op.shape(0)
    axis = op.axis(len(data))
    if table := open_selected_table(walk, node, [axis]):
        return walk.general(op, {0: table})

    def require(inputs: Sequence[Fact]) -> None:
        for other, pair in enumerate(zip(inputs[0].shape or (), inputs[1].shape or ())):
            if other != axis and walk.sample.at(pair[0]) == walk.sample.at(pair[1]):
                op.equal(*pair)

    outputs = fit_operands(walk, op, require if walk.problem.frozen else lambda _: None)
    if node.op_type == "ScatterElements" and outputs and outputs[0].shape:
        _doubt_a_fixed_buffer(walk, node, [outputs[0].shape[axis]], [op.shape(2)[axis]])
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
