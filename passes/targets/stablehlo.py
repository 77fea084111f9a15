"""StableHLO, through torch-mlir."""

from __future__ import annotations

from onnx_mend.passes.targets.static_gaps import STATIC_GAPS
from onnx_mend.passes.targets.torch_mlir import assemble_dialect, dialect_target

_GAPS = (*STATIC_GAPS,)
TARGET = dialect_target("stablehlo", _GAPS, needs_static_shapes=True)
PASSES, PIPELINE = assemble_dialect(TARGET)
