"""Sequences that are put together or taken apart in plain sight, as tensors."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    is_standard,
)
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.rewriting.sequence_maps import mapped_item
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Outputs,
    constant_ints,
    lowering,
    operands,
    size_of,
    static_shape,
)


@lowering(models="axis new_axis")
def concat_from_sequence(node: ir.Node, rewriter: Rewriter) -> Outputs:
    (sequence,), axis = operands(node, 1), attribute(node, "axis")
    inserted: list[ir.Value] = []
    while is_standard(maker := sequence.producer(), "SequenceInsert"):
        sequence, last = operands(maker, 2)
        inserted.insert(0, last)
    if not is_standard(maker, "SequenceConstruct", "SequenceEmpty"):
        raise CannotRewrite("only a sequence that is put together item by item is covered")
    items = [*maker.inputs, *inserted]
    if attribute(node, "new_axis"):
        items = [rewriter.unsqueeze(item, axis % (rewriter.rank(item) + 1)) for item in items]
    return [rewriter.add("Concat", *items, axis=axis)]


@lowering()
def item_of_a_map(node: ir.Node, rewriter: Rewriter) -> Outputs:
    return [mapped_item(node, rewriter)]


def reads_a_split(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return is_standard(operands(node, 2)[0].producer(), "SplitToSequence")


@lowering()
def item_of_a_split(node: ir.Node, rewriter: Rewriter) -> Outputs:
    """A SequenceAt of a SplitToSequence is a Slice, which is how `chunk` and `unbind` come out."""
    sequence, position = operands(node, 2)
    split, (index,) = sequence.producer(), constant_ints(rewriter, position)
    (x, given), axis = operands(split, 2), attribute(split, "axis", 0)
    length, sizes = rewriter.dims(x)[axis], _lengths(rewriter, given) if given else [1]
    if given is not None and rewriter.rank(given):
        return [rewriter.slice(x, axis, sum(sizes[:index]), sum(sizes[:index]) + sizes[index])]
    start = sizes[0] * (index if index >= 0 else dims.ceildiv(length, sizes[0]) + index)
    item = rewriter.slice(x, axis, start, dims.minimum(start + sizes[0], length))
    return [item if given or attribute(split, "keepdims", 1) else rewriter.squeeze(item, axis)]


def _lengths(rewriter: Rewriter, given: ir.Value) -> list[Dim]:
    """The entries of a split's sizes, which `chunk` computes from a dynamic length."""
    if not rewriter.rank(given):
        return [size_of(rewriter, given)]
    (count,) = static_shape(rewriter, given)
    return [size_of(rewriter, rewriter.slice(given, 0, at, at + 1)) for at in range(count)]
