"""A Softmax holds no size, but its scores show what a model attends to."""

from __future__ import annotations

from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.idiom import idioms_of


def _softmax(walk: Walk, op: Operation) -> None:
    for idiom in idioms_of(walk):
        idiom.normalised(walk, op)


SITES: dict[str, Site] = {"Softmax": _softmax}
