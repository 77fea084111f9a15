"""The pass `add-batch`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.graph.nodes import computed_values
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.batching.held import HeldBatch
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.opsets.convert_opset import convert_opset

if TYPE_CHECKING:
    from onnx_mend.passes.batching.transform import Batched

OLDEST_OPSET = 7
"""Operators broadcast in another way before it."""


@dataclass
class AddBatch(Pass):
    """Makes the model take many rows, each with the result that it gives alone."""

    name: ClassVar[str] = "add-batch"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Adds the batches that `hold-batch` found, and fixes those that are to be numbers."""
        restored = context.restored
        if restored.held is None or restored.held.are_added:
            return False
        context.request, restored.held.are_added = restored.held.request, True
        if _is_refused(context):
            return False
        # Most models are healthy, and never pay for importing the rules.
        from onnx_mend.passes.batching import findings
        from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm

        if model.opset_imports.get("", OLDEST_OPSET) < OLDEST_OPSET:
            for form in filter(None, (model, restored.dynamic_form)):
                convert_opset(form, context, OLDEST_OPSET)
                context.invalidate()
            if _is_refused(context):
                return True
        for batch in restored.held.batches:
            try:
                batched = _transform(model, batch, context)
                if restored.dynamic_form is not None:
                    _transform(restored.dynamic_form, batch, context)
            except NoBatchedForm as reason:
                findings.refuse(context, batch, reason)
                return True
            findings.report(context, model, batch, batched)
            restored.held.stacked_outputs |= {
                name for name, x in batched.outputs.items() if x.layout == STACKED
            }
            restored.sample[batch.name] = 1
            restored.baked.add(batch.name)
        if sizes := {it.name: it.size for it in restored.held.batches if it.size is not None}:
            restored.dynamic_form = restored.dynamic_form or model.clone()
            interface.replace_dims([*model.graph.inputs, *computed_values(model.graph)], sizes)
        return True


def _is_refused(context: PassContext) -> bool:
    """A reading that is refused for its rivals alone must still run on the examples."""
    errors = (found for found in context.diagnostics if found.severity is Severity.ERROR)
    return any(not (found.open_rivals and context.request.examples) for found in errors)


def _transform(model: ir.Model, batch: HeldBatch, context: PassContext) -> Batched:
    from onnx_mend.passes.batching.foreign import analysis_with_declared_ranks
    from onnx_mend.passes.batching.transform import add_batch

    if inline_functions(model):
        context.invalidate()
    model.opset_imports.setdefault("", 13)
    analysis = analysis_with_declared_ranks(context.analysis(model))
    context.invalidate()
    return add_batch(analysis, batch)
