"""What an axis of a constant may follow, where no equation says."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.rules.contents import GRID_AXES, RELATIVE_POSITIONS
from onnx_mend.passes.sizes.analyses.windows import shifted_dims
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.engine.decisions import Candidate
from onnx_mend.passes.sizes.engine.equations import Hole
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.parameters import parameters_behind
from onnx_mend.passes.sizes.generators.content import Context, is_uniform, with_axis
from onnx_mend.passes.sizes.generators.fitting import fit
from onnx_mend.passes.sizes.generators.linear import measure
from onnx_mend.passes.sizes.generators.programs import Kind, Variant
from onnx_mend.passes.sizes.generators.tables import FEWEST_TELLING_ROWS, is_smooth
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.upstream import (
    follow_upstream,
    out_of_reach,
    stay,
    stay_first,
    upstream_dims,
)

_SHORTEST_AXIS = 3  # a 2 is too common to go by, but for the batch in front of an output
_SHORTEST_RELATIVE_TABLE = 7
_FIRST_RANK = -1
_TESTED_ROWS = 32  # of each axis, as every weight is asked


def axis_candidates(
    walk: Walk, node: ir.Node, value: ir.Value, axis: int, equal: Sequence[Hole]
) -> list[Candidate[Dim]]:
    """Positions, curves and fills follow a dim that matches them. Learned rows may."""
    array = walk.shared(contents_of).of(value) if walk.problem.frozen else None
    size = (walk.fact(value).static_shape or ())[axis]
    if array is None or (size < _SHORTEST_AXIS and not (axis == 0 and value.is_graph_output())):
        return [out_of_reach(size)]
    if _is_written_into(walk, node, value, axis):
        return [
            out_of_reach(size)
        ]  # a buffer may be longer than its updates, so only an equation tells
    followed = _relative_positions(walk, node, size, equal) or _grid_axes(walk, node, array, axis)
    if not followed and (_is_fill_or_positions(array, axis) or _is_curve(array, axis)):
        followed = follow_upstream(walk, node, size)
    if followed:
        return [*followed, stay(size)]
    cuts = follow_upstream(walk, node, size) if may_be_cut(walk, value, size) else []
    return stay_first(size, cuts) if cuts else [out_of_reach(size)]


def may_be_cut(walk: Walk, value: ir.Value, size: int) -> bool:
    """Whether an axis of this size may be part of a longer table. A parameter's own is whole."""
    shapes = (walk.problem.as_written.fact(it).shape or () for it in parameters_behind(value))
    return size >= FEWEST_TELLING_ROWS and not any(size in shape for shape in shapes)


def _is_written_into(walk: Walk, node: ir.Node, value: ir.Value, axis: int) -> bool:
    if not is_standard(node, "ScatterND") or value is not node.inputs[0]:
        return False
    depth = (walk.fact(node.inputs[1]).shape or (None,))[-1]
    return not isinstance(depth, int) or axis < depth


def _relative_positions(
    walk: Walk, node: ir.Node, size: int, equal: Sequence[Hole]
) -> list[Candidate[Dim]]:
    shifted = dims.symbols_of(*walk.shared(shifted_dims))
    is_shifted = not shifted.isdisjoint(str(hole.symbol) for hole in equal)
    if size < _SHORTEST_RELATIVE_TABLE:
        return []
    if not is_shifted and (size % 2 == 0 or follow_upstream(walk, node, size)):
        return []
    is_sequence = walk.shared(context_of).is_sequence
    halves = follow_upstream(walk, node, (size + 1) // 2, lambda dim, *_: is_sequence(dim))
    return [Candidate(2 * half.value - size % 2, RELATIVE_POSITIONS) for half in halves[:1]]


def _is_fill_or_positions(array: Array, axis: int) -> bool:
    if is_uniform(array, axis) or (array.dtype.kind in "iu" and measure(array, [axis])):
        return True
    sizes = {f"axis {place}": size for place, size in enumerate(array.shape) if size > 1}
    if len(sizes) != 2 or len({array.flat[0], array.flat[1], array.flat[-1], *array.flat[:64]}) > 2:
        return False
    shape = [dims.symbol(f"axis {a}") if size > 1 else 1 for a, size in enumerate(array.shape)]
    programs = fit(array, shape, Context(functools.partial(dims.evaluate, sizes=sizes)))
    return any(program.kind == Kind.BAND for program in programs)


def _is_curve(array: Array, axis: int) -> bool:
    """Whether real numbers run smoothly along the axis, as a ramp, a window or sines do."""
    corner = array[(slice(_TESTED_ROWS),) * array.ndim]
    if corner.dtype.kind != "f" or corner.shape[axis] < FEWEST_TELLING_ROWS:
        return False
    rows = np.moveaxis(corner, axis, 0).astype(np.float64)
    return bool(np.isfinite(rows).all()) and is_smooth(rows)


def _grid_axes(walk: Walk, node: ir.Node, array: Array, axis: int) -> list[Candidate[Dim]]:
    """Coordinates over an upstream map have its height and then its width, apart or flattened."""
    context, size = walk.shared(context_of), array.shape[axis]
    if not context.image_dims or size <= _SHORTEST_AXIS:
        return []
    is_linear = measure(array, [axis]) is not None
    for height, width in _maps(walk, node) if is_linear or _is_coordinates(array) else ():
        sides, cells = (context.at(height), context.at(width)), layout.merge([height, width])
        for first in (axis, axis - 1) if is_linear else ():
            if first >= 0 and array.shape[first : first + 2] == sides:
                own, other = (height, width) if first == axis else (width, height)
                found = [own, other] if sides[0] == sides[1] else [own]
                return [Candidate(dim, GRID_AXES, rank=_FIRST_RANK) for dim in found]
        if context.at(cells) == size and min(sides) > 1 and not is_linear:
            programs = fit(array, with_axis(array.shape, axis, cells), context)
            if programs and programs[0].kind == Kind.LINEAR:
                return [Candidate(cells, GRID_AXES, rank=_FIRST_RANK)]
    if not is_linear or array.dtype.kind != "f":
        return []
    followed = follow_upstream(walk, node, size, lambda dim, *_: context.is_image(dim))
    return [it for it in followed if _is_normalised(array, axis, it.value, context)]


def _is_coordinates(array: Array) -> bool:
    return array.ndim > 0 and array.size <= 4 * max(array.shape)


def _is_normalised(array: Array, axis: int, dim: Dim, context: Context) -> bool:
    programs = fit(array, with_axis(array.shape, axis, dim), replace(context, is_source=True))
    return bool(programs) and programs[0].reading in (Variant.BY_SIZE, Variant.BY_STEPS)


def _maps(walk: Walk, node: ir.Node) -> Iterator[tuple[Dim, Dim]]:
    """The height and the width of each upstream map, nearest first."""
    context, seen = walk.shared(context_of), set()
    for (height, axis, _), (width, after, _) in itertools.pairwise(upstream_dims(walk, node)):
        names = [dims.symbols_of(side) for side in (height, width)]
        is_map = after == axis + 1 and len(names[0]) == len(names[1]) == 1 and names[0] != names[1]
        is_image = all(context.is_image(side) and walk.is_frozen(side) for side in (height, width))
        if is_map and is_image and (height, width) not in seen:
            seen.add((height, width))
            yield height, width
