"""Checks models by running them, with onnxruntime in child processes.

Only the options and the results are imported here, so that a run without checks stays quick.
"""

from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import CheckResult, Verdict

__all__ = ["CheckResult", "Verdict", "VerifyOptions"]
