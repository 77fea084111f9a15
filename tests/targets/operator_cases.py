"""Forms that real models have and ONNX's own operator cases lack. The sweep runs them too."""

import numpy as np
import onnx_ir as ir

from tests.support import noise, parse, run
from tests.targets import model_forms

RANDOM = np.random.default_rng(0)
CONSTANTS = {
    **model_forms.CONSTANTS,
    **{name: np.float32(step) for name, step in (("s", 0.0313), ("t", 0.0671), ("u", 0.1103))},
    **{name: np.int64([n]) for n, name in enumerate(("zero", "one", "two", "three"))},
    "z": np.uint8(114),
    "bright": np.uint8(200),
    "wide": np.uint16(300),
    "zi": np.int8(-3),
    "steps": np.float32([0.011, 0.02, 0.007, 0.013]),
    "zeros": np.int8([0, 0, 0, 0]),
    "offsets": np.uint8([120, 128, 131, 100]),
    "bias": np.int32([100, -50, 7, 900]),
    "kernel": RANDOM.integers(-60, 60, (4, 3, 3, 3)).astype(np.int8),
    "filters": noise(3, 1, 3, 3),
    "gains": noise(3, 1, 1, 1),
    "matrix": RANDOM.integers(-60, 60, (6, 4)).astype(np.int8),
    "unsigned": RANDOM.integers(0, 256, (6, 4)).astype(np.uint8),
    "blocks": np.abs(noise(3, 4)) / 50,
    "unit": np.float32(1 / 256),
    "overlap": np.float32([0.3]),
    "least": np.float32([0.25]),
    "never": np.float32([99]),
    "all": np.int64([2**63 - 1]),
    "exponents": np.float32([1, 2, 3, 0, -1, -2]),
    "window": np.hanning(16).astype(np.float32),
    "hop": np.int64(4),
    "length": np.int64(16),
    "first": np.int64(0),
    "second": np.int64(1),
    "last": np.int64(-1),
    "back": np.int64(-2),
    "nothing": np.float32(0),
    "huge": np.float32(1e9),
    "twice": np.float32([1, 1, 2, 2]),
}

IMAGE = "float[n, 3, h, w] x", [{"x": noise(1, 3, 7, 7)}, {"x": noise(3, 3, 6, 9)}]
SMALL_IMAGE = "float[n, 3, 2, 4] x", [{"x": noise(1, 3, 2, 4)}, {"x": noise(3, 3, 2, 4)}]
ROWS = "float[n, 6] x", [{"x": noise(1, 6)}, {"x": noise(5, 6)}]
STACK = "float[n, m, 6] x", [{"x": noise(1, 2, 6)}, {"x": noise(3, 5, 6)}]
SIGNAL = "float[n, m] x", [{"x": noise(1, 64)}, {"x": noise(2, 41)}, {"x": noise(3, 16)}]
VECTOR = "float[n] x", [{"x": noise(9)}, {"x": noise(20)}]
BYTES = (
    "uint8[n, 3, h, 6] x",
    [{"x": (noise(n, 3, h, 6) * 1e4 % 256).astype(np.uint8)} for n, h in ((1, 4), (3, 10))],
)
LONG_HALVES = "float16[n, 2, 6000] x", [{"x": (1 + noise(2, 2, 6000) / 50).astype(np.float16)}]
BOXES = (
    "float[n, m, 4] boxes, float[n, c, m] scores",
    [
        {"boxes": noise(n, m, 4), "scores": noise(n, c, m, seed=1)}
        for n, c, m in ((1, 1, 40), (2, 3, 17), (3, 2, 1))
    ],
)
REGIONS = (
    "float[n, 3, h, w] x, float[r, 4] rois, int64[r] images",
    [
        {"x": noise(1, 3, 8, 8), "rois": np.float32([[0, 0, 5, 4]]), "images": np.int64([0])},
        {
            "x": noise(2, 3, 9, 6),
            "rois": np.float32([[-3.3, 1, 7.2, 12], [2, 2, 2, 2], [1.5, 0.2, 2.5, 7.9]]),
            "images": np.int64([1, 0, 1]),
        },
    ],
)


def _integers(name, dtype):
    shapes = ((1, 3), (4, 5))
    feeds = [{"x": RANDOM.choice([-7, -2, 1, 3, 8], shape).astype(dtype)} for shape in shapes]
    return f"{name}[n, m] x", feeds


def _quantised(body, zero="z"):
    return f"q = QuantizeLinear(x, s, {zero}) {body} y = DequantizeLinear(r, u, {zero})"


_SUPPRESS = "y = NonMaxSuppression{}(boxes, scores, {})"
_ALIGN = "y = RoiAlign<output_height=2, output_width=3, {}>(x, rois, images)"
_MASKS = """size = Shape(x) blank = {} p = Greater(x, nothing) q = Not(p)
    np = NonZero(p) nq = NonZero(q) ip = Transpose(np) iq = Transpose(nq)
    up = GatherND(x, ip) uq = GatherND(x, iq)
    a = ScatterND(blank, ip, up) b = ScatterND(blank, iq, uq) y = Concat<axis=0>(a, b)"""

# For each name: the inputs with their feeds, and the nodes that compute `y`.
CASES = {
    **model_forms.CASES,
    "conv_by_channel": (
        IMAGE,
        _quantised("r = QLinearConv<pads=[1,0,1,2]>(q, s, z, kernel, steps, zeros, u, z, bias)"),
    ),
    "conv_channels_last": (
        IMAGE,
        _quantised(
            "l = Transpose<perm=[0,2,3,1]>(q)"
            " r = ms.QLinearConv<channels_last=1>(l, s, z, kernel, steps, zeros, u, z, bias)"
        ),
    ),
    "conv_leaves_a_pad": (
        SMALL_IMAGE,
        "y = Conv<group=3, strides=[2,2], pads=[1,1,1,1]>(x, filters)",
    ),
    "conv_leaves_a_column": (
        SMALL_IMAGE,
        "y = Conv<group=3, strides=[1,3], pads=[1,0,1,1]>(x, filters)",
    ),
    "conv_same_leaves_a_column": (
        SMALL_IMAGE,
        'y = Conv<group=3, strides=[4,4], auto_pad="SAME_LOWER">(x, filters)',
    ),
    "conv_depthwise_in_3d": (
        IMAGE,
        "v = Unsqueeze(x, two) w = Unsqueeze(filters, two) y = Conv<group=3>(v, w)",
    ),
    "max_uneven_pads": (IMAGE, "y = MaxPool<kernel_shape=[2,2], pads=[0,0,1,0]>(x)"),
    "max_leaves_a_pad": (
        SMALL_IMAGE,
        "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
    ),
    "max_leaves_a_column": (SMALL_IMAGE, "y = MaxPool<kernel_shape=[1,3], strides=[1,2]>(x)"),
    "average_leaves_a_column": (
        SMALL_IMAGE,
        "y = AveragePool<kernel_shape=[2,3], strides=[2,3]>(x)",
    ),
    **{
        f"single_tap_{name}": (
            IMAGE,
            f"e = Exp(x) p = {body} a = Flatten(e) b = Flatten(p) y = Concat<axis=1>(a, b)",
        )
        for name, body in (
            ("max", "MaxPool<kernel_shape=[1,1], strides=[2,3]>(e)"),
            ("conv", "Conv<group=3, strides=[2,2]>(e, gains)"),
        )
    },
    "conv_integer": (IMAGE, "q = QuantizeLinear(x, s, z) y = ConvInteger(q, kernel, z, zi)"),
    "conv_integer_uneven": (
        IMAGE,
        "q = QuantizeLinear(x, s, z)"
        " y = ConvInteger<pads=[0,0,1,1], strides=[2,2]>(q, kernel, z, zi)",
    ),
    "matmul_by_column": (
        STACK,
        _quantised("r = QLinearMatMul(q, s, z, matrix, steps, zeros, u, z)"),
    ),
    "matmul_integer": (
        STACK,
        "q, _, o = DynamicQuantizeLinear(x) y = MatMulInteger(q, matrix, o, zi)",
    ),
    "matmul_integer_by_column": (
        STACK,
        "q = QuantizeLinear(x, s, z) y = MatMulInteger(q, unsigned, z, offsets)",
    ),
    "qgemm": (ROWS, _quantised("r = ms.QGemm(q, s, z, matrix, steps, zeros, bias, u, z)")),
    "qgemm_to_float": (
        ROWS,
        "q = QuantizeLinear(x, s, z) m = Transpose(matrix)"
        " y = ms.QGemm<transB=1, alpha=0.5>(q, s, z, m, steps, zeros, bias)",
    ),
    "qadd": (ROWS, _quantised("r = ms.QLinearAdd(q, s, zi, q, t, zi, u, zi)", "zi")),
    "qmul": (ROWS, _quantised("r = ms.QLinearMul(q, s, z, q, t, z, u, z)")),
    "qsigmoid": (ROWS, _quantised("r = ms.QLinearSigmoid(q, s, z, unit, z)")),
    "qleaky": (ROWS, _quantised("r = ms.QLinearLeakyRelu<alpha=0.2>(q, s, z, u, z)")),
    "qsoftmax": (STACK, _quantised("r = ms.QLinearSoftmax<opset=13, axis=-1>(q, s, z, unit, z)")),
    "qsoftmax_flat": (
        STACK,
        _quantised("r = ms.QLinearSoftmax<opset=11, axis=1>(q, s, z, unit, z)"),
    ),
    "qconcat": (ROWS, _quantised("r = ms.QLinearConcat<axis=1>(u, z, q, s, z, q, t, z)")),
    "qwhere": (
        ROWS,
        _quantised("c = Less(x, s) r = ms.QLinearWhere(c, q, s, z, q, t, z, u, z)"),
    ),
    "qglobal_pool": (IMAGE, _quantised("r = ms.QLinearGlobalAveragePool(q, s, z, t, z)")),
    "qpool": (
        IMAGE,
        _quantised(
            "r = ms.QLinearAveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>"
            "(q, s, z, t, z)"
        ),
    ),
    "dequantize_blocks": (
        ROWS,
        "w = DequantizeLinear<axis=0, block_size=2>(matrix, blocks) y = MatMul(x, w)",
    ),
    "quantize_by_axis": (
        ROWS,
        "m = DequantizeLinear(unsigned, steps, offsets) p = MatMul(x, m)"
        " y = QuantizeLinear(p, steps, offsets)",
    ),
    "quantize_to_uint16": (
        ROWS,
        "q = QuantizeLinear(x, unit, wide) y = DequantizeLinear(q, s, wide)",
    ),
    "quantize_without_zero": (ROWS, "q = QuantizeLinear(x, s) y = ms.DequantizeLinear(q, s)"),
    "suppress": (BOXES, _SUPPRESS.format("", "three, overlap, least")),
    "suppress_all": (BOXES, _SUPPRESS.format("", "all, overlap")),
    "suppress_none_left": (BOXES, _SUPPRESS.format("", "three, overlap, never")),
    "align": (REGIONS, _ALIGN.format("sampling_ratio=2, spatial_scale=0.5")),
    "align_adaptive": (REGIONS, _ALIGN.format("sampling_ratio=0")),
    "align_max": (
        REGIONS,
        _ALIGN.format('mode="max", coordinate_transformation_mode="output_half_pixel"'),
    ),
    "stft_of_rank_2": (SIGNAL, "y = STFT(x, hop, window, length)"),
    "dft_of_any_length": (SIGNAL, "c = Unsqueeze(x, two) y = DFT<onesided=1>(c)"),
    "dft_there_and_back": (
        SIGNAL,
        "c = Unsqueeze(x, two) f = DFT(c, length, second) y = DFT<inverse=1>(f, , first)",
    ),
    "scatters_into_zeros": (VECTOR, _MASKS.format("ConstantOfShape(size)")),
    "scatters_into_a_result": (VECTOR, _MASKS.format("Exp(x)")),
    "average_ceil": (
        IMAGE,
        "y = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1, count_include_pad=1>(x)",
    ),
    "max_ceil": (IMAGE, "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)"),
    "max_indices": (IMAGE, "_, y = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,0]>(x)"),
    "max_unpool": (
        IMAGE,
        "m, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) size = Shape(x)"
        " y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(m, i, size)",
    ),
    "cast_to_bytes": (
        BYTES,
        "f = Cast<to=1>(x) h = Mul(f, overlap) r = Sub(f, h) y = Cast<to=2>(r)",
    ),
    "bytes_abs": (BYTES, "y = Abs(x)"),
    "bytes_clip": (BYTES, "y = Clip(x, z, bright)"),
    "bytes_clip_above": (BYTES, "y = Clip(x, , bright)"),
    "bytes_div": (BYTES, "y = Div(x, z)"),
    "bytes_mod": (BYTES, "y = Mod(x, bright)"),
    "bytes_max_pool": (BYTES, "y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)"),
    "bytes_max_indices": (BYTES, "_, y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)"),
    "bytes_resize": (BYTES, 'y = Resize<mode="linear">(x, , twice)'),
    "signed_bytes_max_pool": (
        IMAGE,
        _quantised("r = MaxPool<kernel_shape=[2,2], pads=[1,1,1,1]>(q)", "zi"),
    ),
    **{
        f"halves_{body.partition('(')[0].partition('<')[0]}": (LONG_HALVES, f"y = {body}")
        for body in (
            "AveragePool<kernel_shape=[5000]>(x)",
            "CumSum(x, last)",
            "GlobalAveragePool(x)",
            "LogSoftmax(x)",
            "ReduceL2(x, two)",
            "ReduceMean(x, two)",
            "ReduceSum(x, two)",
        )
    },
    "asinh_far_below_zero": (ROWS, "l = Mul(x, huge) y = Asinh(l)"),
    "totals_over_channels": (IMAGE, "y = CumSum<reverse=1>(x, second)"),
    "top_k_unsorted": (ROWS, "v, _ = TopK<sorted=0>(x, three) y = ReduceSum(v, one)"),
    "power_by_vector": (ROWS, "y = Pow(x, exponents)"),
    "log_sum_exp": (ROWS, "l = Div(x, unit) y = ReduceLogSumExp(l, one)"),
    **{
        f"reduce_{how.lower()}_{name}": (_integers(name, dtype), f"y = Reduce{how}(x, one)")
        for how in ("Mean", "Prod", "Sum", "Max", "Min", "L1", "L2", "SumSquare")
        for name, dtype in (("int32", np.int32), ("int64", np.int64))
    },
    "reduce_computed_axes": (
        ("float[2, 3] x, int64[1] axes", [{"x": noise(2, 3), "axes": np.int64([1])}]),
        "y = ReduceSum(x, axes)",
    ),
    "range_down": (VECTOR, "n = Size(x) y = Range(n, first, back)"),
    "resize_twice": (
        IMAGE,
        'a = Resize<mode="linear">(x, , twice) b = Relu(a) y = Resize<mode="linear">(b, , twice)',
    ),
    "resize_after_broadcasts": (
        (
            "float[n, 4, h, w] x, float[n, 4, h2, w2] skip, float[n, 4, h3, w3] next",
            [{"x": noise(2, 4, 2, 3), "skip": noise(2, 4, 4, 6), "next": noise(2, 4, 8, 12)}],
        ),
        'a = Resize<mode="linear">(x, , twice) b = Add(a, skip)'
        ' c = Resize<mode="linear">(b, , twice) d = Add(c, next)'
        ' y = Resize<mode="linear">(d, , twice)',
    ),
    "two_nonzeros": (
        ROWS,
        "p = Greater(x, nothing) q = Not(p) a = NonZero(p) b = NonZero(q) y = Concat<axis=1>(a, b)",
    ),
    "random_like": (
        ROWS,
        "a = RandomNormalLike(x) b = RandomUniformLike(x) c = Add(a, b) y = Less(c, huge)",
    ),
    "random": (
        ROWS,
        "a = RandomNormal<shape=[6]>() b = RandomUniform<shape=[6]>() c = Sum(x, a, b)"
        " y = Less(c, huge)",
    ),
    "split_to_sequence": (ROWS, "l = SplitToSequence<axis=1>(x, hop) y = SequenceAt(l, second)"),
    "concat_from_sequence": (
        ROWS,
        "e = Exp(x) l = SequenceConstruct(x, e) y = ConcatFromSequence<axis=1>(l)",
    ),
}


def model_of(name):
    """The case's model. `y` gets the type and the rank that onnxruntime gives it."""
    (inputs, all_feeds), body = CASES[name]
    words = set(body.translate(str.maketrans("(),", "   ")).split())
    computed = {word for word in words if f" {word} = " in f" {body}"}
    used = {word: CONSTANTS[word] for word in sorted(words & CONSTANTS.keys() - computed)}
    body = body.replace("ms.", "com.microsoft.")
    model = parse(f"g ({inputs}) => (y) {{ {body} }}", 21, **used)
    (sample,) = run(model, **all_feeds[0])
    model.graph.outputs[0].type = ir.TensorType(ir.DataType.from_numpy(sample.dtype))
    model.graph.outputs[0].shape = ir.Shape([None] * sample.ndim)
    return model


def own_cases():
    """The name, the model and the feeds of each case."""
    return [(name, ir.to_proto(model_of(name)), feeds) for name, ((_, feeds), _) in CASES.items()]
