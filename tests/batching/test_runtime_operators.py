"""onnxruntime's own operators, and standard ones of which ONNX's cases leave a form out."""

import numpy as np
import pytest

from tests.batching.support import assert_rows, batched, row_loops
from tests.support import noise, parse

MS = "com.microsoft."
SCALE, ZERO = np.float32(0.05), np.uint8(128)


def integers(*shape, high=256, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, high, shape).astype(dtype)


def quantised(call):
    return f"q = QuantizeLinear(x, s, z) r = {call} y = DequantizeLinear(r, s, z)"


TOKENS, IMAGE = "float[1,4,8] x", "float[1,2,4,4] x"
CONSTANTS = {
    "s": SCALE,
    "z": ZERO,
    "v": noise(8),
    "w": noise(8, 8),
    "qkv": noise(8, 24),
    "qkv_bias": noise(24),
    "table": noise(1, 4, 8),
    "kernel": noise(2, 2, 3, 3),
    "qw": integers(8, 8),
    "qtable": integers(1, 4, 8),
    "packed": integers(8, 1, 8),
    "angles": noise(8, 2),
    "positions": np.arange(4)[None],
    "flat": np.array([4, 8]),
    "lengths": np.array([3], np.int32),
    "total": np.int32(4),
    "boxes": np.array([[0, 0, 2, 3], [1, 1, 3, 3]], np.float32),
    "zeros": np.zeros(2, np.int64),
    "up": noise(2, 8, 8),
    "router": noise(8, 2),
}
CASES = {
    "BiasGelu": (TOKENS, f"y = {MS}BiasGelu(x, v)"),
    "FastGelu": (TOKENS, f"y = {MS}FastGelu(x, v)"),
    "QuickGelu": (TOKENS, f"y = {MS}QuickGelu(x)"),
    "SkipLayerNormalization": (TOKENS, f"y = {MS}SkipLayerNormalization(x, table, v, v)"),
    "SkipSimplified": (TOKENS, f"n = Neg(x) y = {MS}SkipSimplifiedLayerNormalization(table, n, v)"),
    "FusedMatMul": (TOKENS, f"y = {MS}FusedMatMul <transB = 1, alpha = 0.5> (x, x)"),
    "FusedMatMul-transA": (TOKENS, f"y = {MS}FusedMatMul <transA = 1> (x, table)"),
    "FusedMatMul-vector": (
        "float[1,8] x",
        f"a = Squeeze(x, first) y = {MS}FusedMatMul <transA = 1> (a, w)",
    ),
    "SkipLayerNormalization-rank-2": (
        "float[1,8] x",
        f"skip = Unsqueeze(v, first) y = {MS}SkipLayerNormalization(x, skip, v, v)",
    ),
    "QLinearSoftmax-default-axis": (
        IMAGE,
        quantised(f"Squeeze(q, first) p = {MS}QLinearSoftmax <opset = 11> (r, s, z, s, z)").replace(
            "DequantizeLinear(r", "DequantizeLinear(p"
        ),
    ),
    "FusedGemm": (
        TOKENS,
        f'f = Reshape(x, flat) y = {MS}FusedGemm <activation = "Relu"> (f, w, v)',
    ),
    "FusedConv": (IMAGE, f'y = {MS}FusedConv <activation = "Relu"> (x, kernel)'),
    "Attention": (TOKENS, f"y = {MS}Attention <num_heads = 2> (x, qkv, qkv_bias, lengths)"),
    "Attention-past": (
        f"{TOKENS}, float[2,1,2,3,4] past",
        f'o, y = {MS}Attention <num_heads = 2> (x, qkv, qkv_bias, "", past)',
    ),
    "MultiHeadAttention": (TOKENS, f"y = {MS}MultiHeadAttention <num_heads = 2> (table, x, x)"),
    "GroupQueryAttention": (
        "float[1,4,16] x",
        f"""y, k, u = {MS}GroupQueryAttention <num_heads = 2, kv_num_heads = 2>
            (x, x, x, "", "", lengths, total)""",
    ),
    "RotaryEmbedding": (TOKENS, f"y = {MS}RotaryEmbedding(x, positions, angles, angles)"),
    "EmbedLayerNormalization": (
        "float[1,4] x",
        f"""a = Abs(x) ids = Cast <to = 6> (a)
        y, m = {MS}EmbedLayerNormalization(ids, "", w, w, "", v, v)""",
    ),
    "MoE": (
        TOKENS,
        f"""f = Reshape(x, flat) p = MatMul(f, router)
        y = {MS}MoE <k = 1, activation_type = "relu"> (x, p, up, "", up)""",
    ),
    "MatMulNBits": (TOKENS, f"y = {MS}MatMulNBits <K = 8, N = 8, block_size = 16> (x, packed, v)"),
    "MatMulIntegerToFloat": (
        TOKENS,
        f"q = QuantizeLinear(x, s, z) y = {MS}MatMulIntegerToFloat(q, qw, s, s, z, z)",
    ),
    "QLinearAdd": (TOKENS, quantised(f"{MS}QLinearAdd(qtable, s, z, q, s, z, s, z)")),
    "QLinearMul": (TOKENS, quantised(f"{MS}QLinearMul(q, s, z, q, s, z, s, z)")),
    "QLinearSigmoid": (TOKENS, quantised(f"{MS}QLinearSigmoid(q, s, z, s, z)")),
    "QLinearSoftmax": (
        TOKENS,
        quantised(f"{MS}QLinearSoftmax <axis = 0, opset = 11> (q, s, z, s, z)"),
    ),
    "QLinearConcat": (
        TOKENS,
        quantised(f"{MS}QLinearConcat <axis = 1> (s, z, qtable, s, z, q, s, z)"),
    ),
    "QLinearGlobalAveragePool": (IMAGE, quantised(f"{MS}QLinearGlobalAveragePool(q, s, z, s, z)")),
    "QGemm": ("float[1,8] x", quantised(f'{MS}QGemm(q, s, z, qw, s, z, "", s, z)')),
    "MaxUnpool": (
        IMAGE,
        """p, i = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (p, i)""",
    ),
    "RoiAlign": (IMAGE, "y = RoiAlign <output_height = 2, output_width = 2> (x, boxes, zeros)"),
    "Conv-own-bias": (
        f"{IMAGE}, float[1,2] b",
        "c = ReduceSum <keepdims = 0> (b, first) y = Conv(x, kernel, c)",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_batched_without_a_loop(name):
    inputs, body = CASES[name]
    model = parse(
        f"g ({inputs}) => (float[1,?] rows) {{ {body} rows = Reshape(y, row) }}",
        **CONSTANTS,
        first=[0],
        row=[1, -1],
    )
    axes = {value.name: {list(value.shape).index(1): "batch"} for value in model.graph.inputs}
    result = batched(model, dynamic_axes=axes)
    assert row_loops(result) == []
    assert_rows(result, model)


def test_each_row_of_a_first_prompt_starts_at_its_own_position():
    text = f"""g (float[1,4,16] x, int64[1,4] at) => (float[1,1,4,16] k) {{
        y, k, u = {MS}GroupQueryAttention <num_heads = 1, kv_num_heads = 1, do_rotary = 1>
            (x, x, x, "", "", lengths, total, w, w, at) }}"""
    model = parse(text, **CONSTANTS)
    assert_rows(batched(model), model, at=np.arange(3)[:, None] + np.arange(4))
