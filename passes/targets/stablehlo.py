"""StableHLO, through torch-mlir."""

from __future__ import annotations

from onnx_mend.passes.lowering.operators import (
    comparing,
    elementwise,
    generators,
    indexing,
    reductions,
    unsigned,
)
from onnx_mend.passes.targets.common_gaps import (
    LACKS,
)
from onnx_mend.passes.targets.static_gaps import STATIC_GAPS
from onnx_mend.passes.targets.target import Gap
from onnx_mend.passes.targets.torch_mlir import assemble_dialect, dialect_target

_NO_LOOPS = "gives a {op} that StableHLO's own lowering to linalg rejects"
_GAPS = (
    *STATIC_GAPS,
    Gap("Hardmax", LACKS, reductions.hardmax),
    Gap("EyeLike", _NO_LOOPS, generators.eye_like),
    Gap(
        "Mod",
        "gives the remainder the sign of the dividend",
        elementwise.floored_remainder,
        elementwise.takes_the_divisors_sign,
        is_silent=True,
    ),
    Gap(
        "Clip",
        "rejects a {op} with no bounds",
        unsigned.clip,
        lambda node, _: not any(node.inputs[1:]),
    ),
    Gap("TopK", _NO_LOOPS, comparing.top_k),
    Gap("ScatterElements", _NO_LOOPS, indexing.scatter_elements),
    Gap("ScatterND", _NO_LOOPS, comparing.scatter_nd),
)
TARGET = dialect_target("stablehlo", _GAPS, needs_static_shapes=True)
PASSES, PIPELINE = assemble_dialect(TARGET)
