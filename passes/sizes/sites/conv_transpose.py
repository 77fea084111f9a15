"""ConvTranspose's `output_shape`, which is its pads in disguise, and its `output_padding`."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing, text_of
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.sites.upstream import follow_upstream, same_origin


def _conv_transpose(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, shape, wanted = op.node, op.shape(0), op.attribute("output_shape")
    kernel = op.attribute("kernel_shape") or op.inputs[1].static_shape
    if not kernel or not walk.is_frozen(*shape[2:]):
        return None
    if not wanted:
        return _with_output_padding(walk, op)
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


def _with_output_padding(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """PyTorch computes it from an `output_size`. The largest can be cropped to any such size."""
    node, extra = op.node, op.attribute("output_padding", ())
    if not any(extra):
        return None
    (output,) = walk.general(op)
    shape = output.shape or ()
    wanted = [_before_the_stride(walk, node, dim) for dim in shape[2:]]
    kept = Candidate(None, rules.FIXED_OUTPUT_PADDING, sizes=shape[2:])
    candidates: list[Candidate[bool | None]] = [kept]
    is_largest = [more + 1 for more in extra] == list(op.attribute("strides", ()))
    if is_largest and wanted != list(shape[2:]):
        label = f"what gives {text_of(wanted)}"
        candidates.append(
            Candidate(True, rules.FOLLOW_UPSTREAM, Standing.UNSEEN, 0, label, tuple(wanted))
        )
    slot = Slot(node, "baked-pad", "output_padding", list(extra), depends_on=shape[2:])
    if not walk.decide.pick(slot, candidates, "output padding"):
        return [output]

    def apply(edit: Rewriter) -> None:
        whole, axes = edit.add(node.op_type, *node.inputs, **node.attributes), range(2, len(shape))
        edit.replace_node(node, edit.slice_axes(whole, list(axes), [0] * len(axes), wanted))

    walk.plan.edit(node, apply, opset=10)
    return [Fact(output.dtype, (*shape[:2], *wanted))]


def _before_the_stride(walk: Walk, node: ir.Node, dim: Dim) -> Dim:
    size = walk.sample.at(dim)
    found = follow_upstream(walk, node, size, lambda other, *_: same_origin(other, dim))
    return found[0].value if found else dim


SITES: dict[str, Site] = {"ConvTranspose": _conv_transpose}
