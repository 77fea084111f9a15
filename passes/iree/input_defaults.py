"""IREE's importer turns an input that has an initializer into a constant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.passes.base import Pass, PassContext


@dataclass
class DropInputDefaults(Pass):
    """Make each input that has a default a required one, so that IREE keeps it (IREE 3.14).

    This changes how the model is called, so no pipeline runs it unasked.
    """

    name = "iree-drop-input-defaults"
    needed_by: ClassVar[str] = "3.14"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        inputs = inputs_with_defaults(model)
        for value in inputs:
            del model.graph.initializers[value.name or ""]
            value.const_value = None
            message = f"the input {value.name!r} lost its default, and must now be passed"
            context.report(
                Diagnostic(code="iree-input-required", severity=Severity.WARNING, message=message)
            )
        return bool(inputs)


def inputs_with_defaults(model: ir.Model) -> list[ir.Value]:
    """The overridable initializers."""
    return [value for value in model.graph.inputs if value.is_initializer()]
