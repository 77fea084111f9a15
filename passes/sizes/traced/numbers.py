"""Arithmetic with a size that the tracer took for a number, as it does after `int` or `len`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    optional_input,
    produced_by,
    standard_nodes,
    upstream_values,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.request import sample_flags
from onnx_mend.passes.rules.dynamic_exports import FIXED_FACTOR
from onnx_mend.passes.sizes.analyses.precision import source_of
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_CARRYING = (
    *("Add", "Cast", "Clip", "Concat", "Expand", "Gather", "Neg", "Reshape", "ScatterND"),
    *("Slice", "Split", "Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze"),
)
_SUMS = ("MatMul", "ReduceL1", "ReduceSum", "ReduceSumSquare")
_SMALLEST_IMAGE = 16
_TYPED_DIVISORS = (5, 10, 20, 50, 100, 255, 1000)  # as of the 0.1 that damps an offset


def baked_means(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each `sum(x) / 22` or `sum(x) / sqrt(22)`, where the number of terms varies."""
    for node in standard_nodes(analysis.model.graph, ("Div", "Mul")):
        sums = filter(None, (produced_by(source_of(it), *_SUMS) for it in node.inputs if it))
        source = next(sums, None)
        divisors = _divisors(analysis, node) if source and node not in analysis.malformed else None
        if source is None or divisors is None or len(divisors) != 1:
            continue
        before, after = (analysis.fact(it[0]).shape or () for it in (source.inputs, source.outputs))
        summed = before[-1:] if source.op_type == "MatMul" else set(before) - set(after)
        lengths = [it for it in summed if not isinstance(it, int) and analysis.is_resolved(it)]
        counts = (divisors[0], divisors[0] * divisors[0])
        count = next((it for it in counts if _is_whole(it, 1e-6)), 0)
        if lengths and _may_be_a_size(count) and round(count) not in (*before, *after):
            yield _suspect(node, f"it divides a sum over {dims.product(lengths)}", lengths)


def baked_scales(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each `flow / torch.tensor([w, h])` before a GridSample on a map whose sides vary."""
    seen: set[ir.Node] = set()
    for sampler in standard_nodes(analysis.model.graph, ("GridSample",)):
        shape = analysis.fact(optional_input(sampler, 0)).shape or ()
        sides = [it for it in shape[2:] if not isinstance(it, int) and analysis.is_resolved(it)]
        pending = [optional_input(sampler, 1)] if sides else []
        while pending:
            node = produced_by(pending.pop(), *_CARRYING, "Div", "Mul")
            if node is None or node in seen or node in analysis.malformed:
                continue
            seen.add(node)
            if node.op_type in _CARRYING:
                pending += [it for it in node.inputs if _is_real(analysis, it)]
            elif (divisors := _divisors(analysis, node)) is None:
                continue  # a run-time size may do the scaling, and what lies before it is in pixels
            # Coordinates span 2, so half of a side divides them as often as a whole one.
            elif any(_may_be_a_size(it) and _is_whole(2 * it, 1e-3) for it in divisors):
                yield _suspect(node, "it divides a grid", sides)
            else:
                pending += node.inputs


def baked_widths(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each `index // 40` or `index % 40` of the peak of a flattened map whose sides vary."""
    for node in standard_nodes(analysis.model.graph, ("Div", "Mod")):
        index = None if node in analysis.malformed else node.inputs[0]
        peak = produced_by(index and source_of(index), "ArgMax", "ArgMin", "TopK")
        divisor = analysis.fact(optional_input(node, 1))
        widths = divisor.ints or divisor.floats or ()
        if index and peak and source_of(index) is peak.outputs[-1] and len(widths) == 1:
            shape = analysis.fact(peak.inputs[0]).shape or (1,)
            cells = shape[attribute(peak, "axis", -1 if peak.op_type == "TopK" else 0) % len(shape)]
            is_area = len(dims.symbols_of(cells) & read_roles(analysis).sides) > 1
            is_width = widths[0] >= SMALLEST_TELLING_SIZE and _is_whole(widths[0], 0)
            # The classes of each cell are a factor of the axis.
            if is_area and is_width and dims.divide_exactly(cells, int(widths[0])) is None:
                yield _suspect(node, "it divides the index of a cell", [cells])


def baked_corners(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each `boxes * [w, h, w, h]`, unless the model itself brings its images to that size."""
    for node in standard_nodes(analysis.model.graph, ("Div", "Mul")):
        for box in (it.floats or () for it in map(analysis.fact, node.inputs)):
            is_box = len(box) == 4 and box[:2] == box[2:] and all(_is_whole(it, 0) for it in box)
            if is_box and min(box) >= _SMALLEST_IMAGE and (sides := read_roles(analysis).sides):
                shapes = (analysis.fact(it).shape or () for it in upstream_values(node))
                if not any(len(it) > 2 and set(box) <= set(it[-3:]) for it in shapes):
                    yield _suspect(node, "it scales boxes", [*map(dims.symbol, sides)])


def _suspect(node: ir.Node, what: str, sizes: Sequence[Dim]) -> Suspicion:
    flags = sample_flags(dims.symbols_of(*sizes))
    message = f"{what} by a number (if that was a size, give {flags})"
    return Suspicion(
        node, "baked-count", FIXED_FACTOR, message, sizes, is_solved_with_a_sample=True
    )


def _is_real(analysis: ShapeAnalysis, value: ir.Value | None) -> bool:
    dtype = analysis.fact(value).dtype
    return dtype is not None and dtype.is_floating_point()


def _divisors(analysis: ShapeAnalysis, node: ir.Node) -> list[float] | None:
    """None unless the node scales by a few constant numbers."""
    first, second = (analysis.fact(it).floats for it in node.inputs)
    if node.op_type == "Div":
        return None if second is None else list(second)
    factors = second or first
    return None if factors is None else [1 / it for it in factors if it]


def _may_be_a_size(divisor: float) -> bool:
    is_large = SMALLEST_TELLING_SIZE <= divisor < math.inf
    return is_large and not any(math.isclose(divisor, it, rel_tol=1e-3) for it in _TYPED_DIVISORS)


def _is_whole(number: float, rounding: float) -> bool:
    return math.isfinite(number) and math.isclose(number, round(number), rel_tol=rounding)
