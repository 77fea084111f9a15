"""The pass that keeps in float32 what overflows float16, and makes a mask's fill finite."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.evaluation.evaluator import MOVING_OPERATORS
from onnx_mend.ir_utils.graph.nodes import (
    all_nodes,
    attribute,
    bodies,
    constant_tensor,
    is_standard,
)
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.overflows import Overflows
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules.runnable import FINITE_FILL
from onnx_mend.passes.runnable.retyping import Retyper

OVERFLOW_CODE, FILL_CODE, _NAN_CODE = "half-overflow", "infinite-fill", "not-finite"
FINITE_FILL_SIZE = 32752.0
"""Half of the largest float16, so that two masks can be added."""
_LARGEST_MASK_BYTES = 64 << 20
_AS_LARGE = MOVING_OPERATORS | {"Add", "Cast", "ReduceMean", "ReduceSum", "Sum", "Where"}


@dataclass
class MendOverflows(Pass):
    """Mends the float16 overflows and infinite fills that verification has found by runs."""

    name: ClassVar[str] = "mend-overflows"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Without such runs it does nothing. With a finding, it inlines local functions."""
        if (found := context.overflows) is None:
            return False
        if is_modified := inline_functions(model):
            context.invalidate()
        producers = {it.name: node for node in all_nodes(model.graph) for it in node.outputs}
        for name, peak in found.unfit_outputs.items():
            message = f"the output {name!r} is float16, and reaches {peak:.3g} on your inputs"
            node = producers.get(name)
            context.refuse(
                OVERFLOW_CODE, node.name if node else None, message, "declare it as float32"
            )
        rewriter = Rewriter(model, context.analysis(model))
        if found.first_nan is not None and _judge_nan(model, found, context):
            bound_fills(rewriter, FINITE_FILL_SIZE)
            is_modified = True
        if found.too_large:
            stretch = _stretch(model.graph, found.too_large.keys(), rewriter)
            Retyper(rewriter).widen(model.graph, stretch.__contains__)
            name, peak = next(iter(found.too_large.items()))
            message = f"{name!r} is the first value to overflow float16, at {peak:.3g}"
            remedy = f"{len(stretch)} nodes compute in float32"
            context.report_repair(OVERFLOW_CODE, producers.get(name), f"{message} -> {remedy}")
        rewriter.finish()
        return is_modified or bool(found.too_large)


def _judge_nan(model: ir.Model, found: Overflows, context: PassContext) -> bool:
    """Reports the NaN, and says whether the fills are to become finite."""
    name, fault = found.first_nan, "it is the first node to give NaN"
    if found.fills == "blameless":
        context.report(
            Diagnostic(code=_NAN_CODE, severity=Severity.WARNING, node=name, message=fault)
        )
        return False
    fault += ", from a float16 constant that is infinite"
    if found.fills == "any size" or context.request.assumes(FINITE_FILL.id, name):
        message = f"{fault} -> {FINITE_FILL_SIZE:g} in size"
        context.report_assumed(FILL_CODE, name, message, FINITE_FILL)
        return True
    # Made-up inputs may hide a whole row from a Softmax, as real ones never do.
    is_softmax = any(it.name == name and "Softmax" in it.op_type for it in all_nodes(model.graph))
    severity = Severity.WARNING if is_softmax and not found.is_on_own_inputs else Severity.ERROR
    message = f"{fault}. The outputs depend on its lost size, which may have been 1e5 or 1e38"
    hint = f"convert the model again, or take {FINITE_FILL_SIZE:g}: {assume_flag(FINITE_FILL.id)}"
    context.report(
        Diagnostic(code=FILL_CODE, severity=severity, node=name, message=message, hint=hint)
    )
    return False


def bound_fills(rewriter: Rewriter, size: float) -> bool:
    """Gives each infinity in a float16 constant this size, by way of a Cast from float32."""

    def bounded(tensor: ir.TensorProtocol | None) -> ir.Value | None:
        if (
            tensor is None
            or tensor.dtype != DataType.FLOAT16
            or tensor.nbytes > _LARGEST_MASK_BYTES
        ):
            return None
        if not np.isinf(content := tensor.numpy()).any():
            return None
        finite = np.nan_to_num(content.astype(np.float32), nan=np.nan, posinf=size, neginf=-size)
        return rewriter.cast(rewriter.constant(finite), DataType.FLOAT16)

    changes = rewriter.changes
    for node in list(all_nodes(rewriter.graph)):
        rewriter.before(node)
        for index, value in enumerate(node.inputs):
            if fill := bounded(constant_tensor(value)):
                rewriter.set_input(node, index, fill)
        if is_standard(node, "ConstantOfShape") and (fill := bounded(attribute(node, "value"))):
            scalar = rewriter.add("Reshape", fill, rewriter.constant([]))
            rewriter.replace_node(node, rewriter.add("Expand", scalar, node.inputs[0]))
    return rewriter.changes > changes


def _stretch(graph: ir.Graph, names: Collection[str], rewriter: Rewriter) -> set[ir.Node]:
    """The nodes that make or read the values. A sum of one stays wide too, though it fitted."""
    wide: set[ir.Value | None] = set()
    stretch: set[ir.Node] = set()

    def visit(graph: ir.Graph) -> None:
        for node in graph:
            reads = not wide.isdisjoint(node.inputs)
            carries = bool(bodies(node)) and (reads or node in stretch)
            for body in bodies(node):
                wide.update(body.inputs if carries else ())
                visit(body)
                carries |= not wide.isdisjoint(body.outputs)
            is_as_large = carries or (reads and node.op_type in _AS_LARGE)
            made = [
                it
                for it in node.outputs
                if (is_as_large or it.name in names) and rewriter.fact(it).dtype == DataType.FLOAT16
            ]
            wide.update(made)
            if reads or made:
                stretch.add(node)

    count = -1
    while count < len(stretch):  # what a loop's body returns comes back as its input
        count = len(stretch)
        visit(graph)
    return stretch
