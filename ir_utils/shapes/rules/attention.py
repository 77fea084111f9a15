"""The standard's attention operators, and the parts that all kinds of attention share."""

from __future__ import annotations

from typing import NamedTuple

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.shapes.rules.elementwise import like_input
from onnx_mend.ir_utils.shapes.rules.reshaping import divide_evenly

RULES = ShapeRules()


class Heads(NamedTuple):
    """The dims of queries, keys or values, in the layout of a cache."""

    batch: Dim
    heads: Dim
    length: Dim
    size: Dim


@RULES.register("Attention")
def _attention(op: Operation) -> list[Fact]:
    query = split_heads(op, 0, op.attribute("q_num_heads"))
    key, value = (split_heads(op, index, op.attribute("kv_num_heads")) for index in (1, 2))
    batch = agree(op, query, key, value)
    key, value = grown(op, 4, key), grown(op, 5, value)
    scores = (batch, query.heads, query.length, op.equal(key.length, value.length))
    if (mask := op.input(3).shape) is not None:
        # From opset 24 on, a mask that is shorter than the keys is padded.
        op.broadcast(scores, mask if op.version < 24 else (*mask[:-1], 1))
    op.match(6, batch)
    if op.inputs[0].rank == 4:
        shape: tuple[Dim, ...] = (batch, query.heads, query.length, value.size)
    else:
        shape = (batch, query.length, query.heads * value.size)
    dtype = op.inputs[0].dtype
    caches = [Fact(dtype, tuple(key)), Fact(op.inputs[2].dtype, tuple(value))]
    return [Fact(dtype, shape), *caches, Fact(dtype, scores)]


@RULES.register("RotaryEmbedding")
def _rotary_embedding(op: Operation) -> Fact:
    shape = op.shape(0)
    tokens = (shape[0], shape[-2])
    for index in (3,) if op.has_input(3) else (1, 2):
        op.broadcast(tokens, (op.input(index).shape or ())[:2])
    return like_input(op)


def split_heads(op: Operation, index: int, heads: int) -> Heads:
    """An input that is `(batch, length, heads * size)`, or is split into heads already."""
    if len(op.shape(index)) == 4:
        return Heads(*op.shape(index))
    batch, length, width = op.shape(index, 3)
    return Heads(batch, heads, length, divide_evenly(op, width, heads))


def agree(op: Operation, query: Heads, key: Heads, value: Heads) -> Dim:
    """States what attention needs of its three operands, and returns the batch."""
    op.equal(query.size, key.size)
    op.equal(key.heads, value.heads)
    op.equal(key.length, value.length)
    return op.equal(op.equal(query.batch, key.batch), value.batch)


def past_length(op: Operation, index: int, new: Heads) -> Dim:
    """The length of a cache, or 0 if none is given. States that it fits the new entries."""
    return op.match(index, new.batch, new.heads, None, new.size)[2] if op.has_input(index) else 0


def grown(op: Operation, index: int, new: Heads) -> Heads:
    """The cache at this input, with the new entries appended."""
    if not op.has_input(index):
        return new
    return new._replace(length=past_length(op, index, new) + new.length)
