"""Gives the engine its sites and guards."""

from __future__ import annotations

from onnx_mend.passes.sizes.constants.folded import open_output
from onnx_mend.passes.sizes.constants.numbers import restore_numbers
from onnx_mend.passes.sizes.constants.patches import decide_partial_patches
from onnx_mend.passes.sizes.engine.walk import Operators, Walk
from onnx_mend.passes.sizes.guards import mixed_rows, unrolled
from onnx_mend.passes.sizes.guards.outputs import check_output
from onnx_mend.passes.sizes.idioms.window_shifts import decide_shifts
from onnx_mend.passes.sizes.idioms.window_stages import compare_stages
from onnx_mend.passes.sizes.sites import (
    attention,
    concat,
    control_flow,
    conv_transpose,
    fourier,
    indices,
    last_stride,
    pad,
    pool,
    reshape,
    resize,
    slice,
    softmax,
    split,
    squeeze,
    table,
    window_attention,
)
from onnx_mend.passes.sizes.sites.operands import fit_operands
from onnx_mend.passes.sizes.sweep import decide_what_is_left


def _outputs(walk: Walk) -> None:
    graph = walk.model.graph
    for index, value in enumerate(graph.outputs):
        open_output(walk, graph, index, None)
        check_output(walk, value)
    if walk.equations.has_open_holes or walk.plan.conflicts or walk.state.trial:
        return  # what follows changes no size, and is for a solution alone
    restore_numbers(walk)
    decide_partial_patches(walk)
    decide_shifts(walk)
    compare_stages(walk)
    decide_what_is_left(walk)


OPERATORS = Operators(
    sites=attention.SITES
    | concat.SITES
    | control_flow.SITES
    | conv_transpose.SITES
    | fourier.SITES
    | indices.SITES
    | pad.SITES
    | pool.SITES
    | reshape.SITES
    | resize.SITES
    | last_stride.SITES
    | slice.SITES
    | softmax.SITES
    | split.SITES
    | squeeze.SITES
    | table.SITES
    | window_attention.SITES,
    guards=mixed_rows.GUARDS | unrolled.GUARDS,
    general=fit_operands,
    outputs=_outputs,
)
