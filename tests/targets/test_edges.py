"""Rare forms and values, each of which a compiler got wrong or rejected."""

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.ir_utils.diagnostics import Severity
from tests.support import noise, parse, run
from tests.targets.helpers import assert_right_in, findings, needs_iree, needs_torch_mlir

CONSTANTS = {
    **{name: [n] for n, name in enumerate(("zero", "one", "two", "three", "four", "five"))},
    **{name: np.int64(n) for name, n in (("first", 0), ("step", 1), ("square", 2), ("six", 6))},
    **{name: np.float32(n) for name, n in (("nought", 0), ("low", -1), ("high", 1), ("top", 6))},
    "back": [-1],
    "large": np.int64(2**53 + 1),
    "prime": np.int64(1_000_003),
    "words": np.int32(32_000),
    "width": np.float32(41),
    "single": np.float32([3.5]),
    "sides": [1, 0, 2, 1],
    "matrix": noise(4, 3),
    "unknown": np.float32([np.nan, np.inf, 0]),
    "taps": noise(2, 3, 2),
    "column": noise(2, 1, 1),
}
ROWS = noise(3, 4), noise(7, 4)
LISTS = noise(3), noise(8), noise(11)
GAPS = (np.float32([np.nan, 3, -3, 0.5]),)
HASHES = (np.int64([2**40 + 1, -(2**45) - 3, 7]),)
ALL, DYNAMIC = "iree linalg tosa stablehlo", "iree linalg"
AT_LEAST_1D = """body = one_axis (float[] t) => (float[] r) {
    s = Shape(t)  rank = Size(s)  is_scalar = Equal(rank, first)
    r = If(is_scalar) <then_branch = a () => (float[] p) { p = Reshape(t, one) },
                       else_branch = b () => (float[] q) { q = Identity(t) }> }"""

CASES = {
    "gemm_alpha": ("linalg tosa stablehlo", ROWS, "y = Gemm<alpha=0.5>(x, matrix)"),
    "gemm_beta": (DYNAMIC, ROWS, "y = Gemm<beta=0.0>(x, matrix, unknown)"),
    "exclusive_sum": (ALL, [np.float32([1, 2, 3, 1e10])], "y = CumSum<exclusive=1>(x, first)"),
    "exclusive_sum_backwards": (
        "iree",
        [np.float32([1, -np.inf, 3, 4])],
        "y = CumSum<exclusive=1, reverse=1>(x, first)",
    ),
    "pool_of_negative_bytes": (
        "iree",
        [np.int8([[[-9, -4, -7]]])],
        "y = MaxPool<kernel_shape=[2], pads=[0, 1]>(x)",
    ),
    "equal_to_itself": ("iree tosa", GAPS, "ok = Equal(x, x)  y = Where(ok, x, nought)"),
    "clipped_nan": (DYNAMIC, GAPS, "c = Clip(x, low, high)  no = IsNaN(c)  y = Where(no, top, c)"),
    "largest_nan": (DYNAMIC, GAPS, "c = Max(x, low)  ok = Equal(c, c)  y = Where(ok, c, top)"),
    "zero_to_the_zero": ("iree", [np.float32([0, 2])], "a = Abs(x)  y = Pow(a, x)"),
    "integer_square": (DYNAMIC, [np.int64([3, -4])], "y = Pow(x, square)"),
    "reciprocal_of_zero": ("linalg", [np.float32([0, 2])], "y = Reciprocal(x)"),
    "three_shapes": ("iree tosa", ROWS, "row = ReduceSum(x, zero)  y = Mean(row, x, column)"),
    "norm_of_one_term": ("tosa", [noise(3, 1)], "y = ReduceL2(x, one)"),
    "edge_of_a_matrix": (DYNAMIC, ROWS, 'y = Pad<mode="edge">(x, sides)'),
    "cropped_and_grown": (
        DYNAMIC,
        [noise(1, 2, 6)],
        "y = ConvTranspose<pads=[2, 2], strides=[3], output_padding=[2]>(x, taps)",
    ),
    "one_element": ("iree", LISTS, "y = ScatterElements(x, two, single)"),
    "one_more": ("iree", LISTS, 'y = ScatterElements<reduction="add">(x, back, single)'),
    "one_scalar": ("iree", LISTS, "y = ScatterND(x, two, top)"),
    "two_writes_into_one_buffer": (
        "iree",
        LISTS,
        """n = Shape(x)  zeros = ConstantOfShape(n)
           a = ScatterElements(zeros, two, single)  b = ScatterElements(zeros, one, single)
           y = Sub(a, b)""",
    ),
    "best_place": ("iree", ROWS, "best, y = TopK<largest=0>(x, one)"),
    "ranks": ("iree", ROWS, "a, order = TopK(x, four)  b, y = TopK<largest=0>(order, four)"),
    "padded_scatter": (
        "iree",
        ROWS,
        """at = ArgMax<axis=1>(x)  least = ReduceMin(x, one)
           written = ScatterElements<axis=1>(x, at, least)  y = Pad(written, sides)""",
    ),
    "empty_bag": (
        DYNAMIC,
        [np.float32([-1, -2]), np.float32([3, -2, 5])],
        "is_in = Greater(x, nought)  bag = Compress(x, is_in)  y = ReduceMean(bag)",
    ),
    "stacked": (
        "iree linalg tosa",
        LISTS,
        f"""other = Neg(x)  both = SequenceConstruct(x, other)
            all = SequenceMap<{AT_LEAST_1D}>(both)
            a = SequenceAt(all, first)  b = SequenceAt(all, step)  y = Concat<axis=0>(b, a)""",
    ),
    "empty_range": (
        DYNAMIC,
        LISTS,
        "n = Size(x)  r = Range(six, n, step)  f = Cast<to=1>(r)  y = Concat<axis=0>(f, x)",
    ),
    "empty_range_of_floats": (
        "iree",
        LISTS,
        "n = Size(x)  f = Cast<to=1>(n)  r = Range(top, f, high)  y = Concat<axis=0>(r, x)",
    ),
    "sizes_backwards": (
        DYNAMIC,
        [noise(3, 4, 5)],
        "s = Shape(x)  t = Slice(s, two, zero, zero, back)  y = Expand(high, t)",
    ),
    "size_as_truth": (
        DYNAMIC,
        LISTS,
        """n = Shape(x)  rest = Mod(n, four)  is_odd = Cast<to=9>(rest)  end = Cast<to=7>(is_odd)
           y = Slice(x, zero, end)""",
    ),
    "empty_or_not": (
        DYNAMIC,
        [noise(0), noise(4)],
        "n = Shape(x)  none = Equal(n, zero)  to = Where(none, three, five)  y = Expand(high, to)",
    ),
    "wide_sum": ("tosa", HASHES, "more = Add(x, large)  y = Sub(more, six)"),
    "wide_remainder": ("tosa", HASHES, "y = Mod(x, prime)"),
    "remainder_of_ids": ("tosa", [np.int32([100_000, 70_001, -5])], "y = Mod(x, words)"),
    "whole_fmod": ("tosa", [np.float32([41, -82, 5, 45])], "y = Mod<fmod=1>(x, width)"),
    "wide_search": ("tosa", [np.int64([2**24, 2**24 + 1, 3])], "y = ArgMax(x)"),
}


def model_of(name, is_static):
    _, arrays, body = CASES[name]
    sizes = [*map(str, arrays[0].shape)]
    sizes[0] = sizes[0] if is_static else "n"
    dtype = ir.DataType.from_numpy(arrays[0].dtype).name.lower()
    text = f"g ({dtype}[{','.join(sizes)}] x) => (y) {{ {body} }}"
    return parse(text, opset=20, **{key: it for key, it in CONSTANTS.items() if key in body})


@needs_iree
@needs_torch_mlir
@pytest.mark.parametrize(
    ("name", "target"), [(name, it) for name, case in CASES.items() for it in case[0].split()]
)
def test_the_compiled_model_equals_onnxruntime(name, target):
    is_static, arrays = target not in DYNAMIC.split(), CASES[name][1]
    model = model_of(name, is_static)
    result = onnx_mend.repair(model, target=target, verify=False).model
    assert_right_in(
        target, result, model, *({"x": it} for it in arrays[: 1 if is_static else None])
    )


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("iree", "y = Clip(x, low, high)"),
        ("linalg", "n = Size(x)  r = Range(first, n, step)  y = Cast<to=1>(r)"),
        ("tosa", "at = ArgMax(x)  next = Add(at, one)  y = Cast<to=1>(next)"),
    ],
)
def test_a_node_that_cannot_meet_the_fault_stays(target, body):
    text = f"g (float[{4 if target == 'tosa' else 'n'}] x) => (float[?] y) {{ {body} }}"
    assert not onnx_mend.repair(parse(text, **CONSTANTS), target=target, verify=False).repairs


@pytest.mark.parametrize("target", DYNAMIC.split())
@pytest.mark.parametrize(
    "body",
    [
        'h = GridSample<padding_mode="border">(x, grid)',
        'h = Resize<mode="cubic", cubic_coeff_a=-0.5>(x, , scales)',
        "wide = Resize(x, , scales)  h = InstanceNormalization(wide, gain, gain)",
        "other = Transpose<perm=[0, 1, 3, 2]>(x)  h = Max(x, other)",
    ],
)
def test_what_one_rewrite_adds_is_no_fault_to_the_next(body, target):
    text = f"g (float[1,2,n,m] x) => (y) {{ {body}  no = IsNaN(h)  y = Where(no, top, h) }}"
    scales, top = np.float32([1, 1, 1.7, 1.3]), CONSTANTS["top"]
    model = parse(text, opset=20, grid=noise(1, 3, 3, 2), scales=scales, gain=noise(2), top=top)
    result = onnx_mend.repair(model, target=target, verify=False)
    assert not findings(result, Severity.WARNING)
    np.testing.assert_allclose(
        *(run(it, x=noise(1, 2, 5, 5)) for it in (result.model, model)), atol=1e-5
    )
