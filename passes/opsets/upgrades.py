"""How a node of an earlier opset is written in a later one, with the same results.

ONNX's converter gives Clip and Pad float32 bounds whatever their type, changes the neighbour that
a Resize takes, and needs a graph that is valid to begin with. These edits are made in place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import MOVED_ATTRIBUTES
from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor
from onnx_mend.ir_utils.rewriting.editing import set_input
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.opsets.meanings import SOFTMAXES, change_of_meaning

_LOGIC = ("And", "Or", "Xor", "Equal", "Greater", "Less")
BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "Gemm", *_LOGIC)


@dataclass
class Upgrader:
    """Brings nodes to the rewriter's opset. Call `finish` once the model declares that opset."""

    rewriter: Rewriter
    _bounds: list[tuple[ir.Node, int, float]] = field(default_factory=list)

    def upgrade(self, node: ir.Node, source: int) -> None:
        """Rewrites a node that was written for `source`."""
        rewriter = self.rewriter.before(node)
        since, names = MOVED_ATTRIBUTES.get(node.op_type, (0, ()))
        if source < since <= rewriter.opset:
            self._move_attributes(node, names)
        for op_types, since, rewrite in _REWRITES:
            if node.op_type in op_types and source < since <= rewriter.opset:
                rewrite(node, rewriter)

    def finish(self) -> None:
        """Gives bounds the type of their data, which only a valid graph tells."""
        if self._bounds:
            analysis = ShapeAnalysis(self.rewriter.model).run()
        for node, index, number in self._bounds:
            data = node.inputs[0]
            dtype = analysis.fact(data).dtype or (data and data.dtype) or ir.DataType.FLOAT
            self.rewriter.set_input(node, index, self.rewriter.constant(_bound(number, dtype)))
        self.rewriter.finish()

    def _move_attributes(self, node: ir.Node, names: tuple[str, ...]) -> None:
        for index, name in enumerate(names, 1):
            moved = node.attributes.pop(name, None)
            if moved is None or (node.op_type == "Squeeze" and not moved.value):
                continue
            is_float = moved.type in (ir.AttributeType.FLOAT, ir.AttributeType.FLOATS)
            content = [moved.value] if name == "k" else moved.value
            value = self.rewriter.constant(content, np.float32 if is_float else np.int64)
            set_input(node, index, value)
            if is_float and node.op_type in ("Clip", "Pad"):
                self._bounds.append((node, index, moved.value))


def has_upgrade(node: ir.Node, source: int, target: int) -> bool:
    """Whether `Upgrader` has anything to say about this step."""
    steps = [since for op_types, since, _ in _REWRITES if node.op_type in op_types]
    return any(
        source < it <= target for it in (*steps, MOVED_ATTRIBUTES.get(node.op_type, (0,))[0])
    )


def _bound(number: float, dtype: ir.DataType) -> np.ndarray:
    if dtype.is_integer():
        return np.array(int(min(max(number, dtype.min), dtype.max)), dtype.numpy())
    with np.errstate(over="ignore"):
        return np.array(number, np.float32).astype(dtype.numpy())


def _set(node: ir.Node, **attributes: int | str) -> None:
    for converted in ir.convenience.convert_attributes(attributes):
        node.attributes[converted.name] = converted


def _broadcast_from_the_right(node: ir.Node, rewriter: Rewriter) -> None:
    """Before opset 7, `axis` said where in the first operand the second one begins."""
    is_broadcast, axis = attribute(node, "broadcast"), attribute(node, "axis")
    first, second = node.inputs[:2]
    if is_broadcast and axis is not None and first is not None and second is not None:
        rank, total = rewriter.rank(second), rewriter.rank(first)
        node.replace_input_with(1, rewriter.unsqueeze(second, *range(rank, total - axis % total)))
    for name in ("broadcast", "axis"):
        node.attributes.pop(name, None)


def _slope_by_channel(node: ir.Node, rewriter: Rewriter) -> None:
    """Before opset 7, a vector of slopes lay along axis 1."""
    node.attributes.pop("consumed_inputs", None)
    data, slope = node.inputs
    if data and slope and change_of_meaning(node, rewriter.analysis):
        node.replace_input_with(1, rewriter.unsqueeze(slope, *range(1, rewriter.rank(data) - 1)))


def _upsample_to_resize(node: ir.Node, rewriter: Rewriter) -> None:
    node.op_type = "Resize"
    if attribute(node, "mode") == "bilinear":
        _set(node, mode="linear")
    if rewriter.opset >= 11:
        _spell_out_resize(node, rewriter, node.inputs[1], "floor")


def _resize_from_10(node: ir.Node, rewriter: Rewriter) -> None:
    """At opset 10 the nearest neighbour is rounded down where an axis grows, and up elsewhere."""
    if len(node.inputs) > 2:
        return  # an Upsample, which has just been spelt out
    scales = node.inputs[1]
    tensor = constant_tensor(scales)
    known = rewriter.fact(scales).floats if tensor is None else tensor.numpy().ravel().tolist()
    if attribute(node, "mode", "nearest") != "nearest" or (known and min(known) >= 1):
        return _spell_out_resize(node, rewriter, scales, "floor")
    if known and max(known) <= 1:
        return _spell_out_resize(node, rewriter, scales, "ceil")
    one = rewriter.constant(1, np.float32)
    shrunk = rewriter.make_node("Resize", [node.inputs[0]], "Resize")
    _spell_out_resize(shrunk, rewriter, rewriter.add("Min", scales, one), "ceil")
    node.replace_input_with(0, rewriter.insert(shrunk).outputs[0])
    _spell_out_resize(node, rewriter, rewriter.add("Max", scales, one), "floor")


def _spell_out_resize(
    node: ir.Node, rewriter: Rewriter, scales: ir.Value | None, nearest_mode: str
) -> None:
    set_input(node, 1, rewriter.constant([], np.float32) if rewriter.opset < 13 else None)
    set_input(node, 2, scales)
    _set(node, coordinate_transformation_mode="asymmetric", nearest_mode=nearest_mode)


def _softmax_over_trailing_axes(node: ir.Node, rewriter: Rewriter) -> None:
    if change_of_meaning(node, rewriter.analysis) is None:
        return
    data = node.inputs[0]
    rows = rewriter.add("Flatten", data, axis=attribute(node, "axis", 1))
    heir = rewriter.insert(rewriter.make_node(node.op_type, [rows], node.op_type, axis=-1))
    exact = {"allowzero": 1} if rewriter.opset >= 14 else {}
    result = rewriter.add("Reshape", heir.outputs[0], rewriter.add("Shape", data), **exact)
    inherit_labels(heir, node)
    rewriter.replace_node(node, result)


def _count_outputs(node: ir.Node, rewriter: Rewriter) -> None:
    if not any(node.inputs[1:]):
        node.resize_inputs(1)
        _set(node, num_outputs=len(node.outputs))


def _rename_sampling_mode(node: ir.Node, rewriter: Rewriter) -> None:
    if attribute(node, "mode") in ("bilinear", "bicubic"):
        _set(node, mode=attribute(node, "mode").removeprefix("bi"))


def _move_transform_axis(node: ir.Node, rewriter: Rewriter) -> None:
    set_input(node, 2, rewriter.constant(attribute(node, "axis", 1)))
    node.attributes.pop("axis", None)


def _keep_pixel_corners(node: ir.Node, rewriter: Rewriter) -> None:
    _set(node, coordinate_transformation_mode="output_half_pixel")


def _scale_each_channel(node: ir.Node, rewriter: Rewriter) -> None:
    """Scale and bias were per group. Those that are per channel already stay as they are."""
    channels = rewriter.add("Shape", node.inputs[0], start=1, end=2)
    for index, value in enumerate(node.inputs[1:], 1):
        if rewriter.fact(value).static_shape in (None, (attribute(node, "num_groups"),)):
            repeats = rewriter.add("Div", channels, rewriter.add("Shape", value))
            column = rewriter.add("Reshape", value, rewriter.constant([-1, 1]))
            rows = rewriter.add("Expand", column, repeats)
            node.replace_input_with(index, rewriter.add("Reshape", rows, rewriter.constant([-1])))


def _drop_spatial(node: ir.Node, rewriter: Rewriter) -> None:
    node.attributes.pop("spatial", None)


def _rename_scatter(node: ir.Node, rewriter: Rewriter) -> None:
    node.op_type = "ScatterElements"


def inherit_labels(heir: ir.Node, node: ir.Node) -> None:
    """Gives the name, the doc string and the metadata of a node to the one that replaces it."""
    heir.name, heir.doc_string = node.name, node.doc_string
    heir.metadata_props.update(node.metadata_props)


_REWRITES: tuple[tuple[tuple[str, ...], int, Callable[[ir.Node, Rewriter], None]], ...] = (
    (BROADCASTING, 7, _broadcast_from_the_right),
    (("PRelu",), 7, _slope_by_channel),
    (("BatchNormalization",), 9, _drop_spatial),
    (("Upsample",), 10, _upsample_to_resize),
    (("Resize",), 11, _resize_from_10),
    (("Scatter",), 11, _rename_scatter),
    (SOFTMAXES, 13, _softmax_over_trailing_axes),
    (("RoiAlign",), 16, _keep_pixel_corners),
    (("Split",), 18, _count_outputs),
    (("GridSample",), 20, _rename_sampling_mode),
    (("DFT",), 20, _move_transform_axis),
    (("GroupNormalization",), 21, _scale_each_channel),
)
