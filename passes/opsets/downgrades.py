"""Common nodes in the form of an earlier opset, where ONNX's converter has no way down.

Each edits a graph of the one node. The checker then judges it, as it does the converter's results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite
from onnx_mend.ir_utils.shapes.facts import Fact

_END = 2**63 - 1


def downgrade(graph: onnx.GraphProto, facts: Sequence[Fact], source: int, target: int) -> bool:
    """Says whether it knows this step. `facts` are those of the node's inputs."""
    node = graph.node[0]
    oldest, newest, rewrite = _DOWNGRADES.get(node.op_type, (0, 0, None))
    old, new = schema_at(node.op_type, source), schema_at(node.op_type, target)
    if old is None or new is None or not oldest <= target or old.since_version > newest:
        return False
    if rewrite is not None:
        rewrite(graph, facts, target)
    for held in [it for it in node.attribute if it.name not in new.attributes]:
        value, formal = helper.get_attribute_value(held), old.attributes.get(held.name)
        default = formal and formal.default_value
        is_default = default and default.type and value == helper.get_attribute_value(default)
        if is_default or (held.name == "dilations" and set(value) == {1}):
            node.attribute.remove(held)
    return True


def _pop(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    for held in node.attribute:
        if held.name == name:
            value = helper.get_attribute_value(held)
            node.attribute.remove(held)
            return value
    return default


def _constant(graph: onnx.GraphProto, name: str, content: Any, dtype: type) -> str:
    graph.initializer.append(numpy_helper.from_array(np.array(content, dtype), name))
    return name


def _tensor_value(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    node = graph.node[0]
    if (name := node.attribute[0].name) != "value" and target < 12:
        dtype = np.int64 if "int" in name else np.float32 if "float" in name else object
        tensor = numpy_helper.from_array(np.array(_pop(node, name), dtype))
        node.attribute.append(helper.make_attribute("value", tensor))


def _slice_shape(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    node = graph.node[0]
    if target < 15 and (bounds := (_pop(node, "start", 0), _pop(node, "end", _END))) != (0, _END):
        names = [_constant(graph, *it, np.int64) for it in zip("ab", ([it] for it in bounds))]
        graph.node.append(helper.make_node("Slice", ["whole", *names], node.output[:]))
        node.output[0] = "whole"


def _list_parts(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    node = graph.node[0]
    parts = facts[1].ints if any(node.input[1:]) else ()
    if count := _pop(node, "num_outputs"):
        axis = next((it.i for it in node.attribute if it.name == "axis"), 0)
        length = facts[0].shape and facts[0].shape[axis]
        if not isinstance(length, int):
            raise CannotRewrite("before opset 18 its last part cannot be shorter than the others")
        size = -(-length // count)
        parts = (*[size] * (count - 1), length - size * (count - 1))
        node.input[1:] = [_constant(graph, "parts", parts, np.int64)]
    if target < 13:
        if parts is None:
            raise CannotRewrite("before opset 13 its parts cannot be computed")
        del node.input[1:]
        node.attribute.extend([helper.make_attribute("split", parts)] if parts else [])


def _fill_operands(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    node = graph.node[0]
    if any(it.s == b"half_pixel_symmetric" for it in node.attribute) and target < 19:
        raise CannotRewrite("half_pixel_symmetric came with opset 19")
    if target < 13 and not all(node.input[1:3]):
        empty = _constant(graph, "empty", [], np.float32)
        node.input[1:3] = [name or empty for name in node.input[1:3]]


def _restore_sampling_mode(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    if target < 20:
        if facts[0].rank != 4:
            raise CannotRewrite("before opset 20 it samples two dims only")
        for held in graph.node[0].attribute:
            if held.s in (b"linear", b"cubic"):
                held.s = b"bi" + held.s


def _state_last_axis(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    node = graph.node[0]
    node.attribute.append(helper.make_attribute("axis", _pop(node, "axis", -1)))


def _drop_idle_allowzero(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    """Without it a 0 copies the input's dim, which is the same where that dim is the entry."""
    if target < 14 and _pop(graph.node[0], "allowzero"):
        entries, given = facts[1].dims, facts[0].shape or ()
        if entries is None or not all(
            (isinstance(entry, int) and entry != 0) or given[axis : axis + 1] == (entry,)
            for axis, entry in enumerate(entries)
        ):
            raise CannotRewrite("its target may hold a 0, which copies a dim before opset 14")


def _drop_empty_windows(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    """From opset 22 on, `ceil_mode` adds no window that would start in the padding."""
    node = graph.node[0]
    given = {it.name: helper.get_attribute_value(it) for it in node.attribute}
    if target >= 22 or not given.get("ceil_mode") or given.get("auto_pad", b"NOTSET") != b"NOTSET":
        return
    rank = len(given["kernel_shape"])
    pads, strides = given.get("pads", [0] * 2 * rank), given.get("strides", [1] * rank)
    lengths = (facts[0].shape or ())[2:]
    has_empty = needs_ceiling = False
    for axis, (length, kernel, stride) in enumerate(zip(lengths, given["kernel_shape"], strides)):
        if not isinstance(length, int):
            needs_ceiling = True
            continue
        span = (kernel - 1) * given.get("dilations", [1] * rank)[axis] + 1
        room = pads[axis] + length + pads[rank + axis] - span
        if room % stride and (room // stride + 1) * stride >= pads[axis] + length:
            has_empty = True
            pads[rank + axis] -= room % stride  # no window reaches these
        else:
            needs_ceiling |= room % stride > 0
    if has_empty and not needs_ceiling:
        _pop(node, "ceil_mode")
    elif has_empty and min(pads) < 0:
        raise CannotRewrite("before opset 22 it would have one more window")
    elif has_empty:
        _pop(node, "pads")
        node.attribute.append(helper.make_attribute("pads", pads))


def _refuse_training(graph: onnx.GraphProto, facts: Sequence[Fact], target: int) -> None:
    if target < 14 and len(graph.output) > 1:
        raise CannotRewrite("its training outputs were others before opset 14")


_Rewrite = Callable[[onnx.GraphProto, Sequence[Fact], int], None]
_DOWNGRADES: dict[str, tuple[int, int, _Rewrite | None]] = {
    # The oldest target, and the newest version of the operator, that the rewrite was written for.
    "AveragePool": (7, 22, _drop_empty_windows),
    "BatchNormalization": (9, 15, _refuse_training),
    "Constant": (9, 25, _tensor_value),
    "GridSample": (16, 22, _restore_sampling_mode),
    "Hardmax": (11, 13, _state_last_axis),
    "Identity": (7, 25, None),
    "LpPool": (7, 22, _drop_empty_windows),
    "MaxPool": (8, 22, _drop_empty_windows),
    "Pow": (7, 15, None),
    "Reshape": (7, 25, _drop_idle_allowzero),
    "Resize": (11, 19, _fill_operands),
    "Shape": (10, 25, _slice_shape),
    "Split": (11, 18, _list_parts),
}
