"""A convolution's kernel is its weight's. Only an idiom can tell that its pads were computed."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.analyses.kernels import CONVOLUTIONS
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.idiom import idioms_of


def decide_window(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """The outputs of a convolution or a pool, if an idiom decides its pads."""
    return next(filter(None, (idiom.window(walk, op) for idiom in idioms_of(walk))), None)


SITES: dict[str, Site] = dict.fromkeys(CONVOLUTIONS, decide_window)
