"""linalg on tensors, through torch-mlir."""

from __future__ import annotations

from onnx_mend.passes.targets.torch_mlir import assemble_dialect, dialect_target

TARGET = dialect_target("linalg", (), needs_static_shapes=False)
PASSES, PIPELINE = assemble_dialect(TARGET)
