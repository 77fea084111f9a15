"""IREE with `llvm-cpu` and default flags: the common gaps, and those of its code generation."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from onnx_mend.passes.lowering.loops import loop_starts
from onnx_mend.passes.lowering.operators import (
    grouped_convs,
    indexing,
    lone_updates,
    negated_parts,
    own_scatter_targets,
    reductions,
    single_taps,
    top_k_values,
)
from onnx_mend.passes.lowering.sampling import resize_by_gather, resize_sizes
from onnx_mend.passes.lowering.shapes import explicit_reshape
from onnx_mend.passes.targets import common_gaps as common
from onnx_mend.passes.targets.assembly import assemble
from onnx_mend.passes.targets.legalize import Legalize
from onnx_mend.passes.targets.measured import read_measured
from onnx_mend.passes.targets.narrowed_doubles import RefuseNarrowedDoubles
from onnx_mend.passes.targets.size_gaps import SIZE_ARITHMETIC
from onnx_mend.passes.targets.target import Gap, LegalizeStep, Target

_DEEP_STACK = "may run out of stack in a dynamic {op} with four axes or more"
_UNREAD_VALUES = "runs out of stack in a {op} whose values nothing reads"
_OPERATORS = (
    *common.OPERATORS,
    common.LOST_NAN,
    # It fuses such a window with its producer, which then computes only the places that are read.
    Gap(
        "Conv AveragePool MaxPool",
        "leaves gaps in the input of a strided {op} with one tap",
        single_taps.by_slice,
        single_taps.skips_places,
        is_silent=True,
    ),
    Gap(
        "Conv",
        "fails to compile a grouped {op} with a bias, at batch 1 and dynamic sides",
        grouped_convs.bias_apart,
        grouped_convs.has_a_bias_for_one_image,
    ),
    Gap(
        "NonZero",
        "lets {op}s of one dynamic size write into the same tensor",
        indexing.nonzero,
        indexing.may_share_its_buffer,
        is_silent=True,
    ),
    Gap(
        "Neg",
        "takes a {op} of one part of a tensor, joined to another, for a rotation of its halves",
        negated_parts.by_product,
        negated_parts.passes_for_a_rotation,
        is_silent=True,
    ),
    Gap(
        "ScatterElements ScatterND",
        "may write the index in place of the value, in a {op} of one element",
        lone_updates.write_twice,
        lone_updates.writes_one_element,
        is_silent=True,
    ),
    Gap("TopK", _UNREAD_VALUES, top_k_values.best_place, top_k_values.wants_one_place),
    # It keeps up to 64 totals on the stack for each other axis.
    Gap("CumSum", _DEEP_STACK, reductions.cumulative_sum, reductions.has_many_other_axes),
    Gap(
        "ArgMax ArgMin Hardmax",
        _DEEP_STACK,
        reductions.search_in_three_axes,
        reductions.has_many_other_axes,
    ),
)
_RESIZE_MODES = (
    *common.RESIZE_MODES,
    Gap(
        "Resize",
        "may fail to compile a dynamic {op} of a {op}",
        resize_by_gather.resize_by_gather,
        resize_by_gather.follows_a_dynamic_resize,
    ),
)
_RESIZE_SCALES = Gap(
    "Resize",
    "may fail to compile a {op} of a dynamic dim by a scale",
    resize_sizes.resize_by_sizes,
    resize_sizes.scales_dynamic_dims,
)
_SHARED_SCATTER = Gap(
    "ScatterND ScatterElements",
    "may let {op} write into a tensor that is shared",
    own_scatter_targets.copy_target,
    own_scatter_targets.may_share_its_target,
    is_silent=True,
)
_PADDED_SCATTER = Gap(
    "AveragePool Conv MaxPool Pad",
    "runs out of stack in a scatter whose dynamic result a {op} pads",
    own_scatter_targets.copy_result,
    own_scatter_targets.pads_a_scatter,
)
_TOP_K = Gap("TopK", _UNREAD_VALUES, top_k_values.read_values, top_k_values.drops_many_values)
# A first value that shares a buffer with others is read from the wrong place.
_LOOP_STARTS = Gap(
    "Loop",
    "may give a {op} wrong first values",
    loop_starts.capture_starts,
    loop_starts.reads_its_starts,
    is_silent=True,
)

_BRANCH_STEP = LegalizeStep(
    "drop-failing-branches",
    "branch-ranks",
    "Of two branches that differ in rank, keep the one that later nodes accept.",
    common.BRANCHES,
)
_SIMPLER_OPERATORS = LegalizeStep(
    "decompose-operators",
    "operator",
    "Write the operators that IREE fails on with simpler ones.",
    _OPERATORS,
    revisits=True,
)
_OPERATOR_STEPS = (
    LegalizeStep(
        "decompose-fused",
        "fused-operator",
        "Write onnxruntime's fused operators with standard ones.",
        common.FUSED,
        revisits=True,
    ),
    LegalizeStep(
        "decompose-quantized",
        "quantized",
        "Compute quantised operators in float32, and round as they do.",
        common.QUANTIZED,
        revisits=True,
    ),
    LegalizeStep(
        "expand-operators",
        "missing-operator",
        "Replace the standard operators that IREE lacks by ONNX's definitions of them.",
        common.unlowered(read_measured("iree")),
        revisits=True,
    ),
    _SIMPLER_OPERATORS,
    LegalizeStep(
        "decompose-instance-norm",
        "instance-norm",
        "Write an InstanceNormalization over dynamic dims with ReduceMean.",
        common.INSTANCE_NORM,
    ),
    LegalizeStep(
        "decompose-pixel-shuffle",
        "pixel-shuffle",
        "Write a DepthToSpace or SpaceToDepth with Reshape and Transpose.",
        common.PIXEL_SHUFFLE,
    ),
    LegalizeStep(
        "full-rank-expand",
        "expand-rank",
        "Give each Expand a size for every axis of its input.",
        common.EXPAND_RANK,
    ),
    LegalizeStep(
        "full-rank-resize",
        "resize-axes",
        "Give each Resize one size or one scale for every axis.",
        common.RESIZE_AXES,
    ),
    LegalizeStep(
        "resize-by-gather",
        "resize-mode",
        "Write the Resize forms that IREE lacks with Gather.",
        _RESIZE_MODES,
    ),
    LegalizeStep(
        "resize-by-sizes",
        "resize-scales",
        "Give a dynamic Resize by whole scales its sizes instead.",
        [_RESIZE_SCALES],
        is_precaution=True,
    ),
    LegalizeStep(
        "plain-conv-transpose",
        "conv-transpose",
        "Give a ConvTranspose one group, and crop its result in place of uneven pads.",
        common.CONV_TRANSPOSE,
    ),
    LegalizeStep(
        "explicit-pool-padding",
        "pool-padding",
        "Pad before a pool that has SAME padding and a dynamic side.",
        common.POOL_PADDING,
    ),
    LegalizeStep(
        "pad-by-gather",
        "pad",
        "Write a reflecting or wrapping Pad with Gather, and negative pads with Slice.",
        common.PADS,
    ),
    LegalizeStep(
        "clamp-slice-starts",
        "backward-slice",
        "Keep the start of a Slice with a negative step inside its axis.",
        common.BACKWARD_SLICES,
        is_precaution=True,
    ),
    LegalizeStep(
        "frame-grid-sample",
        "grid-sample",
        "Keep the points of a GridSample inside a frame of zeros around the image.",
        common.GRID_SAMPLE,
        is_precaution=True,
    ),
    LegalizeStep(
        "own-scatter-targets",
        "shared-scatter",
        "Give each scatter a tensor of its own to write into.",
        [_SHARED_SCATTER, _PADDED_SCATTER],
        is_precaution=True,
    ),
    LegalizeStep(
        "read-top-k-values",
        "top-k",
        "Make the indices of a TopK depend on its values, where nothing else does.",
        [_TOP_K],
        is_precaution=True,
    ),
    LegalizeStep(
        "recurrent-as-loop",
        "recurrent",
        "Write the RNN, GRU and LSTM forms that IREE lacks as a Loop.",
        common.RECURRENT,
    ),
    LegalizeStep(
        "carry-loop-outputs",
        "loop",
        "Count the trips of a Loop beforehand, and turn its scan outputs into carried buffers.",
        common.LOOPS,
    ),
    LegalizeStep(
        "capture-loop-starts",
        "loop-start",
        "Make a Loop's body pick its own first values on the first trip.",
        [_LOOP_STARTS],
        is_precaution=True,
    ),
)
# These come last, because the others add Reshapes and broadcasts of their own.
_SHAPE_STEPS = (
    LegalizeStep(
        "explicit-broadcast",
        "broadcast",
        "Gather an operand to full length where a dynamic dim of it may be 1.",
        common.BROADCASTS,
        is_precaution=True,
    ),
    LegalizeStep(
        "explicit-reshape",
        "reshape",
        "Spell out the target of each dynamic Reshape that IREE may misread.",
        common.RESHAPES,
        is_precaution=True,
    ),
)
TARGET = Target(
    name="iree",
    compiler="IREE",
    opset=17,
    steps=(_BRANCH_STEP, *_OPERATOR_STEPS, *_SHAPE_STEPS, SIZE_ARITHMETIC),
    narrows_doubles=True,
)


@dataclass
class ExplicitReshape(Legalize):
    """The one step that has an option."""

    everywhere: bool = False
    """Send every Reshape of several dynamic dims through rank 1. Slower, and a last resort."""

    def steps(self) -> Sequence[LegalizeStep]:
        merging, *others = self.step.gaps
        if self.everywhere:
            merging = dataclasses.replace(merging, when=explicit_reshape.regroups_dynamic_dims)
        return [dataclasses.replace(self.step, gaps=[merging, *others])]


def _names(*steps: LegalizeStep) -> str:
    return ",".join(f"{TARGET.name}-{step.name}" for step in steps)


_DOUBLES = RefuseNarrowedDoubles.of(TARGET)
PASSES, PIPELINE = assemble(
    TARGET,
    # The later steps add operators too, so the simpler ones are put in a second time.
    f"{_names(_BRANCH_STEP)},inline-ifs,{_names(*_OPERATOR_STEPS, _SIMPLER_OPERATORS)},"
    # ONNX's definitions branch on ranks and compute their axes, which IREE needs as constants.
    f"inline-ifs,fold-constants,{_names(*_SHAPE_STEPS)},{_DOUBLES.name}",
    ExplicitReshape.of_step(TARGET, _SHAPE_STEPS[-1]),
    _DOUBLES,
)
