"""The pass that completes the declarations of the model's inputs and outputs."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.base import Pass, PassContext

_CODE = "incomplete-declaration"
_KEEPING_RANK = ("Cast", "Identity", "Relu", "QuantizeLinear", "DequantizeLinear")


@dataclass
class MendInterface(Pass):
    """Gives inputs and outputs the type and the rank that ONNX requires them to declare."""

    name: ClassVar[str] = "mend-interface"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """The dims are left to `annotate`."""
        inputs = [value for value in model.graph.inputs if _lack(value)]
        outputs = [value for value in model.graph.outputs if _lack(value) and value not in inputs]
        for value in inputs:
            _mend_input(value, context)
        if inputs:
            context.invalidate()
        for value in outputs:
            is_pending = any(map(_lack, inputs))
            _mend_output(value, context.analysis(model).fact(value), context, is_pending)
        return bool(inputs or outputs)


def _lack(value: ir.Value) -> str | None:
    is_tensor = isinstance(value.type, ir.TensorType)
    if value.type is None or (is_tensor and not value.dtype):
        return "type"
    return "rank" if is_tensor and value.shape is None else None


def _mend_input(value: ir.Value, context: PassContext) -> None:
    name = value.name or ""
    fault = f"input {name!r} declares no {_lack(value)}"
    if (default := value.const_value) is not None and _lack(value) == "type":
        value.type = ir.TensorType(default.dtype)
    if _lack(value) == "type":
        return context.refuse(_CODE, None, fault, "declare the type that it is fed in")
    if name in context.request.input_shapes:
        return context.report_repair(_CODE, None, f"{fault} -> as --input-shape gives it")
    if value.shape is None:
        rank = _required_rank(value) if default is None else len(default.shape)
        if rank is None:
            hint = f"give its dims, as in --input-shape {shlex.quote(f'{name}:batch,length')}"
            return context.refuse(_CODE, None, f"{fault}, and no node tells it", hint)
        value.shape = ir.Shape([None] * rank)
    context.report_repair(_CODE, None, f"{fault} -> {value.dtype} of rank {len(value.shape)}")


def _required_rank(value: ir.Value) -> int | None:
    pending = [value]
    while pending:
        for node in (node for node, index in pending.pop().uses() if index == 0):
            if is_standard(node, *_KEEPING_RANK):
                pending.append(node.outputs[0])
            elif rank := _rank_taken_by(node):
                return rank
    return None


def _rank_taken_by(node: ir.Node) -> int | None:
    if node.domain:
        return None
    if kernel := attribute(node, "kernel_shape"):
        return len(kernel) + 2
    if is_standard(node, "Conv", "ConvTranspose") and (weights := constant_tensor(node.inputs[1])):
        return len(weights.shape)
    if node.op_type == "Transpose":
        return len(attribute(node, "perm") or ())
    return {"Gemm": 2, "LSTM": 3, "GRU": 3, "RNN": 3}.get(node.op_type)


def _mend_output(value: ir.Value, fact: Fact, context: PassContext, is_pending: bool) -> None:
    """`is_pending`: an input has no rank yet, and the output's may follow from that."""
    fault, node = f"output {value.name!r} declares no {_lack(value)}", value.producer()
    if _lack(value) == "type":
        value.type = fact.declaration or value.type
    if value.shape is None and fact.rank is not None:
        value.shape = ir.Shape([None] * fact.rank)
    if _lack(value) is None or (_lack(value) == "rank" and is_pending):
        context.report_repair(_CODE, node, f"{fault} -> inferred")
    else:
        message = f"{fault}, and its {_lack(value)} cannot be inferred"
        context.refuse(
            _CODE, None if node is None else node.name, message, "declare it in the model"
        )
