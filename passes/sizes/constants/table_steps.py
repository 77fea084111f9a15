"""The way through a Gather or a Slice of a table that is still in the file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    constant_tensor,
    is_standard,
    nodes_above,
)
from onnx_mend.passes.rules.contents import FIXED_OFFSET, OTHER_CENTRE, SCALED_TABLE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import source_of
from onnx_mend.passes.sizes.constants.producer import Producer, Shape
from onnx_mend.passes.sizes.generators.arrangement import Cut
from onnx_mend.passes.sizes.generators.content import Content, Context, with_axis
from onnx_mend.passes.sizes.generators.linear import measure
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.generators.resampling import interpolated
from onnx_mend.passes.sizes.generators.terms import Array, cast
from onnx_mend.passes.sizes.origins import layout

_LONGEST_FIXED_START = 2  # rows for padding, or for a class token, at the head of a table


def gathered(step: Producer) -> list[Program]:
    """The rows that the indices name at other sizes, as far as the table has them."""
    # dynamo writes `table[indices]` as a GatherND, whose indices have a last axis of 1.
    axis, shape, depth = step.axis(), step.shape, (1,) * (step.node.op_type == "GatherND")
    if depth and (step.own(1)[-1:] != depth or attribute(step.node, "batch_dims", 0)):
        return []
    end, rows = axis + len(step.own(1)) - len(depth), step.own(0)[axis]
    content = step.finder.contents.of(step.value(0))
    if content is not None and content.dtype == bool and content.all():
        return []  # a mask that hides nothing has no end, and the result's content says so
    table = step.finder.programs(step.value(0), (*shape[:axis], rows, *shape[end:]))
    indices = step.operand(1, (*shape[axis:end], *depth))
    if (written := step.finder.contents.of(step.value(1))) is not None and (written < 0).any():
        return []  # no limit keeps those from the end apart from those from the front
    grows = indices[0].kind in (Kind.INDICES, Kind.LINEAR) and not is_clipped(step.value(1))
    if (
        written is not None
        and written.size > 1
        and not all(isinstance(it, int) for it in shape[axis:end])
    ):
        taken, sides = np.unique(written), _sides_of_cells(step.finder.context, shape[axis:end])
        is_used_up = bool(sides) and taken[-1] + 1 == rows
        if grows and (is_used_up or _is_blank_from(step, axis, taken[-1] + 1)):
            return []  # the table is for this size alone, and is weighed as if it were folded
        if _may_be_placed_by_size(taken, sides if grows else ()):
            indices = [replace(it, doubts=(*it.doubts, Doubt(SCALED_TABLE))) for it in indices]
    limits = _reach(step, (*shape[axis:end], *depth), rows)
    # An index below 0 would not fail, but count from the end.
    held = [replace(p, reach=p.reach + limits[:1], limits=p.limits + limits[1:]) for p in indices]
    programs = step.again(table, held)
    return [*programs, *_from_resampled(step, limits, indices[0])]


def _is_blank_from(step: Producer, axis: int, row: int) -> bool:
    """Whether the table is a cache, of which the export's one run filled just the rows before."""
    table = step.finder.contents.of(step.value(0))
    if table is None or table.dtype.kind != "f" or not 0 < row < table.shape[axis]:
        return False
    filled, rest = np.split(table, [row], axis)
    return bool(filled.any() and not rest.any())


def _sides_of_cells(context: Context, shape: Shape) -> list[Dim]:
    """The sides of an image that the shape holds, other than for the pairs along one side."""
    sides = list(filter(context.is_image, layout.all_factors(shape)))
    return [] if len(sides) == 2 and sides[0] == sides[1] in shape else sides


def _may_be_placed_by_size(rows: Array, sides: Sequence[Dim]) -> bool:
    """`arange(n) * count // n` skips rows, and a centre crop of a larger grid starts far in."""
    is_spread = len(rows) > 1 and np.diff(rows).min() > 1
    is_cropped = 0 < len(sides) == len(set(sides)) and rows[0] > _LONGEST_FIXED_START
    return bool(is_spread or is_cropped)


def _from_resampled(step: Producer, reach: Sequence[Limit], indices: Program) -> list[Program]:
    """A table of just the distances on one side of a map is often resampled for other sides."""
    context, table = step.finder.context, step.finder.contents.of(step.value(0))
    if table is None or len(reach) != 1 or context.at(reach[0].left) != reach[0].right:
        return []
    rows = Content(table, with_axis(table.shape, step.axis(), reach[0].left), context)
    typed = [p.then(lambda grid: cast(grid, rows.dtype)) for p in interpolated(rows)]
    return step.again(sorted(typed, key=lambda program: program.reading != "bilinear"), [indices])


def is_clipped(value: ir.Value) -> bool:
    """Whether a node that bounds its entries from above has a part in the value."""
    return any(is_standard(it, "Clip", "Min") for it in nodes_above(value))


def _reach(step: Producer, shape: Shape, rows: int) -> tuple[Limit, ...]:
    """The limits that the last of a table's `rows`, and its first, put on linear indices."""
    array, context = step.finder.contents.of(step.value(1)), step.finder.context
    axes = [axis for axis, dim in enumerate(shape) if not isinstance(dim, int)]
    slopes = None if array is None else measure(array, axes)
    if array is None or slopes is None:
        return ()
    if is_clipped(step.value(1)):
        return ()  # they are linear only as far as the sample goes, and then stay in the table
    # Distances grow both ways from a row in the middle. From 0 they can only have been moved up.
    is_centred = len(slopes.steps) == 2 and array.min() > 0 and not context.cache_lengths
    steps = [each if is_centred else abs(each) for each in slopes.steps.values()]
    longer = [shape[axis] - context.at(shape[axis]) for axis in slopes.steps]
    growth = sum(max(int(each.max()), 0) * more for each, more in zip(steps, longer))
    fall = sum(max(-int(each.min()), 0) * more for each, more in zip(steps, longer))
    past = next((p for p in context.caches_before(*shape) if context.at(p) == array.min()), 0)
    highest = int(array.max()) + growth + past - context.at(past)
    limits = (Limit(highest + 1, "<=", rows), Limit(fall, "<=", int(array.min())))
    return tuple(limit for limit in limits if limit.symbols)


def sliced(step: Producer) -> list[Program]:
    """The same cut at other sizes: from the front, the end or the centre."""
    own, shape, at = step.own(0), step.shape, step.finder.context.at
    operands = [
        step.finder.fact_of(value).ints if value else None for value in step.node.inputs[1:]
    ]
    firsts, _, axes, strides = (*operands, None, None, None, None)[:4]
    if firsts is None:
        return []
    cuts = {axis % len(own): first for axis, first in zip(axes or range(len(firsts)), firsts)}
    if (last := _last_queries(step, cuts)) is not None:
        return last
    if all(isinstance(shape[axis], int) for axis in cuts):
        return step.again(
            step.operand(0, [own[a] if a in cuts else d for a, d in enumerate(shape)])
        )
    if any(stride != 1 for stride in strides or ()):
        return []
    starts, limits, doubts = {}, [], list[Doubt]()
    for axis, first in cuts.items():
        length, size = shape[axis], own[axis]
        if at(length) != size:
            start = _start_of_cut(step, first + size if first < 0 else first, length, size)
            is_growing = not isinstance(length, int)
            if start is None or (is_growing and _is_blank_from(step, axis, first + at(length))):
                return []
            starts[axis] = start
            if start == size - length != first and _may_start_fixed(step, first):
                doubts.append(Doubt(FIXED_OFFSET))
            if start == (size - length) // 2 != first and size % 2 == 0 == at(length) % 2:
                doubts.append(Doubt(OTHER_CENTRE, (Limit(length % 2, "==", 0),)))
            if is_growing:
                limits.append(Limit(length, "<=", size - start if isinstance(start, int) else size))
    whole = step.operand(0, [own[a] if a in starts else dim for a, dim in enumerate(shape)])
    if not starts:
        return whole
    return [
        replace(
            program,
            term=Cut(program.term, shape, tuple(starts.items())),
            kind=max(program.kind, Kind.TABLE) if limits else program.kind,
            reach=(*program.reach, *limits),
            doubts=(*program.doubts, *doubts),
        )
        for program in whole
    ]


def _may_start_fixed(step: Producer, first: int) -> bool:
    """`table[2:]` reaches the end too, if the table was computed for the length or is used up."""
    is_stored = constant_tensor(source_of(step.value(0))) is not None
    return first > 0 and (first <= _LONGEST_FIXED_START or not is_stored)


def _last_queries(step: Producer, cuts: Mapping[int, int]) -> list[Program] | None:
    """A step may compute a square over all its keys, and keep the rows of its new tokens."""
    shape, context, axis = step.shape, step.finder.context, len(step.shape) - 2
    if axis not in cuts or isinstance(shape[-1], int) or not context.is_step(*shape[-2:]):
        return None
    queries, keys = shape[-2:]
    square, start = with_axis(shape, axis, keys), keys - queries
    if step.own(0) != tuple(map(context.at, square)) or cuts[axis] not in (
        context.at(start),
        -context.at(queries),
    ):
        return None
    return [
        replace(program, term=Cut(program.term, shape, ((axis, start),)), is_by_distance=True)
        for program in step.operand(0, square)
    ]


def _start_of_cut(step: Producer, first: int, length: Dim, size: int) -> Dim | None:
    """Where a cut starts at any length: at the table's start, its end or its centre."""
    context = step.finder.context
    count = context.at(length)
    if isinstance(length, int):
        return first
    if not context.is_sequence(length):
        is_side = context.is_image(length) and len(layout.parts_of(length)) == 1
        if not is_side or len(layout.factors_of(length)) > 1:
            return None
        return 0 if first == 0 else (size - length) // 2 if first == (size - count) // 2 else None
    past = next((p for p in context.caches_before(length) if context.at(p) == first), None)
    if past is not None:
        return past
    if first and first + count == size:
        return size - length
    if first and count % 2 and first + count // 2 == size // 2:
        return size // 2 - length // 2
    return first if first <= _LONGEST_FIXED_START else None
