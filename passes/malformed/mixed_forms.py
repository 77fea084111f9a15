"""Nodes that mix the forms of two opsets, and fit one once some attributes are left out."""

from __future__ import annotations

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import NodeForm, doubled_attributes, schema_at
from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, optional_input
from onnx_mend.ir_utils.rewriting.editing import prune
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.choices import choose
from onnx_mend.passes.opsets.meanings import CHANGED_OPERATORS
from onnx_mend.passes.rules.malformed import ATTRIBUTE_HOLDS, INPUT_HOLDS


def idle_attributes(node: ir.Node) -> list[str]:
    """Those that say nothing at any opset. A default does if the node once meant otherwise."""
    newest = schema_at(node.op_type, onnx.defs.onnx_opset_version())
    has_changed = node.op_type == "Resize" or node.op_type in CHANGED_OPERATORS
    formals = {} if newest is None or has_changed else newest.attributes
    defaults = {
        name: ir.serde.deserialize_attribute(formal.default_value).value
        for name, formal in formals.items()
        if formal.default_value.type
    }
    if node.op_type == "Split" and (optional_input(node, 1) or "split" in node.attributes):
        defaults["num_outputs"] = len(node.outputs)
    doubled = doubled_attributes(NodeForm.of(node))
    return [
        name
        for name, held in node.attributes.items()
        if name == "consumed_inputs"
        or (name in defaults and held.value == defaults[name])
        or (name in doubled and _content(node.inputs[doubled[name]]) == _numbers(held.value))
    ]


def settle_contradictions(node: ir.Node, code: str, context: PassContext) -> bool:
    """Keeps one of an attribute and an input that differ. False if the user has yet to pick."""
    idle = idle_attributes(node)
    for name, index in doubled_attributes(NodeForm.of(node)).items():
        if name in idle or (value := node.inputs[index]) is None:
            continue
        meanings = {
            INPUT_HOLDS: f"the input holds, {_content(value) or repr(value.name)}",
            ATTRIBUTE_HOLDS: f"the attribute holds, {_numbers(attribute(node, name))}",
        }
        fault = f"{node.op_type} has {name!r} both as an attribute and as an input"
        if (rule := choose(context, code, node.name, fault, meanings)) is None:
            return False
        if rule is INPUT_HOLDS:
            del node.attributes[name]
        else:
            node.replace_input_with(index, None)
            prune(value)
    while len(node.inputs) > 1 and node.inputs[-1] is None:
        node.resize_inputs(len(node.inputs) - 1)
    return True


def _content(value: ir.Value | None) -> list[float] | None:
    tensor = constant_tensor(value)
    return None if tensor is None else _numbers(tensor.numpy())


def _numbers(content: np.typing.ArrayLike) -> list[float]:
    return list(np.ravel(content).tolist())
