"""Checks models by running them, with onnxruntime in a child process."""

from onnx_mend.verification.repair import verify_repair
from onnx_mend.verification.results import CheckResult, VerifyOptions, load_inputs

__all__ = ["CheckResult", "VerifyOptions", "load_inputs", "verify_repair"]
