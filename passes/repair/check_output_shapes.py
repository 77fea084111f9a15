"""The pass that holds the outputs to the shapes that the user asked for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.dims.probes import Sample
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.inputs.interface import dim_names
from onnx_mend.passes.inputs.outputs import stated_output_dims


@dataclass
class CheckOutputShapes(Pass):
    """Refuses a model whose outputs do not have the shapes of `--output-shape`."""

    name: ClassVar[str] = "check-output-shapes"
    preserves_analysis: ClassVar[bool] = True

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """A dim that is known only at run time is left to verification, as a declared one."""
        # A batch that was held back has not been added if a fault remains.
        names = dim_names(model.graph).union(it.name for it in context.restored.batches)
        stated = [
            (value, axis, parse_dim(str(entry), names))
            for value, axis, entry in stated_output_dims(model.graph, context.request)
        ]
        if not stated or any(found.severity is Severity.ERROR for found in context.diagnostics):
            return False
        analysis, sample = context.analysis(model), Sample(context.restored.sample)
        fixed = {str(it.left): it.right for it in context.limits if it.relation == "=="}
        for value, axis, wanted in stated:
            shape, node = analysis.fact(value).shape, value.producer()
            rank = len(context.request.output_shapes[value.name or ""])
            if shape is None or (len(shape) == rank and not analysis.is_resolved(shape[axis])):
                continue
            if len(shape) != rank or not sample.agree(
                dims.substitute(shape[axis], fixed), dims.substitute(wanted, fixed)
            ):
                listed = ", ".join(map(str, shape))
                message = f"output {value.name!r} is [{listed}], and axis {axis} is to be {wanted}"
                hint = "give the shape that the source has, or set a node's size with --set"
                context.refuse("output-shape-differs", node.name if node else None, message, hint)
                break
        return False
