"""How much the rules find: dims, elements and constraints."""

import numpy as np
import pytest

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Expr
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from tests.shapes.support import (
    analyse,
    check_against_runtime,
    elements_of,
    fact_of,
    graph,
    required,
    shape_of,
)

IMAGE = "float[B,4,H,W] x, int64[1] fed"
PRELUDE = """s = Shape(x) b = Shape<end=1>(x) h = Shape<start=2,end=3>(x) w = Shape<start=3>(x)
    hf = Cast<to=1>(h)"""
CONSTANTS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "minus": [-1],
    "end": [2**63 - 1],
    "twof": [2.0],
    "big": [22050.0],
    "halves": [1.0, 1.0, 0.5, 3.0],
    "kernel": np.ones((4, 4, 3, 3)),
}


def on_image(body):
    model = graph(IMAGE, f"{PRELUDE} {body}", **CONSTANTS)
    return check_against_runtime(model, {"B": 2, "H": 6, "W": 10})


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("t = Concat<axis=0>(zero, minus, w) y = Reshape(x, t)", "B, 4*H, W"),
        ("t = Concat<axis=0>(minus, two) y = Reshape(x, t)", "2*B*H*W, 2"),
        ("t = Concat<axis=0>(b, fed, minus) y = Reshape(x, t)", "B, ?, ?"),
        ("m = Mod(h, h) t = Concat<axis=0>(m, minus) y = Reshape(x, t)", "B, 4*H*W"),
        ("m = Mod(h, two) t = Concat<axis=0>(m, minus) y = Reshape(x, t)", "?, ?"),
        (
            "p = Slice(x, two, end, two) q = Slice(x, zero, two, two) y = Concat<axis=2>(p, q)",
            "B, 4, H, W",
        ),
        ("y = Flatten<axis=-1>(x)", "4*B*H, W"),
        ("y = Slice(x, zero, end, two, two)", "B, 4, (H + 1)//2, W"),
        ("y = Slice(x, one, end, two)", "B, 4, max(H - 1, 0), W"),
        ("c = Conv(x, kernel) y = Slice(c, zero, end, two)", "B, 4, H - 2, W - 2"),
        ("c = Conv(x, kernel) y = Slice(x, one, end, two)", "B, 4, H - 1, W"),
        ("y = ConvTranspose<strides=[2,1], pads=[1,1,1,1]>(x, kernel)", "B, 4, 2*H - 1, W"),
        (
            "y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)",
            "B, 4, (H + 1)//2, (W + 1)//2",
        ),
        ('y = Resize(x, "", halves)', "B, 4, H//2, 3*W"),
        ('p = Concat<axis=0>(one, h) y = Pad(x, p, "", minus)', "B, 4, H, H + W + 1"),
        ("y, z = Split<axis=2, num_outputs=2>(x)", "B, 4, (H + 1)//2, W"),
        ('y = Einsum<equation="bchw,bchv->bwv">(x, x)', "B, W, W"),
        (
            "q = SplitToSequence<axis=1, keepdims=0>(x) i = Squeeze(fed) y = SequenceAt(q, i)",
            "B, H, W",
        ),
        ("q = SplitToSequence<axis=1>(x) y = ConcatFromSequence<axis=0>(q)", "4*B, 1, H, W"),
        ("o = Optional(x) y = OptionalGetElement(o)", "B, 4, H, W"),
        ("y = NonZero(x)", "4, ?"),
        ("y = Squeeze(x)", None),
        (
            """t = Concat<axis=0>(w, minus, minus, minus, minus) n = Shape(t)
            ones = ConstantOfShape<value=int64[1]{1}>(n) neg = Mul(ones, minus) is = Equal(t, neg)
            u = Where(is, ones, t) y = Expand(x, u)""",
            "W, B, 4, H, W",
        ),
    ],
)
def test_dims(body, shape):
    assert shape_of(on_image(body)) == shape


@pytest.mark.parametrize(
    ("body", "elements"),
    [
        ("y = Concat<axis=0>(h, fed, two)", "H, ?, 2"),
        ("t = Concat<axis=0>(h, fed) y = Add(t, one)", "H + 1, ?"),
        ("y = Size(x)", "4*B*H*W"),
        ("y = ReduceProd(s)", "4*B*H*W"),
        ("y = Div(h, two)", "H//2"),
        ("n = Neg(h) y = Div(n, two)", "-(H//2)"),
        ("d = Sub(h, two) y = Abs(d)", "max(2 - H, H - 2)"),
        ("d = Sub(h, two) y = Div(d, two) later = Conv(x, kernel)", "H//2 - 1"),
        ("e = Neg(twof) y = Pow(twof, e)", "0.25"),
        ("y = Less(minus, h)", "1"),
        ("y = Equal(h, w)", None),
        ("r = Div(hf, twof) c = Ceil(r) y = Cast<to=7>(c)", "(H + 1)//2"),
        (
            "r = Div(hf, twof) more = Add(r, twof) c = Ceil(more) y = Cast<to=7>(c)",
            "(H + 1)//2 + 2",
        ),
        ("r = Mul(hf, big) y = Cast<to=7>(r)", None),
        ("a = Mul(h, w) r = Cast<to=1>(a) y = Cast<to=7>(r)", None),
        ("y = Cast<to=3>(h)", None),
        ("y = Add(end, one)", None),
        ("y = Sqrt(twof)", str(float(np.sqrt(np.float32(2))))),
    ],
)
def test_elements(body, elements):
    assert elements_of(on_image(body)) == elements


@pytest.mark.parametrize(
    ("inputs", "body", "constraints"),
    [
        ("float[A,B] a, float[C,D] b", "y = Concat<axis=0>(a, b)", {"B = D"}),
        ("float[A,B,C] a, float[D,E,F] b", "y = MatMul(a, b)", {"A ~ D", "C = E"}),
        (
            "float[A,B] a, float[C,D] b, float[E] c",
            "y = Gemm<transB=1>(a, b, c)",
            {"B = D", "C ~ E"},
        ),
        ("float[A,B] a, float[C,D] b", 'y = Einsum<equation="ij,jk">(a, b)', {"B ~ C"}),
        ("float[A,C,9] a, float[4,2,3] w", "y = Conv<group=2>(a, w)", {"4 = C"}),
        ("float[A,B] a, float[8] g", "y = LayerNormalization(a, g)", {"8 ~ B"}),
        ("float[A,C,9] a, float[8] g", "y = InstanceNormalization(a, g, g)", {"8 = C"}),
        ("float[A,B] a", "i = Constant<value_ints=[0]>() y = Squeeze(a, i)", {"1 = A"}),
        ("float[A,B] a", "t = Constant<value_ints=[2,3]>() y = Reshape(a, t)", {"6 = A*B"}),
        ("float[A] a", "t = Constant<value_ints=[-1,3]>() y = Reshape(a, t)", {"3*(A//3) = A"}),
        ("float[A] a", "t = Constant<value_ints=[2,3]>() y, z = Split(a, t)", {"5 = A"}),
        ("float[A,B] a, int64[C,1] i", "y = GatherND<batch_dims=1>(a, i)", {"A = C"}),
        ("float[A,B] a, int64[C,1] i, float[D,E] u", "y = ScatterND(a, i, u)", {"C = D", "B = E"}),
        (
            "float[S,B,I] a, float[1,6,5] w, float[1,6,2] r, int32[L] n, float[1,H,2] h",
            'y = GRU<hidden_size=2>(a, w, r, "", n, h)',
            {"5 = I", "B = L", "B = H"},
        ),
        ("float[B,2,S,4] q, bool[M,T] m", "y = Attention(q, q, q, m)", {"M ~ S", "S ~ T"}),
    ],
)
def test_constraints(inputs, body, constraints):
    assert required(analyse(inputs, body, opset=23)) == constraints


@pytest.mark.parametrize(
    ("opset", "body", "shape"),
    [
        (7, "y = Slice<starts=[0], ends=[2], axes=[2]>(x)", "B, 4, min(H, 2), W"),
        (7, "y = Pad<pads=[0,0,1,0,0,0,2,0]>(x)", "B, 4, H + 3, W"),
        (7, "y = Upsample<scales=[1.0,1.0,2.0,2.0]>(x)", "B, 4, 2*H, 2*W"),
        (7, "y, z = Split<axis=1, split=[1,3]>(x)", "B, 1, H, W"),
        (7, "y, z = TopK<k=2>(x)", "B, 4, H, 2"),
        (10, "y = Resize(x, halves)", "B, 4, H//2, 3*W"),
        (11, "r = ReduceSum<axes=[1]>(x) y = Squeeze<axes=[1]>(r)", "B, H, W"),
    ],
)
def test_old_opsets(opset, body, shape):
    model = graph("float[B,4,H,W] x", body, opset, halves=CONSTANTS["halves"])
    assert shape_of(check_against_runtime(model, {"B": 2, "H": 6, "W": 10})) == shape


def test_faults_that_are_to_be_repaired_leave_the_other_dims_known():
    resized = analyse("float[1,3,H,W] x", 'y = Resize(x, "", "", sizes)', sizes=[1, 3, 0, 8])
    assert shape_of(resized) == "1, 3, ?, 8"
    assert shape_of(analyse("float[N,1] x", "y = Expand(x, t)", t=[2, -1, 5])) == "2, N, 5"


def test_operator_without_a_rule_gets_the_inference_of_onnx():
    assert shape_of(analyse("float[N,4] x", "y = Multinomial<sample_size=3>(x)")) == "N, 3"


@pytest.mark.parametrize(
    "body",
    [
        "y = Relu(x)",
        "y = Transpose(x)",
        "y = Slice(x, zero, end, zero)",
        "y = Concat<axis=1>(x, x)",
        "t = Concat<axis=0>(minus, two) y = Reshape(x, t)",
        "y = Pad(x, none)",
        "y = Tile(x, ones)",
        "y = Expand(x, ones)",
        'y = Resize(x, "", same)',
    ],
)
def test_untouched_dim_stays_the_same_object(body):
    class Tagged(Expr):
        pass

    model = graph("float[N,2] x", body, none=[0] * 4, ones=[1, 1], same=[1.0, 2.0], **CONSTANTS)
    tagged, analysis = Tagged(dims.symbol("N").terms), ShapeAnalysis(model)
    analysis.infer_graph(model.graph, [Fact(model.graph.inputs[0].dtype, (tagged, 2))])
    assert any(dim is tagged for dim in fact_of(analysis).shape)
