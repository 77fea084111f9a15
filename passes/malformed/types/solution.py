"""Solves the types of a model that has a fault, and reports or refuses each change."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.later_opset import raise_for_types
from onnx_mend.passes.malformed.types import edits, lattice
from onnx_mend.passes.malformed.types.costs import cheapest_types, is_floor_remainder
from onnx_mend.passes.malformed.types.doubts import CODE, obstacle, true_divisions
from onnx_mend.passes.malformed.types.edits import Conversion
from onnx_mend.passes.malformed.types.logic import settle_logic
from onnx_mend.passes.malformed.types.promotion import Promotion, fill_of, is_retypable
from onnx_mend.passes.malformed.types.ties import Tie, declared_type
from onnx_mend.passes.malformed.types.zero_points import quantised_types, spell_out_zero_point
from onnx_mend.passes.rules.malformed import FEWEST_TYPE_CHANGES


def solve_types(model: ir.Model, context: PassContext) -> None:
    """For a model without local functions."""
    promotion = _with_settled_operators(model, context)
    if promotion is None:
        return
    if quantised := quantised_types(promotion, context):
        promotion = Promotion(model, settled=quantised)
    if context.is_halted:
        return
    solution = _Solution(promotion, context)
    if divisions := true_divisions(promotion, solution.conversions, context):
        solution = _Solution(Promotion(model, divisions, quantised), context)
    solution.refuse_impossible()
    if not context.is_halted:
        solution.apply(model)


def _with_settled_operators(model: ir.Model, context: PassContext) -> Promotion | None:
    """The readings once each node is the operator that was meant, at an opset that has it."""
    asked: set[ir.Node] = set()
    while (needs := settle_logic(promotion := Promotion(model), context, asked)) is not None:
        context.invalidate()
        if needs and not raise_for_types(model, context, needs):
            return None
    if context.is_halted or not promotion.later_opsets:
        return promotion
    needs = {tie.node: need for tie, need in promotion.later_opsets.items() if tie.node}
    return Promotion(model) if raise_for_types(model, context, needs) else None


class _Solution:
    def __init__(self, promotion: Promotion, context: PassContext) -> None:
        self._promotion, self._context = promotion, context
        self._types = cheapest_types(promotion)
        self.conversions = edits.conversions(promotion, self._types)

    def refuse_impossible(self) -> None:
        for it in self.conversions:
            if reason := obstacle(self._promotion, it):
                hint = "correct the type in the model's source, and export it again"
                self._context.refuse(CODE, _culprit(it), f"{_fault(it)}: {reason}", hint)
                self._context.is_halted = True

    def apply(self, model: ir.Model) -> None:
        graph = model.graph
        model.opset_imports.setdefault("", 13)
        rewriter = Rewriter(model)
        for value in graph.inputs:
            self._mend_default(value)
        for tie, dtype in self._types.items():
            if tie.node is not None and is_retypable(tie) and dtype != tie.stated:
                self._retype(tie.node, tie, dtype)
            elif tie.node and tie.stated not in (None, dtype):  # only a quantiser is settled so
                spell_out_zero_point(tie.node, dtype, rewriter)
        self._mend_annotations()
        for it in self.conversions:
            tensor = it.tensor
            is_safe = lattice.holds(it.target, it.source) or (
                tensor is not None and lattice.is_exact(tensor, it.target)
            )
            remedy = "a Cast is added" if tensor is None else "converted"
            self._report(_culprit(it), f"{_fault(it)} -> {remedy}", is_safe, it.reader)
            edits.convert(it, rewriter)
        for tie, dtype in self._types.items():
            # One that was written for floats alone may have lost its `fmod`, and stays a fault.
            if tie.node and is_floor_remainder(tie, dtype) and self._has_integers(tie):
                edits.floor_remainder(tie.node, dtype, rewriter)

    def _has_integers(self, tie: Tie) -> bool:
        operands = (self._promotion.readings[it] for _, it in self._promotion.operands(tie))
        return any(not it.written.issubset(lattice.FLOATS) for it in operands)

    def _mend_default(self, value: ir.Value) -> None:
        tensor, dtype = value.const_value, declared_type(value)
        if tensor is not None and dtype and tensor.dtype != dtype:
            message = f"input {value.name!r} is {dtype}, and its default {tensor.dtype}"
            if not lattice.is_in_range(tensor, dtype):
                return self._context.refuse(CODE, None, f"{message}, with values that do not fit")
            self._report(None, f"{message} -> converted", lattice.is_exact(tensor, dtype), None)
            edits.retype_constant(value, tensor, dtype)

    def _retype(self, node: ir.Node, tie: Tie, dtype: DataType) -> None:
        old = self._promotion.readings[tie].promoted
        if node.op_type == "ConstantOfShape":
            is_safe = lattice.is_exact(fill_of(node), dtype)
        elif node.op_type == "Cast" and (source := self._type_of(node.inputs[0])):
            is_wider_index = (old, dtype) == lattice.INDEX_TYPES
            is_safe = is_wider_index or all(lattice.holds(it, source) for it in (old, dtype))
        else:
            is_safe = lattice.holds(dtype, old)
        reader = next(iter(node.outputs[0].consumers()), None)
        needer = f"{reader.name!r} needs" if reader else "its graph returns"
        self._report(node.name, f"it gives {old}, and {needer} {dtype} -> {dtype}", is_safe, reader)
        edits.retype_node(node, dtype)

    def _type_of(self, value: ir.Value | None) -> DataType | None:
        producer = None if value is None else self._promotion.producers.get(value)
        return None if producer is None else self._types.get(producer)

    def _mend_annotations(self) -> None:
        """Those that only the repair makes false are no faults of the file."""
        converted = {(it.value, it.target) for it in self.conversions}
        false = []
        for tie, dtype in self._types.items():
            for value in tie.results:
                declared, written = declared_type(value), self._promotion.readings[tie].written
                is_explained = declared in written or (value, declared) in converted
                if declared not in (None, dtype) and not is_explained:
                    false.append((value, declared, dtype))
                edits.annotate(value, dtype)
        for value, declared, dtype in false[:1]:
            more = f", and {len(false) - 1} more are false" if len(false) > 1 else ""
            message = f"{value.name!r} is declared {declared} and is {dtype}{more}"
            self._context.report_repair("false-type", value.producer(), message)

    def _report(self, node: str | None, message: str, is_safe: bool, by: ir.Node | None) -> None:
        if not is_safe:
            return self._context.report_assumed(CODE, node, message, FEWEST_TYPE_CHANGES)
        self._context.report(
            Diagnostic(
                code=CODE,
                severity=Severity.REPAIR,
                grade=Grade.FORCED,
                node=node,
                message=message,
                forced_by=None if by is None else by.name,
            )
        )


def _culprit(it: Conversion) -> str | None:
    """A Constant of the wrong type is at fault itself; a missing Cast is its reader's fault."""
    producer = it.value.producer()
    node = producer if producer and (it.tensor is not None or not it.reader) else it.reader
    return None if node is None else node.name


def _fault(it: Conversion) -> str:
    kind = "" if it.tensor is None else "the constant "
    needer = f"{it.reader.name!r} needs" if it.reader else "its graph returns"
    return f"{kind}{it.value.name!r} is {it.source}, and {needer} {it.target}"
