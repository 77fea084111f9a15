"""The shape rules that come with onnx-mend."""

from __future__ import annotations

from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules import (
    elementwise,
    generators,
    indexing,
    linear,
    reductions,
    reshaping,
    sampling,
    slicing,
    windows,
)

_FAMILIES = (
    elementwise,
    generators,
    indexing,
    linear,
    reductions,
    reshaping,
    sampling,
    slicing,
    windows,
)


def builtin_rules() -> ShapeRules:
    """A new table over the built-in rules. What you register in it affects no other table."""
    return ShapeRules(*(family.RULES for family in _FAMILIES))
