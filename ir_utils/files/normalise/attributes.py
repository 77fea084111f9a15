"""Check a node's attributes, and rewrite those that onnx-ir cannot represent."""

from __future__ import annotations

from typing import Any

import onnx
from onnx import AttributeProto

from onnx_mend.ir_utils.files import carried
from onnx_mend.ir_utils.files.limits import malformed
from onnx_mend.ir_utils.files.normalise.tensor_protos import TensorPreparer

VALUE_FIELDS = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.GRAPH: "g",
    AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    AttributeProto.TYPE_PROTO: "tp",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSORS: "tensors",
    AttributeProto.GRAPHS: "graphs",
    AttributeProto.SPARSE_TENSORS: "sparse_tensors",
    AttributeProto.TYPE_PROTOS: "type_protos",
}
_OTHER_FIELDS = {"name", "type", "doc_string", "ref_attr_name"}
_PLAIN_FIELDS = {"f", "i", "s", "floats", "ints"}


def prepare_attributes(
    attributes: Any, owner: onnx.NodeProto | onnx.FunctionProto, tensors: TensorPreparer
) -> list[onnx.GraphProto]:
    """Prepare each attribute, and return the subgraphs among them."""
    graphs: list[onnx.GraphProto] = []
    names = set()
    for attribute in attributes:
        if not attribute.name:
            raise malformed(f"{describe(owner)} has an attribute without a name")
        if attribute.name in names:
            raise malformed(f"{describe(owner)} has the attribute {attribute.name!r} twice")
        names.add(attribute.name)
        field = _value_field(attribute, owner)
        if field in _PLAIN_FIELDS or attribute.ref_attr_name:
            continue
        value = getattr(attribute, field)
        items = value if field.endswith("s") else [value]
        if field in ("g", "graphs"):
            graphs += items
        else:
            _prepare_items(attribute, items, owner, tensors)
    return graphs


def refuse_references(node: onnx.NodeProto) -> None:
    """For a node outside every function, where a reference has nothing to take its value from."""
    for attribute in node.attribute:
        if attribute.ref_attr_name:
            raise malformed(
                f"attribute {attribute.name!r} of {describe(node)} refers to the function "
                f"attribute {attribute.ref_attr_name!r}, but the node is in no function"
            )


def describe(owner: onnx.NodeProto | onnx.FunctionProto) -> str:
    if isinstance(owner, onnx.FunctionProto):
        return f"function {owner.name!r}"
    if owner.name:
        return f"node {owner.name!r}"
    return f"the {owner.op_type!r} node that produces {owner.output[:]}"


def _value_field(attribute: AttributeProto, owner: onnx.NodeProto | onnx.FunctionProto) -> str:
    """onnx-ir reads only the field that the type names, and would drop a value in another."""
    expected = VALUE_FIELDS.get(attribute.type)
    if expected is None:
        raise malformed(f"attribute {attribute.name!r} of {describe(owner)} has no type")
    for field, value in attribute.ListFields():
        if field.name != expected and field.name not in _OTHER_FIELDS and value:
            raise malformed(
                f"attribute {attribute.name!r} of {describe(owner)} has its value in the field "
                f"{field.name!r}, but its type calls for {expected!r}"
            )
    return expected


def _prepare_items(
    attribute: AttributeProto,
    items: Any,
    owner: onnx.NodeProto | onnx.FunctionProto,
    tensors: TensorPreparer,
) -> None:
    is_node = isinstance(owner, onnx.NodeProto)
    name = owner.output[0] if is_node and owner.output else attribute.name
    if attribute.type in (AttributeProto.TENSOR, AttributeProto.TENSORS):
        for tensor in items:
            tensors.prepare(tensor, name)
    elif attribute.type in (AttributeProto.TYPE_PROTO, AttributeProto.TYPE_PROTOS):
        for type_proto in items:
            carried.disguise_type(type_proto)
    elif attribute.type == AttributeProto.STRINGS:
        for text in items:
            if text.decode(errors="replace").encode() != text:
                raise malformed(
                    f"attribute {attribute.name!r} of {describe(owner)} is not UTF-8 text"
                )
    elif attribute.type == AttributeProto.SPARSE_TENSOR and _is_constant(owner):
        dense = tensors.densify(attribute.sparse_tensor, name)
        attribute.CopyFrom(onnx.helper.make_attribute("value", dense, attribute.doc_string))
    else:
        for sparse in items:
            tensors.prepare_sparse(sparse, name)
        carried.disguise_attribute(attribute)


def _is_constant(owner: onnx.NodeProto | onnx.FunctionProto) -> bool:
    return isinstance(owner, onnx.NodeProto) and (owner.domain, owner.op_type) == ("", "Constant")
