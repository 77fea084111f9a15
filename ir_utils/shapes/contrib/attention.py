"""onnxruntime's attention operators."""

from __future__ import annotations

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import MICROSOFT, ShapeRules
from onnx_mend.ir_utils.shapes.rules.attention import Heads, agree, grown, past_length, split_heads
from onnx_mend.ir_utils.shapes.rules.elementwise import like_input
from onnx_mend.ir_utils.shapes.rules.reshaping import divide_evenly

RULES = ShapeRules()


@RULES.register("Attention", domain=MICROSOFT)
def _attention(op: Operation) -> list[Fact]:
    shapes = _self_attention(op, mask=3, past=4, bias=5)
    return [Fact(op.inputs[0].dtype, shape) for shape in shapes]


@RULES.register("QAttention", domain=MICROSOFT)
def _quantised_attention(op: Operation) -> list[Fact]:
    shapes = _self_attention(op, mask=5, past=8, bias=9)
    return [Fact(op.inputs[2].dtype, shape) for shape in shapes]


@RULES.register("MultiHeadAttention", domain=MICROSOFT)
def _multi_head_attention(op: Operation) -> list[Fact]:
    return _multi_head(op, mask=4, bias=5, past=6, is_shared=op.has_input(8))


@RULES.register("DecoderMaskedMultiHeadAttention", domain=MICROSOFT)
def _decoder_masked_multi_head_attention(op: Operation) -> list[Fact]:
    is_shared = bool(op.attribute("past_present_share_buffer"))
    return _multi_head(op, mask=3, bias=4, past=5, is_shared=is_shared)


@RULES.register("GroupQueryAttention", domain=MICROSOFT)
def _group_query_attention(op: Operation) -> list[Fact]:
    heads, kv_heads = op.attribute("num_heads"), op.attribute("kv_num_heads")
    if op.has_input(1):
        query = split_heads(op, 0, heads)
        key, value = split_heads(op, 1, kv_heads), split_heads(op, 2, kv_heads)
        agree(op, query, key, value)
    else:
        query = split_heads(op, 0, heads + 2 * kv_heads)._replace(heads=heads)
        key = value = query._replace(heads=kv_heads)
    outputs = [Fact(op.inputs[0].dtype, (query.batch, query.length, heads * query.size))]
    for index, new in ((3, key), (4, value)):
        is_packed = op.attribute("kv_cache_bit_width", 0) not in (0, 8)
        if is_packed:
            new = new._replace(size=op.shape(index, 4)[3])
        length = _group_cache_length(op, past_length(op, index, new))
        dtype = op.inputs[index if op.has_input(index) else 0].dtype
        outputs.append(Fact(dtype, tuple(new._replace(length=length))))
    return [*outputs, Fact(op.inputs[0].dtype, (query.batch, heads, query.length, op.size(6)))]


@RULES.register("LongformerAttention", domain=MICROSOFT)
def _longformer_attention(op: Operation) -> Fact:
    batch, length, hidden = op.shape(0, 3)
    for index in (3, 6):
        batch, length = op.match(index, batch, length)
    return Fact(op.inputs[0].dtype, (batch, length, hidden))


@RULES.register("RotaryEmbedding", domain=MICROSOFT)
def _rotary_embedding(op: Operation) -> Fact:
    if op.inputs[0].shape is not None and op.inputs[1].rank == 2:
        op.broadcast((op.shape(0)[0], op.shape(0)[-2]), op.shape(1))
    return like_input(op)


@RULES.register("GatedRelativePositionBias", domain=MICROSOFT)
def _gated_relative_position_bias(op: Operation) -> Fact:
    batch, length = op.shape(6, 2) if op.has_input(6) else op.shape(0, 3)[:2]
    _, heads, length, _ = op.match(2, 1, op.attribute("num_heads"), length, length)
    return Fact(op.inputs[0].dtype, (batch, heads, length, length))


@RULES.register("MultiScaleDeformableAttnTRT", domain=MICROSOFT)
@RULES.register("MultiScaleDeformableAttnTRT", domain="mmdeploy")
@RULES.register("MultiScaleDeformableAttnTRT", domain="trt")
@RULES.register("MultiScaleDeformableAttnTRT")
def _deformable_attention(op: Operation) -> Fact:
    batch, _, heads, size = op.shape(0, 4)
    locations = op.shape(3)
    return Fact(op.inputs[0].dtype, (op.equal(batch, locations[0]), locations[1], heads, size))


def projection_widths(op: Operation, width: Dim) -> tuple[Dim, Dim]:
    """The widths of the keys and of the values that the merged weight at input 1 gives."""
    merged = op.match(1, width, None)[1]
    (merged,) = op.match(2, merged)
    if widths := op.attribute("qkv_hidden_sizes"):
        op.equal(merged, sum(widths))
        return widths[1], widths[2]
    third = divide_evenly(op, merged, 3)
    return third, third


def _self_attention(op: Operation, mask: int, past: int, bias: int) -> list[tuple[Dim, ...]]:
    batch, length, width = op.shape(0, 3)
    key_width, value_width = projection_widths(op, width)
    heads = op.attribute("num_heads")
    size = divide_evenly(op, key_width, heads)
    cached = length
    if op.has_input(past):
        cached = op.match(past, 2, batch, heads, None, size)[3]
    is_shared = op.attribute("past_present_share_buffer")
    if op.has_input(past) and not is_shared:
        cached = cached + length
    _fit_masks(op, mask, bias, (batch, heads, length, op.fresh() if is_shared else cached))
    return [(batch, length, value_width), (2, batch, heads, cached, size)]


def _multi_head(op: Operation, mask: int, bias: int, past: int, is_shared: bool) -> list[Fact]:
    query, key, value = _operands(op, past)
    batch = agree(op, query, key, value)
    if is_shared and op.has_input(past):
        key = key._replace(length=past_length(op, past, key))
        value = value._replace(length=past_length(op, past + 1, value))
        total = op.fresh()
    else:
        key, value = grown(op, past, key), grown(op, past + 1, value)
        total = key.length
    scores = (batch, query.heads, query.length, total)
    if not is_shared:
        _fit_masks(op, mask, bias, scores)
    dtype = op.inputs[0].dtype
    shapes = [(batch, query.length, query.heads * value.size), tuple(key), tuple(value)]
    # The scores may have a type of their own, which only an annotation tells.
    return [*(Fact(dtype, shape) for shape in shapes), Fact(None, scores)]


def _operands(op: Operation, past: int) -> tuple[Heads, Heads, Heads]:
    """The queries, keys and values of multi-head attention, however they are packed."""
    heads = op.attribute("num_heads")
    if op.inputs[0].rank == 5:
        batch, length, _, _, size = op.match(0, None, None, heads, 3, None)
        query = Heads(batch, heads, length, size)
        return query, query, query
    if not op.has_input(1):
        batch, length, width = op.shape(0, 3)
        width = divide_evenly(op, width, heads)
        value_size = op.shape(past + 1, 4)[3] if op.has_input(past + 1) else None
        if not isinstance(value_size, int):
            query = Heads(batch, heads, length, divide_evenly(op, width, 3))
            return query, query, query
        query = Heads(batch, heads, length, divide_evenly(op, width - value_size, 2))
        return query, query, query._replace(size=value_size)
    query = split_heads(op, 0, heads)
    if op.inputs[1].rank == 5:
        batch, length, _, _, size = op.match(1, None, None, heads, 2, None)
        key = Heads(batch, heads, length, size)
        return query, key, key
    return query, split_heads(op, 1, heads), split_heads(op, 2, heads)


def _fit_masks(op: Operation, mask: int, bias: int, scores: tuple[Dim, Dim, Dim, Dim]) -> None:
    batch, _, length, total = scores
    if op.input(mask).rank == 2:
        op.broadcast_into((batch, total), mask)
    elif op.input(mask).rank == 3:
        op.match(mask, batch, length, total)
    op.broadcast_into(scores, bias)


def _group_cache_length(op: Operation, past: Dim) -> Dim:
    """A cache grows to the total length that it is told, unless it has room to spare."""
    if op.attribute("sliding_window_cache"):
        return past
    total = op.scalar(6)
    return dims.maximum(total, past) if isinstance(total, int | Expr) else op.fresh()
