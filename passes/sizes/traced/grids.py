"""`flow / torch.tensor([w, h])` before a GridSample, whose sides a tracer took for numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import optional_input, produced_by, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.request import sample_flags
from onnx_mend.passes.rules.dynamic_exports import FIXED_SCALE
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_CARRYING = (
    *("Add", "Cast", "Clip", "Concat", "Expand", "Gather", "Neg", "Reshape", "ScatterND"),
    *("Slice", "Split", "Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze"),
)
_TYPED_DIVISORS = (5, 10, 20, 50, 100, 255)  # as of the 0.1 that damps an offset


def baked_scales(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each number that takes pixels to coordinates, where the map's sides vary."""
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
            elif any(map(_may_be_a_side, divisors)):
                flags = sample_flags(dims.symbols_of(*sides))
                message = f"it scales a grid by a number (to make that a side, give {flags})"
                yield Suspicion(
                    node, "baked-count", FIXED_SCALE, message, sides, is_solved_with_a_sample=True
                )
            else:
                pending += node.inputs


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


def _may_be_a_side(divisor: float) -> bool:
    """Coordinates span 2, so half of a side divides them as often as a whole one."""
    if not SMALLEST_TELLING_SIZE <= divisor < math.inf:
        return False
    halves = round(2 * divisor)
    return math.isclose(2 * divisor, halves, rel_tol=1e-3) and halves / 2 not in _TYPED_DIVISORS
