"""ConvTranspose's `output_shape`, which is its pads in disguise."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Site, Walk


def _conv_transpose(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, shape, wanted = op.node, op.shape(0), op.attribute("output_shape")
    kernel = op.attribute("kernel_shape") or op.inputs[1].static_shape
    if not wanted or not kernel or not walk.is_frozen(*shape[2:]):
        return None
    count = len(shape) - 2
    strides, dilations = (op.attribute(name, [1] * count) for name in ("strides", "dilations"))
    extra = op.attribute("output_padding", [0] * count)
    full = [
        stride * (dim - 1) + dilation * (size - 1) + 1 + more
        for dim, stride, dilation, size, more in zip(
            shape[2:], strides, dilations, kernel[-count:], extra
        )
    ]
    totals = [walk.sample.at(dim) - size for dim, size in zip(full, wanted[-count:])]
    cuts = [max(total, 0) for total in totals]
    halves = [[cut - cut // 2 for cut in cuts], [cut // 2 for cut in cuts]]
    front, back = halves[::-1] if op.attribute("auto_pad") == "SAME_UPPER" else halves
    added = [more + cut - total for more, cut, total in zip(extra, cuts, totals)]

    def apply(_: Rewriter) -> None:
        del node.attributes["output_shape"]
        node.attributes.pop("auto_pad", None)
        node.attributes["pads"] = ir.AttrInt64s("pads", [*front, *back])
        node.attributes["output_padding"] = ir.AttrInt64s("output_padding", added)

    slot = Slot(node, "baked-pad", "output_shape", list(wanted), depends_on=shape[2:])
    walk.decide.pick(slot, [Candidate(True, rules.SAME_MARGIN, label=f"pads {[*front, *back]}")])
    walk.plan.edit(node, apply)
    (by_rule,) = walk.general(op)
    sides = (dim - total for dim, total in zip(full, totals))
    return [Fact(by_rule.dtype, (*(by_rule.shape or shape)[:2], *sides))]


SITES: dict[str, Site] = {"ConvTranspose": _conv_transpose}
