"""Initializers that are listed as inputs too, so that a caller may override them."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_standard, live_nodes
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.batching.size_operands import size_operands

_SHOWN = 4
_MOST_NUMBERS = 32
_INDEX_TYPES = (ir.DataType.INT32, ir.DataType.INT64)


@dataclass
class DropInitializerInputs(Pass):
    """Makes every initializer that is also an input a constant. No pipeline runs it unasked."""

    name: ClassVar[str] = "drop-initializer-inputs"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Callers that fed one of them must stop."""
        values = [value for value in model.graph.inputs if value.is_initializer()]
        _drop(model.graph, values)
        _report(context, values, "")
        return bool(values)


@dataclass
class Constants:
    """Set `are_needed` to keep the constants."""

    are_needed: bool = False
    were_made: bool = False


@contextlib.contextmanager
def sizes_made_constant(model: ir.Model, context: PassContext) -> Iterator[Constants]:
    """Makes constants of the initializers that decide a size: for the while, or for good."""
    graph, request, constants = model.graph, context.request, Constants()
    inputs = list(graph.inputs)
    named = {*request.input_shapes, *request.dynamic_axes}
    defaults = {value for value in inputs if value.is_initializer() and value.name not in named}
    deciding = _deciding_sizes(model) & defaults if defaults else set()
    values = [value for value in inputs if value in deciding]
    if values:
        _drop(graph, values)
        context.invalidate()
    yield constants
    if values and constants.are_needed:
        constants.were_made = True
        _report(context, values, ", as the sizes follow from them")
    elif values:
        graph.inputs[:] = inputs
        context.invalidate()


@contextlib.contextmanager
def literals_made_constant(model: ir.Model, context: PassContext) -> Iterator[None]:
    """Lets the solver judge the defaults that are no weights. Those that it keeps stay inputs."""
    graph, inputs = model.graph, list(model.graph.inputs)
    named = {*context.request.input_shapes, *context.request.dynamic_axes}
    values = [it for it in inputs if it.name not in named and _is_literal(it)]
    if not values:
        yield
        return
    before = _live_uses(graph, values)
    _drop(graph, values)
    context.invalidate()
    yield
    after = _live_uses(graph, values)
    replaced = [it for it in values if after[it] != before[it]]
    graph.inputs[:] = [it for it in inputs if it not in replaced]
    context.invalidate()
    _report(context, replaced, ", as they follow from the sizes")


def _is_literal(value: ir.Value) -> bool:
    tensor = value.const_value if value.is_initializer() else None
    return tensor is not None and (tensor.size <= _MOST_NUMBERS or tensor.dtype in _INDEX_TYPES)


def _live_uses(graph: ir.Graph, values: Sequence[ir.Value]) -> dict[ir.Value, object]:
    live = live_nodes(graph)
    return {value: {use for use in value.uses() if use.node in live} for value in values}


def _deciding_sizes(model: ir.Model) -> set[ir.Value]:
    """The values from which sizes are computed. A size that follows from fed data has none."""
    fed = {value for value in model.graph.inputs if not value.is_initializer()}
    pending: list[ir.Value] = []
    for node in all_nodes(model.graph):
        if not fed.isdisjoint(node.inputs) and not is_standard(node, "Shape", "Size"):
            fed.update(node.outputs)
        pending += size_operands(node)
    found: set[ir.Value] = set()
    while pending:
        value = pending.pop()
        if value is not None and value not in found and value not in fed:
            found.add(value)
            producer = value.producer()
            if producer is not None and not is_standard(producer, "Shape", "Size"):
                pending += filter(None, producer.inputs)
    return found


def _drop(graph: ir.Graph, values: Collection[ir.Value]) -> None:
    dropped = set(values)
    graph.inputs[:] = [value for value in graph.inputs if value not in dropped]


def _report(context: PassContext, values: Sequence[ir.Value], why: str) -> None:
    if values:
        listed = ", ".join(repr(value.name) for value in values[:_SHOWN])
        listed += f" and {len(values) - _SHOWN} more" if len(values) > _SHOWN else ""
        message = f"these initializers are constants, and no longer inputs{why}: {listed}"
        context.report(
            Diagnostic(code="input-made-constant", severity=Severity.WARNING, message=message)
        )
