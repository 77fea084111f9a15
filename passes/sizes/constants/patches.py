"""Positions over patches, where the sample does not show what becomes of a partial one."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.contents import CROP_TO_PATCHES
from onnx_mend.passes.rules.sizes import PAD_TO_WINDOW
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk


def decide_partial_patches(walk: Walk, node: ir.Node, shape: Sequence[Dim]) -> None:
    """Vision transformers pad an image to whole patches as often as they crop it."""
    image_dims = walk.shared(context_of).image_dims
    atoms = (atom for dim in shape for monomial, _ in dims.terms_of(dim) for atom in monomial)
    divisions = (atom.args for atom in atoms if atom.kind == "floordiv")
    rests = (side % patch for side, patch in divisions if dims.symbol_name(side) in image_dims)
    unseen = tuple(rest for rest in dict.fromkeys(rests) if walk.sample.at(rest) == 0)
    if unseen:
        cropped = Candidate(None, CROP_TO_PATCHES, sizes=unseen)
        padded = Candidate(None, PAD_TO_WINDOW, Standing.LOST, 0, "padded", (0,) * len(unseen))
        walk.decide.pick(Slot(node, "baked-pad", "partial patches", "dropping"), [cropped, padded])
