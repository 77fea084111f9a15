"""Finds the average pool whose result a constant corrects for the padding at its edges."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.sizes.analyses.precision import producer_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.content import Window


def scaled_pool(walk: Walk, node: ir.Node) -> dict[int, Window]:
    """By axis from the back, how the pool slides whose result the node scales, if there is one."""
    producers = map(producer_of, node.inputs)
    pool = next((source for source in producers if is_standard(source, "AveragePool")), None)
    if pool is None or not is_standard(node, "Div", "Mul") or pool.inputs[0] is None:
        return {}
    kernel = pool.attributes.get_ints("kernel_shape") or ()
    strides = pool.attributes.get_ints("strides") or [1] * len(kernel)
    own_pads = pool.attributes.get_ints("pads") or [0] * len(kernel)
    padded = image = walk.fact(pool.inputs[0]).shape or ()
    pad, pads = producer_of(pool.inputs[0]), None
    if pad is not None and is_standard(pad, "Pad") and len(pad.inputs) in (2, 3):
        image, pads = walk.fact(pad.inputs[0]).shape or (), walk.fact(pad.inputs[1]).ints
    windows = {}
    for place, axis in enumerate(range(-len(kernel), 0) if len(image) == len(padded) > 2 else ()):
        added = padded[axis] - image[axis]
        # A pad that follows the size is SAME padding, with the odd cell at the end.
        before = pads[len(image) + axis] if pads and isinstance(added, int) else added // 2
        windows[axis] = Window(image[axis], kernel[place], strides[place], before + own_pads[place])
    return windows
