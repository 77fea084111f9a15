"""The ONNX full checker, as a check."""

from __future__ import annotations

import re

import onnx

from onnx_mend.ir_utils.files.messages import all_messages
from onnx_mend.verification.checks.declared import ProbedModel
from onnx_mend.verification.original import Original
from onnx_mend.verification.results import CheckResult

NAME = "onnx-checker"
_NODE = re.compile(r"node name: (.*?)\):|Name: (.*?) OpType")
_UNKNOWN_OPERATOR = re.compile(r"No Op registered for (\S+)")


def check_validity(result: ProbedModel, original: Original) -> CheckResult:
    """Fails if the checker rejects the result, whatever it says of the original."""
    content, unknown = result.as_written.image.for_checker(), list[str]()
    while (reason := _rejection(content)) is not None:
        # onnxruntime has operators of its own in the default domain. A run judges those.
        found = _UNKNOWN_OPERATOR.search(reason)
        if found is None or found[1] not in original.op_types or found[1] in unknown:
            node = _NODE.search(reason)
            return CheckResult(NAME, "failed", reason[:400], node=node and (node[1] or node[2]))
        unknown.append(found[1])
        content = _set_aside(content, found[1])
    if unknown:
        detail = f"ONNX has no schema for the original's {', '.join(unknown)}; it accepts the rest"
        return CheckResult(NAME, "skipped", detail)
    return CheckResult(NAME, "passed", "the full checker accepts the result")


def _rejection(content: bytes) -> str | None:
    try:
        onnx.checker.check_model(content, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return " ".join(str(error).split())
    return None


def _set_aside(content: bytes, op_type: str) -> bytes:
    """Moves an operator to a custom domain, whose nodes the checker takes on trust."""
    proto, domain = onnx.ModelProto.FromString(content), f"onnx_mend.{op_type}"
    for message in all_messages(proto):
        if isinstance(message, onnx.NodeProto) and (message.domain, message.op_type) == (
            "",
            op_type,
        ):
            message.domain = domain
    for owner in (proto, *proto.functions):
        owner.opset_import.add(domain=domain, version=1)
    moved: bytes = proto.SerializeToString()
    return moved
