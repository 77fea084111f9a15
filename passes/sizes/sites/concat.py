"""A Concat's output remembers the joints, where later cuts fall. A fill at an end is a pad."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sizes import ANY_FORMULA
from onnx_mend.passes.sizes.analyses.precision import producer_of
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.operands import is_repeat
from onnx_mend.passes.sizes.sites.pad import pad_candidates
from onnx_mend.passes.sizes.sites.upstream import stay


def _concat(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    outputs = walk.general(op)
    shape = outputs[0].shape if outputs else None
    if shape is None or any(fact.shape is None for fact in op.inputs):
        return outputs
    axis = op.axis(len(shape))
    if isinstance(shape[axis], int):
        return outputs
    origins = walk.equations.origins
    pieces = [origins.recall(op.shape(index)[axis]) for index in range(len(op.inputs))]
    if walk.is_frozen(shape[axis]):
        pieces = _with_pad_decided(walk, op.node, axis, len(shape), pieces)
    length = layout.join(pieces)
    if not _rejoins(walk, op.node, length):
        origins.remember(length)
    return [Fact(outputs[0].dtype, replaced(shape, axis, length))]


def _rejoins(walk: Walk, node: ir.Node, length: Dim) -> bool:
    """Whether the axis had this length before it was cut. Then it had no joints yet."""
    cuts = (it for it in map(producer_of, node.inputs) if it and is_standard(it, "Slice", "Split"))
    return any(length in (walk.fact(it.inputs[0]).shape or ()) for it in cuts)


def _with_pad_decided(
    walk: Walk, node: ir.Node, axis: int, rank: int, pieces: list[Dim]
) -> list[Dim]:
    """`cat([x, zeros(3)])` is read as a Pad by 3 is. Of two fills, the last may have grown."""
    ends = (at for at in (0, len(pieces) - 1) if isinstance(pieces[at], int))
    fills = [at for at in ends if _is_fill(walk, node.inputs[at], axis - rank)]
    if not fills:
        _doubt_an_empty_end(walk, node, pieces)
        return pieces
    index, other = fills[-1], sum(pieces[at] for at in fills[:-1])
    rest = sum(pieces) - pieces[index]
    if walk.sample.is_unit(rest - other):
        return pieces  # a step that joins its cache
    place = f"input {index}"
    slot = Slot(node, "baked-pad", place, pieces[index], axis, lambda n: n - rest, [rest - other])
    size = walk.decide.size(slot, functools.partial(pad_candidates, walk, slot, other, index == 0))

    def apply(edit: Rewriter) -> None:
        fill = node.inputs[index]
        assert fill is not None
        row = edit.slice_axes(fill, [axis], [0], [1])
        edit.set_input(node, index, edit.builder.expand(row, replaced([1] * rank, axis, size)))

    if size != pieces[index]:
        walk.plan.edit(node, apply, opset=9)
    return list(replaced(pieces, index, size))


def _is_fill(walk: Walk, value: ir.Value | None, offset: int) -> bool:
    """Whether it is one row several times, or one row of one number. Any other is a token."""
    if value is None or not (size := (walk.fact(value).shape or ())[offset]):
        return False
    if size != 1:
        return is_repeat(walk, value, offset)
    array = walk.shared(contents_of).of(value) if walk.is_constant(value) else None
    return array is not None and array.size > 0 and bool((array == array.flat[0]).all())


def _doubt_an_empty_end(walk: Walk, node: ir.Node, pieces: Sequence[Dim]) -> None:
    """A last piece that was empty at export is there to fill up other lengths."""
    if pieces[-1] == 0 and not walk.sample.is_unit(length := sum(pieces)):
        slot = Slot(node, "baked-pad", f"input {len(pieces) - 1}", 0, depends_on=[length])
        walk.decide.pick(slot, [replace(stay(0), doubts=(Doubt(ANY_FORMULA),))])


SITES: dict[str, Site] = {"Concat": _concat}
