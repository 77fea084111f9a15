"""linalg on tensors, through torch-mlir."""

from __future__ import annotations

from onnx_mend.passes.lowering.loops import straightening
from onnx_mend.passes.targets.target import Gap
from onnx_mend.passes.targets.torch_mlir import assemble_dialect, dialect_target

_GAPS = (
    Gap(
        "If",
        "rejects an {op} that only picks a tensor",
        straightening.select,
        straightening.only_picks,
    ),
)
TARGET = dialect_target("linalg", _GAPS, needs_static_shapes=False)
PASSES, PIPELINE = assemble_dialect(TARGET)
