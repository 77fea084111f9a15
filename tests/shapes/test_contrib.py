"""Rules for onnxruntime's operators: against its CPU kernels, or else against their schemas."""

import numpy as np
import onnx_ir as ir
import pytest

from onnx_mend.ir_utils.shapes import contrib
from tests.shapes.support import analyse, check_against_runtime, fact_of, graph, shape_of

SIZES = {"B": 2, "S": 3, "P": 5, "K": 7, "T": 8, "H": 6, "W": 9}
X = "float[B,S,8] x"
IMAGE = "uint8[B,4,H,W] x"
PASTS = "float[B,2,P,4] pk, float[B,2,P,4] pv"
CONSTANTS = {
    "v": np.ones(8),
    "s": 0.5,
    "z": np.uint8(0),
    "one": np.int32([1]),
    "w24": np.ones((8, 24)),
    "b24": np.ones(24),
    "table": np.ones((16, 8)),
    "q8": np.ones((8, 6), np.uint8),
}

# operator, inputs, call, the shape of each output
WITH_KERNEL = [
    ("Attention", f"{X}, int32[B,S] m", "<num_heads=2>(x, w24, b24, m)", ["B, S, 8"]),
    (
        "Attention",
        "float[B,S,16] x, float[16,24] w, float[2,B,2,P,4] p",
        '<num_heads=2, unidirectional=1>(x, w, b24, "", p)',
        ["B, S, 8", "2, B, 2, P + S, 4"],
    ),
    ("Attention", X, "<num_heads=2, qkv_hidden_sizes=[6,6,12]>(x, w24, b24)", ["B, S, 12"]),
    (
        "QAttention",
        "uint8[B,S,8] x, uint8[8,24] w",
        "<num_heads=2>(x, w, b24, s, s)",
        ["B, S, 8"],
    ),
    (
        "MultiHeadAttention",
        f"{X}, float[B,K,8] k, float[B,K,12] u",
        "<num_heads=2>(x, k, u)",
        ["B, S, 12", "B, 2, K, 4", "B, 2, K, 6"],
    ),
    (
        "MultiHeadAttention",
        f"{X}, float[B,K,8] k, {PASTS}",
        '<num_heads=2>(x, k, k, "", "", "", pk, pv)',
        ["B, S, 8", "B, 2, K + P, 4", "B, 2, K + P, 4", "B, 2, S, K + P"],
    ),
    (
        "MultiHeadAttention",
        f"{X}, {PASTS}",
        "<num_heads=2>(x, pk, pv)",
        ["B, S, 8", *["B, 2, P, 4"] * 2],
    ),
    (
        "MultiHeadAttention",
        f"float[B,1,8] x, {PASTS}, int32[B,1,P] beams",
        '<num_heads=2>(x, x, x, "", "", "", pk, pv, one, beams)',
        ["B, 1, 8", "B, 2, P, 4", "B, 2, P, 4"],
    ),
    (
        "DecoderMaskedMultiHeadAttention",
        f"float[B,1,8] x, {PASTS}",
        '<num_heads=2, past_present_share_buffer=1>(x, x, x, "", "", pk, pv, one)',
        ["B, 1, 8", "B, 2, P, 4", "B, 2, P, 4"],
    ),
    (
        "DecoderMaskedMultiHeadAttention",
        f"float[B,1,8] x, {PASTS}",
        "<num_heads=2>(x, pk, pv)",
        ["B, 1, 8"],
    ),
    ("RotaryEmbedding", f"{X}, int64[B,S] at, float[16,2] c", "(x, at, c, c)", ["B, S, 8"]),
    *((name, X, "(x)", ["B, S, 8"]) for name in ("Gelu", "QuickGelu", "FastGelu", "Trilu")),
    *((name, X, "(x, v)", ["B, S, 8"]) for name in ("BiasGelu", "FastGelu")),
    ("Inverse", "float[B,1,1] x", "(x)", ["B, 1, 1"]),
    ("GridSample", "float[B,3,H,W] x, float[B,S,K,2] at", "(x, at)", ["B, 3, S, K"]),
    *(
        (name, X, "(x, x, v)", ["B, S, 8", "B, S, 1", "B, S, 1", "B, S, 8"])
        for name in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
    ),
    (
        "EmbedLayerNormalization",
        "int32[B,S] x",
        '(x, "", table, table, "", v, v, x)',
        ["B, S, 8", "B", "B, S, 8"],
    ),
    *((name, X, "<transB=1>(x, x)", ["B, S, S"]) for name in ("FusedMatMul", "TransposeMatMul")),
    ("FusedMatMul", f"{X}, float[S,B,6] r", "<transBatchA=1, transA=1>(x, r)", ["S, 8, 6"]),
    ("FusedGemm", "float[8,B] x", '<transA=1, activation="Relu">(x, w24, b24)', ["B, 24"]),
    (
        "FusedConv",
        "float[B,4,H,W] x, float[5,4,3,3] k",
        '<activation="Relu">(x, k)',
        ["B, 5, H - 2, W - 2"],
    ),
    (
        "MatMulNBits",
        "float[B,S,16] x, uint8[6,1,8] w, float[6,1] c",
        "<K=16, N=6, bits=4, block_size=16>(x, w, c)",
        ["B, S, 6"],
    ),
    (
        "MatMulBnb4",
        "float[B,16] x, uint8[48] w, float[6] c",
        "<K=16, N=6, quant_type=1, block_size=16>(x, w, c)",
        ["B, 6"],
    ),
    (
        "GatherBlockQuantized",
        "uint8[5,16] w, int64[B,S] x, float[5,2] c",
        "<block_size=16>(w, x, c)",
        ["B, S, 32"],
    ),
    ("DynamicQuantizeMatMul", X, "(x, q8, s)", ["B, S, 6"]),
    ("MatMulIntegerToFloat", "uint8[B,8] x", "(x, q8, s, s)", ["B, 6"]),
    ("QGemm", "uint8[B,8] x", "(x, s, z, q8, s, z)", ["B, 6"]),
    (
        "DynamicQuantizeLSTM",
        f"{X}, uint8[1,8,8] w, uint8[1,2,8] r, float[1] c, uint8[1] o",
        '<hidden_size=2>(x, w, r, "", "", "", "", "", c, o, c, o)',
        ["B, 1, S, 2", "1, S, 2", "1, S, 2"],
    ),
    ("QuantizeLinear", X, "(x, s, z)", ["B, S, 8"]),
    ("DequantizeLinear", IMAGE, "(x, s, z)", ["B, 4, H, W"]),
    *(
        (name, f"{IMAGE}, uint8[W] r", "(r, s, z, x, s, z, s, z)", ["B, 4, H, W"])
        for name in ("QLinearAdd", "QLinearMul")
    ),
    *(
        (name, IMAGE, "(x, s, z, s, z)", ["B, 4, H, W"])
        for name in ("QLinearSigmoid", "QLinearLeakyRelu")
    ),
    ("QLinearSoftmax", IMAGE, "<opset=13>(x, s, z, s, z)", ["B, 4, H, W"]),
    ("QLinearWhere", f"{IMAGE}, bool[W] c", "(c, x, s, z, x, s, z, s, z)", ["B, 4, H, W"]),
    ("QLinearConcat", IMAGE, "<axis=2>(s, z, x, s, z, x, s, z)", ["B, 4, 2*H, W"]),
    ("QLinearGlobalAveragePool", IMAGE, "<channels_last=1>(x, s, z, s, z)", ["B, 1, 1, W"]),
    (
        "QLinearAveragePool",
        IMAGE,
        "<kernel_shape=[2,2], strides=[2,2]>(x, s, z, s, z)",
        ["B, 4, H//2, W//2"],
    ),
    (
        "QLinearConv",
        "uint8[B,H,W,4] x, uint8[5,4,3,3] k",
        "<channels_last=1>(x, s, z, k, s, z, s, z)",
        ["B, H - 2, W - 2, 5"],
    ),
]

OFFSETS = "int32[B,S] at, int32[C] sums"
WITHOUT_KERNEL = [
    ("MultiHeadAttention", "float[B,S,2,3,4] x", "<num_heads=2>(x)", ["B, S, 8"]),
    (
        "MultiHeadAttention",
        f"{X}, float[B,K,2,2,4] k",
        "<num_heads=2>(x, k)",
        ["B, S, 8", "B, 2, K, 4"],
    ),
    ("DecoderMaskedMultiHeadAttention", "float[B,1,24] x", "<num_heads=2>(x)", ["B, 1, 8"]),
    (
        "DecoderMaskedMultiHeadAttention",
        "float[B,1,28] x, float[B,2,P,4] pk, float[B,2,P,6] pv",
        '<num_heads=2, past_present_share_buffer=1>(x, "", "", "", "", pk, pv, one)',
        ["B, 1, 12", "B, 2, P, 4", "B, 2, P, 6"],
    ),
    (
        "Attention",
        f"{X}, float[2,B,2,P,4] p",
        '<num_heads=2, past_present_share_buffer=1>(x, w24, b24, "", p, "", one)',
        ["B, S, 8", "2, B, 2, P, 4"],
    ),
    (
        "PackedAttention",
        f"float[T,8] x, {OFFSETS}",
        "<num_heads=2, qkv_hidden_sizes=[6,6,12]>(x, w24, b24, at, sums)",
        ["T, 12"],
    ),
    (
        "PackedMultiHeadAttention",
        f"float[T,2,3,D] x, {OFFSETS}",
        '<num_heads=2>(x, "", "", "", at, sums)',
        ["T, 2*D"],
    ),
    (
        "PackedMultiHeadAttention",
        f"float[T,8] x, float[T,12] u, {OFFSETS}",
        '<num_heads=2>(x, x, u, "", at, sums)',
        ["T, 12"],
    ),
    (
        "LongformerAttention",
        f"{X}, float[B,S] m, int32[B,S] g",
        "<num_heads=2, window=2>(x, w24, b24, m, w24, b24, g)",
        ["B, S, 8"],
    ),
    (
        "GatedRelativePositionBias",
        f"{X}, float[1,2,S,S] r",
        "<num_heads=2>(x, v, r, s, s, s)",
        ["B, 2, S, S"],
    ),
    (
        "GatedRelativePositionBias",
        "float[T,8] x, float[1,2,S,S] r, int32[B,S] at",
        "<num_heads=2>(x, v, r, s, s, s, at)",
        ["B, 2, S, S"],
    ),
    (
        "MultiScaleDeformableAttnTRT",
        "float[B,K,8,32] x, float[B,Q,8,4,4,2] at",
        "(x, one, one, at, s)",
        ["B, Q, 8, 32"],
    ),
    ("RemovePadding", f"{X}, int32[B] n", "(x, n)", ["?, 8", "B, S", "B + 1", "1"]),
    ("RestorePadding", "float[T,8] x, int32[B,S] at", "(x, at)", ["B, S, 8"]),
    ("BiasAdd", X, "(x, v, x)", ["B, S, 8"]),
    ("BiasSplitGelu", X, "(x, v)", ["B, S, 4"]),
    ("GemmFastGelu", X, "(x, w24, b24)", ["B, S, 24"]),
    ("GemmFloat8", "float[8,B] x, float[N,8] w", "<transA=1, transB=1>(x, w)", ["B, N"]),
    ("GroupNorm", "float[B,H,W,8] x", "<groups=2, activation=0>(x, v, v)", ["B, H, W, 8"]),
    ("FusedMatMulActivation", X, '<activation="Relu">(x, w24)', ["B, S, 24"]),
    ("QLinearReduceMean", IMAGE, "<axes=[-1], keepdims=0>(x, s, z, s, z)", ["B, 4, H"]),
    ("PythonOp", X, "<output_tensor_types=[1], output_tensor_ranks=[2]>(x)", ["", "?, ?"]),
]


def node_text(op_type, call, shapes):
    names = ["y", *(f"y{index}" for index in range(1, len(shapes)))]
    return f"{', '.join(names)} = com.microsoft.{op_type}{call}", names


@pytest.mark.parametrize(("op_type", "inputs", "call", "shapes"), WITH_KERNEL)
def test_against_the_kernel(op_type, inputs, call, shapes):
    body, names = node_text(op_type, call, shapes)
    beams = {"beams": np.zeros((2, 1, 5), np.int32)} if "beams" in inputs else {}
    model = graph(inputs, body, **CONSTANTS)
    for scores in model.graph[0].outputs[3:]:  # onnxruntime cannot infer their type
        scores.dtype = ir.DataType.FLOAT
    analysis = check_against_runtime(model, SIZES, **beams)
    assert [shape_of(analysis, name) for name in names] == shapes


@pytest.mark.parametrize(("op_type", "inputs", "call", "shapes"), WITHOUT_KERNEL)
def test_against_the_schema(op_type, inputs, call, shapes):
    body, names = node_text(op_type, call, shapes)
    analysis = analyse(inputs, body, **CONSTANTS)
    assert [shape_of(analysis, name) for name in names] == shapes


@pytest.mark.parametrize("operands", ['x, "", ""', "x, k, k"], ids=["packed", "apart"])
@pytest.mark.parametrize(
    ("total", "past", "length"),
    [("told", 5, "max(P, T)"), ("told", 20, "max(P, T)"), ("fed", 5, "?")],
)
def test_group_query_attention_cache(operands, total, past, length):
    inputs = """float[1,S,32] x, float[1,S,16] k, float[1,2,P,D] p, int32[1] last, int32 fed,
        int64[T] mask"""
    heads = 4 if "k" in operands else 2
    inputs = inputs if "k" in operands else inputs.replace("32] x", "48] x")
    body = f"""n = Size(mask) told = Cast<to=6>(n) y, key, value = com.microsoft.GroupQueryAttention
        <num_heads={heads}, kv_num_heads=2>({operands}, p, p, last, {total})"""
    sizes = {"S": 3, "P": past, "T": 8, "D": 8}
    given = {"last": np.int32([7]), "fed": np.array(8, np.int32)}
    analysis = check_against_runtime(graph(inputs, body), sizes, **given)
    assert shape_of(analysis) == f"1, S, {heads * 8}"
    assert shape_of(analysis, "key") == shape_of(analysis, "value") == f"1, 2, {length}, 8"


def test_simplified_layer_normalization_lives_in_the_standard_domain():
    model = graph(X, "y = SimplifiedLayerNormalization(x, v)", **CONSTANTS)
    assert shape_of(check_against_runtime(model, SIZES)) == "B, S, 8"


def test_gemm_float8_has_the_type_of_its_attribute():
    analysis = analyse(
        "float[B,8] x", "y = com.microsoft.GemmFloat8<dtype=10>(x, w24)", **CONSTANTS
    )
    assert fact_of(analysis).dtype == ir.DataType.FLOAT16


def test_rules_are_keyed_by_domain():
    assert contrib.RULES.find("com.microsoft", "Attention", 1) is not None
    assert contrib.RULES.find("", "Attention", 23) is None
