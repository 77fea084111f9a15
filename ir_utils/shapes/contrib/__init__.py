"""Shape rules for operators outside the standard."""

from onnx_mend.ir_utils.shapes.contrib import attention, fused, packing, quantised
from onnx_mend.ir_utils.shapes.registry import ShapeRules

RULES = ShapeRules(attention.RULES, fused.RULES, packing.RULES, quantised.RULES)
