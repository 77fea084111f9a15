"""Shape rules for the standard operators."""

from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules import (
    attention,
    control_flow,
    elementwise,
    generators,
    indexing,
    linear,
    quantisation,
    reductions,
    reshaping,
    sampling,
    sequences,
    slicing,
    tabular,
    windows,
)

RULES = ShapeRules(
    attention.RULES,
    control_flow.RULES,
    elementwise.RULES,
    generators.RULES,
    indexing.RULES,
    linear.RULES,
    quantisation.RULES,
    reductions.RULES,
    reshaping.RULES,
    sampling.RULES,
    sequences.RULES,
    slicing.RULES,
    tabular.RULES,
    windows.RULES,
)
