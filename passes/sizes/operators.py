"""Gives the engine its sites, guards and idioms."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.passes.sizes.analyses.kernels import CONVOLUTIONS
from onnx_mend.passes.sizes.constants.contents import constant_facts
from onnx_mend.passes.sizes.constants.folded import open_output
from onnx_mend.passes.sizes.constants.numbers import restore_numbers
from onnx_mend.passes.sizes.engine.walk import Operators, Walk
from onnx_mend.passes.sizes.guards import mixed_rows, unrolled
from onnx_mend.passes.sizes.guards.outputs import check_output, decide_rounded_outputs
from onnx_mend.passes.sizes.guards.pinned import doubt_pinned_axes
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.idioms.causal_mask import CausalMask
from onnx_mend.passes.sizes.idioms.codec_padding import CodecPadding
from onnx_mend.passes.sizes.idioms.distance_lookups import DistanceLookups
from onnx_mend.passes.sizes.idioms.dropped_cuts import DroppedCuts
from onnx_mend.passes.sizes.idioms.early_position import EarlyPosition
from onnx_mend.passes.sizes.idioms.filling_repeats import FillingRepeats
from onnx_mend.passes.sizes.idioms.frame_padding import FramePadding
from onnx_mend.passes.sizes.idioms.input_padding import InputPadding
from onnx_mend.passes.sizes.idioms.later_tables import LaterTables
from onnx_mend.passes.sizes.idioms.new_steps import NewSteps
from onnx_mend.passes.sizes.idioms.partial_patches import PartialPatches
from onnx_mend.passes.sizes.idioms.same_padding import SamePadding
from onnx_mend.passes.sizes.idioms.sliding_cache import SlidingCache
from onnx_mend.passes.sizes.idioms.step_positions import StepPositions
from onnx_mend.passes.sizes.idioms.unit_lengths import UnitLengths
from onnx_mend.passes.sizes.idioms.unseen_window import UnseenWindow
from onnx_mend.passes.sizes.idioms.window_attention import WindowAttention
from onnx_mend.passes.sizes.idioms.window_padding import WindowPadding
from onnx_mend.passes.sizes.idioms.window_shifts import WindowShifts
from onnx_mend.passes.sizes.idioms.window_spans import WindowSpans
from onnx_mend.passes.sizes.idioms.window_stages import WindowStages
from onnx_mend.passes.sizes.sites import (
    concat,
    control_flow,
    conv,
    conv_transpose,
    fourier,
    indices,
    norm,
    pad,
    pool,
    quotient,
    reshape,
    resize,
    slice,
    softmax,
    split,
    squeeze,
    table,
)
from onnx_mend.passes.sizes.sites.operands import fit_operands
from onnx_mend.passes.sizes.sweep import decide_what_is_left

# Where several could answer a question, the first one here does.
_IDIOMS = (
    *(InputPadding(), SamePadding(), CodecPadding(), FramePadding()),
    *(CausalMask(), SlidingCache(), NewSteps(), UnseenWindow()),
    *(DistanceLookups(), StepPositions(), EarlyPosition()),
    *(WindowSpans(), WindowAttention(), WindowPadding(), WindowShifts(), WindowStages()),
    PartialPatches(),
    FillingRepeats(),
    LaterTables(),
    DroppedCuts(),
    UnitLengths(),
)
_LAYERS = (*CONVOLUTIONS, "ConvTranspose", "Gemm", "MatMul", "MatMulInteger")
_SITES = (
    *(concat.SITES, control_flow.SITES, conv.SITES, conv_transpose.SITES, fourier.SITES),
    *(indices.SITES, pad.SITES, pool.SITES, reshape.SITES, resize.SITES, slice.SITES),
    *(norm.SITES, quotient.SITES, softmax.SITES, split.SITES, squeeze.SITES, table.SITES),
    *(idiom.sites for idiom in _IDIOMS),
)


def _inputs(walk: Walk, node: ir.Node) -> None:
    for idiom in idioms_of(walk):
        idiom.enter(walk, node)


def _outputs(walk: Walk) -> None:
    for idiom in idioms_of(walk):
        idiom.leave(walk)


def _close(walk: Walk) -> None:
    graph = walk.model.graph
    for index, value in enumerate(graph.outputs):
        open_output(walk, graph, index, None)
        check_output(walk, value)
    if walk.equations.has_open_holes or walk.plan.conflicts or walk.state.trial:
        return  # what follows changes no size, and is for a solution alone
    restore_numbers(walk)
    for idiom in idioms_of(walk):
        idiom.close(walk)
    decide_rounded_outputs(walk)
    doubt_pinned_axes(walk, _LAYERS)
    decide_what_is_left(walk)


OPERATORS = Operators(
    sites={op_type: site for sites in _SITES for op_type, site in sites.items()},
    guards=mixed_rows.GUARDS | unrolled.GUARDS,
    general=fit_operands,
    constant=constant_facts,
    inputs=_inputs,
    outputs=_outputs,
    close=_close,
    layers=_LAYERS,
    idioms=_IDIOMS,
)
