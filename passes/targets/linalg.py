"""linalg on tensors, through torch-mlir."""

from __future__ import annotations

from onnx_mend.passes.lowering.loops import straightening
from onnx_mend.passes.lowering.operators import elementwise, flat_indices
from onnx_mend.passes.lowering.shapes import returned_slices
from onnx_mend.passes.targets.common_gaps import LOST_NAN, unreliable
from onnx_mend.passes.targets.target import Gap
from onnx_mend.passes.targets.torch_mlir import assemble_dialect, dialect_target

_GAPS = (
    Gap(
        "If",
        "rejects an {op} that only picks a tensor",
        straightening.select,
        straightening.only_picks,
    ),
    LOST_NAN,
    Gap("Reciprocal", "stops a run in which {op} meets a 0", elementwise.reciprocal),
    unreliable("GatherND", flat_indices.gather_nd, flat_indices.has_dynamic_dims),
    unreliable("ScatterND", flat_indices.scatter_nd, flat_indices.is_dynamic_and_nested),
    Gap(
        "Slice Split",
        "returns a {op} of dynamic dims as a view that passes for a whole tensor",
        returned_slices.copied,
        returned_slices.is_returned,
        is_silent=True,
    ),
)
TARGET = dialect_target("linalg", _GAPS, needs_static_shapes=False)
PASSES, PIPELINE = assemble_dialect(TARGET)
