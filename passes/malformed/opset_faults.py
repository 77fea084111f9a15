"""What `mend-opset` says of a misfit, in any domain."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import (
    NodeForm,
    fitting_opsets,
    is_same_operator,
    known_opsets,
)
from onnx_mend.passes.base import PassContext

CODE = "opset-form"


def has_drifted(node: ir.Node, own: int, declared: int | None) -> bool:
    """A function may import another opset only if its operators are the same in both."""
    return not is_same_operator(node.op_type, own, declared or own)


def common_opsets(domain: str, forms: Iterable[NodeForm]) -> frozenset[int]:
    """Those that all forms fit. A form that contradicts the ones before it is passed over."""
    common = frozenset(known_opsets(domain))
    for form in forms:
        common = common & fitting_opsets(form) or common
    return common


def import_fault(domain: str, listed: tuple[int, ...]) -> str:
    """What is wrong with an import at these versions, or at none."""
    name = f"opset {domain or 'ai.onnx'!r}"
    if listed:
        return f"{name} is imported as versions {' and '.join(map(str, listed))}"
    return f"{name} is used and not imported"


def nearest(opsets: Iterable[int], declared: int) -> int:
    """Of two that are as near to the declared opset, the earlier."""
    return min(opsets, key=lambda opset: (abs(opset - declared), opset))


def refuse_form(context: PassContext, node: ir.Node, fault: str) -> None:
    """Reports a node that fits no opset."""
    hint = "export the model again, or undo the edit that caused this"
    context.refuse(CODE, node.name, f"{fault}, and fits no other opset", hint)
