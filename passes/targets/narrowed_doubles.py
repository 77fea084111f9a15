"""By default IREE computes float64 in float32, and says nothing.

That is harmless while a value is one that float32 holds exactly, and for one last step whose result
is rounded to float32 anyway. Any other use of a rounded value may give another result.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.evaluation.evaluator import MOVING_OPERATORS
from onnx_mend.ir_utils.graph.nodes import all_nodes, constant_tensor, required_inputs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.targets.target import TargetPass

KEEP_FLOAT64 = "--iree-input-demote-f64-to-f32=false"

_DOUBLE = ir.DataType.DOUBLE
_SHORTER_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16)
# These give the same whether they come before the rounding or after it.
_INDIFFERENT = MOVING_OPERATORS | {"Abs", "Clip", "Max", "Min", "Neg", "Relu", "Where"}
_TO_WHOLE_NUMBERS = ("Ceil", "Floor", "Round", "Sign")


class RefuseNarrowedDoubles(TargetPass):
    """Refuse float64 arithmetic whose result may change when {} narrows it to float32."""

    name = "{}-refuse-narrowed-doubles"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        hint, inputs = f"compile with {KEEP_FLOAT64}", required_inputs(model)
        outer = outer_doubles(model)
        for value in outer:
            problem = f"makes {value.name!r} float32, where it is float64"
            context.report(self.target.finding(Severity.WARNING, "risk", problem, hint=hint))
        # Without the flag, a module that is given a float64 input fails.
        if set(outer).isdisjoint(inputs) and (inner := first_narrowed(context.analysis(model))):
            problem = f"narrows {inner.name!r} from float64 to float32, which may change the result"
            node, hint = inner.producer(), f"{hint}, and pass --skip-pass {self.name}"
            context.report(
                self.target.finding(
                    Severity.ERROR, "wrong-values", problem, node.name if node else None, hint
                )
            )
        return False


def outer_doubles(model: ir.Model) -> list[ir.Value]:
    """The inputs and outputs in float64."""
    return [it for it in (*required_inputs(model), *model.graph.outputs) if it.dtype == _DOUBLE]


def first_narrowed(analysis: ShapeAnalysis) -> ir.Value | None:
    """The first float64 value whose rounding to float32 may change a result."""
    exact: set[ir.Value] = set()

    def is_rounded(value: ir.Value) -> bool:
        if analysis.fact(value).dtype != _DOUBLE or value in exact:
            return False
        if (tensor := constant_tensor(value)) is None:
            return True
        with np.errstate(over="ignore"):
            return not np.array_equal(tensor.numpy().astype(np.float32), tensor.numpy(), True)

    for node in all_nodes(analysis.model.graph):
        rounded = next(filter(is_rounded, filter(None, node.inputs)), None)
        if rounded is not None and not _takes_rounded_values(node, analysis):
            return rounded
        if rounded is None and _stays_exact(node, analysis):
            exact.update(node.outputs)
    return None


def _takes_rounded_values(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    if node.op_type == "Cast":
        return analysis.fact(node.outputs[0]).dtype in _SHORTER_FLOATS
    return node.op_type in _INDIFFERENT


def _stays_exact(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Given that the float64 inputs are exact. Sizes count as small enough, other int64s not."""
    if node.op_type == "Cast":
        source = analysis.fact(node.inputs[0])
        is_short = source.dtype is not None and source.dtype.bitwidth <= 16
        return is_short or source.dtype in (_DOUBLE, ir.DataType.FLOAT) or source.dims is not None
    return node.op_type in _INDIFFERENT or node.op_type in _TO_WHOLE_NUMBERS
