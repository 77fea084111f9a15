"""Turns formulas into nodes, and models for different sizes into one."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.graph.stored_limits import store_limits, stored_limits
from onnx_mend.ir_utils.rewriting.editing import route_through_identity
from onnx_mend.ir_utils.rewriting.limit_guard import excess
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.learning.formulas import ROUNDINGS, Formula
from onnx_mend.learning.regions import Region

_INT64, _DOUBLE = ir.DataType.INT64, ir.DataType.DOUBLE
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow", "%": "Mod"}


def emit(rewriter: Rewriter, formula: Formula, dtype: ir.DataType) -> ir.Value:
    """The formula as a scalar of this type."""
    # What is rounded to an integer is computed as Python computed it, or it could be off by one.
    real = _DOUBLE if dtype == _DOUBLE else ir.DataType.FLOAT
    return rewriter.cast(_emit(rewriter, formula, real), dtype)


def _emit(rewriter: Rewriter, formula: Formula, real: ir.DataType) -> ir.Value:
    return rewriter.shared((formula, real), lambda: _new(rewriter, formula, real))


def _new(rewriter: Rewriter, formula: Formula, real: ir.DataType) -> ir.Value:
    if formula.dim is not None:
        return rewriter.number(formula.dim, _INT64)
    if (operation := formula.operation) is None:
        return rewriter.constant(formula.leaf, real.numpy())
    if operation in ROUNDINGS:
        rounded = rewriter.add(operation.title(), emit(rewriter, formula.operands[0], _DOUBLE))
        return rewriter.cast(rounded, _INT64)
    dtype = _INT64 if formula.is_whole else real
    operands = [emit(rewriter, it, dtype) for it in formula.operands]
    if operation == "if_at_most":
        return rewriter.add("Where", rewriter.add("Greater", *operands[:2]), *operands[:1:-1])
    if operation == "//":  # Div would round a negative quotient towards zero
        exact = rewriter.add("Sub", operands[0], rewriter.add("Mod", *operands))
        return rewriter.add("Div", exact, operands[1])
    return rewriter.add(_OPERATORS.get(operation, operation.title()), *operands)


def join(branches: Sequence[tuple[Region, ir.Model]], otherwise: ir.Model) -> ir.Model:
    """One model that runs the first branch whose region has the sizes. The models are used up."""
    limits, rest = [], Region()
    for region, model in (*branches, (Region(), otherwise)) if branches else ():
        is_here = (~(rest & region)).excess
        limits += [  # each branch has its own guard already
            Limit(dims.minimum(excess(it), is_here), "==", 0, it.node, it.lifted_by)
            for it in stored_limits(model)
        ]
        rest &= ~region
    for number, (region, branch) in reversed(list(enumerate(branches, 1))):
        otherwise = _either(region, branch, otherwise, f"If_{number}")
        store_limits(otherwise, limits)
    return otherwise


def _either(region: Region, first: ir.Model, second: ir.Model, label: str) -> ir.Model:
    inputs = [_like(it, it.name, it.shape) for it in second.graph.inputs]
    pairs = zip(second.graph.outputs, first.graph.outputs)
    outputs = [
        _like(it, it.name, it.shape if it.shape == other.shape else None) for it, other in pairs
    ]
    imports = {**first.opset_imports, **second.opset_imports}
    graph = ir.Graph(inputs, [], nodes=[], opset_imports=imports, name=second.graph.name)
    model = ir.Model(
        graph,
        ir_version=max(first.ir_version, second.ir_version),
        producer_name=second.producer_name,
        producer_version=second.producer_version,
        functions=list({**first.functions, **second.functions}.values()),
    )
    rewriter = Rewriter(model)
    is_inside = rewriter.add("Equal", rewriter.number(region.excess, _INT64), rewriter.constant(0))
    bodies = {
        "then_branch": _as_body(first.graph, graph, f"{label}/then/"),
        "else_branch": _as_body(second.graph, graph, f"{label}/else/"),
    }
    graph.append(ir.node("If", [is_inside], bodies, outputs=outputs, name=label))
    graph.outputs.extend(outputs)
    return model


def _as_body(own: ir.Graph, outer: ir.Graph, prefix: str) -> ir.Graph:
    """The graph reads the outer one's inputs, and keeps its weights there, to be shared."""
    for index in range(len(own.outputs)):
        route_through_identity(own, index)
    named = {it.name: it for it in outer.inputs}
    for value in own.inputs:
        value.replace_all_uses_with(named[value.name])
    own.inputs.clear()
    for node in all_nodes(own):
        node.name = f"{prefix}{node.name or node.op_type}"
        for value in (it for it in node.outputs if it.name):
            value.name = f"{prefix}{value.name}"
    for name in list(own.initializers):
        weight = own.initializers.pop(name)
        weight.name = f"{prefix}{name}"
        outer.register_initializer(weight)
    return own


def _like(value: ir.Value, name: str | None, shape: ir.Shape | None) -> ir.Value:
    return ir.Value(name=name, type=value.type, shape=shape)
