"""The pass that gives each unknown input dim a name of its own."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.graph.nodes import computed_values
from onnx_mend.ir_utils.shapes.analysis import EQUAL_DIMS
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.inputs.interface import Axis
from onnx_mend.passes.repair.shared_names import cancelling_names, wrongly_shared


@dataclass
class NameInputDims(Pass):
    """Names input dims that are unnamed, -1, or share a placeholder or a name that cannot hold."""

    name: ClassVar[str] = "name-input-dims"
    preserves_analysis: ClassVar[bool] = True  # it drops the analysis itself, and only if it must

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """One name claims one size, which a placeholder does not mean to."""
        graph = model.graph
        placeholders = interface.placeholder_names(graph)
        unknown = [
            (value, axis)
            for value in graph.inputs
            for axis, dim in enumerate(value.shape or ())
            if isinstance(value.type, ir.TensorType)
            if (dim < 0 if isinstance(dim, int) else not dim.value or dim.value in placeholders)
        ]
        _rename(model, context, unknown, "placeholder-dim")
        if not interface.dim_names(graph):
            return False
        shared = wrongly_shared(model, context)
        _rename(model, context, shared, "shared-dim")
        if equal := cancelling_names(context.analysis(model)):
            graph.meta[EQUAL_DIMS] = equal | graph.meta.get(EQUAL_DIMS, {})
            context.invalidate()
        return bool(unknown or shared)


def _rename(model: ir.Model, context: PassContext, axes: Sequence[Axis], code: str) -> None:
    """Gives each axis a new name. What other values declare under the old ones is withdrawn."""
    taken, withdrawn = interface.dim_names(model.graph), set[str]()
    for value, group in itertools.groupby(axes, lambda axis: axis[0]):
        old, is_fault = list(value.shape or ()), False
        for _, axis in group:
            dim = old[axis]
            is_fault |= isinstance(dim, int) or bool(dim.value)
            if not isinstance(dim, int) and dim.value:
                withdrawn.add(dim.value)
            taken.add(name := interface.dim_name(value, axis, taken))
            interface.set_dim(value, axis, name)
        context.report(_diagnostic(value, old, code if is_fault else None))
        context.invalidate()
    if withdrawn:
        interface.replace_dims(computed_values(model.graph), dict.fromkeys(withdrawn))


def _diagnostic(value: ir.Value, old: list[int | ir.SymbolicDim], fault: str | None) -> Diagnostic:
    before, after = (", ".join(map(str, shape)) for shape in (old, value.shape or ()))
    return Diagnostic(
        code=fault or "unnamed-dim",
        severity=Severity.REPAIR if fault else Severity.NOTE,
        grade=Grade.FORCED if fault else None,
        message=f"input {value.name}: [{before}] -> [{after}]",
    )
