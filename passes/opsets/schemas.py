"""The definition that ONNX's schemas give a node, in terms of other operators."""

from __future__ import annotations

from typing import Any

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact


def type_proto(fact: Fact) -> onnx.TypeProto:
    """The type and the static dims of a fact, as far as they are known."""
    if fact.item is not None:
        return onnx.helper.make_sequence_type_proto(type_proto(fact.item))
    if fact.dtype is None:
        return onnx.TypeProto()
    sizes = [dim if isinstance(dim, int) else None for dim in fact.shape or ()]
    return onnx.helper.make_tensor_type_proto(
        int(fact.dtype), None if fact.shape is None else sizes
    )


def definition(node: ir.Node, analysis: ShapeAnalysis) -> ir.Graph | None:
    """The body that ONNX gives a standard operator, with the node's attributes filled in."""
    opset = analysis.model.opset_imports[""]
    schema = schema_at(node.op_type, opset)
    body = schema and _function_of(schema, node, opset, analysis)
    if schema is None or not body:
        return None
    function = onnx.FunctionProto.FromString(body)
    # The body computes only the outputs that the node asks for.
    function.output[:] = [name for name, value in zip(function.output, node.outputs) if value.name]
    graph = ir.serde.deserialize_function(function).graph
    defaults = {
        name: ir.serde.deserialize_attribute(attribute.default_value)
        for name, attribute in schema.attributes.items()
        if attribute.default_value.type
    }
    for inner in graph.all_nodes():
        for name, reference in list(inner.attributes.items()):
            if reference.ref_attr_name is not None:
                del inner.attributes[name]
                given = {**defaults, **node.attributes}.get(reference.ref_attr_name)
                if given is not None:
                    inner.attributes.add(ir.Attr(name, given.type, given.value))
    return graph


def _function_of(schema: Any, node: ir.Node, opset: int, analysis: ShapeAnalysis) -> bytes | None:
    """`schema` is an OpSchema, whose type stub lacks these members."""
    if versions := [version for version in schema.function_opset_versions if version <= opset]:
        return bytes(schema.get_function_with_opset_version(max(versions)))
    versions = [v for v in schema.context_dependent_function_opset_versions if v <= opset]
    if not versions:
        return None
    types = [type_proto(analysis.fact(value)).SerializeToString() for value in node.inputs]
    call = ir.serde.serialize_node(node).SerializeToString()
    try:
        return bytes(
            schema.get_context_dependent_function_with_opset_version(max(versions), call, types)
        )
    except (RuntimeError, ValueError):
        return None
