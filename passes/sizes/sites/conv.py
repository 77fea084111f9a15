"""A convolution's kernel is its weight's. Only an idiom can tell that its pads were computed."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sizes import ANY_FORMULA, LAYER_SETTING, LONGER_KERNEL
from onnx_mend.passes.sizes.analyses.kernels import CONVOLUTIONS, kernel_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.sites.upstream import follow_upstream

_SHORTEST_LONG_KERNEL = 8


def decide_window(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """The outputs of a convolution or a pool, if an idiom decides its pads."""
    return next(filter(None, (idiom.window(walk, op) for idiom in idioms_of(walk))), None)


def _convolution(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """A long convolution cuts its kernel to the length of the axis, as Hyena does."""
    node, kernel, pads = op.node, kernel_of(walk, op.node), op.attribute("pads", ())
    is_sliding = max(op.attribute("strides", [1])) == 1
    for axis, size in enumerate(kernel if is_sliding else ()):
        is_long = size >= _SHORTEST_LONG_KERNEL and size // 2 not in pads
        if is_long and walk.is_frozen(side := op.shape(0)[2 + axis]):
            for length in follow_upstream(walk, node, size)[:1]:
                # With no pad it fails on a shorter sequence too, and an image's is resampled.
                is_cut = len(kernel) == 1 and (any(pads) or length.value != side)
                doubt = Doubt(LONGER_KERNEL if is_cut else ANY_FORMULA)
                slot = Slot(node, "baked-count", "kernel", size, depends_on=[length.value])
                walk.decide.keep(slot, LAYER_SETTING, doubt)
    return decide_window(walk, op)


SITES: dict[str, Site] = dict.fromkeys((*CONVOLUTIONS, "com.microsoft.FusedConv"), _convolution)
