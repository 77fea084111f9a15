"""Passes that mend a file which is well formed and still does not run."""

from onnx_mend.passes.base import Pass
from onnx_mend.passes.runnable.foreign.replace import ReplaceForeignOperators
from onnx_mend.passes.runnable.forms.mend_forms import MendRejectedForms
from onnx_mend.passes.runnable.mend_kernels import MendKernels
from onnx_mend.passes.runnable.mend_overflows import MendOverflows

__all__ = ["MendKernels", "MendOverflows", "MendRejectedForms", "ReplaceForeignOperators"]

PASSES: tuple[type[Pass], ...] = (
    ReplaceForeignOperators,
    MendRejectedForms,
    MendKernels,
    MendOverflows,
)
PIPELINE = ",".join(kind.name for kind in PASSES)
