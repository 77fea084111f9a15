"""Moving a model between opsets and IR versions, for any target."""

from onnx_mend.passes.base import Pass
from onnx_mend.passes.opsets.convert_opset import ConvertOpset
from onnx_mend.passes.opsets.ir_version import SetIrVersion

PASSES: tuple[type[Pass], ...] = (ConvertOpset, SetIrVersion)
