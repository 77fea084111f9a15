"""The ONNX full checker, as a check."""

from __future__ import annotations

import re

import onnx

from onnx_mend.verification.checks.declared import ProbedModel
from onnx_mend.verification.original import Original
from onnx_mend.verification.results import CheckResult

NAME = "onnx-checker"
_NODE = re.compile(r"node name: (.*?)\):|Name: (.*?) OpType")
_UNKNOWN_OPERATOR = re.compile(r"No Op registered for (\S+)")


def check_validity(result: ProbedModel, original: Original) -> CheckResult:
    """Fails if the checker rejects the result, whatever it says of the original."""
    try:
        onnx.checker.check_model(result.as_written.image.for_checker(), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        reason = " ".join(str(error).split())
    else:
        return CheckResult(NAME, "passed", "the full checker accepts the result")
    # onnxruntime has operators of its own in the default domain. It is for a run to judge those.
    if (unknown := _UNKNOWN_OPERATOR.search(reason)) and unknown[1] in original.op_types:
        return CheckResult(NAME, "skipped", f"ONNX has no schema for the original's {unknown[1]}")
    node = _NODE.search(reason)
    return CheckResult(NAME, "failed", reason[:400], node=node and (node[1] or node[2]))
