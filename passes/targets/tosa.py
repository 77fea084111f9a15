"""TOSA, through torch-mlir."""

from __future__ import annotations

from onnx_mend.passes.lowering.operators import conv_transpose, reductions
from onnx_mend.passes.lowering.sampling import by_gather
from onnx_mend.passes.targets.common_gaps import LACKS
from onnx_mend.passes.targets.static_gaps import STATIC_GAPS
from onnx_mend.passes.targets.target import Gap
from onnx_mend.passes.targets.torch_mlir import assemble_dialect, dialect_target

_GAPS = (
    *STATIC_GAPS,
    Gap("ConvTranspose", LACKS, conv_transpose.as_conv),
    Gap("GridSample", LACKS, by_gather.grid_sample),
    Gap("LRN", LACKS, reductions.local_response),
)
TARGET = dialect_target("tosa", _GAPS, needs_static_shapes=True)
PASSES, PIPELINE = assemble_dialect(TARGET)
