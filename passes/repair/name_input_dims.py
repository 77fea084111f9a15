"""The pass that gives each unknown input dim a name of its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.nodes import computed_values
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.inputs import interface


@dataclass
class NameInputDims(Pass):
    """Names input dims that are unnamed, -1, or share a placeholder such as "?"."""

    name: ClassVar[str] = "name-input-dims"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """One name claims one size, which a placeholder does not mean to."""
        graph = model.graph
        placeholders, taken = interface.placeholder_names(graph), interface.dim_names(graph)
        is_modified = False
        for value in graph.inputs:
            if value.shape is None or not isinstance(value.type, ir.TensorType):
                continue
            old, is_fault = list(value.shape), False
            for axis, dim in enumerate(old):
                if dim < 0 if isinstance(dim, int) else not dim.value or dim.value in placeholders:
                    is_fault |= isinstance(dim, int) or bool(dim.value)
                    taken.add(name := interface.dim_name(value, axis, taken))
                    interface.set_dim(value, axis, name)
            if list(map(str, value.shape)) != list(map(str, old)):
                is_modified = True
                context.report(_diagnostic(value, old, is_fault))
        if placeholders:
            interface.replace_dims(computed_values(graph), dict.fromkeys(placeholders))
        return is_modified


def _diagnostic(value: ir.Value, old: list[int | ir.SymbolicDim], is_fault: bool) -> Diagnostic:
    before, after = (", ".join(map(str, shape)) for shape in (old, value.shape or ()))
    return Diagnostic(
        code="placeholder-dim" if is_fault else "unnamed-dim",
        severity=Severity.REPAIR if is_fault else Severity.NOTE,
        grade=Grade.FORCED if is_fault else None,
        message=f"input {value.name}: [{before}] -> [{after}]",
    )
