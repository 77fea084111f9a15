"""The pass that mends element types."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.malformed.types.check import has_type_fault


@dataclass
class MendTypes(Pass):
    """Gives every node types that it takes, with the fewest changes and the same interface."""

    name: ClassVar[str] = "mend-types"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Local functions are inlined if there is a fault: each call may need another repair."""
        if not has_type_fault(model):
            return False
        from onnx_mend.passes.malformed.types.solution import solve_types  # few models need it

        inline_functions(model)
        context.invalidate()
        solve_types(model, context)
        return True
