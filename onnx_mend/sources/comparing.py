"""Tests a model, as it is, against its source."""

from __future__ import annotations

import dataclasses

import onnx_ir as ir

from onnx_mend.execution.runner import Runner
from onnx_mend.learning.drafts import Draft
from onnx_mend.sources.examination import Examination
from onnx_mend.sources.loading import as_source
from onnx_mend.sources.oracle import Oracle
from onnx_mend.verification import CheckResult, VerifyOptions


def compare_with_source(model: ir.Model, source: object, options: VerifyOptions) -> CheckResult:
    """The check `equals-source`. A failure also says where the model is right, if bounds can."""
    with Runner(options.time_limit, options.custom_ops) as runner:
        examination = Examination(Draft(model), Oracle(as_source(source), options, runner))
        region = examination.region() if examination.misses else None
        check = examination.check()
    return (
        dataclasses.replace(check, detail=f"{check.detail}; it is right where {region}")
        if region
        else check
    )
