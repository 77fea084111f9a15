"""The importer turns an input that has an initializer into a constant."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.targets.target import TargetPass


class DropInputDefaults(TargetPass):
    """Make each input that has a default a required one, so that {} keeps it.

    This changes how the model is called, so no pipeline runs it unasked.
    """

    name = "{}-drop-input-defaults"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        inputs = inputs_with_defaults(model)
        for value in inputs:
            del model.graph.initializers[value.name or ""]
            value.const_value = None
            message = f"the input {value.name!r} lost its default, and must now be passed"
            code = f"{self.target.name}-input-required"
            context.report(Diagnostic(code=code, severity=Severity.WARNING, message=message))
        return bool(inputs)


def inputs_with_defaults(model: ir.Model) -> list[ir.Value]:
    """The overridable initializers."""
    return [value for value in model.graph.inputs if value.is_initializer()]


def lists_weights(defaults: Iterable[ir.Value]) -> bool:
    """Whether a layer's weight is among them: the exporter then listed every initializer."""
    layers = ("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "Transpose")
    return any(is_standard(reader, *layers) for value in defaults for reader in value.consumers())
