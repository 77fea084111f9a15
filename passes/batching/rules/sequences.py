"""Sequences. In a batched one every tensor is stacked, and all rows have equally many."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.passes.batching.call import Call, rule
from onnx_mend.passes.batching.operand import STACKED, NoBatchedForm, Operand


def stacked_sequence(x: Operand) -> ir.Value:
    """A batched sequence. An empty one is as good as that."""
    if not x.is_batched and x.fact.items != ():
        raise NoBatchedForm("it joins a shared sequence with the rows' own tensors")
    return x.value


@rule("SequenceConstruct")
def _construct(call: Call) -> Sequence[Operand]:
    return call.run(STACKED, {index: call.stacked(index) for index in range(len(call.inputs))})


@rule("SequenceInsert")
def _insert(call: Call) -> Sequence[Operand]:
    call.only(0, 1)
    return call.run(STACKED, {0: stacked_sequence(call[0]), 1: call.stacked(1)})


@rule("SequenceAt", "SequenceErase")
def _by_position(call: Call) -> Sequence[Operand]:
    call.only(0)
    return call.run(STACKED)


@rule("SequenceLength")
def _length(call: Call) -> Sequence[Operand]:
    return call.run(None)


@rule("SplitToSequence", "ConcatFromSequence")
def _along_axis(call: Call) -> Sequence[Operand]:
    call.only(0)
    axis = call.attribute("axis", 0)
    return call.run(STACKED, {0: call.stacked(0)}, axis=axis + (axis >= 0))
