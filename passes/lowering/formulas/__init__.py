"""Decompositions that do not depend on the rank, in onnxscript.

Importing onnxscript is slow, so the modules here are imported only when a formula is needed. They
use no operator whose inputs or attributes changed after opset 17.
"""

from __future__ import annotations

import functools
import importlib

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import nodes_of
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.rewriting.splicing import splice


def formula(rewriter: Rewriter, name: str, *inputs: ir.Value) -> ir.Value:
    """Inserts a formula such as `activations.gelu`, and returns its result."""
    graph = ir.serde.deserialize_function(_function(name)).graph
    casts = nodes_of(graph, "CastLike")
    (result,) = splice(rewriter, graph, inputs)
    # onnxscript gives each literal its type by a CastLike. A Cast can be folded.
    for node in casts:
        if (dtype := rewriter.fact(node.inputs[1]).dtype) is not None:
            node.op_type, node.attributes["to"] = "Cast", ir.AttrInt64("to", int(dtype))
            node.resize_inputs(1)
    return result


@functools.cache
def _function(name: str) -> onnx.FunctionProto:
    module, _, function = name.partition(".")
    script = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    proto: onnx.FunctionProto = script.to_function_proto()
    return proto
