"""The ONNX full checker, as a check."""

from __future__ import annotations

import re
from pathlib import Path

import onnx

from onnx_mend.ir_utils.editing import all_nodes
from onnx_mend.verification.results import CheckResult
from onnx_mend.verification.subject import Subject

NAME = "onnx-checker"
_NODE = re.compile(r"node name: (.*?)\):|Name: (.*?) OpType")
_UNKNOWN_OPERATOR = re.compile(r"No Op registered for (\S+)")


def check_validity(result: Subject, original: Subject) -> CheckResult:
    """Fails if the checker rejects the result for a reason that the original did not give it."""
    reason = _rejection(result.path)
    if reason is None:
        return CheckResult(NAME, "passed", "the full checker accepts the result")
    earlier = _rejection(original.path)
    # onnxruntime has operators of its own in the default domain.
    unknown = _UNKNOWN_OPERATOR.search(reason)
    nodes = all_nodes(original.model.graph)
    had_it = unknown is not None and any(node.op_type == unknown[1] for node in nodes)
    if earlier is not None and (had_it or _cause(earlier) == _cause(reason)):
        return CheckResult(NAME, "skipped", f"it rejects the original too: {_cause(reason)[:300]}")
    node = _NODE.search(reason)
    return CheckResult(NAME, "failed", reason[:400], node=node and (node[1] or node[2]))


def _rejection(path: Path) -> str | None:
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return " ".join(str(error).replace(str(path.parent), "").split())
    return None


def _cause(reason: str) -> str:
    return reason.partition(" ==> Context")[0]
