"""The pass that mends nodes whose form passes the checker and fails in a runtime."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import model_nodes
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.runnable.calls import inline_if_faulty, operation_of
from onnx_mend.passes.runnable.drafting import Drafter, redraft
from onnx_mend.passes.runnable.forms import channels, dense, same_padding
from onnx_mend.passes.runnable.forms.remedy import FORM_CODE, Remedy

_Finder: TypeAlias = Callable[[Operation], Remedy | None]


@dataclass
class MendRejectedForms(Pass):
    """Mends dilated `auto_pad`, operands along the wrong axis, and a Gemm on more than two axes."""

    name: ClassVar[str] = "mend-rejected-forms"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Local functions are inlined if one of them has such a fault."""
        quantising = ("QuantizeLinear", "DequantizeLinear")
        finders: dict[tuple[str, str], _Finder] = {
            **{("", it): same_padding.find for it in same_padding.WEIGHTS},
            **{(of, it): channels.find_scales for it in quantising for of in ("", "com.microsoft")},
            ("", "PRelu"): channels.find_slope,
            ("", "BatchNormalization"): channels.find_statistics,
            ("", "Gemm"): dense.DenseLayers(model, context).find,
        }
        if all((node.domain, node.op_type) not in finders for node in model_nodes(model)):
            return False

        def find(op: Operation, _: object = None) -> Remedy | None:
            finder = finders.get((op.node.domain, op.node.op_type))
            return finder(op) if finder else None

        def mend(node: ir.Node, drafter: Drafter) -> bool:
            is_suspect = (node.domain, node.op_type) in finders and not context.is_halted
            if is_suspect and (remedy := find(operation_of(node, drafter.analysis))):
                with contextlib.suppress(CannotRewrite), drafter.drafting(node):
                    remedy(drafter, context)
                    return True
            return False

        is_inlined = inline_if_faulty(model, context, find)
        return redraft(model, context, FORM_CODE, mend) or is_inlined
