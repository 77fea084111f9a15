"""What the three dialects that torch-mlir lowers to have in common."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.passes.base import Pass
from onnx_mend.passes.lowering.operators import elementwise
from onnx_mend.passes.targets import common_gaps as common
from onnx_mend.passes.targets.assembly import assemble
from onnx_mend.passes.targets.measured import read_measured
from onnx_mend.passes.targets.size_gaps import SIZE_ARITHMETIC
from onnx_mend.passes.targets.target import Gap, LegalizeStep, Target

_COMMON = (
    *(*common.BRANCHES, *common.FUSED, *common.QUANTIZED, *common.OPERATORS),
    *(*common.INSTANCE_NORM, *common.PIXEL_SHUFFLE, *common.EXPAND_RANK, *common.RESIZE_AXES),
    *(*common.RESIZE_MODES, *common.CONV_TRANSPOSE, *common.POOL_PADDING, *common.PADS),
    *(*common.BACKWARD_SLICES, *common.GRID_SAMPLE, *common.RECURRENT, *common.LOOPS),
    *(*common.BROADCASTS, *common.RESHAPES),
    Gap(
        "BitShift",
        "takes the amount of a {op} modulo the width of its type",
        elementwise.shift_left,
        elementwise.may_shift_left_too_far,
        is_silent=True,
    ),
    common.unreliable("TfIdfVectorizer", None),
)


def dialect_target(name: str, gaps: Sequence[Gap], needs_static_shapes: bool) -> Target:
    """The dialect's own gaps come first, so that it can lower further than the others."""
    every = (*gaps, *_COMMON, *common.unlowered(read_measured(name)))
    summary = f"Write the nodes that torch-mlir fails to take to {name} with simpler ones."
    legalize = LegalizeStep("legalize", "operator", summary, every)
    return Target(
        name=name,
        compiler=f"torch-mlir ({name})",
        opset=17,
        steps=[legalize] if needs_static_shapes else [legalize, SIZE_ARITHMETIC],
        needs_static_shapes=needs_static_shapes,
    )


def assemble_dialect(target: Target) -> tuple[tuple[type[Pass], ...], str]:
    """What a lowering adds is folded, and what is left of it is legalised in the next round."""
    return assemble(target, f"repeat{{max=16}}(inline-ifs,fold-constants,{target.name}-legalize)")
