"""Each decomposition against onnxruntime's own kernel, or against numpy where it has none."""

import math

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.ir_utils.diagnostics import Severity
from tests.support import noise, op_types, parse, run
from tests.targets.helpers import (
    apply,
    assert_right_in_iree,
    findings,
    legalized,
    needs_iree,
    rewritten,
)

PASS = "iree-decompose-fused"
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "bias": noise(8, seed=1),
    "gamma": noise(8, seed=2),
    "beta": noise(8, seed=3),
    "w": noise(8, 8, seed=4),
    "qkv": noise(8, 24, seed=5) / 3,
    "qkv_bias": noise(24, seed=6),
    "cos": np.cos(noise(16, 2, seed=7)),
    "sin": np.sin(noise(16, 2, seed=7)),
    "cos1": np.cos(noise(16, 1, seed=7)),
    "sin1": np.sin(noise(16, 1, seed=7)),
    "levels": RANDOM.integers(-50, 50, (8, 8)).astype(np.int8),
    "step": np.float32(0.02),
    "steps": np.abs(noise(8, seed=8)) / 50,
    "level0": np.int8(3),
    "offset": np.array([3]),
}


def graph(inputs, outputs, body, opset=18, **constants):
    """Only the constants that the body names are added."""
    words = set(body.translate(str.maketrans("(),", "   ")).split())
    used = {name: array for name, array in WEIGHTS.items() if name in words}
    body = body.replace("ms.", "com.microsoft.")
    return parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset, **used, **constants)


def decomposed(model, *all_feeds):
    result = rewritten(model, PASS, *all_feeds)
    assert all(not node.domain and "Simplified" not in node.op_type for node in result.graph)
    return result


SEQUENCE_OPERATORS = [
    "y = ms.Gelu(x)",
    "y = ms.BiasGelu(x, bias)",
    "y = ms.FastGelu(x)",
    "y = ms.FastGelu(x, bias)",
    "y = ms.QuickGelu(x)",
    "y = ms.QuickGelu<alpha=1.0>(x)",
    "y = ms.FusedMatMul<transB=1, alpha=0.5>(x, x)",
    "y = ms.FusedMatMul<transA=1>(x, x)",
    "y = ms.FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(x, x)",
    "y = ms.TransposeMatMul<transB=1>(x, w)",
    "y = SimplifiedLayerNormalization<epsilon=0.1>(x, gamma)",
    "y = ms.SkipLayerNormalization<epsilon=0.1>(x, x, gamma, beta, bias)",
    "n, , , t = ms.SkipLayerNormalization(x, x, gamma) y = Add(n, t)",
    "n, , , t = ms.SkipSimplifiedLayerNormalization(x, x, gamma, bias) y = Add(n, t)",
    "y = ms.Attention<num_heads=2>(x, qkv, qkv_bias)",
    "y = ms.Attention<num_heads=2, unidirectional=1, scale=0.3>(x, qkv, qkv_bias)",
    "y = ms.Attention<num_heads=2, qkv_hidden_sizes=[6, 6, 12]>(x, qkv, qkv_bias)",
    "y = ms.MultiHeadAttention<num_heads=2>(x, x, x, qkv_bias)",
    "y = ms.MultiHeadAttention<num_heads=4, unidirectional=1>(x, x, x)",
    "y = ms.RotaryEmbedding(x, offset, cos, sin)",
    "y = ms.RotaryEmbedding<interleaved=1>(x, offset, cos, sin)",
    "y = ms.RotaryEmbedding<num_heads=2, rotary_embedding_dim=2>(x, offset, cos1, sin1)",
    "y = ms.DynamicQuantizeMatMul(x, levels, step, level0, bias)",
    "q, s, z = DynamicQuantizeLinear(x) y = ms.MatMulIntegerToFloat(q, levels, s, steps, z)",
]


def sequence_model(body, opset=18):
    return graph("float[batch, seq, 8] x", "float[?, ?, ?] y", body, opset)


@pytest.mark.parametrize("opset", [17, 18])
@pytest.mark.parametrize("body", SEQUENCE_OPERATORS)
def test_keeps_the_results(body, opset):
    decomposed(sequence_model(body, opset), {"x": noise(3, 5, 8)}, {"x": noise(1, 1, 8)})


@pytest.mark.parametrize("body", SEQUENCE_OPERATORS)
def test_takes_an_empty_batch(body):
    # Several of onnxruntime's kernels refuse one, so the shape comes from a run with a batch of 7.
    model = sequence_model(body)
    expected = tuple(0 if size == 7 else size for size in run(model, x=noise(7, 5, 8))[0].shape)
    assert run(decomposed(model), x=noise(0, 5, 8))[0].shape == expected


def test_half_precision_squares_do_not_overflow():
    model = graph(
        "float16[batch, 8] x, float16[8] g",
        "float16[?, 8] y",
        "y = SimplifiedLayerNormalization(x, g)",
    )
    feeds = {"x": np.full((2, 8), 1000, np.float16), "g": np.ones(8, np.float16)}
    result = decomposed(model)
    # onnxruntime would hide the overflow, since it computes float16 in float32.
    (widening,) = result.graph.inputs[0].consumers()
    assert (widening.op_type, widening.attributes.get_int("to")) == ("Cast", ir.DataType.FLOAT)
    np.testing.assert_allclose(run(result, **feeds)[0], 1, rtol=1e-2)


@pytest.mark.parametrize(
    "attributes",
    [
        'activation="Relu"',
        'activation="LeakyRelu", activation_params=[0.3]',
        'activation="Clip", activation_params=[-0.5, 0.7]',
        'activation="HardSigmoid", activation_params=[0.3, 0.4]',
    ],
)
@pytest.mark.parametrize("more", ["", ", bias", ", bias, x"])
def test_fused_conv(attributes, more):
    body = f"y = ms.FusedConv<{attributes}, pads=[1, 1, 1, 1]>(x, k{more})"
    model = graph("float[n, 8, h, w] x", "float[?, 8, ?, ?] y", body, k=noise(8, 8, 3, 3) / 8)
    decomposed(model, {"x": noise(2, 8, 4, 5)}, {"x": noise(0, 8, 4, 5)})


def test_fused_gemm():
    body = 'y = ms.FusedGemm<activation="LeakyRelu", activation_alpha=0.3, transB=1>(x, w, bias)'
    model = graph("float[n, 8] x", "float[?, 8] y", body)
    decomposed(model, {"x": noise(3, 8)}, {"x": noise(0, 8)})


def _gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def _softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def _tanh_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        ("y = ms.BiasAdd(x, bias, x)", lambda x, b: 2 * x + b),
        ("y = ms.BiasSplitGelu(x, bias)", lambda x, b: (x + b)[..., :4] * _gelu((x + b)[..., 4:])),
        ("y = ms.GemmFastGelu(x, w, bias)", lambda x, b: _tanh_gelu(x @ WEIGHTS["w"] + b)),
        (
            "y = ms.BiasSoftmax<axis=2, is_inner_broadcast=0>(x, bias)",
            lambda x, b: _softmax(x + b, 2),
        ),
        (
            "y = ms.BiasSoftmax<axis=1, is_inner_broadcast=1>(x, x)",
            lambda x, b: _softmax(2 * x, (1, 2)),
        ),
    ],
)
def test_operators_without_a_cpu_kernel(body, formula):
    x = noise(3, 5, 8)
    (actual,) = run(decomposed(sequence_model(body)), x=x)
    np.testing.assert_allclose(actual, formula(x, WEIGHTS["bias"]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("declared", "mask"),
    [
        ("batch", [5, 2]),
        ("batch, seq", [[1, 1, 1, 1, 0], [0, 1, 1, 0, 0]]),
        ("batch, seq, seq", np.tril(np.ones((2, 5, 5)))),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        "Attention<num_heads=2>(x, qkv, qkv_bias, m)",
        "MultiHeadAttention<num_heads=2>(x, x, x, , m)",
    ],
)
def test_attention_masks(declared, mask, call):
    model = graph(
        f"float[batch, seq, 8] x, int32[{declared}] m", "float[?,?,8] y", f"y = ms.{call}"
    )
    decomposed(model, {"x": noise(2, 5, 8), "m": np.array(mask, np.int32)})


def test_attention_mask_of_ends_and_starts():
    body = "y = ms.Attention<num_heads=2>(x, qkv, qkv_bias, m)"
    model = graph("float[2, seq, 8] x, int32[4] m", "float[2, ?, 8] y", body)
    decomposed(model, {"x": noise(2, 5, 8), "m": np.array([5, 4, 0, 2], np.int32)})


@pytest.mark.parametrize("past", [0, 3])
def test_attention_with_a_past(past):
    model = graph(
        "float[batch, seq, 8] x, float[2, batch, 2, past, 4] p",
        "float[?, ?, 8] y, float[2, ?, 2, ?, 4] present",
        "y, present = ms.Attention<num_heads=2, unidirectional=1>(x, qkv, qkv_bias, , p)",
    )
    decomposed(model, {"x": noise(3, 2, 8), "p": noise(2, 3, 2, past, 4)})


def test_attention_with_a_bias():
    body = "y = ms.Attention<num_heads=2>(x, qkv, qkv_bias, , , b)"
    model = graph("float[batch, seq, 8] x, float[1, 2, seq, seq] b", "float[?, ?, 8] y", body)
    decomposed(model, {"x": noise(3, 5, 8), "b": noise(1, 2, 5, 5)})


@pytest.mark.parametrize("length", [1, 2])
def test_multi_head_attention_with_a_past(length):
    model = graph(
        "float[batch, seq, 8] x, float[batch, 2, past, 4] k, float[batch, 2, past, 4] v",
        "float[?, ?, 8] y, float[?, 2, ?, 4] k2, float[?, 2, ?, 4] v2",
        "y, k2, v2 = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x, , , , k, v)",
    )
    decomposed(
        model, {"x": noise(3, length, 8), "k": noise(3, 2, 4, 4), "v": noise(3, 2, 4, 4, seed=1)}
    )


def test_cross_attention_over_split_keys():
    model = graph(
        "float[batch, seq, 8] x, float[batch, 2, source, 4] k",
        "float[?, ?, 8] y",
        "y = ms.MultiHeadAttention<num_heads=2>(x, k, k, qkv_bias)",
    )
    decomposed(model, {"x": noise(3, 2, 8), "k": noise(3, 2, 5, 4)})


def group_query_model(attributes, declared="", more=""):
    return graph(
        "float[batch, seq, 128] x, float[batch, 2, past, 16] k, float[batch, 2, past, 16] v,"
        f" int32[batch] last, int32 total{declared}",
        "float[?, ?, 64] y, float[?, 2, ?, 16] k2, float[?, 2, ?, 16] v2",
        f"y, k2, v2 = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2{attributes}>"
        f"(x, , , k, v, last, total, c, s{more})",
        c=np.cos(noise(16, 8)),
        s=np.sin(noise(16, 8)),
    )


def group_query_feeds(length, past, lengths):
    batch = len(lengths)
    return {
        "x": noise(batch, length, 128),
        "k": noise(batch, 2, past, 16, seed=1),
        "v": noise(batch, 2, past, 16, seed=2),
        "last": np.array(lengths, np.int32) - 1,
        "total": np.array(max(lengths), np.int32),
    }


each_step = pytest.mark.parametrize(
    "step",
    [(4, 0, [4, 4]), (4, 0, [4, 2]), (1, 5, [6, 6]), (1, 5, [6, 3]), (3, 2, [5]), (1, 9, [4])],
    ids=["prompt", "padded prompt", "token", "uneven token", "later prompt", "roomy cache"],
)


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        ", do_rotary=1",
        ", do_rotary=1, rotary_interleaved=1",
        ", local_window_size=2",
        ", softcap=0.7",
    ],
)
@each_step
def test_group_query_attention(attributes, step):
    decomposed(group_query_model(attributes), group_query_feeds(*step))


@each_step
def test_group_query_attention_with_positions(step):
    model = group_query_model(", do_rotary=1", ", int64[batch, seq] at", ", at")
    positions = RANDOM.integers(0, 8, (len(step[2]), step[0]))
    decomposed(model, group_query_feeds(*step) | {"at": positions})


@each_step
@pytest.mark.parametrize("attributes", ["", ", softcap=0.7"])
def test_group_query_attention_with_a_bias(step, attributes):
    model = group_query_model(attributes, ", float[batch, 1, seq, keys] b", ", , b")
    length, _, lengths = step
    decomposed(
        model, group_query_feeds(*step) | {"b": noise(len(lengths), 1, length, max(lengths))}
    )


def test_causal_attention_with_other_keys_than_queries():
    body = "y = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(x, k, k)"
    model = graph("float[2, seq, 8] x, float[2, keys, 8] k", "float[2, ?, 8] y", body)
    lengths = ((3, 3), (3, 5), (1, 5), (5, 3))
    decomposed(model, *({"x": noise(2, n, 8), "k": noise(2, m, 8, seed=1)} for n, m in lengths))


def test_quantized_attention():
    body = """q, s, z = DynamicQuantizeLinear(x)
        y = ms.QAttention<num_heads=2>(q, packed, qkv_bias, s, step, m, z, level0)"""
    packed = RANDOM.integers(-20, 20, (8, 24)).astype(np.int8)
    model = graph("float[2, seq, 8] x, int32[2] m", "float[2, ?, 8] y", body, packed=packed)
    decomposed(model, {"x": noise(2, 5, 8), "m": np.array([5, 2], np.int32)})


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = ms.QuickGelu<beta=2.0>(x)", "beta=2.0"),
        ("y = ms.FastGelu(x, bias, bias)", "input 2"),
        ("z, y = ms.SkipLayerNormalization(x, x, gamma)", "output 1"),
    ],
)
def test_declines_what_it_does_not_model(body, reason):
    model = sequence_model(body)
    result = apply(model, "iree")
    assert op_types(result.model) == op_types(model)
    assert any(reason in found.message for found in result.diagnostics)


def test_embed_layer_normalization():
    model = graph(
        "int32[batch, seq] ids, int32[batch, seq] m",
        "float[?, ?, 8] y, int32[?] lengths",
        "y, lengths = ms.EmbedLayerNormalization(ids, m, w, p, s, gamma, beta, m)",
        p=noise(16, 8, seed=1),
        s=noise(2, 8, seed=2),
    )
    mask = np.array([[1, 1, 1], [1, 1, 0]], np.int32)
    decomposed(model, {"ids": np.array([[1, 7, 2], [0, 3, 3]], np.int32), "m": mask})


@pytest.mark.parametrize(("bits", "zeros"), [(4, ""), (4, ", z"), (8, ", z")])
def test_matmul_n_bits(bits, zeros):
    constants = {
        "b": RANDOM.integers(0, 256, (6, 3, 2 * bits)).astype(np.uint8),
        "s": noise(18) / 2**bits,
        **({"z": RANDOM.integers(0, 256, 6 * -(-3 * bits // 8)).astype(np.uint8)} if zeros else {}),
    }
    body = f"y = ms.MatMulNBits<K=40, N=6, bits={bits}, block_size=16>(x, b, s{zeros})"
    model = graph("float[batch, 40] x", "float[?, 6] y", body, **constants)
    decomposed(model, {"x": noise(3, 40)}, {"x": noise(0, 40)})


def test_the_repair_allows_for_onnxruntimes_own_rounding_in_matmul_n_bits():
    weights = {"b": RANDOM.integers(0, 256, (64, 8, 16)).astype(np.uint8), "s": noise(512) / 16}
    body = "y = ms.MatMulNBits<K=256, N=64, block_size=32, accuracy_level=4>(x, b, s)"
    model = graph("float[batch, 256] x", "float[?, 64] y", body, **weights)
    checks = onnx_mend.repair(model, target="iree").checks
    assert ("equals-original", "passed") in [(check.name, check.status) for check in checks]


def test_a_form_that_is_not_covered_is_named_with_its_reason():
    model = sequence_model("y = ms.Attention<num_heads=2, do_rotary=1>(x, qkv, qkv_bias)")
    result = apply(model, "iree")
    assert findings(result, Severity.ERROR) == [("iree-rejected", "Attention_y")]
    assert "do_rotary=1" in str(result.diagnostics[-1])


@needs_iree
def test_in_iree():
    model = graph(
        "float[batch, seq, 8] x, int32[batch] m",
        "float[?, ?, ?] y",
        """a = ms.Attention<num_heads=2, unidirectional=1>(x, qkv, qkv_bias, m)
        b = ms.SkipLayerNormalization(a, x, gamma, beta)
        c = ms.BiasGelu(b, bias)
        d = SimplifiedLayerNormalization(c, gamma)
        y = ms.FusedMatMul<transB=1, alpha=0.5>(d, x)""",
    )
    feeds = [{"x": noise(len(m), 5, 8), "m": np.array(m, np.int32)} for m in ([5], [5, 2, 4])]
    assert_right_in_iree(legalized(model), model, *feeds)


@needs_iree
def test_group_query_attention_in_iree():
    model = group_query_model(", do_rotary=1")
    steps = [(4, 0, [4, 4]), (1, 5, [6, 3]), (3, 2, [5])]
    assert_right_in_iree(legalized(model), model, *(group_query_feeds(*step) for step in steps))
