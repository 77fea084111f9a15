"""Positions over patches, where the sample does not show what becomes of a partial one."""

from __future__ import annotations

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import attribute, standard_nodes
from onnx_mend.passes.rules.contents import CROP_TO_PATCHES
from onnx_mend.passes.rules.sizes import PAD_TO_WINDOW
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.idiom import Idiom

_POSITIONS = (Kind.WAVE, Kind.UPSAMPLED, Kind.INTERPOLATED)


def _decide_partial_patches(walk: Walk) -> None:
    """Vision transformers pad an image to whole patches as often as they crop it."""
    chosen = (it.choice.chosen.value for it in walk.plan.decisions if it.choice)
    if not any(isinstance(it, Program) and it.kind in _POSITIONS for it in chosen):
        return
    image_dims = walk.shared(context_of).image_dims
    for node in standard_nodes(walk.model.graph, ("Conv", "ConvInteger", "QLinearConv")):
        image, cells = (walk.fact(v).shape or () for v in (node.inputs[0], node.outputs[0]))
        rests = tuple(
            side % patch
            for side, count, patch in zip(image[2:], cells[2:], attribute(node, "strides", ()))
            if dims.symbol_name(side) in image_dims and walk.is_frozen(side)
            if patch > 1 and count == side // patch and walk.sample.at(side) % patch == 0
        )
        if rests:
            cropped = Candidate(None, CROP_TO_PATCHES, sizes=rests)
            padded = Candidate(None, PAD_TO_WINDOW, Standing.LOST, 0, "padded", (0,) * len(rests))
            slot = Slot(node, "baked-pad", "partial patches", "dropping")
            walk.decide.pick(slot, [cropped, padded])


class PartialPatches(Idiom):
    """The pixels past the last whole patch."""

    close = staticmethod(_decide_partial_patches)
