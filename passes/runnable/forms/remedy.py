"""What the finders of rejected forms share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import onnx_ir as ir

from onnx_mend.passes.base import PassContext
from onnx_mend.passes.runnable.drafting import Drafter
from onnx_mend.passes.runnable.tensors import Tensor

FORM_CODE = "rejected-form"

Remedy: TypeAlias = Callable[[Drafter, PassContext], None]
"""Edits the node and reports that. It builds its new nodes first, which may raise."""


def operand(node: ir.Node, index: int, drafter: Drafter) -> Tensor:
    """An input that the node is known to have."""
    value = node.inputs[index]
    assert value is not None
    return Tensor(value, drafter)
