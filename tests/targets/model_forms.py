"""More of the sweep's own cases: control flow, and the plain forms that every network has."""

import numpy as np

from tests.support import noise

_RANDOM = np.random.default_rng(1)
CONSTANTS = {
    "yes": np.bool_(True),
    "forever": np.int64(2**63 - 1),
    "trillion": np.int64(10**12 + 1),
    "awkward": np.float32([41, 47, 55, 61, 82, 83]),
    "many": np.int64(200_000),
    "page": np.int64([600, 600]),
    "square": noise(6, 6),
    "line": noise(4, 3, 3),
    "cube": noise(4, 3, 2, 2, 2),
    "taps": noise(4, 3, 3, 3),
    "spread": noise(3, 2, 3, 3),
    "shift": noise(2),
    "shifts": noise(6),
    "gamma": noise(3),
    "backwards": np.int64([[-1, 0], [2, -3]]),
    "divisors": np.int64([3, -3, 2, -2, 7, 1]),
    "margins": np.int64([0, 0, 2, 1, 0, 0, 0, 3]),
    "far_back": np.int64([-100]),
    "step_back": np.int64([-1]),
    "minus_infinity": np.float32(-np.inf),
    "odd_scales": np.float32([1, 1, 0.7, 1.6]),
    "pairs": np.int64([[[0, 0]], [[-1, -1]]]),
    "rows": np.int64([[2], [0]]),
    "gates_w": noise(2, 12, 6),
    "gates_r": noise(2, 12, 3),
    "gates_qw": _RANDOM.integers(-60, 60, (2, 6, 12)).astype(np.int8),
    "gates_qr": _RANDOM.integers(-60, 60, (2, 3, 12)).astype(np.int8),
    "gate_steps": np.float32([0.011, 0.02]),
    "gate_zeros": np.int8([0, 0]),
    "nibbles": _RANDOM.integers(0, 256, (9, 16)).astype(np.uint8),
    "nibble_steps": noise(9, 2),
    "nibble_zeros": _RANDOM.integers(0, 256, (9, 1)).astype(np.uint8),
    "deep": _RANDOM.integers(200, 256, (2, 512, 3, 3)).astype(np.uint8),
}
_IMAGE = "float[n, 3, h, w] x", [{"x": noise(1, 3, 7, 7)}, {"x": noise(3, 3, 6, 9)}]
_LINE = "float[n, 3, w] x", [{"x": noise(1, 3, 7)}, {"x": noise(2, 3, 12)}]
_VOLUME = "float[n, 3, 4, 5, 4] x", [{"x": noise(1, 3, 4, 5, 4)}, {"x": noise(2, 3, 4, 5, 4)}]
_STACK = "float[n, m, 6] x", [{"x": noise(1, 2, 6)}, {"x": noise(3, 5, 6)}]
_WHOLE = "int64[n, 6] x", [{"x": _RANDOM.integers(-9, 9, (n, 6))} for n in (1, 4)]
_BRIGHT = "uint8[n, 512, 3, 4] x", [{"x": _RANDOM.integers(200, 256, (2, 512, 3, 4), np.uint8)}]

_COLLECT = """size = Shape(x) count = Gather(size, first) go = Greater(count, first)
    _, y = Loop({}, go, first) <body = b (int64 i, bool going, int64 now) =>
        (bool again, int64 later, float[?, ?] row) {{
            later = Add(now, second) row = Gather(x, now) again = {} }}>"""
_DOUBLE = """size = Shape(x) count = Gather(size, first) go = Greater(count, first) no = Not(go)
    y = Loop(hop, {}, x) <body = b (int64 i, bool going, float[?, ?, 6] now) =>
        (bool again, float[?, ?, 6] later) {{ later = Add(now, now) again = {} }}>"""
_LIST = """size = Shape(x) count = Gather(size, first) empty = SequenceEmpty()
    items, _ = Loop(count, yes, empty, first) <body = b (int64 i, bool going, list, int64 now) =>
        (bool again, longer, int64 later) {{ row = Gather(x, now) later = Add(now, second)
            longer = SequenceInsert(list, row) again = Identity(going) }}>
    y = ConcatFromSequence<{}>(items)"""
_LSTM = 'y = LSTM<hidden_size=3, direction="bidirectional", {}>(x, gates_w, gates_r)'
_TABLE = "y = ms.GatherBlockQuantized<block_size=16>(nibbles, x, nibble_steps{})"

CASES = {
    "loop_hands_its_condition_on": (_STACK, _COLLECT.format("count", "Identity(going)")),
    "loop_stops_and_collects": (_STACK, _COLLECT.format("forever", "Less(later, count)")),
    "loop_stops_before_its_count": (_STACK, _DOUBLE.format("yes", "Less(i, second)")),
    "loop_stops_at_its_count": (_STACK, _DOUBLE.format("go", "Less(i, forever)")),
    "loop_never_starts": (_STACK, _DOUBLE.format("no", "Identity(going)")),
    "list_joined": (_STACK, _LIST.format("axis=1")),
    "list_stacked": (_STACK, _LIST.format("axis=-1, new_axis=1")),
    "branches": (
        _STACK,
        "total = ReduceSum<keepdims=0>(x) c = Less(total, nothing) y = If(c) <then_branch ="
        " a () => (float[?, ?, 6] p) { p = Neg(x) }, else_branch = b () => (float[?, ?, 6] q)"
        " { q = Exp(x) }>",
    ),
    "lstm_coupled": (_STACK, _LSTM.format("input_forget=1")),
    "lstm_other_activations": (
        _STACK,
        _LSTM.format(
            'activations=["Softsign", "ScaledTanh", "Elu", "HardSigmoid", "Affine", "LeakyRelu"],'
            " activation_alpha=[0.9, 0.8, 0.3, 0.6, 0.1], activation_beta=[0.7, 0.4, 0.2]"
        ),
    ),
    "lstm_quantised": (
        _STACK,
        'y = ms.DynamicQuantizeLSTM<hidden_size=3, direction="bidirectional">'
        "(x, gates_qw, gates_qr, , , , , , gate_steps, gate_zeros, gate_steps, gate_zeros)",
    ),
    "table_of_nibbles": (_WHOLE, _TABLE.format("")),
    "table_of_nibbles_with_zeros": (_WHOLE, _TABLE.format(", nibble_zeros")),
    "conv_integer_long_sums": (_BRIGHT, "y = ConvInteger<pads=[0,0,1,0]>(x, deep)"),
    "qpool_whole_windows": (
        _IMAGE,
        "q = QuantizeLinear(x, s, z) r = ms.QLinearAveragePool<kernel_shape=[3,3], strides=[2,2],"
        " ceil_mode=1, count_include_pad=1>(q, s, z, t, z) y = DequantizeLinear(r, u, z)",
    ),
    **{
        f"einsum_{name}": (_STACK, f'y = Einsum<equation="{equation}">({operands})')
        for name, equation, operands in (
            ("dense", "abc,cd->abd", "x, square"),
            ("implicit", "...k,jk", "x, square"),
            ("attention", "bqd,bkd->bkq", "x, x"),
            ("of_three", "abc,cc,abd->da", "x, square, x"),
        )
    },
    **{
        f"conv_transpose_{name}": (inputs, f"y = ConvTranspose<{settings}>(x, spread, {bias})")
        for name, inputs, settings, bias in (
            ("doubles", _IMAGE, "strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]", "shift"),
            ("grouped", _IMAGE, "group=3, strides=[1,2], dilations=[2,1]", "shifts"),
            (
                "to_a_shape",
                ("float[n, 3, 3, 4] x", [{"x": noise(2, 3, 3, 4)}]),
                "strides=[2,2], output_shape=[6,10]",
                "shift",
            ),
        )
    },
    "conv_1d": (_LINE, "y = Conv<strides=[2], pads=[2,1], dilations=[2]>(x, line)"),
    "conv_3d": (_VOLUME, "y = Conv<strides=[1,2,1], pads=[1,0,1,1,0,1]>(x, cube)"),
    "conv_dilated": (_IMAGE, "y = Conv<dilations=[2,1], strides=[2,3], pads=[2,1,2,1]>(x, taps)"),
    "conv_same": (_IMAGE, 'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, taps)'),
    **{
        f"{kind.lower()}_{name}": (inputs, f"y = {kind}Pool<{settings}>(x)")
        for kind in ("Max", "Average")
        for name, inputs, settings in (
            ("1d", _LINE, "kernel_shape=[3], strides=[2], pads=[1,1]"),
            ("2d", _IMAGE, "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"),
            ("2d_uneven", _IMAGE, "kernel_shape=[3,2], strides=[2,2], pads=[0,0,1,1]"),
            ("3d", _VOLUME, "kernel_shape=[2,2,2], strides=[2,2,2]"),
        )
    },
    "global_pool_1d": (_LINE, "y = GlobalAveragePool(x)"),
    "global_pool_3d": (_VOLUME, "y = GlobalAveragePool(x)"),
    "instance_norm_1d": (_LINE, "y = InstanceNormalization(x, gamma, gamma)"),
    "instance_norm_3d": (_VOLUME, "y = InstanceNormalization(x, gamma, gamma)"),
    "group_norm": (_IMAGE, "y = GroupNormalization<num_groups=1>(x, gamma, gamma)"),
    "layer_norm_without_bias": (_STACK, "y = LayerNormalization(x, shifts)"),
    "pad_edge": (_IMAGE, 'y = Pad<mode="edge">(x, margins)'),
    "pad_edge_to_even": (
        _IMAGE,
        "s = Shape(x) odd = Mod(s, two) none = Sub(s, s) p = Concat<axis=0>(none, odd)"
        ' y = Pad<mode="edge">(x, p)',
    ),
    "pad_constant": (_IMAGE, "y = Pad(x, margins, least)"),
    **{
        f"resize_{mode}": (_IMAGE, f'y = Resize<mode="{mode}">(x, , odd_scales)')
        for mode in ("nearest", "linear", "cubic")
    },
    "gather_from_the_end": (_STACK, "y = Gather<axis=2>(x, backwards)"),
    "gather_by_data": (_WHOLE, "y = Gather(nibble_steps, x)"),
    "flip": (_STACK, "y = Slice(x, step_back, far_back, one, step_back)"),
    "every_other": (_STACK, "y = Slice(x, one, all, two, two)"),
    "scatter_rows": (_STACK, "v = Transpose(x) p = Slice(v, zero, two) y = ScatterND(v, rows, p)"),
    "gather_by_pairs": (_STACK, "y = GatherND(x, pairs)"),
    "gather_in_each_row": (
        _STACK,
        "c = Less(x, nothing) i = Cast<to=7>(c) p = Slice(i, zero, one, two)"
        " y = GatherND<batch_dims=1>(x, p)",
    ),
    "scatter_by_pairs": (_STACK, "v = GatherND(x, pairs) p = Exp(v) y = ScatterND(x, pairs, p)"),
    "first_channels": (
        _IMAGE,
        "r = Relu(x) p = Slice(r, zero, two, one) v = Unsqueeze(p, one)"
        " total = ReduceSum<keepdims=0>(x) c = Less(total, nothing) y = Where(c, v, v)",
    ),
    "range_to_its_own_length": (
        _LINE,
        "size = Shape<start=2>(x) short = Sub(size, three) end = Squeeze(short)"
        " r = Range(first, end, second) y = Expand(r, short)",
    ),
    "pixel_shuffle_by_channel": (
        ("float[2, 12, 5, 7] x", [{"x": noise(2, 12, 5, 7)}]),
        'y = DepthToSpace<blocksize=2, mode="CRD">(x)',
    ),
    "class_of_each_pixel": (_IMAGE, "y = ArgMax<axis=1, keepdims=0>(x)"),
    "rows_with_no_key": (
        _STACK,
        "s = Slice(x, zero, one, two) c = Less(s, nothing) m = Where(c, minus_infinity, x)"
        " r = ReduceMax(m, two) e = Equal(r, minus_infinity) y = Where(e, least, x)",
    ),
    "best_of_a_masked_row": (
        _STACK,
        "s = Slice(x, zero, one, two) c = Less(s, nothing) m = Where(c, minus_infinity, x)"
        " y = ReduceMax(m, two)",
    ),
    "masked_softmax": (
        _STACK,
        "c = Less(shifts, nothing) m = Where(c, minus_infinity, x) y = Softmax(m)",
    ),
    "signed_division": (_WHOLE, "y = Div(x, divisors)"),
    "signed_remainder": (_WHOLE, "y = Mod(x, divisors)"),
    "large_quotients": (_WHOLE, "l = Mul(x, trillion) y = Div(l, divisors)"),
    "large_remainders": (_WHOLE, "l = Mul(x, trillion) y = Mod(l, divisors)"),
    "whole_quotients": (
        _WHOLE,
        "f = Cast<to=1>(x) m = Mul(f, awkward) q = Div(m, awkward) y = Floor(q)",
    ),
    "large_fill": (
        _LINE,
        "f = ConstantOfShape(page) e = Unsqueeze(x, three) s = Slice(f, zero, one) y = Add(e, s)",
    ),
    "long_range": (_WHOLE, "r = Range(first, many, second) a = Abs(x) y = Gather(r, a)"),
    "truncation": (_STACK, "l = Div(x, least) y = Cast<to=7>(l)"),
    "truth_of_floats": (_STACK, "r = Relu(x) y = Cast<to=9>(r)"),
    "count_of_truths": (_STACK, "c = Less(x, nothing) i = Cast<to=7>(c) y = CumSum(i, last)"),
    "large_integers": (_WHOLE, "l = Mul(x, all) y = Max(l, x)"),
    "cube_of_any_sign": (_STACK, "e = Cast<to=1>(three) y = Pow(x, e)"),
    "high_rank": (_VOLUME, "v = Unsqueeze(x, one) w = Unsqueeze(v, three) y = Mul(w, v)"),
    "broadcast_product": (
        _VOLUME,
        'v = Transpose<perm=[1,2,4,3,0]>(x) y = Einsum<equation="...ab,...ac->...bc">(v, v)',
    ),
}
