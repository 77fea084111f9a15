"""TorchScript and tf2onnx write Python's `//` as a Div, which rounds a negative size up."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Expr
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.evidence.exporters import is_from_pytorch, is_from_tensorflow


def inexact_quotient(analysis: ShapeAnalysis, node: ir.Node) -> tuple[Expr, int] | None:
    """The size and the divisor of a Div that may leave a remainder, and that nothing corrects."""
    is_known = is_from_pytorch(analysis.model) or is_from_tensorflow(analysis.model)
    if not is_known or len(node.inputs) != 2 or node.inputs[0] is None:
        return None
    number, by = map(analysis.fact, node.inputs)
    sizes, divisors = number.dims or (), by.ints or ()
    if len(sizes) != 1 or len(divisors) != 1 or not (number.dtype and number.dtype.is_integer()):
        return None
    (size,), (divisor,) = sizes, divisors
    if not isinstance(size, Expr) or divisor < 2 or dims.divide_exactly(size, divisor) is not None:
        return None
    # This is how PyTorch's exporters write a division that is asked to round down.
    is_corrected = any(is_standard(it, "Mod") for it in node.inputs[0].consumers())
    return None if is_corrected else (size, divisor)
