"""The order of the workarounds."""

from __future__ import annotations

from onnx_mend.passes.cleanup.fold_constants import FoldConstants
from onnx_mend.passes.cleanup.inline_ifs import InlineIfs
from onnx_mend.passes.cleanup.remove_dead_code import RemoveDeadCode
from onnx_mend.passes.iree.fused.decompose import DecomposeFused
from onnx_mend.passes.iree.guard_limits import GuardLimits
from onnx_mend.passes.iree.inline_functions import InlineFunctions
from onnx_mend.passes.iree.loops.loop_outputs import CarryLoopOutputs
from onnx_mend.passes.iree.loops.loop_starts import CaptureLoopStarts
from onnx_mend.passes.iree.loops.recurrent import RecurrentAsLoop
from onnx_mend.passes.iree.operators.conv_transpose import PlainConvTranspose
from onnx_mend.passes.iree.operators.decompose import DecomposeOperators
from onnx_mend.passes.iree.operators.expand_operators import ExpandOperators
from onnx_mend.passes.iree.operators.instance_norm import DecomposeInstanceNorm
from onnx_mend.passes.iree.operators.own_scatter_targets import OwnScatterTargets
from onnx_mend.passes.iree.operators.pad_modes import PadByGather
from onnx_mend.passes.iree.operators.pixel_shuffle import DecomposePixelShuffle
from onnx_mend.passes.iree.operators.pool_padding import ExplicitPoolPadding
from onnx_mend.passes.iree.operators.top_k_values import ReadTopKValues
from onnx_mend.passes.iree.quantized.decompose import DecomposeQuantized
from onnx_mend.passes.iree.raise_opset import RaiseOpset
from onnx_mend.passes.iree.raw_tensors import RawTensors
from onnx_mend.passes.iree.sampling.grid_sample import FrameGridSample
from onnx_mend.passes.iree.sampling.resize_axes import FullRankResize
from onnx_mend.passes.iree.sampling.resize_by_gather import ResizeByGather
from onnx_mend.passes.iree.sampling.resize_sizes import ResizeBySizes
from onnx_mend.passes.iree.shapes.backward_slices import ClampSliceStarts
from onnx_mend.passes.iree.shapes.branch_ranks import DropFailingBranches
from onnx_mend.passes.iree.shapes.expand_rank import FullRankExpand
from onnx_mend.passes.iree.shapes.explicit_broadcast import ExplicitBroadcast
from onnx_mend.passes.iree.shapes.explicit_reshape import ExplicitReshape
from onnx_mend.passes.iree.workaround import Workaround

_OPERATORS: tuple[Workaround, ...] = (
    DecomposeFused(),
    DecomposeQuantized(),
    ExpandOperators(),
    DecomposeOperators(),
    DecomposeInstanceNorm(),
    DecomposePixelShuffle(),
    FullRankExpand(),
    FullRankResize(),
    ResizeByGather(),
    ResizeBySizes(),
    PlainConvTranspose(),
    ExplicitPoolPadding(),
    PadByGather(),
    ClampSliceStarts(),
    FrameGridSample(),
    OwnScatterTargets(),
    ReadTopKValues(),
    RecurrentAsLoop(),
    CarryLoopOutputs(),
    CaptureLoopStarts(),
)
# These come last, because the others add Reshapes and broadcasts of their own.
_SHAPES: tuple[Workaround, ...] = (ExplicitBroadcast(), ExplicitReshape())

NODE_WORKAROUNDS = (DropFailingBranches(), *_OPERATORS, *_SHAPES)
LEGALIZATION = ",".join(
    [
        InlineFunctions.name,
        RaiseOpset.name,
        DropFailingBranches.name,
        InlineIfs.name,
        *(workaround.name for workaround in _OPERATORS),
        # ONNX's definitions branch on ranks and compute their axes, which IREE needs as constants.
        InlineIfs.name,
        FoldConstants.name,
        *(workaround.name for workaround in _SHAPES),
        GuardLimits.name,
        RemoveDeadCode.name,
        RawTensors.name,
    ]
)
