"""Puts back the operator that an exporter spelt out in several nodes for one size.

A lift decides nothing. Its result is equal at the sample, and leaves each size in one literal,
which the solver then decides like any other.
"""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import standard_nodes
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.rewriting.sequence_maps import mapped_item, mapped_tensor
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax, is_from_tensorflow
from onnx_mend.passes.sizes.lifting.at_sample import AtSample
from onnx_mend.passes.sizes.lifting.flat_rows import reshape_flat_rows
from onnx_mend.passes.sizes.lifting.frames import gather_frames
from onnx_mend.passes.sizes.lifting.kernels import free_kernels
from onnx_mend.passes.sizes.lifting.loops import count_loops
from onnx_mend.passes.sizes.lifting.masks import constant_masks, list_masks
from onnx_mend.passes.sizes.lifting.merged_pads import split_pads
from onnx_mend.passes.sizes.lifting.pads import join_pads
from onnx_mend.passes.sizes.lifting.scatters import baked_scatters, pad_blocks, shape_scatters
from onnx_mend.passes.sizes.lifting.steps import roll_steps
from onnx_mend.passes.sizes.lifting.unfold import gather_windows

_ANY_BATCH = 3


def lift(model: ir.Model, analysis: ShapeAnalysis, sample: Mapping[str, int]) -> bool:
    """Makes every lift that applies, and says whether there was any."""
    edit = Rewriter(model, analysis)
    gather_windows(edit)
    count_loops(edit)
    free_kernels(edit)
    for node in standard_nodes(edit.graph, ("SequenceAt",)):
        if mapped_tensor(node, analysis):
            edit.replace_node(node, mapped_item(node, edit))
    has_lengths = any(size > 1 for size in sample.values())
    if has_lengths:
        split_pads(edit)
        reshape_flat_rows(edit, sample)
    if is_from_tensorflow(model):
        static = AtSample(analysis, sample)
        gather_frames(edit, static)
        roll_steps(edit, static)
    if is_from_jax(model):
        # A Pad holds no size of an axis that it leaves alone, so any batch will do.
        batches = dict.fromkeys(read_roles(analysis).batches - sample.keys(), _ANY_BATCH)
        static = AtSample(analysis, sample)
        join_pads(edit, AtSample(analysis, {**sample, **batches}) if batches else static)
        shape_scatters(edit, static)
    if has_lengths and (scatters := baked_scatters(analysis)):
        pad_blocks(edit, AtSample(analysis, sample), scatters)
    if has_lengths and (masks := constant_masks(edit.graph)):
        list_masks(edit, AtSample(analysis, sample), masks)
    edit.finish()
    return edit.changes > 0
