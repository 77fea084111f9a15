"""ONNX's version converter, given one node at a time.

It sees each node alone, typed by our analysis. So weights, names and metadata never pass through
it, a false annotation cannot mislead it, and a refusal names its node.
"""

from __future__ import annotations

import functools

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.rewriting.splicing import replace_by_piece
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.opsets.downgrades import downgrade
from onnx_mend.passes.opsets.schemas import type_proto
from onnx_mend.passes.opsets.upgrades import inherit_labels


def convert(node: ir.Node, analysis: ShapeAnalysis, source: int, target: int) -> onnx.GraphProto:
    """The graph that stands for the node at the target. Raises CannotRewrite."""
    graph = _graph_of(node, analysis, with_constants=target < source)
    if target < source and downgrade(graph, list(map(analysis.fact, node.inputs)), source, target):
        source = target
    alone = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", source)])
    return _run_converter(alone.SerializeToString(), target)


def _graph_of(node: ir.Node, analysis: ShapeAnalysis, with_constants: bool) -> onnx.GraphProto:
    """The node alone, under names that are the same for all nodes of its kind."""
    inputs = [f"in{index}" if value else "" for index, value in enumerate(node.inputs)]
    outputs = [f"out{index}" if value.name else "" for index, value in enumerate(node.outputs)]
    graph = onnx.GraphProto(name="node")
    attributes = map(ir.serde.serialize_attribute, node.attributes.values())
    graph.node.add(op_type=node.op_type, input=inputs, output=outputs, attribute=attributes)
    for name, value in zip(inputs, node.inputs):
        if value is None:
            continue
        fact = analysis.fact(value)
        elements = fact.ints if fact.floats is None else fact.floats
        # Going down, inputs turn back into attributes. The first input is always data.
        if with_constants and name != "in0" and elements is not None and fact.dtype is not None:
            array = np.array(elements, fact.dtype.numpy()).reshape(fact.static_shape or ())
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        else:
            graph.input.add(name=name, type=type_proto(fact))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name)
    return graph


@functools.lru_cache(maxsize=1024)
def _run_converter(model: bytes, target: int) -> onnx.GraphProto:
    """Converts and checks. Each call costs as much as for a whole model, hence the cache."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": target}
    try:
        converted = onnx.version_converter.convert_version(
            onnx.ModelProto.FromString(model), target
        )
        for node in converted.graph.node:
            onnx.checker.check_node(node, context)
        if all(value.type.tensor_type.elem_type for value in converted.graph.input):
            _check_types(converted)
    except (
        RuntimeError,
        onnx.version_converter.ConvertError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise CannotRewrite(str(error).strip().splitlines()[0].rpartition("failed: ")[2]) from error
    return converted.graph


def _check_types(model: onnx.ModelProto) -> None:
    """Without shapes: from ranks alone, inference finds fault with a valid Resize."""
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def substitute(node: ir.Node, proto: onnx.GraphProto, rewriter: Rewriter) -> None:
    """Replaces the node by what `convert` gave for it."""
    piece = ir.serde.deserialize_graph(proto)
    heir = next((inner for inner in piece if inner.op_type == node.op_type), piece[-1])
    inputs = [
        node.inputs[int(name[2:])] if (name := value.name or "").startswith("in") else None
        for value in piece.inputs
    ]
    replace_by_piece(rewriter, node, piece, inputs)
    inherit_labels(heir, node)
