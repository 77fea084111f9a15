"""A Resize with one size or one scale for every axis, and no empty `sizes`."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.rewriting.shape_emitter import Entry
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import lowering, operands


def has_axes_or_empty_sizes(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Not under an aspect ratio policy, which would come to apply to every axis."""
    is_empty = len(node.inputs) == 4 and not has_sizes(node, analysis)
    return ("axes" in node.attributes or is_empty) and not _keeps_aspect_ratio(node, analysis)


@lowering(models="*")
def resize_every_axis(node: ir.Node, rewriter: Rewriter) -> None:
    """Gives each Resize one size or one scale for every axis."""
    if "axes" in node.attributes:
        _widen(node, rewriter)
    if not has_sizes(node, rewriter.analysis):
        node.resize_inputs(3)


def has_sizes(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether a Resize goes by sizes and not by scales."""
    sizes = operands(node, 4)[3]
    return sizes is not None and analysis.fact(sizes).shape != (0,)


def _widen(node: ir.Node, rewriter: Rewriter) -> None:
    x, roi, scales, sizes = operands(node, 4)
    rank = rewriter.rank(x)
    places = {axis % rank: place for place, axis in enumerate(attribute(node, "axes"))}
    if has_sizes(node, rewriter.analysis):
        entries: list[Entry] = [*rewriter.dims(x)]
        for axis, place in places.items():
            entries[axis] = rewriter.slice(sizes, 0, place, place + 1)
        node.replace_input_with(3, rewriter.builder.shape(entries))
    else:
        padded = rewriter.add("Concat", scales, rewriter.constant([1], np.float32), axis=0)
        order = rewriter.constant([places.get(axis, len(places)) for axis in range(rank)])
        node.replace_input_with(2, rewriter.add("Gather", padded, order))
    is_cropped = attribute(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    node.replace_input_with(1, _whole_region(rewriter, roi, places, rank) if is_cropped else None)
    node.attributes.pop("axes", None)


def _whole_region(rewriter: Rewriter, roi: ir.Value, places: dict[int, int], rank: int) -> ir.Value:
    """The starts and then the ends, with 0 and 1 for the axes that were left out."""
    count, whole = len(places), rewriter.constant([0, 1], rewriter.dtype(roi).numpy())
    order = [
        places[axis] + end * count if axis in places else 2 * count + end
        for end in (0, 1)
        for axis in range(rank)
    ]
    padded = rewriter.add("Concat", roi, whole, axis=0)
    return rewriter.add("Gather", padded, rewriter.constant(order))


def _keeps_aspect_ratio(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    policy = attribute(node, "keep_aspect_ratio_policy", "stretch")
    return policy != "stretch" and has_sizes(node, analysis)
