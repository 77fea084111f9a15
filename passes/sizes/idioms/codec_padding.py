"""Audio codecs pad a signal so that a strided convolution's last window is full.

They add `kernel - stride` in all, at the front or at both ends, and then `-length % stride`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.sequences import FULL_LAST_WINDOW
from onnx_mend.passes.sizes.analyses.kernels import CONVOLUTIONS, written_pads
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.idioms.same_padding import window_of
from onnx_mend.passes.sizes.sites.upstream import signed, stay

_SIGNAL_RANK = 3


@dataclass(frozen=True)
class _Padding:
    """The pads along a signal. `extra` is the part of `back` that may follow the length."""

    front: int
    back: int
    extra: int
    stride: int


def _decide_back(walk: Walk, node: ir.Node, length: Dim) -> Dim | None:
    """The back pad of a Pad or a convolution, if it is what a codec would have computed."""
    padding = _padding_of(walk, node) if walk.is_frozen(length) else None
    if padding is None or walk.decide.is_set(node):
        return None
    is_shown = walk.shared(_shows_extra)
    # The most that it can need serves every length, and even pads are the usual convolution's.
    is_usual = not is_shown and node.op_type != "Pad"
    if padding.front == padding.back and (padding.extra == padding.stride - 1 or is_usual):
        return None
    filled = padding.back - padding.extra + -length % padding.stride
    readings = [Candidate(filled, FULL_LAST_WINDOW), stay(padding.back)]
    slot = Slot(node, "baked-pad", "back pad", padding.back)
    return walk.decide.pick_size(slot, readings if is_shown else signed(readings))


def _shows_extra(walk: Walk) -> bool:
    paddings = (_padding_of(walk, node) for node in walk.problem.live)
    return any(it and it.extra and it.front != it.back for it in paddings)


def _padding_of(walk: Walk, node: ir.Node) -> _Padding | None:
    if not is_standard(node, "Pad", *CONVOLUTIONS):
        return None
    written = walk.problem.as_written.fact
    shape = written(node.inputs[0]).shape or ()
    if node.op_type == "Pad":
        convolution = _convolution_after(node)
        pads = written_pads(walk.problem.as_written, node)[_SIGNAL_RANK - 1 :: _SIGNAL_RANK]
    else:
        convolution, pads = node, attribute(node, "pads", ())
    window = window_of(walk, convolution) if convolution else None
    if window is None or len(shape) != _SIGNAL_RANK or len(pads) != 2 or not any(pads):
        return None
    (front, back), (stride,) = pads, window.strides
    overlap = window.kernel[0] - stride
    extra = front + back - overlap
    is_codec = overlap >= 0 and front in (overlap, overlap - overlap // 2)
    is_full = walk.sample.covers(shape[-1]) and extra == -walk.sample.at(shape[-1]) % stride
    return _Padding(front, back, extra, stride) if is_codec and is_full else None


def _convolution_after(pad: ir.Node) -> ir.Node | None:
    """Reflection pads a very short signal twice, and then a Slice takes one of them back."""
    readers = readers_of(pad)
    if len(readers) == 1 and is_standard(readers[0], "Slice"):
        readers = readers_of(readers[0])
    is_plain = len(readers) == 1 and not any(attribute(readers[0], "pads", ()))
    return readers[0] if is_plain and is_standard(readers[0], *CONVOLUTIONS) else None


def _convolution(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, length = op.node, op.shape(0)[-1]
    if isinstance(_decide_back(walk, node, length), int | None):
        return None
    padding = _padding_of(walk, node)
    assert padding is not None

    def apply(_: Rewriter) -> None:
        # No window reads the zeros that are too many, so the pads can stay an attribute.
        most = padding.back - padding.extra + padding.stride - 1
        node.attributes["pads"] = ir.AttrInt64s("pads", [padding.front, most])

    walk.plan.edit(node, apply)
    frames = dims.ceildiv(length, padding.stride)
    return [Fact(it.dtype, it.shape and (*it.shape[:-1], frames)) for it in walk.general(op)]


def _pad_node(
    walk: Walk, op: Operation, written: Sequence[Dim], axes: Sequence[int]
) -> list[Dim] | None:
    back = _decide_back(walk, op.node, op.shape(0)[-1])
    return None if back is None else [*written[:-1], back]


class CodecPadding(Idiom):
    """The pad that fills a codec's last window."""

    window = staticmethod(_convolution)
    pads = staticmethod(_pad_node)
