"""Sizes in the attributes of pools and convolutions."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.guards.mixed_rows import refuse_mixed_rows
from onnx_mend.passes.sizes.sites.upstream import upstream_values

WHOLE_MAP = "a pooling kernel as large as the map covers the map at every size"
FIXED_KERNEL = "a pooling kernel smaller than the map is meant as it is, and is no adaptive pool"
SAME_PADDING = "pads that TensorFlow's SAME gave at the export size stand for SAME"
FIXED_PADDING = "uneven pads in a graph that is not from TensorFlow are meant as they are"

SAME_MARGIN = "a transposed convolution is cropped by as much at every size"

_REDUCTIONS = {"AveragePool": "ReduceMean", "MaxPool": "ReduceMax"}
_SAME_PADDING_PRODUCERS = ("tf2onnx", "keras2onnx")


def _pool(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, shape, kernel = op.node, op.shape(0), list(op.attribute("kernel_shape"))
    if not trial.is_suspect(*shape[2:]) or any(value.uses() for value in node.outputs[1:]):
        return None
    sizes = [trial.sample.at(dim) for dim in shape[2:]]
    whole = [axis for axis, (k, n) in enumerate(zip(kernel, sizes), 2) if k == n > 1]
    is_plain = not any(op.attribute("pads", ())) and op.attribute("auto_pad", "NOTSET") in (
        "NOTSET",
        "VALID",
    )
    strides = op.attribute("strides", [1] * len(kernel))
    is_separable = all(
        a in whole or k == s == 1 for a, (k, s) in enumerate(zip(kernel, strides), 2)
    )
    names = dims.symbols_of(*shape[2:])
    if not (is_plain and is_separable and trial.is_suspect(*(shape[axis] for axis in whole))):
        if is_plain and kernel == list(strides) and max(kernel) > 2 and trial.is_frozen(*shape[2:]):
            trial.plan(
                node, "baked-pool", f"kernel_shape: {kernel} stays", FIXED_KERNEL, None, names, None
            )
        return _window(trial, op)
    is_likely = trial.is_frozen(*shape[2:]) and not _has_twin_upstream(node)
    if not trial.choose(node, ("pool", *kernel), [is_likely, not is_likely]):
        return None
    message = f"kernel_shape: {kernel} -> all of {', '.join(str(shape[axis]) for axis in whole)}"
    trial.plan(
        node, "baked-pool", message, WHOLE_MAP, None, names, functools.partial(_reduce, node, whole)
    )
    return [Fact(op.inputs[0].dtype, tuple(1 if a in whole else d for a, d in enumerate(shape)))]


def _has_twin_upstream(node: ir.Node) -> bool:
    """The last of several like pools covers the map by chance, as in VGG at 32x32."""
    kernel = node.attributes.get_ints("kernel_shape")
    producers = (value.producer() for value in upstream_values(node))
    return any(
        other is not None
        and other.op_type == node.op_type
        and other.attributes.get_ints("kernel_shape") == kernel
        and max(kernel or [0]) <= 3
        for other in producers
    )


def _reduce(node: ir.Node, axes: Sequence[int], emit: Emitter) -> None:
    data = node.inputs[0]
    assert data is not None
    if len(axes) == len(node.attributes.get_ints("kernel_shape") or ()):
        pooled = emit.editor.add(f"Global{node.op_type}", data)
    else:
        pooled = emit.editor.add_with_axes(_REDUCTIONS[node.op_type], data, axes, keepdims=1)
    emit.editor.replace_node(node, pooled)


def _window(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    """With a stride, SAME pads by the size's remainder, and a static export writes the result."""
    node, shape = op.node, op.shape(0)
    refuse_mixed_rows(trial, node, shape[2:])
    pads, strides = list(op.attribute("pads", ())), op.attribute("strides", ())
    if not any(pads) or max(strides, default=1) == 1 or not trial.is_frozen(*shape[2:]):
        return None
    kernel = op.attribute("kernel_shape") or op.shape(1)[2:]
    if not all(isinstance(size, int) for size in kernel) or max(op.attribute("dilations", [1])) > 1:
        return None
    outer = [dims.ceildiv(dim, stride) for dim, stride in zip(shape[2:], strides)]
    totals = [
        max(trial.sample.at((count - 1) * stride + size - dim), 0)
        for count, stride, size, dim in zip(outer, strides, kernel, shape[2:])
    ]
    if pads != [*(total // 2 for total in totals), *(total - total // 2 for total in totals)]:
        return None
    names = dims.symbols_of(*shape[2:])
    if (trial.model.producer_name or "") not in _SAME_PADDING_PRODUCERS:
        if any(total % 2 for total in totals):
            trial.plan(node, "baked-pad", f"pads: {pads} stays", FIXED_PADDING, None, names, None)
        return None
    outputs = trial.general(op)
    if not trial.choose(node, ("same", *pads), [True, False]) or outputs[0].shape is None:
        return outputs

    def apply(_: Emitter) -> None:
        del node.attributes["pads"]
        node.attributes["auto_pad"] = ir.AttrString("auto_pad", "SAME_UPPER")

    trial.plan(node, "baked-pad", f"pads: {pads} -> SAME_UPPER", SAME_PADDING, None, names, apply)
    return [Fact(fact.dtype, (*outputs[0].shape[:2], *outer)) for fact in outputs]


def _conv_transpose(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    """`output_shape` is the pads in disguise."""
    node, shape, wanted = op.node, op.shape(0), op.attribute("output_shape")
    kernel = op.attribute("kernel_shape") or op.inputs[1].static_shape
    if not wanted or not kernel or not trial.is_frozen(*shape[2:]):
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
    totals = [trial.sample.at(dim) - size for dim, size in zip(full, wanted[-count:])]
    cuts = [max(total, 0) for total in totals]
    halves = [[cut - cut // 2 for cut in cuts], [cut // 2 for cut in cuts]]
    front, back = halves[::-1] if op.attribute("auto_pad") == "SAME_UPPER" else halves
    added = [more + cut - total for more, cut, total in zip(extra, cuts, totals)]

    def apply(_: Emitter) -> None:
        del node.attributes["output_shape"]
        node.attributes.pop("auto_pad", None)
        node.attributes["pads"] = ir.AttrInt64s("pads", [*front, *back])
        node.attributes["output_padding"] = ir.AttrInt64s("output_padding", added)

    message = f"output_shape: {list(wanted)} -> pads {[*front, *back]}"
    trial.plan(node, "baked-pad", message, SAME_MARGIN, None, dims.symbols_of(*shape[2:]), apply)
    (by_rule,) = trial.general(op)
    sides = (dim - total for dim, total in zip(full, totals))
    return [Fact(by_rule.dtype, (*(by_rule.shape or shape)[:2], *sides))]


SITES: dict[str, Site] = {
    "ConvTranspose": _conv_transpose,
    "AveragePool": _pool,
    "Conv": _window,
    "MaxPool": _pool,
}
