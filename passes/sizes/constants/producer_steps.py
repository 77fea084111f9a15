"""For each operator that computes a folded tensor: which shapes its operands must then have."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    constant_tensor,
    is_standard,
    optional_input,
)
from onnx_mend.passes.sizes.analyses.precision import quantises, source_of
from onnx_mend.passes.sizes.constants.producer import Producer, aligned
from onnx_mend.passes.sizes.constants.table_steps import gathered, sliced
from onnx_mend.passes.sizes.generators.arrangement import Cut, Expand, Reshape
from onnx_mend.passes.sizes.generators.content import with_axis
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.generators.terms import Constant
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.origins import layout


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
        step.operand(0, [*aligned(left[:-2], shape[:-2]), shape[-2], left[-1]]),
        step.operand(1, [*aligned(right[:-2], shape[:-2]), right[-2], shape[-1]]),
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
    "Gather": gathered,
    "GatherND": gathered,
    "Gemm": _gemm,
    "LayerNormalization": _along_channels,
    "MatMul": _matmul,
    "Pad": _pad,
    "ScatterND": _scatter,
    "Slice": sliced,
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
