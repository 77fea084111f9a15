"""How the tables name operators: "Conv", or with its domain, "com.microsoft.Attention"."""

from __future__ import annotations

import onnx_ir as ir

MS = "com.microsoft."
ML = "ai.onnx.ml."


def names(operators: str, domain: str = "") -> list[str]:
    """The keys of the operators that a text lists."""
    return [domain + name for name in operators.split()]


def key_of(node: ir.Node) -> str:
    """The node's operator as the tables name it."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type
