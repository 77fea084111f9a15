"""Passes that make a graph smaller."""

from onnx_mend.passes.base import Pass
from onnx_mend.passes.cleanup.fold_constants import FoldConstants
from onnx_mend.passes.cleanup.fold_into_conv import FoldIntoConv
from onnx_mend.passes.cleanup.fold_reshape_targets import FoldReshapeTargets
from onnx_mend.passes.cleanup.inline_ifs import InlineIfs
from onnx_mend.passes.cleanup.lift_constants import LiftConstants
from onnx_mend.passes.cleanup.merge_casts import MergeCasts
from onnx_mend.passes.cleanup.merge_reshapes import MergeReshapes
from onnx_mend.passes.cleanup.merge_transposes import MergeTransposes
from onnx_mend.passes.cleanup.rebuild_shapes import RebuildShapes
from onnx_mend.passes.cleanup.remove_dead_code import RemoveDeadCode
from onnx_mend.passes.cleanup.remove_no_ops import RemoveNoOps
from onnx_mend.passes.cleanup.share_initializers import ShareInitializers
from onnx_mend.passes.cleanup.share_nodes import ShareNodes
from onnx_mend.passes.cleanup.share_shapes import ShareShapes

# Each rewrite removes what it leaves unused, so one sweep for dead code is enough.
_ONCE: tuple[type[Pass], ...] = (RemoveDeadCode, LiftConstants)
# Passes that delete many nodes for little work come first.
_REPEATED: tuple[type[Pass], ...] = (
    InlineIfs,
    FoldReshapeTargets,
    FoldConstants,
    ShareShapes,
    MergeCasts,
    MergeTransposes,
    RemoveNoOps,
    MergeReshapes,
    FoldIntoConv,
    RebuildShapes,
    ShareInitializers,
    ShareNodes,
)


def _names(passes: tuple[type[Pass], ...]) -> str:
    return ",".join(kind.name for kind in passes)


PASSES = _ONCE + _REPEATED
PIPELINE = f"{_names(_ONCE)},repeat{{max=16}}({_names(_REPEATED)})"
