"""A Gemm on more than two axes, from a framework whose dense layer takes any rank."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.annotations import claimed_dims
from onnx_mend.ir_utils.graph.nodes import attribute, computed_values, optional_input
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.builtin import builtin_rules
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.choices import choose
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.rules.runnable import (
    DENSE_THAT_FITS,
    FLATTEN_EXAMPLES,
    KEEP_AXES,
    MERGE_ROWS,
)
from onnx_mend.passes.runnable.drafting import Drafter
from onnx_mend.passes.runnable.forms.remedy import FORM_CODE, Remedy, operand
from onnx_mend.passes.runnable.tensors import Tensor

_FIRST_OPSET_OF_ANY_RANK = 29
_READINGS = {
    FLATTEN_EXAMPLES: "each example is flattened",
    KEEP_AXES: "it works along the last axis, and keeps the others",
    MERGE_ROWS: "it works along the last axis, and the others become its rows",
}


class DenseLayers:
    """One converter wrote them all, so a reading must suit the whole model."""

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self._model, self._context = model, context

    def find(self, op: Operation) -> Remedy | None:
        is_flat = all((fact.rank or 0) <= 2 for fact in op.inputs)
        if is_flat or op.version >= _FIRST_OPSET_OF_ANY_RANK or not (found := _results(op)):
            return None

        def remedy(drafter: Drafter, context: PassContext) -> None:
            shape = list(op.input(0).shape or ())
            if len(shape) == 2:
                message = "its weights or its bias have more than two axes -> a matrix"
                context.report_repair(FORM_CODE, op.node, message)
                _rebuild(op, FLATTEN_EXAMPLES, drafter)
            elif reading := self._settle(op.node, f"a Gemm takes two axes, not {shape}", found):
                _rebuild(op, reading, drafter)

        return remedy

    def _settle(self, node: ir.Node, fault: str, found: dict[Rule, Fact]) -> Rule | None:
        readings = list(found)
        if len(readings) > 1:
            fewest = min(self._contradictions[it] for it in readings)
            readings = [it for it in readings if self._contradictions[it] == fewest]
        if len({found[it] for it in readings}) > 1:
            meanings = {it: _READINGS[it] for it in readings}
            return choose(self._context, FORM_CODE, node.name, fault, meanings)
        message = f"{fault} -> {_READINGS[readings[0]]}"
        self._context.report_assumed(FORM_CODE, node.name, message, DENSE_THAT_FITS)
        return readings[0]

    @functools.cached_property
    def _contradictions(self) -> dict[Rule, int]:
        return {reading: self._count_contradictions(reading) for reading in _READINGS}

    def _count_contradictions(self, reading: Rule) -> int:
        """With later nodes and declared shapes, if each Gemm is read so where it can be."""
        rules = ShapeRules(*filter(None, [self._context.rules]))
        usual = builtin_rules().find("", "Gemm", self._model.opset_imports[""])
        assert usual is not None

        @rules.register("Gemm")
        def read_so(op: Operation) -> Fact | Sequence[Fact]:
            found = _results(op)
            return found.get(reading) or next(iter(found.values()), None) or usual(op)

        analysis = ShapeAnalysis(self._model, rules).run()
        unmet = (not dims.symbols_of(it.left, it.right) for it in analysis.constraints)
        false = (_is_misdeclared(it, analysis) for it in computed_values(self._model.graph))
        return len(analysis.malformed) + sum(unmet) + sum(false)


def _is_misdeclared(value: ir.Value, analysis: ShapeAnalysis) -> bool:
    shape = analysis.fact(value).shape
    if shape is None or not value.shape:
        return False
    claims = claimed_dims(value, len(shape), analysis.input_symbols)
    return len(shape) != len(value.shape) or any(
        it not in (None, dim) for it, dim in zip(claims, shape)
    )


def _matrix_shape(op: Operation) -> tuple[int, int] | None:
    """Caffe's weights are [1, 1, outputs, inputs], and Caffe2's have the shape of the map."""
    shape = op.input(1).static_shape or ()
    if len(shape) > 2 and op.attribute("transB") and shape[1:] == (op.input(0).shape or ())[1:]:
        return shape[0], math.prod(shape[1:])
    return (shape[-2], shape[-1]) if len(shape) >= 2 and math.prod(shape[:-2]) == 1 else None


def _results(op: Operation) -> dict[Rule, Fact]:
    """What each reading would give. One that surely fits rules out those that only may."""
    shape, matrix = op.input(0).shape, _matrix_shape(op)
    if shape is None or len(shape) < 2 or matrix is None or op.attribute("transA"):
        return {}
    if math.prod((op.input(2).static_shape or ())[:-1]) != 1:
        return {}
    width, outputs = reversed(matrix) if op.attribute("transB") else matrix
    readings: dict[Rule, tuple[Sequence[Dim], Sequence[Dim]]] = {
        FLATTEN_EXAMPLES: (shape[:1], shape[1:]),
        KEEP_AXES: (shape[:-1], shape[-1:]),
        MERGE_ROWS: ([dims.product(shape[:-1])], shape[-1:]),
    }
    sure = [it for it, (_, read) in readings.items() if dims.product(read) == width]
    possible = sure or [it for it, (_, read) in readings.items() if _may_hold(read, width)]
    return {it: Fact(op.input(0).dtype, (*readings[it][0], outputs)) for it in possible}


def _may_hold(sizes: Sequence[Dim], count: int) -> bool:
    static = [it for it in sizes if isinstance(it, int)]
    return len(static) < len(sizes) and all(static) and count % math.prod(static) == 0


def _rebuild(op: Operation, reading: Rule, drafter: Drafter) -> None:
    node = op.node
    x, weights = operand(node, 0, drafter), operand(node, 1, drafter)
    weights = weights.reshape(*_matrix_shape(op) or ()) if weights.rank > 2 else weights
    bias = operand(node, 2, drafter) if optional_input(node, 2) else None
    bias = bias.reshape(-1) if bias and (bias.fact.rank or 0) > 2 else bias
    if reading is KEEP_AXES:
        result = _along_last_axis(node, x, weights, bias)
    else:
        rows = x.op("Flatten", axis=1 if reading is FLATTEN_EXAMPLES else x.rank - 1)
        result = rows.op("Gemm", weights, bias, **node.attributes)
    drafter.succeed(node, result.value)


def _along_last_axis(node: ir.Node, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    product = x @ (weights.permute(1, 0) if attribute(node, "transB") else weights)
    product = product.scaled(attribute(node, "alpha", 1))
    return product + bias.scaled(attribute(node, "beta", 1)) if bias else product
