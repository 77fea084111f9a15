"""Quick walks over the graphs, nodes and tensors of a ModelProto."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TypeAlias

import onnx

Body: TypeAlias = onnx.GraphProto | onnx.FunctionProto

_Attribute = onnx.AttributeProto
_HOLDING = {_Attribute.GRAPH, _Attribute.GRAPHS, _Attribute.TENSOR, _Attribute.TENSORS}


def bodies_and_tensors(model: onnx.ModelProto) -> tuple[list[Body], list[onnx.TensorProto]]:
    """Every graph and function, and every dense tensor in them."""
    bodies: list[Body] = [model.graph, *model.functions]
    tensors: list[onnx.TensorProto] = []
    for body in bodies:  # which grows on the way
        tensors += body.initializer if isinstance(body, onnx.GraphProto) else ()
        for held in _attributes_in(body):
            if (kind := held.type) in _HOLDING and not held.ref_attr_name:
                bodies += [held.g] if kind == _Attribute.GRAPH else held.graphs[:]
                tensors += [held.t] if kind == _Attribute.TENSOR else held.tensors[:]
    return bodies, tensors


def given_names(body: Body) -> list[str]:
    """Those of the inputs and initializers."""
    if isinstance(body, onnx.FunctionProto):
        return list(body.input)
    return [item.name for items in (body.input, body.initializer) for item in items]


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """The graphs in a node's attributes."""
    single = [it.g for it in node.attribute if it.HasField("g")]
    return [*single, *(graph for it in node.attribute for graph in it.graphs)]


def _attributes_in(body: Body) -> Iterator[onnx.AttributeProto]:
    defaults = body.attribute_proto if isinstance(body, onnx.FunctionProto) else ()
    return itertools.chain(defaults, *[node.attribute[:] for node in body.node])
