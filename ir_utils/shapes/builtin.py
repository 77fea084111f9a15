"""The shape rules that come with onnx-mend."""

from __future__ import annotations

import onnx

from onnx_mend.ir_utils.shapes import contrib, rules
from onnx_mend.ir_utils.shapes.registry import ShapeRules

NEWEST_OPSET = 29


def builtin_rules() -> ShapeRules:
    """A new table over the built-in rules. What you register in it affects no other table."""
    return ShapeRules(rules.RULES, contrib.RULES)


def is_newer_than_rules(domain: str, op_type: str, version: int) -> bool:
    """Whether the standard changed this operator after its rule was written."""
    if domain or version <= NEWEST_OPSET or not onnx.defs.has(op_type, version):
        return False
    return bool(onnx.defs.get_schema(op_type, version).since_version > NEWEST_OPSET)
