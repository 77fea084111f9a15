"""Moving a model between opsets, for any target."""

from onnx_mend.passes.base import Pass
from onnx_mend.passes.opsets.convert_opset import ConvertOpset

PASSES: tuple[type[Pass], ...] = (ConvertOpset,)
