"""onnxruntime's attention operators, as standard operators.

Between the steps, queries, keys and values are [batch, heads, length, head size].
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.passes.lowering.base import Ops, Outputs, lowering, operands
from onnx_mend.passes.lowering.fused.quantized import scaled_product

_INT64 = ir.DataType.INT64
_SWAP_HEADS_AND_LENGTH = [0, 2, 1, 3]
_ATTRIBUTES = "num_heads scale unidirectional mask_filter_value"


def _width(rewriter: Rewriter, value: ir.Value) -> int:
    width = rewriter.dims(value)[-1]
    if not isinstance(width, int):
        raise CannotRewrite(f"the last dim of {value.name!r} is not static")
    return width


def _split_heads(rewriter: Rewriter, x: ir.Value, heads: int) -> ir.Value:
    batch, length, width = rewriter.dims(x)
    split = rewriter.builder.reshape(x, [batch, length, heads, width // heads])
    return rewriter.add("Transpose", split, perm=_SWAP_HEADS_AND_LENGTH)


def _merge_heads(rewriter: Rewriter, x: ir.Value) -> ir.Value:
    batch, heads, length, size = rewriter.dims(x)
    swapped = rewriter.add("Transpose", x, perm=_SWAP_HEADS_AND_LENGTH)
    return rewriter.builder.reshape(swapped, [batch, length, heads * size])


def _cut(rewriter: Rewriter, x: ir.Value, widths: Sequence[int]) -> list[ir.Value]:
    edges = itertools.pairwise([0, *itertools.accumulate(widths)])
    return [rewriter.slice(x, -1, start, end) for start, end in edges]


def _scores(node: ir.Node, rewriter: Rewriter, query: ir.Value, key: ir.Value) -> ir.Value:
    scale = attribute(node, "scale") or _width(rewriter, query) ** -0.5
    product = rewriter.add("MatMul", query, rewriter.add("Transpose", key, perm=[0, 1, 3, 2]))
    return rewriter.add("Mul", product, rewriter.number(scale, query))


def _weigh(
    rewriter: Rewriter, scores: ir.Value, visible: ir.Value | None, value: ir.Value
) -> ir.Value:
    if visible is not None:
        lowest = float(rewriter.dtype(value).min)
        scores = rewriter.add("Where", visible, scores, rewriter.number(lowest, value))
    weights = rewriter.add("Softmax", scores, axis=-1)
    return _merge_heads(rewriter, rewriter.add("MatMul", weights, value))


def _check_mask(rewriter: Rewriter, mask: ir.Value | None, x: ir.Value) -> None:
    if mask is None or rewriter.rank(mask) in (2, 3):
        return
    batch = rewriter.dims(x)[0]
    if rewriter.dims(mask) not in ([batch], [2 * batch]):
        raise CannotRewrite(f"a mask of shape {rewriter.dims(mask)} is not covered")


def _unmasked(rewriter: Rewriter, mask: ir.Value, batch: Dim, total: Dim) -> ir.Value:
    """The keys that a mask keeps. One of rank 1 holds each row's end, then perhaps its start."""
    if rewriter.rank(mask) > 1:
        kept = rewriter.add("Greater", mask, rewriter.number(0, mask))
        return rewriter.unsqueeze(kept, *range(1, 5 - rewriter.rank(mask)))
    edges = rewriter.unsqueeze(rewriter.cast(mask, _INT64), 1, 2, 3)
    columns = rewriter.arange(total)
    if rewriter.dims(mask) == [batch]:
        return rewriter.add("Less", columns, edges)
    ends, starts = rewriter.slice(edges, 0, 0, batch), rewriter.slice(edges, 0, batch, 2 * batch)
    before_end = rewriter.add("Less", columns, ends)
    return rewriter.add("And", before_end, rewriter.add("GreaterOrEqual", columns, starts))


def _attend(
    node: ir.Node,
    rewriter: Rewriter,
    heads: Sequence[ir.Value],
    past: Sequence[ir.Value],
    mask: ir.Value | None,
    bias: ir.Value | None,
) -> Outputs:
    """The output, and the keys and values with their past."""
    query, key, value = heads
    batch, _, length, _ = rewriter.dims(query)
    seen = rewriter.dims(past[0])[2] if past else 0
    if past:
        key, value = (rewriter.add("Concat", *pair, axis=2) for pair in zip(past, (key, value)))
    total = rewriter.dims(key)[2]
    scores = rewriter.plus(_scores(node, rewriter, query, key), bias)
    if mask is not None:
        penalty = rewriter.number(attribute(node, "mask_filter_value", -10000.0), query)
        kept, zero = _unmasked(rewriter, mask, batch, total), rewriter.number(0, query)
        scores = rewriter.plus(scores, rewriter.add("Where", kept, zero, penalty))
    visible = None
    if attribute(node, "unidirectional"):
        rows = rewriter.plus(rewriter.arange(length), rewriter.builder.scalar(seen))
        if total != seen + length:  # onnxruntime never masks the last query
            op = Ops(rewriter)
            rows = op.Where(op.Less(rows, seen + length - 1), rows, total)
        visible = rewriter.add("LessOrEqual", rewriter.arange(total), rewriter.unsqueeze(rows, 1))
    return [_weigh(rewriter, scores, visible, value), key, value]


@lowering(
    models=f"{_ATTRIBUTES} qkv_hidden_sizes rotary_embedding_dim",
    only={"do_rotary": 0, "past_present_share_buffer": 0},
)
def attention(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, weights, bias, mask, past, attention_bias = operands(node, 6)
    projected = rewriter.plus(rewriter.add("MatMul", x, weights), bias)
    return _attend_to_itself(node, rewriter, projected, mask, past, attention_bias)


def _attend_to_itself(
    node: ir.Node,
    rewriter: Rewriter,
    packed: ir.Value,
    mask: ir.Value | None,
    past: ir.Value | None,
    attention_bias: ir.Value | None,
) -> Outputs:
    _check_mask(rewriter, mask, packed)
    widths = attribute(node, "qkv_hidden_sizes") or [_width(rewriter, packed) // 3] * 3
    projected = _cut(rewriter, packed, widths)
    heads = [_split_heads(rewriter, part, attribute(node, "num_heads")) for part in projected]
    caches = [rewriter.add("Gather", past, rewriter.constant(i)) for i in (0, 1) if past]
    output, *present = _attend(node, rewriter, heads, caches, mask, attention_bias)
    if len(node.outputs) == 1:
        return [output]
    stacked = (rewriter.unsqueeze(cache, 0) for cache in filter(None, present))
    return [output, rewriter.add("Concat", *stacked, axis=0)]


@lowering(models=_ATTRIBUTES, only={"do_rotary": 0, "past_present_share_buffer": 0})
def quantized_attention(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, weights, bias, x_scale, scale, mask, x_zero, zero, past = operands(node, 9)
    projected = scaled_product(rewriter, [x, weights, x_scale, scale, x_zero, zero, bias])
    return _attend_to_itself(node, rewriter, projected, mask, past, None)


@lowering(models=_ATTRIBUTES)
def multi_head_attention(node: ir.Node, rewriter: Rewriter) -> Outputs:
    *parts, bias, mask, attention_bias, past_key, past_value = operands(node, 8)
    ranks = [part and rewriter.rank(part) for part in parts]
    if ranks not in ([3, 3, 3], [3, 4, 4]):
        raise CannotRewrite("packed queries, keys and values are not covered")
    _check_mask(rewriter, mask, parts[0])
    widths = [_width(rewriter, part) for part, rank in zip(parts, ranks) if rank == 3]
    # Keys and values that come split into heads have their bias already.
    biases = _cut(rewriter, bias, widths) if bias else [None] * len(widths)
    for index, part_bias in enumerate(biases):
        biased = rewriter.plus(parts[index], part_bias)
        parts[index] = _split_heads(rewriter, biased, attribute(node, "num_heads"))
    past = [past_key, past_value] if past_key else []
    return _attend(node, rewriter, parts, past, mask, attention_bias)


def _rotate(
    rewriter: Rewriter, x: ir.Value, tables: Sequence[ir.Value], at: ir.Value, interleaved: bool
) -> ir.Value:
    """Turns pairs of the first channels by the angles of the positions `at`, [batch, length]."""
    add, half, size = rewriter.add, _width(rewriter, tables[0]), _width(rewriter, x)
    cos, sin = (rewriter.unsqueeze(add("Gather", table, at), 1) for table in tables)
    channels = list(range(2 * half))
    pairs = (channels[::2], channels[1::2]) if interleaved else (channels[:half], channels[half:])
    real, imaginary = (add("Gather", x, rewriter.constant(part), axis=3) for part in pairs)
    turned = [
        add("Sub", add("Mul", real, cos), add("Mul", imaginary, sin)),
        add("Add", add("Mul", imaginary, cos), add("Mul", real, sin)),
    ]
    if size > 2 * half:
        turned.append(rewriter.slice(x, 3, 2 * half, size))
    result = add("Concat", *turned, axis=3)
    if not interleaved:
        return result
    order = [*pairs[0], *pairs[1], *range(2 * half, size)]
    inverse = rewriter.constant(sorted(range(size), key=order.__getitem__))
    return add("Gather", result, inverse, axis=3)


@lowering(
    models="interleaved num_heads rotary_embedding_dim",
    only={"is_packed_batching": 0, "scale": 1.0},
)
def rotary_embedding(node: ir.Node, rewriter: Rewriter) -> Outputs:
    x, positions, *tables = operands(node, 4)
    is_merged, half = rewriter.rank(x) == 3, _width(rewriter, tables[0])
    width, is_offset = _width(rewriter, x), rewriter.rank(positions) < 2
    turned = attribute(node, "rotary_embedding_dim") or 2 * half
    if turned < 2 * half:
        tables = [rewriter.slice(table, 1, 0, turned // 2) for table in tables]
    if is_merged:
        x = _split_heads(rewriter, x, attribute(node, "num_heads") or width // (2 * half))
    if is_offset:
        steps = rewriter.unsqueeze(rewriter.arange(rewriter.dims(x)[2]), 0)
        positions = rewriter.plus(steps, positions)
    result = _rotate(rewriter, x, tables, positions, attribute(node, "interleaved"))
    return [_merge_heads(rewriter, result) if is_merged else result]


def _write_cache(
    rewriter: Rewriter, past: ir.Value, new: ir.Value, seen: ir.Value, total: Dim
) -> ir.Value:
    """Each row's first `seen` entries of the past, then the new ones, then zeros."""
    add, scalar = rewriter.add, rewriter.builder.scalar
    batch, heads, length, size = rewriter.dims(new)
    room = rewriter.dims(past)[2]
    blank = rewriter.builder.expand(rewriter.number(0, new), [batch, heads, 1, size])
    columns = rewriter.arange(total)
    in_new = add("Min", add("Sub", columns, seen), scalar(length))
    source = add("Where", add("Less", columns, seen), columns, add("Add", in_new, scalar(room)))
    indices = rewriter.builder.expand(rewriter.unsqueeze(source, 1, 3), [batch, heads, total, size])
    return add("GatherElements", add("Concat", past, new, blank, axis=2), indices, axis=2)


@lowering(
    models="num_heads kv_num_heads scale softcap local_window_size smooth_softmax"
    " do_rotary rotary_interleaved"
    # These are for the weights of a normalisation, which are inputs that are declined.
    " qk_norm_epsilon q_norm_epsilon k_norm_epsilon",
    only={
        "causal": 1,
        "qk_output": 0,
        "sliding_window_cache": 0,
        "kv_cache_bit_width": 0,
        "k_quant_type": "NONE",
        "v_quant_type": "NONE",
    },
)
def group_query_attention(node: ir.Node, rewriter: Rewriter) -> Outputs:
    *parts, past_key, past_value, last, longest, cos, sin, positions, bias = operands(node, 11)
    if past_key is None or attribute(node, "smooth_softmax", 0) > 0:
        raise CannotRewrite("only attention with a cache and a plain softmax is covered")
    op, builder = Ops(rewriter), rewriter.builder
    heads, shared = attribute(node, "num_heads"), attribute(node, "kv_num_heads")
    counts, (batch, length, _) = (heads, shared, shared), rewriter.dims(parts[0])
    if parts[1] is None:
        size = _width(rewriter, parts[0]) // sum(counts)
        parts = _cut(rewriter, parts[0], [count * size for count in counts])
    query, key, value = (_split_heads(rewriter, *pair) for pair in zip(parts, counts))

    ends = builder.reshape(rewriter.cast(last, _INT64), [batch, 1])
    needed = builder.reshape(rewriter.cast(longest, _INT64), [])
    seen = op.Max(op.Sub(ends, length - 1), 0)
    rows = op.Add(seen, rewriter.arange(length))
    if attribute(node, "do_rotary"):
        at = rows if positions is None else _given_positions(rewriter, positions, rows, needed)
        turn = ([cos, sin], at, attribute(node, "rotary_interleaved"))
        query, key = _rotate(rewriter, query, *turn), _rotate(rewriter, key, *turn)
    total = dims.maximum(rewriter.dim_of(needed), rewriter.dims(past_key)[2])
    present = [
        _write_cache(rewriter, past, new, seen, total)
        for past, new in ((past_key, key), (past_value, value))
    ]

    group_of_head = [head // (heads // shared) for head in range(heads)]
    key, value = (op.Gather(cache, group_of_head, axis=1) for cache in present)
    scores = _scores(node, rewriter, query, key)
    if cap := attribute(node, "softcap"):
        scores = op.Mul(op.Tanh(op.Div(scores, cap)), cap)
    if bias is not None:  # it ends with the last key, and a shared buffer goes on
        columns = op.Min(rewriter.arange(total), rewriter.dims(bias)[3] - 1)
        scores = op.Add(scores, op.Gather(bias, columns, axis=3))
    return [_weigh_causally(node, rewriter, scores, value, rows, ends), *present]


def _given_positions(
    rewriter: Rewriter, positions: ir.Value, rows: ir.Value, needed: ir.Value
) -> ir.Value:
    """In a first prompt, onnxruntime counts on from the very first of the positions."""
    op, (batch, length) = Ops(rewriter), rewriter.dims(rows)
    counted = op.Add(rows, rewriter.slice_axes(positions, [0, 1], [0, 0], [1, 1]))
    own = rewriter.slice_axes(positions, [0, 1], [0, 0], [batch, length])
    return op.Where(op.Equal(needed, length), counted, own)


def _weigh_causally(
    node: ir.Node,
    rewriter: Rewriter,
    scores: ir.Value,
    value: ir.Value,
    rows: ir.Value,
    ends: ir.Value,
) -> ir.Value:
    """`rows` is each query's place among the keys, and `ends` that of each row's last key."""
    op, columns = Ops(rewriter), rewriter.arange(rewriter.dims(value)[2])
    visible = op.LessOrEqual(columns, rewriter.unsqueeze(op.Min(rows, ends), 1, 3))
    if (window := attribute(node, "local_window_size", -1)) < 0:
        return _weigh(rewriter, scores, visible, value)
    distances = op.Sub(rewriter.unsqueeze(rows, 1, 3), columns)
    output = _weigh(rewriter, scores, op.And(visible, op.Less(distances, window)), value)
    # Far enough into a prompt's padding, the window holds no key and the output is zero.
    has_keys = rewriter.unsqueeze(op.Less(op.Sub(rows, ends), window), 2)
    return op.Where(has_keys, output, 0)
