"""Nodes that are valid on both sides of some opset, and compute other results on each."""

from __future__ import annotations

from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, optional_input
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
CHANGED_OPERATORS = frozenset({*SOFTMAXES, "RoiAlign", "DFT", "PRelu"})


class Change(NamedTuple):
    """What a node does before an opset, and from it on."""

    opset: int
    earlier: str
    later: str


def change_of_meaning(node: ir.Node, analysis: ShapeAnalysis) -> Change | None:
    """None if the node gives the same results at every opset that it fits."""
    if node.domain or node.op_type not in CHANGED_OPERATORS:
        return None
    if node.op_type == "RoiAlign":
        is_stated = "coordinate_transformation_mode" in node.attributes
        change = Change(16, "takes its boxes as they are", "shifts its boxes by half a pixel")
        return None if is_stated else change
    shape = analysis.fact(node.inputs[0]).shape
    if node.op_type == "PRelu":
        change = Change(7, "has a slope for each channel", "has a slope along the last axis")
        return change if _may_be_by_channel(shape, analysis.fact(node.inputs[1]).shape) else None
    if node.op_type == "DFT":
        is_stated = "axis" in node.attributes or optional_input(node, 2) is not None
        change = Change(20, "transforms axis 1", "transforms axis -2")
        return None if is_stated or len(shape or ()) == 3 else change
    first, only = attribute(node, "axis", 1), attribute(node, "axis", -1)
    if first == -1:
        return None
    if shape:
        long_axes = {axis for axis, dim in enumerate(shape) if dim != 1}
        trailing = {axis for axis in long_axes if axis >= first % len(shape)}
        if trailing == long_axes & {only % len(shape)}:
            return None
    return Change(13, f"works on all axes from {first} on as one", f"works on axis {only} alone")


def has_statistics_by_position(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Converters also write `spatial=0` beside statistics that have one entry for each channel."""
    if node.op_type != "BatchNormalization" or attribute(node, "spatial", 1):
        return False
    data, scale = (analysis.fact(value).shape for value in node.inputs[:2])
    # Where the channels are not known, a vector that is not for them fails loudly.
    return scale is None or len(scale) != 1 or (data is not None and data[1:2] != scale)


def _may_be_by_channel(data: tuple[Dim, ...] | None, slope: tuple[Dim, ...] | None) -> bool:
    if slope is not None and (len(slope) != 1 or slope[0] == 1):
        return False
    if data is None or slope is None:
        return data is None or len(data) > 2
    return len(data) > 2 and (data[1] == slope[0] or not isinstance(data[1] - slope[0], int))
