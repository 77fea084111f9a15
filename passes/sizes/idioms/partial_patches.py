"""Patches of an image, where the sample does not show what becomes of a partial one."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.passes.rules.contents import CROP_TO_PATCHES, PADDED_PATCHES
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.kernels import CONVOLUTIONS, kernel_of
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax, is_from_tensorflow
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.idiom import Idiom

_POSITIONS = (Kind.WAVE, Kind.UPSAMPLED, Kind.INTERPOLATED)


def _decide_partial_patches(walk: Walk) -> None:
    """Swin and its kin pad under `if width % patch`, which leaves no node at a multiple."""
    chosen = (it.choice.chosen.value for it in walk.plan.decisions if it.choice)
    has_positions = any(isinstance(it, Program) and it.kind in _POSITIONS for it in chosen)
    if not has_positions and (is_from_tensorflow(walk.model) or is_from_jax(walk.model)):
        return  # their layers choose between SAME and VALID, which `same_padding` weighs
    is_image = walk.shared(context_of).is_image
    for node in (it for it in walk.problem.live if _cuts_patches(walk, it)):
        image, cells = (walk.fact(v).shape or () for v in (node.inputs[0], node.outputs[0]))
        rests = tuple(
            side % patch
            for side, count, patch in zip(image[2:], cells[2:], attribute(node, "strides", ()))
            if is_image(side) and walk.is_frozen(side) and walk.sample.covers(side)
            if count == side // patch and walk.sample.at(side) % patch == 0 != side % patch
        )
        if rests:
            # Sources that compute their positions pad an image as often as they crop it.
            whole = tuple(Limit(rest, "==", 0) for rest in rests)
            doubt = Doubt(PADDED_PATCHES, whole, is_as_likely=has_positions)
            slot = Slot(node, "baked-pad", "partial patches", "dropping", depends_on=rests)
            walk.decide.keep(slot, CROP_TO_PATCHES, doubt)


def _cuts_patches(walk: Walk, node: ir.Node) -> bool:
    is_layer = node.op_type in (*CONVOLUTIONS, "FusedConv")
    return is_layer and tuple(kernel_of(walk, node)) == tuple(attribute(node, "strides", ()))


class PartialPatches(Idiom):
    """The pixels past the last whole patch."""

    close = staticmethod(_decide_partial_patches)
