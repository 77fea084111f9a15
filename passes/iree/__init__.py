"""Workarounds for IREE. None of them is in the default pipeline."""

from onnx_mend.passes.base import Pass
from onnx_mend.passes.iree.check import CheckIree
from onnx_mend.passes.iree.guard_limits import GuardLimits
from onnx_mend.passes.iree.inline_functions import InlineFunctions
from onnx_mend.passes.iree.input_defaults import DropInputDefaults
from onnx_mend.passes.iree.legalization import LEGALIZATION, NODE_WORKAROUNDS
from onnx_mend.passes.iree.raise_opset import RaiseOpset
from onnx_mend.passes.iree.raw_tensors import RawTensors

PASSES: tuple[type[Pass], ...] = (
    InlineFunctions,
    RaiseOpset,
    *map(type, NODE_WORKAROUNDS),
    GuardLimits,
    RawTensors,
    DropInputDefaults,
    CheckIree,
)
PIPELINE = f"{LEGALIZATION},check-iree{{legalize=false}}"
