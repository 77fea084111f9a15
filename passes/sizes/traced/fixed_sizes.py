"""Nodes that give a dynamic axis one size, which a tracer may have baked in."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.request import sample_flags
from onnx_mend.passes.rules.dynamic_exports import FIXED_CANVAS, SAME_AREA
from onnx_mend.passes.rules.padding import PAD_CROPS
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.evidence.dim_roles import SLIDING, read_roles
from onnx_mend.passes.sizes.evidence.pins import is_pin, limits_of
from onnx_mend.passes.sizes.traced.suspicion import AS_STATIC, Suspicion

# A codec's reflection is followed by a Slice, which acts only on very short signals.
_PASSING_ON = ("Pad", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


def fixed_pads(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each Pad by `size - length`. One in a branch still has the test that it stands under."""
    graph = analysis.model.graph
    for node in standard_nodes(graph, ("Pad",)):
        if node.graph is graph and node not in analysis.malformed:
            shapes = (analysis.fact(it[0]).shape or () for it in (node.inputs, node.outputs))
            for length, size in zip(*shapes):
                is_growing = analysis.is_resolved(length) and not isinstance(length, int)
                if is_growing and isinstance(size, int) and not dims.is_at_most(length, size):
                    yield _suspect_pad(analysis, node, length, size)


def _suspect_pad(analysis: ShapeAnalysis, pad: ir.Node, length: Dim, size: int) -> Suspicion:
    """SAME's `(ceil(n/stride) - 1)*stride + kernel - n` is one, as `math.ceil` gives a number."""
    message = f"it pads or crops {length} to {size}"
    readers = readers_of(pad)
    for reader in readers:
        if is_standard(reader, *_PASSING_ON):
            readers += (it for it in readers_of(reader) if it not in readers)
    if any(_slides(analysis, it) for it in readers):
        return Suspicion(pad, "baked-pad", FIXED_CANVAS, f"{message} ({AS_STATIC})", [length])
    within = Limit(length, "<=", size, pad.name)
    return Suspicion(pad, "baked-pad", PAD_CROPS, message, [length], within)


def _slides(analysis: ShapeAnalysis, node: ir.Node) -> bool:
    """`unfold` gathers its windows by a matrix of indices."""
    is_unfold = is_standard(node, "Gather") and (analysis.fact(node.inputs[1]).rank or 0) > 1
    return is_unfold or is_standard(node, *SLIDING, "STFT")


def fixed_grids(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each Reshape that needs one area, and shares it out among fixed axes.

    It also runs on an image that is turned by a right angle, and then mixes up its rows.
    """
    needs = (it for it in analysis.constraints if is_standard(it.node, "Reshape"))
    for pin in (it for it in needs if is_pin(it, analysis)):
        for area in limits_of(pin):
            sides = area.symbols - read_roles(analysis).batches
            is_product = len(sides) > 1 and len(dims.terms_of(area.left)) == 1
            if is_product and isinstance(area.right, int) and area.right > 1:
                shape = analysis.fact(pin.node.outputs[0]).shape or ()
                if not any(dims.divide_exactly(it, area.right) is not None for it in shape):
                    flags = sample_flags(area.symbols)
                    message = (
                        f"it needs {area}, and has fixed sides (to restore them, give {flags})"
                    )
                    yield Suspicion(
                        pin.node,
                        "baked-reshape",
                        SAME_AREA,
                        message,
                        [area.left],
                        is_solved_with_a_sample=True,
                    )
