"""SAME padding that a helper works out with an `if` on the remainder, as TensorFlow's ports do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import attribute, produced_by, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.rules.sizes import FIXED_PADDING
from onnx_mend.passes.sizes.analyses.kernels import written_kernel, written_pads
from onnx_mend.passes.sizes.engine.limits import merge_limits
from onnx_mend.passes.sizes.evidence.dropped_calls import pads_before_merging
from onnx_mend.passes.sizes.evidence.exporters import is_from_pytorch
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_Pads = Sequence[tuple[int, int]]


def baked_remainders(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each stride whose pads are SAME's for its multiples, if a helper pads the other layers too.

    A downsampler that is meant to pad by `[0,1]` stands among layers that pad for themselves.
    """
    layers = standard_nodes(analysis.model.graph, ("Conv",))
    whole = (it for it in layers if it not in analysis.malformed)
    padded = {node: found for node in whole if (found := _padded_outside(analysis, node))}
    is_ported = is_from_pytorch(analysis.model) and any(
        max(attribute(node, "strides", [1])) == 1 and all(front == back for front, back in pads)
        for node, (_, pads) in padded.items()
    )
    strided = {
        limit: node
        for node, (source, pads) in (padded.items() if is_ported else ())
        for limit in _like_same_padding(analysis, node, source, pads)
    }
    for within in merge_limits(strided, {}):
        node = next(node for limit, node in strided.items() if limit.symbols == within.symbols)
        message = f"its pads and the later ones are SAME padding only where {within.in_words()}"
        yield Suspicion(node, "baked-pad", FIXED_PADDING, message, [within.left], within)


def _like_same_padding(
    analysis: ShapeAnalysis, layer: ir.Node, source: ir.Value | None, pads: _Pads
) -> Iterator[Limit]:
    lengths, strides = (analysis.fact(source).shape or ())[2:], attribute(layer, "strides", ())
    windows = zip(lengths, written_kernel(analysis, layer), strides, pads)
    for length, kernel, stride, (front, back) in windows:
        is_same = back == front + 1 and front + back == kernel - stride and stride > 1
        if is_same and not isinstance(length, int) and analysis.is_resolved(length):
            yield Limit(length % stride, "==", 0, layer.name)


def _padded_outside(
    analysis: ShapeAnalysis, layer: ir.Node
) -> tuple[ir.Value | None, _Pads] | None:
    """What a call of its own padded with zeros for the layer, and by how much on each side."""
    pad = produced_by(layer.inputs[0], "Pad")
    if pad and pad not in analysis.malformed and attribute(pad, "mode", "constant") == "constant":
        source, amounts, first = pad.inputs[0], written_pads(analysis, pad), 2
    elif pads_before_merging(layer) is not None:
        source, amounts, first = layer.inputs[0], attribute(layer, "pads", ()), 0
    else:
        return None
    pairs = list(zip(amounts, amounts[len(amounts) // 2 :]))[first:]
    return (source, pairs) if pairs else None
