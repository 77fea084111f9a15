"""The shape rules that come with onnx-mend."""

from __future__ import annotations

from onnx_mend.ir_utils.shapes import contrib, rules
from onnx_mend.ir_utils.shapes.registry import ShapeRules


def builtin_rules() -> ShapeRules:
    """A new table over the built-in rules. What you register in it affects no other table."""
    return ShapeRules(rules.RULES, contrib.RULES)
