"""The types and the attribute values that an operator's schema allows, and ONNX's cases lack."""

import re

import numpy as np
import onnx
from onnx import helper

_TYPES = {
    "float16": np.float16,
    "double": np.float64,
    "int64": np.int64,
    "int32": np.int32,
    "int8": np.int8,
    "uint8": np.uint8,
    "bool": np.bool_,
}
_KINDS = onnx.defs.OpSchema.AttrType


def other_types(model):
    """Those of the common types that the operator's first input may have."""
    schema = _schema(model)
    allowed = schema.inputs[0].types if schema.inputs else ()
    return [dtype for name, dtype in _TYPES.items() if f"tensor({name})" in allowed]


def other_settings(model):
    """A label and a model for each other value of each attribute. Many of them are not valid."""
    node = model.graph.node[-1]
    given = {it.name: helper.get_attribute_value(it) for it in node.attribute}
    rank = len(model.graph.input[0].type.tensor_type.shape.dim) if model.graph.input else 0
    for name, formal in sorted(_schema(model).attributes.items()):
        usual = (
            helper.get_attribute_value(formal.default_value) if formal.default_value.type else None
        )
        for label, value in _values(formal, given.get(name, usual), rank):
            if value not in (usual, given.get(name)):
                yield f"{name}_{label}", _with_attribute(model, name, value)


def _values(formal, present, rank):
    if formal.name == "to":  # ONNX's cases of Cast have numbers that no integer can hold
        return []
    if formal.type == _KINDS.INT:
        return [(value, value) for value in (-1, 0, 1, 2)]
    if formal.type == _KINDS.FLOAT:
        return [("larger", (present or 0) * 1.5 + 0.25), ("negative", -0.5)]
    if formal.type == _KINDS.STRING:  # the schema lists its words only in prose
        words = re.findall(r"""["'`](\w+)["'`]|\b([A-Z_]{3,})\b""", formal.description)
        return [(word, word.encode()) for word in sorted({a or b for a, b in words})]
    if formal.type == _KINDS.INTS and (sides := max(rank - 2, 0)):
        count = len(present or ()) or sides * (2 if formal.name == "pads" else 1)
        uneven = [1 + index % 2 for index in range(count)]
        return [("twos", [2] * count), ("uneven", uneven), ("rising", list(range(count)))]
    return []


def _with_attribute(model, name, value):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    node = model.graph.node[-1]
    kept = [it for it in node.attribute if it.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])
    for output in model.graph.output:
        output.ClearField("type")
    return model


def _schema(model):
    node = model.graph.node[-1]
    opset = next(it.version for it in model.opset_import if it.domain == node.domain)
    return onnx.defs.get_schema(node.op_type, opset, node.domain)
