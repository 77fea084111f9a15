"""A pool's kernel, which an exporter computes from the map's size if the pool is adaptive."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, is_used, upstream_values
from onnx_mend.ir_utils.rewriting.pooling import pool_windows
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.precision import producer_of, readers_of, uses_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing, text_of
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.evidence.exporters import is_pool_module, may_be_adaptive, was_adaptive
from onnx_mend.passes.sizes.sites.conv import decide_window
from onnx_mend.passes.sizes.thresholds import (
    LARGEST_HALVING_KERNEL,
    LARGEST_REPEATED_KERNEL,
    MOST_PYRAMID_CELLS,
)
from onnx_mend.passes.sizes.traced.pools import is_a_level_of_a_pyramid

Cells = Mapping[int, Dim]
"""For each axis that is pooled, the number of cells that it gives."""

_REDUCTIONS = {"AveragePool": "ReduceMean", "MaxPool": "ReduceMax"}


def _pool(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """A dynamic export bakes the kernel of an adaptive pool just as a static one does."""
    node, shape = op.node, op.shape(0)
    is_traced = walk.is_suspect(*shape[2:]) and not walk.is_frozen(*shape[2:])
    if not is_traced or not (was_adaptive(walk.model, node) or is_a_level_of_a_pyramid(node)):
        return _decide_kernel(walk, op)
    with walk.with_traced_dims_frozen():
        if is_used(node.outputs[0]) and _cells(walk, node, shape) is None:
            kernel = op.attribute("kernel_shape")
            slot = Slot(node, "baked-pool", "kernel_shape", kernel, depends_on=shape[2:])
            walk.decide.keep(slot, rules.FIXED_KERNEL, Doubt(rules.COMPUTED_KERNEL))
        return _decide_kernel(walk, op)


def _decide_kernel(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, shape = op.node, op.shape(0)
    cells = _cells(walk, node, shape) if walk.is_suspect(*shape[2:]) else None
    if not cells or not walk.is_suspect(*(shape[axis] for axis in cells)):
        return decide_window(walk, op)
    kernel, lengths = list(op.attribute("kernel_shape")), tuple(shape[axis] for axis in cells)
    is_whole = set(cells.values()) == {1}
    if not is_whole and not walk.is_frozen(*lengths):
        return None
    fixed = Candidate(None, rules.FIXED_KERNEL, sizes=tuple(map(walk.sample.at, lengths)))
    label = f"all of {text_of(lengths)}" if is_whole else f"{text_of([*cells.values()])} cells"
    refuted = (rules.CELLS_FROM_SIZE,) if max(cells.values()) <= MOST_PYRAMID_CELLS else ()
    adaptive = Candidate(cells, rules.ADAPTIVE_POOL, label=label, sizes=lengths, refuted=refuted)
    others = (walk.sample.at(it) for axis, it in enumerate(shape[2:], 2) if axis not in cells)
    if any(size > 1 and size in cells.values() for size in others):
        # `AdaptiveAvgPool2d(7)` does nothing along a side of 7, just as `(None, 7)` does.
        adaptive = replace(adaptive, doubts=(Doubt(rules.ANY_FORMULA),))
    weigh = _whole_map_readings if is_whole else _adaptive_readings
    slot = Slot(node, "baked-pool", "kernel_shape", kernel, depends_on=lengths)
    readings = _with_shrinking(walk, op, cells, weigh(walk, op, fixed, adaptive))
    if (chosen := walk.decide.pick(slot, readings, ("pool", *kernel))) is None:
        return decide_window(walk, op)
    if any(map(is_used, node.outputs[1:])):
        walk.plan.refuse(node, "content-lost", "its indices are those of one kernel", *lengths)
        return None
    walk.plan.edit(node, functools.partial(_rewrite, node, shape, chosen), 1 if is_whole else 11)
    return [Fact(op.inputs[0].dtype, tuple(chosen.get(a, dim) for a, dim in enumerate(shape)))]


def _cells(walk: Walk, node: ir.Node, shape: Sequence[Dim]) -> dict[int, int] | None:
    """What an adaptive pool would have been asked for, if one leaves this kernel and stride."""
    kernel = attribute(node, "kernel_shape", ())
    is_padded = any(attribute(node, "pads", ())) or "SAME" in attribute(node, "auto_pad", "")
    if is_padded or max(attribute(node, "dilations", [1])) > 1 or len(kernel) != len(shape) - 2:
        return None
    if not is_used(node.outputs[0]):  # PyTorch adds such a pool to count indices from
        return None
    if max(kernel) == max(attribute(node, "strides", [1])) == 1:  # nobody asks for such a pool
        return {axis: walk.sample.at(shape[axis]) for axis in range(2, len(shape))}
    cells = {}
    for axis, (extent, stride) in enumerate(zip(kernel, attribute(node, "strides", [1] * 9)), 2):
        size = walk.sample.at(shape[axis])
        if extent == size > 1 or (extent == stride > 1 and size % extent == 0):
            cells[axis] = size // extent
        elif (extent, stride) != (1, 1):
            return None
    return cells


def _whole_map_readings(
    walk: Walk, op: Operation, fixed: Candidate[None], adaptive: Candidate[Cells]
) -> list[Candidate[Cells | None]]:
    whole = replace(adaptive, rule=rules.WHOLE_MAP)
    is_likely = walk.is_frozen(*op.shape(0)[2:]) and not _has_twin_upstream(op.node)
    return [whole, fixed] if is_likely else [fixed, whole]


def _adaptive_readings(
    walk: Walk, op: Operation, fixed: Candidate[None], adaptive: Candidate[Cells]
) -> list[Candidate[Cells | None]]:
    """Other pools are the only sign: several on one map, or several that give the same cells."""
    node, kernel = op.node, op.attribute("kernel_shape")
    unlike = {
        other: cells
        for other, cells in walk.shared(_tiling_pools).items()
        if attribute(other, "kernel_shape") != kernel
    }
    readers = {user for value in node.inputs[:1] if value for user, _ in uses_of(value)}
    siblings = [other for other in unlike if other in readers]
    kernels = {k for other in (node, *siblings) for k in attribute(other, "kernel_shape")}
    # Fixed pyramids halve; adaptive ones have a few cells, such as 1, 2, 3 and 6.
    if siblings and any(extent & (extent - 1) for extent in kernels):
        return [adaptive, fixed, *_dropped_level(walk, node)]
    is_halving = max(kernel) <= LARGEST_HALVING_KERNEL
    if (
        siblings
        or max(kernel) == 1
        or (adaptive.value in unlike.values() and node.op_type == "AveragePool")
    ):
        return [replace(it, standing=Standing.SIGNED) for it in (fixed, adaptive)]
    is_pyramid = max(map(walk.sample.at, adaptive.value.values())) <= MOST_PYRAMID_CELLS
    if is_halving:
        doubts = (Doubt(rules.ADAPTIVE_HALVING),) if may_be_adaptive(walk.model, node) else ()
        fixed = replace(fixed, rule=rules.HALVING_POOL, doubts=doubts)
        # `interpolate(scale_factor=0.5, mode="area")` is exported as an adaptive pool too.
        adaptive = replace(adaptive, doubts=(Doubt(rules.ANY_FORMULA),))
    elif is_pyramid and not is_pool_module(node):  # as `avg_pool2d(x, h // 4)` is
        fixed = replace(fixed, doubts=(Doubt(rules.COMPUTED_KERNEL),))
    return [fixed, replace(adaptive, standing=Standing.UNSEEN)]


def _with_shrinking(
    walk: Walk, op: Operation, cells: Cells, readings: list[Candidate[Cells | None]]
) -> list[Candidate[Cells | None]]:
    """Pools of channel groups at several scales, or adaptive ones, may give `n//kernel` cells."""
    kernel, split = op.attribute("kernel_shape"), producer_of(op.node.inputs[0])
    pools = walk.shared(_tiling_pools)
    levels = [
        it for it in pools if is_standard(split, "Split") and producer_of(it.inputs[0]) is split
    ]
    is_level = op.node in levels and any(attribute(it, "kernel_shape") != kernel for it in levels)
    is_call = not is_pool_module(op.node) and may_be_adaptive(walk.model, op.node)
    if not is_level and not (is_call and set(cells.values()) != {1}):
        return readings
    sides = {axis: (op.shape(0)[axis], kernel[axis - 2]) for axis in cells}
    counts = {axis: side // extent for axis, (side, extent) in sides.items()}
    # It is the fixed kernel wherever that leaves no remainder.
    sizes = tuple(walk.sample.at(side) + side % extent for side, extent in sides.values())
    label = f"{text_of([*counts.values()])} cells"
    shrinking = Candidate(counts, rules.SHRINKING_POOL, label=label, sizes=sizes)
    doubts = (Doubt(rules.SHRINKING_CELLS),)
    weighed = (
        replace(it, doubts=it.doubts + doubts) if is_level or it.value is None else it
        for it in readings
    )
    return [*weighed, shrinking]


def _dropped_level(walk: Walk, node: ir.Node) -> list[Candidate[None]]:
    """A level with as many cells as the map does nothing, and a simplifier drops its pool."""
    assert node.inputs[0] is not None
    readers = {user.op_type for user in readers_of(node)}
    sides = (walk.fact(node.inputs[0]).shape or ())[2:]
    is_small = max(map(walk.sample.at, sides)) <= MOST_PYRAMID_CELLS
    if is_small and any(
        user.op_type in readers - {"Concat"} for user, _ in uses_of(node.inputs[0])
    ):
        sizes = tuple(map(walk.sample.at, sides))
        return [Candidate(None, rules.ADAPTIVE_POOL, Standing.LOST, 1, "one more level", sizes)]
    return []


def _tiling_pools(walk: Walk) -> dict[ir.Node, dict[int, int]]:
    """Each pool that cuts its map into more than one cell."""
    found = {}
    for node in walk.problem.live:
        if is_standard(node, *_REDUCTIONS):
            cells = _cells(walk, node, walk.problem.as_written.fact(node.inputs[0]).shape or ())
            if cells and set(cells.values()) != {1}:
                found[node] = cells
    return found


def _has_twin_upstream(node: ir.Node) -> bool:
    """The last of several like pools covers the map by chance, as in VGG at 32x32."""
    kernel = attribute(node, "kernel_shape")
    producers = (value.producer() for value in upstream_values(node))
    return max(kernel) <= LARGEST_REPEATED_KERNEL and any(
        other and other.op_type == node.op_type and attribute(other, "kernel_shape") == kernel
        for other in producers
    )


def _rewrite(node: ir.Node, shape: Sequence[Dim], cells: Cells, edit: Rewriter) -> None:
    assert node.inputs[0] is not None
    edit.replace_node(node, pool_to_cells(edit, node.op_type, node.inputs[0], shape, cells))


def pool_to_cells(
    edit: Rewriter, op_type: str, value: ir.Value, shape: Sequence[Dim], cells: Cells
) -> ir.Value:
    """An adaptive AveragePool or MaxPool of a value of this shape."""
    dtype = None if op_type == "MaxPool" else edit.fact(value).dtype or ir.DataType.FLOAT
    whole = [axis for axis, count in cells.items() if count == 1]
    if whole and whole == list(range(2, len(shape))):
        value = edit.add(f"Global{op_type}", value)
    elif whole:
        value = edit.add_with_axes(_REDUCTIONS[op_type], value, whole, keepdims=1)
    for axis in (axis for axis in cells if axis not in whole):
        value = _pool_axis(edit, dtype, value, shape, axis, cells[axis])
    return value


def _pool_axis(
    edit: Rewriter,
    mean_type: ir.DataType | None,
    value: ir.Value,
    shape: Sequence[Dim],
    axis: int,
    count: Dim,
) -> ir.Value:
    """Cell i covers `floor(i*n/count)` up to `ceil((i + 1)*n/count)`, as in PyTorch."""
    length, int64 = shape[axis], ir.DataType.INT64
    firsts = edit.add("Mul", edit.positions(count, 0, 2), edit.number(length, int64))
    divisor = edit.number(count, int64)
    starts = edit.add("Div", firsts, divisor)
    ends = edit.add("Div", edit.add("Add", firsts, edit.number(length + count - 1, int64)), divisor)
    steps = edit.positions(dims.ceildiv(length, count) + 1, 1, 2)
    sizes = None if mean_type is None else edit.cast(edit.add("Sub", ends, starts), mean_type)
    return pool_windows(edit, value, axis, len(shape), (starts, ends, steps), sizes)


SITES: dict[str, Site] = dict.fromkeys(_REDUCTIONS, _pool)
