"""Pads before a strided window, which SAME computes from the size and a static export writes down.

Uneven pads are a sign of SAME, but autoencoders and ports of TensorFlow models write the same pads
by hand. The two readings agree where each size has the sample's remainder by the stride.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.kernels import (
    CONVOLUTIONS,
    PADS_AS_INPUT,
    kernel_of,
    written_pads,
)
from onnx_mend.passes.sizes.analyses.precision import producer_of, readers_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.exporters import (
    is_from_jax,
    is_from_pytorch,
    is_from_tensorflow,
)
from onnx_mend.passes.sizes.idiom import Idiom

_WINDOWS = (*CONVOLUTIONS, "MaxPool", "AveragePool")


@dataclass(frozen=True)
class _Window:
    """A strided window along the spatial axes."""

    kernel: Sequence[int]
    """With the gaps of its dilation."""
    strides: Sequence[int]

    def same_pads(self, sizes: Sequence[Dim]) -> list[Dim]:
        """SAME's pads at these sizes: all fronts, then all backs."""
        totals = [
            dims.maximum((dims.ceildiv(size, stride) - 1) * stride + extent - size, 0)
            for size, extent, stride in zip(sizes, self.kernel, self.strides)
        ]
        return [*(total // 2 for total in totals), *(total - total // 2 for total in totals)]


def _decide_window(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """The site of a convolution or a pool that has its pads as an attribute."""
    node, sizes = op.node, op.shape(0)[2:]
    window, producer = window_of(walk, node), producer_of(node.inputs[0])
    if window is None or op.attribute("auto_pad", "NOTSET") != "NOTSET":
        return None
    pads = list(op.attribute("pads", [0] * 2 * len(sizes)))
    is_padded_before = is_standard(producer, "Pad") and not any(pads)
    if is_padded_before or _is_limited(walk, node, window, sizes, pads):
        return None
    if not _is_same(walk, node, window, sizes, pads):
        return None

    def apply(_: Rewriter) -> None:
        for name in ("pads", "ceil_mode"):
            node.attributes.pop(name, None)
        node.attributes["auto_pad"] = ir.AttrString("auto_pad", "SAME_UPPER")

    walk.plan.edit(node, apply)
    outputs = walk.general(op)
    outer = [dims.ceildiv(size, stride) for size, stride in zip(sizes, window.strides)]
    return [Fact(fact.dtype, fact.shape and (*fact.shape[:2], *outer)) for fact in outputs]


def _decide_pad_node(
    walk: Walk, op: Operation, written: Sequence[Dim], axes: Sequence[int]
) -> list[Dim] | None:
    """The pads of a Pad that may be SAME's for the strided window after it; else None."""
    node, shape, count = op.node, op.shape(0), len(axes)
    window = _window_after(walk, node)
    if window is None or list(axes) != list(range(len(shape))) or walk.decide.is_set(node):
        return None
    pads = [*written[2:count], *written[count + 2 :]]
    if _is_limited(walk, node, window, shape[2:], pads):
        return list(written)
    # PyTorch's layers pad evenly by themselves, so a Pad of its own may have computed its amounts.
    is_apart = is_from_pytorch(walk.model) and any(pads) and len(window.kernel) > 1
    is_apart |= not any(written) and op.version < PADS_AS_INPUT  # no other site weighs this one
    is_signed = is_apart or walk.shared(_signs).has_uneven_pads
    if not is_signed or not _fits(walk, window, shape[2:], pads):
        return None
    if not _is_same(walk, node, window, shape[2:], pads):
        return list(written)
    same = window.same_pads(shape[2:])
    return [*written[:2], *same[: count - 2], *written[count : count + 2], *same[count - 2 :]]


def _fits(walk: Walk, window: _Window, sizes: Sequence[Dim], pads: Sequence[Dim]) -> bool:
    at_sample = [walk.sample.at(size) for size in sizes]
    return walk.is_frozen(*sizes) and list(pads) == window.same_pads(at_sample)


def _is_limited(
    walk: Walk, node: ir.Node, window: _Window, sizes: Sequence[Dim], pads: Sequence[Dim]
) -> bool:
    """Keeps the pads of a SAME that `auto_pad` is not written for, where it gives the same.

    onnxruntime takes no dilation with it. An odd step in front is usual along one causal axis only.
    """
    count, is_dilated = len(sizes), max(attribute(node, "dilations", [1])) > 1
    mirrored = [*pads[count:], *pads[:count]]
    is_lower = count > 1 and pads != mirrored and _fits(walk, window, sizes, mirrored)
    is_upper = is_dilated and _fits(walk, window, sizes, pads) and _may_be_same(walk, node)
    if is_lower or is_upper:
        remainders = (size % stride for size, stride in zip(sizes, window.strides))
        within = tuple(Limit(it, "==", walk.sample.at(it)) for it in remainders if it != 0)
        slot = Slot(node, "baked-pad", "pads", list(pads), depends_on=sizes)
        walk.decide.keep(slot, rules.FIXED_PADDING, Doubt(rules.OTHER_SAME, within))
    return is_lower or is_upper


def _may_be_same(walk: Walk, node: ir.Node) -> bool:
    """Even pads are the usual convolution's, and no pads are the usual pool's."""
    signs = walk.shared(_signs)
    is_signed = signs.has_uneven_pads or node.op_type == "Pad"
    return is_signed or signs.is_from_tensorflow or is_from_jax(walk.model)


def _is_same(
    walk: Walk, node: ir.Node, window: _Window, sizes: Sequence[Dim], pads: Sequence[Dim]
) -> bool:
    """Decides between SAME and the pads as they are, if they are what SAME gave at the sample."""
    if not _fits(walk, window, sizes, pads) or not _may_be_same(walk, node):
        return False
    signs = walk.shared(_signs)
    remainders = tuple(size % stride for size, stride in zip(sizes, window.strides))
    is_likely = signs.is_from_tensorflow or signs.is_on_the_input_only
    standing = Standing.POSSIBLE if is_likely else Standing.SIGNED
    at_sample = tuple(map(walk.sample.at, remainders))
    candidates: list[Candidate[bool | None]] = [
        Candidate(True, rules.SAME_PADDING, standing, not is_likely, "SAME_UPPER", remainders),
        Candidate(None, rules.FIXED_PADDING, standing, is_likely, sizes=at_sample),
    ]
    if not any(pads) if signs.is_from_tensorflow else not signs.has_uneven_pads:
        candidates.reverse()  # VALID, or pads by hand, are as common as SAME
        candidates = [
            Candidate(it.value, it.rule, label=it.label, sizes=it.sizes) for it in candidates
        ]
    slot = Slot(node, "baked-pad", "pads", list(pads))
    return bool(walk.decide.pick(slot, candidates, ("same", any(pads))))


@dataclass(frozen=True)
class _Signs:
    has_uneven_pads: bool
    is_from_tensorflow: bool
    is_on_the_input_only: bool
    """Pads by hand sit inside a network: in an autoencoder's downsampling, or in every stage."""


def _signs(walk: Walk) -> _Signs:
    uneven = [node for node in walk.problem.live if _is_uneven(walk, node)]
    on_input = all(producer_of(node.inputs[0]) is None for node in uneven)
    return _Signs(bool(uneven), is_from_tensorflow(walk.model), on_input)


def _is_uneven(walk: Walk, node: ir.Node) -> bool:
    """Whether it pads one more at the back than at the front, before a stride."""
    if is_standard(node, "Pad") and _window_after(walk, node):
        pads = written_pads(walk.problem.as_written, node)
    else:
        pads = attribute(node, "pads", ()) if window_of(walk, node) else ()
    return any(back == front + 1 for front, back in zip(pads, pads[len(pads) // 2 :]))


def _window_after(walk: Walk, pad: ir.Node) -> _Window | None:
    users = readers_of(pad)
    is_plain = len(users) == 1 and not any(attribute(users[0], "pads", ()))
    return window_of(walk, users[0]) if is_plain else None


def window_of(walk: Walk, node: ir.Node) -> _Window | None:
    """The window of a convolution or a pool that has a stride."""
    is_window = is_standard(node, *_WINDOWS) or node.op_type == "FusedConv"
    strides = attribute(node, "strides", ()) if is_window else ()
    if max(strides, default=1) == 1:
        return None
    dilations = attribute(node, "dilations", [1] * len(strides))
    kernel = [(size - 1) * gap + 1 for size, gap in zip(kernel_of(walk, node), dilations)]
    return _Window(kernel, strides) if max(kernel, default=1) > 1 else None


class SamePadding(Idiom):
    """SAME padding that an export wrote down for one size."""

    window = staticmethod(_decide_window)
    pads = staticmethod(_decide_pad_node)
