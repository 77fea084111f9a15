"""For each operator that computes a folded tensor: which shapes its operands must then have."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    constant_tensor,
    is_standard,
    optional_input,
    upstream_values,
)
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.rules.contents import FIXED_OFFSET, OTHER_CENTRE, SCALED_TABLE
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import quantises, source_of
from onnx_mend.passes.sizes.constants.contents import SampleContents
from onnx_mend.passes.sizes.generators.arrangement import Cut, Expand, Reshape
from onnx_mend.passes.sizes.generators.content import Content, Context, with_axis
from onnx_mend.passes.sizes.generators.linear import measure
from onnx_mend.passes.sizes.generators.nodes import Recomputed
from onnx_mend.passes.sizes.generators.programs import Kind, Program, combine
from onnx_mend.passes.sizes.generators.resampling import interpolated
from onnx_mend.passes.sizes.generators.terms import Array, Constant, cast
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.origins import layout

Shape = tuple[Dim, ...]

_LONGEST_FIXED_START = 2  # rows for padding, or for a class token, at the head of a table


class Finder(Protocol):
    """What a step may use of the `ProgramFinder` that takes it."""

    contents: SampleContents
    context: Context

    def fact_of(self, value: ir.Value | None) -> Fact: ...
    def programs(self, value: ir.Value, shape: Sequence[Dim]) -> list[Program]: ...


@dataclass(frozen=True)
class Producer:
    """A node, one of whose results must get this shape."""

    finder: Finder
    node: ir.Node
    result: ir.Value
    shape: Shape

    def own(self, index: int) -> tuple[int, ...]:
        """An operand's shape as it is."""
        return self.finder.fact_of(self.value(index)).static_shape or ()

    def value(self, index: int) -> ir.Value:
        """An operand."""
        value = self.node.inputs[index]
        assert value is not None
        return value

    def operand(self, index: int, shape: Sequence[Dim]) -> list[Program]:
        """The programs for an operand at a shape."""
        return self.finder.programs(self.value(index), shape)

    def broadcast(self, index: int) -> list[Program]:
        """The programs for an operand that broadcasts to the result."""
        return self.operand(index, _aligned(self.own(index), self.shape))

    def again(self, *operands: list[Program]) -> list[Program]:
        """The node once more, with new leading operands."""
        dtype = self.finder.fact_of(self.result).dtype
        return combine(operands, lambda terms: Recomputed(self.result, dtype, tuple(terms)))

    def axis(self, default: int = 0) -> int:
        """The node's `axis`, counted from the front of its first operand."""
        return self.node.attributes.get_int("axis", default) % max(len(self.own(0)), 1)


def _aligned(own: Sequence[int], shape: Sequence[Dim]) -> list[Dim]:
    return [1 if size == 1 else dim for size, dim in zip(own, shape[len(shape) - len(own) :])]


def _elementwise(step: Producer) -> list[Program]:
    given = (index for index, value in enumerate(step.node.inputs) if value is not None)
    return step.again(*map(step.broadcast, given))


def _expand(step: Producer) -> list[Program]:
    return [program.then(lambda core: Expand(core, step.shape)) for program in step.broadcast(0)]


def _tile(step: Producer) -> list[Program]:
    """Along a static axis it repeats as it did, and along a dynamic one only a single row."""
    wanted: list[Dim] = []
    for size, dim in zip(step.own(0), step.shape):
        if not isinstance(dim, int) and size not in (1, step.finder.context.at(dim)):
            return []
        wanted.append(size if size == 1 or isinstance(dim, int) else dim)
    is_broadcast = all(own in (1, dim) for own, dim in zip(wanted, step.shape))
    keeps_rows = all(own == dim or isinstance(dim, int) for own, dim in zip(wanted, step.shape))
    return _expand(step) if is_broadcast else step.again(step.operand(0, wanted)) * keeps_rows


def _requantise(step: Producer) -> list[Program]:
    """Stored levels that rise evenly may span a range, and would wrap around if they went on."""
    found = step.operand(0, step.shape) if math.prod(step.own(1)) == 1 else []
    if step.node.op_type == "DequantizeLinear" and constant_tensor(step.value(0)) is not None:
        found = [it for it in found if it.kind not in (Kind.LINEAR, Kind.CONTINUED)]
    return step.again(found)


def _same_shape(step: Producer) -> list[Program]:
    return step.again(step.operand(0, step.shape))


def _along_channels(step: Producer) -> list[Program]:
    is_static = all(isinstance(dim, int) for dim in step.shape[step.axis(-1) :])
    return _same_shape(step) if is_static and len(step.node.outputs) == 1 else []


def _triangle(step: Producer) -> list[Program]:
    """A diagonal further out may have been computed from a length."""
    diagonal = optional_input(step.node, 1)
    is_main = diagonal is None or step.finder.fact_of(diagonal).ints in ((-1,), (0,), (1,))
    source = step.value(0)
    origin = source_of(source)
    is_fill = constant_tensor(origin) or is_standard(origin.producer(), "ConstantOfShape", "Expand")
    fill = step.finder.contents.of(source) if is_main and is_fill else None
    if fill is None or (fill != fill.flat[0]).any():
        return _same_shape(step) if is_main else []
    # A triangle of a fill has no window, where its content alone cannot tell.
    return step.again([Program(Expand(Constant(fill.flat[0]), step.shape), Kind.BAND)])


def _fill(step: Producer) -> list[Program]:
    """The node shows that it is a fill, where a folded mask may only have seemed one."""
    array = step.finder.contents.of(step.result)
    if array is None or array.dtype != bool or not array.size:
        return []
    return [Program(Expand(Constant(np.asarray(array.flat[0])), step.shape), Kind.UNIFORM)]


def _conv(step: Producer) -> list[Program]:
    """A projection of a position grid, or any convolution that keeps the grid's size."""
    own, strides = step.own(0), step.node.attributes.get_ints("strides") or ()
    keeps_size = own[2:] == tuple(map(step.finder.context.at, step.shape[2:]))
    if not keeps_size or not isinstance(step.shape[1], int) or any(s != 1 for s in strides):
        return []
    return step.again(step.operand(0, with_axis(step.shape, 1, own[1])))


def _pad(step: Producer) -> list[Program]:
    """Along a dynamic axis, it may add only a part that the axis has at every size."""
    pads = step.finder.contents.of(step.value(1)) if len(step.node.inputs) in (2, 3) else None
    if pads is None:
        return []
    added = [(dim, int(amount)) for dim, amount in zip(step.shape, pads.reshape(2, -1).sum(0))]
    if not all(isinstance(dim, int) or n in (0, *layout.parts_of(dim)) for dim, n in added):
        return []
    return step.again(step.operand(0, [dim - n if n else dim for dim, n in added]))


def _transpose(step: Producer) -> list[Program]:
    order = step.node.attributes.get_ints("perm") or range(len(step.shape))[::-1]
    return step.again(step.operand(0, [step.shape[axis] for axis in np.argsort(list(order))]))


def _reshape(step: Producer) -> list[Program]:
    """Deals the result's factors out to the operand's axes, in memory order."""
    at = step.finder.context.at
    factors = [factor for dim in step.shape for factor in layout.factors_of(dim)]
    wanted = []
    for size in step.own(0):
        taken: list[Dim] = []
        while size > 1 and factors:
            factor = factors.pop(0)
            if isinstance(factor, int) and factor % size == 0 and factor > size:
                factors.insert(0, factor // size)
                factor = size
            if not at(factor) or size % at(factor):
                return []
            taken.append(factor)
            size //= at(factor)
        whole = layout.merge(taken)
        wanted.append(next((dim for dim in step.shape if _is_same(dim, whole)), whole))
    found = step.operand(0, wanted) if not factors else []
    return [program.then(lambda core: Reshape(core, step.shape)) for program in found]


def _is_same(dim: Dim, other: Dim) -> bool:
    """Equal, and in the same order, so that the one with more origin can stand for both."""
    return layout.factors_of(dim) == layout.factors_of(other)


def _concat(step: Producer) -> list[Program]:
    axis, count = step.axis(), len(step.node.inputs)
    sizes: Sequence[Dim] = [step.own(index)[axis] for index in range(count)]
    if not isinstance(step.shape[axis], int):
        parts = layout.parts_of(step.shape[axis])
        if [*map(step.finder.context.at, parts)] != sizes:
            return []
        sizes = parts
    shapes = (with_axis(step.shape, axis, size) for size in sizes)
    return step.again(*(step.operand(index, shape) for index, shape in enumerate(shapes)))


def _split(step: Producer) -> list[Program]:
    axis, index = step.axis(), step.result.index() or 0
    if not isinstance(step.shape[axis], int):
        return []
    before = (step.finder.fact_of(value).static_shape for value in step.node.outputs[:index])
    start = sum(shape[axis] for shape in before if shape is not None)
    whole = step.operand(0, with_axis(step.shape, axis, step.own(0)[axis]))
    return [p.then(lambda table: Cut(table, step.shape, ((axis, start),))) for p in whole]


def _matmul(step: Producer) -> list[Program]:
    left, right, shape = step.own(0), step.own(1), step.shape
    if min(len(left), len(right)) < 2:
        return []
    return step.again(
        step.operand(0, [*_aligned(left[:-2], shape[:-2]), shape[-2], left[-1]]),
        step.operand(1, [*_aligned(right[:-2], shape[:-2]), right[-2], shape[-1]]),
    )


def _gemm(step: Producer) -> list[Program]:
    is_layer = isinstance(step.shape[1], int) and not step.node.attributes.get_int("transA", 0)
    is_layer &= len(step.node.inputs) < 3 or step.node.inputs[2] is None or len(step.own(2)) < 2
    return step.again(step.operand(0, (step.shape[0], step.own(0)[1]))) if is_layer else []


def _einsum(step: Producer) -> list[Program]:
    inputs, arrow, result = attribute(step.node, "equation", "").replace(" ", "").partition("->")
    if not arrow or "." in inputs:
        return []
    sizes = dict(zip(result, step.shape))
    shapes = (
        [size if size == 1 else sizes.get(label, size) for label, size in zip(labels, step.own(at))]
        for at, labels in enumerate(inputs.split(","))
    )
    return step.again(*(step.operand(index, shape) for index, shape in enumerate(shapes)))


def _scatter(step: Producer) -> list[Program]:
    """`table[:, 0::2] = sines`: a block of single cells that spans each dynamic axis."""
    cells, block = step.finder.contents.of(step.value(1)), list[Dim](step.own(2))
    if cells is None or cells.shape[-1] != len(step.shape):
        return []
    places = np.indices(cells.shape[:-1])
    for axis, dim in ((a, dim) for a, dim in enumerate(step.shape) if not isinstance(dim, int)):
        along = [at for at, it in enumerate(places) if np.array_equal(it, cells[..., axis])]
        if len(along) != 1 or block[along[0]] != step.own(0)[axis]:
            return []
        block[along[0]] = dim
    shapes = (step.shape, (*block, len(step.shape)), block)
    return step.again(*(step.operand(index, shape) for index, shape in enumerate(shapes)))


def _gather(step: Producer) -> list[Program]:
    axis, shape = step.axis(), step.shape
    end, rows = axis + len(step.own(1)), step.own(0)[axis]
    content = step.finder.contents.of(step.value(0))
    if content is not None and content.dtype == bool and content.all():
        return []  # a mask that hides nothing has no end, and the result's content says so
    table = step.finder.programs(step.value(0), (*shape[:axis], rows, *shape[end:]))
    indices = step.operand(1, shape[axis:end])
    if (written := step.finder.contents.of(step.value(1))) is not None and (written < 0).any():
        return []  # no limit keeps those from the end apart from those from the front
    grows = indices[0].kind in (Kind.INDICES, Kind.LINEAR) and not is_clipped(step.value(1))
    if grows and written is not None and written.size > 1:
        taken, sides = np.unique(written), _sides_of_cells(step.finder.context, shape[axis:end])
        if (sides and taken[-1] + 1 == rows) or _is_blank_from(step, axis, taken[-1] + 1):
            return []  # the table is for this size alone, and is weighed as if it were folded
        if _may_be_placed_by_size(taken, sides):
            indices = [replace(it, doubts=(*it.doubts, Doubt(SCALED_TABLE))) for it in indices]
    limits = _reach(step, shape[axis:end], rows)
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
    node = value.producer()
    above = (node, *(it.producer() for it in upstream_values(node))) if node else ()
    return any(is_standard(it, "Clip", "Min") for it in above)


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


def _slice(step: Producer) -> list[Program]:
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


Step = Callable[[Producer], list[Program]]

_STEPS: dict[str, Step] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(("CumSum", "Gelu"), _same_shape),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), _reshape),
    "Concat": _concat,
    "ConstantOfShape": _fill,
    "Conv": _conv,
    "Einsum": _einsum,
    "Expand": _expand,
    "Gather": _gather,
    "Gemm": _gemm,
    "LayerNormalization": _along_channels,
    "MatMul": _matmul,
    "Pad": _pad,
    "ScatterND": _scatter,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "Transpose": _transpose,
    "Trilu": _triangle,
}


def step_for(node: ir.Node) -> Step | None:
    """How to go through the node, if there is a way."""
    if quantises(node) and len(node.outputs) == 1:
        return _requantise
    return None if node.domain else _STEPS.get(node.op_type)
