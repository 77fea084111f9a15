"""The gaps that TOSA and StableHLO share in torch-mlir."""

from __future__ import annotations

from onnx_mend.passes.lowering.loops import recurrent, straightening
from onnx_mend.passes.lowering.operators import pad_modes
from onnx_mend.passes.lowering.quantized import standard
from onnx_mend.passes.lowering.sampling import resize_by_gather
from onnx_mend.passes.targets.common_gaps import LACKS, RESIZE_AXES, unreliable
from onnx_mend.passes.targets.target import Gap, has

STATIC_GAPS = (
    Gap("Loop", LACKS, straightening.unroll),
    Gap("If", LACKS, straightening.select),
    Gap("RNN GRU LSTM", LACKS, recurrent.as_loop),
    unreliable("DequantizeLinear", standard.dequantize),
    unreliable("QuantizeLinear", standard.quantize),
    unreliable("ConvInteger", standard.conv_integer),
    unreliable("MatMulInteger", standard.matmul_integer_in_floats),
    *RESIZE_AXES,
    Gap("Resize", LACKS, resize_by_gather.resize_by_gather),
    Gap("Pad", "does not compile a {op} with {form}", pad_modes.pad_by_gather, has("mode", "edge")),
)
