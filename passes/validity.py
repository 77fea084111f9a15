"""Whether a pass left a model well formed."""

from __future__ import annotations

import tempfile
from collections import ChainMap
from pathlib import Path

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.files import write_scratch
from onnx_mend.ir_utils.graph.nodes import subgraphs


def structural_fault(model: ir.Model) -> str | None:
    """The first value that is unnamed, defined twice, or read before it is defined."""
    graphs = [model.graph, *(function.graph for function in model.functions.values())]
    return next(filter(None, (_scope_fault(graph, ChainMap()) for graph in graphs)), None)


def checker_complaint(model: ir.Model) -> str | None:
    """What ONNX's checker holds against the model. Annotations are not judged."""
    with tempfile.TemporaryDirectory(prefix="onnx-mend-") as folder:
        try:
            onnx.checker.check_model(write_scratch(model, Path(folder)))
        except onnx.checker.ValidationError as error:
            return " ".join(str(error).split())
    return None


def _scope_fault(graph: ir.Graph, outer: ChainMap[str | None, ir.Value]) -> str | None:
    given = (*graph.inputs, *graph.initializers.values())
    scope = outer.new_child({value.name: value for value in given})
    for node in graph:
        for value in node.inputs:
            if value is not None and scope.get(value.name) is not value:
                return f"{node.name or node.op_type} reads {value.name!r} before it is defined"
        for body in subgraphs(node):
            if fault := _scope_fault(body, scope):
                return fault
        for value in filter(lambda output: output.name, node.outputs):
            if value.name in scope.maps[0]:
                return f"{value.name!r} is defined twice"
            scope[value.name] = value
    lost = [value.name for value in graph.outputs if scope.get(value.name) is not value]
    return f"nothing defines the output {lost[0]!r}" if lost else None
