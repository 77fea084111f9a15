"""Checks models by running them, with onnxruntime in a child process."""

from onnx_mend.verification.differential import Comparison, compare_models
from onnx_mend.verification.repair import verify_repair
from onnx_mend.verification.results import CheckResult, VerifyOptions, load_inputs

__all__ = [
    "CheckResult",
    "Comparison",
    "VerifyOptions",
    "compare_models",
    "load_inputs",
    "verify_repair",
]
