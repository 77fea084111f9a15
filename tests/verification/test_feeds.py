"""Generated inputs, and the user's own."""

import numpy as np
import pytest

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification import VerifyOptions
from onnx_mend.verification.feeds import FeedMaker
from onnx_mend.verification.options import load_arrays
from tests.support import noise, parse
from tests.verification.models import encoder, ints, unary, verdicts

SIZES = {"batch": 3, "seq": 9}


def feeds(model, sizes=SIZES, **options):
    return FeedMaker(ShapeAnalysis(model).run(), VerifyOptions(**options)).make(sizes)


def test_indices_stay_inside_their_table_and_masks_have_a_length_for_each_row():
    made = feeds(encoder("batch, seq"), {"batch": 3, "seq": 400})
    assert made["ids"].max() == 29 and made["ids"].min() >= 0
    assert made["mask"].sum(axis=1).tolist() == [400, 399, 398]


def test_an_offset_and_the_smallest_table_bound_an_index():
    model = parse(
        """g (int64[batch, seq] a) => (float[?, ?] y, float[?, ?] z) {
            shifted = Add(a, two) y = Gather(small, shifted) z = Gather(large, a) }""",
        two=np.int64(2),
        small=noise(5),
        large=noise(50),
    )
    assert set(feeds(model)["a"].ravel()) == {0, 1, 2}


@pytest.mark.parametrize(
    ("kind", "name", "use", "live", "padded"),
    [
        ("bool", "m", "s = Where(m, lowest, x)", False, True),
        ("bool", "m", "n = Not(m) s = Where(n, lowest, x)", True, False),
        ("int64", "m", "f = Cast<to=1>(m) i = Sub(one, f) b = Mul(i, lowest) s = Add(x, b)", 1, 0),
        ("float", "mask", "s = Add(x, mask)", 0, -1e4),
    ],
)
def test_a_mask_s_values_follow_from_its_use(kind, name, use, live, padded):
    model = parse(
        f"""g (float[batch, seq] x, {kind}[batch, seq] {name}) => (float[?, ?] y) {{
            {use} y = Softmax(s) }}""",
        lowest=np.float32(-1e9),
        one=np.float32(1),
    )
    assert feeds(model)[name][1].tolist() == [live] * 8 + [padded]


def test_a_mask_that_is_a_factor_of_indices_stays_a_mask():
    model = parse(
        """g (int64[batch, seq] ids, int64[batch, seq] mask) => (float[?, ?] y) {
            counts = CumSum(mask, one) places = Mul(counts, mask) a = Gather(positions, places)
            kept = Mul(ids, mask) b = Gather(words, kept) y = Add(a, b) }""",
        one=np.int64(1),
        positions=noise(12),
        words=noise(5),
    )
    made = feeds(model)
    assert made["mask"][1].tolist() == [1] * 8 + [0]
    assert set(made["ids"].ravel()) == set(range(5))


def test_lengths_fit_the_dim_that_they_count():
    model = parse(
        """g (float[batch, seq] x, int64[batch] n) => (bool[?, ?] y) {
            s = Shape(x) width = Gather(s, one) places = Range(zero, width, one)
            column = Unsqueeze(n, axis) y = Less(places, column) }""",
        zero=np.int64(0),
        one=np.int64(1),
        axis=ints(1),
    )
    assert feeds(model)["n"].tolist() == [9, 8, 7]


def test_position_ids_count_up():
    text = "g (int64[batch, seq] position_ids) => (float[?, ?] y) { y = Gather(t, position_ids) }"
    made = feeds(parse(text, t=noise(64)))["position_ids"]
    assert (np.diff(made) == 1).all() and made[0, 0] == 0


def test_bytes_that_are_one_hot_encoded_take_every_class():
    model = parse(
        "g (int32[batch, seq, 1] b) => (bool[?, ?, ?] y) { y = Equal(b, classes) }",
        classes=np.arange(257, dtype=np.int32),
    )
    assert 200 < feeds(model)["b"].max() <= 256


def test_a_divisor_is_positive():
    assert feeds(unary("y = Div(k, x)", k=np.float32(1)))["x"].min() > 0


def test_a_range_overrides_the_graph():
    made = feeds(encoder("batch, seq"), input_ranges={"ids": (7, 8)})
    assert set(made["ids"].ravel()) == {7, 8}


def test_the_user_s_arrays_are_used_as_they_are_and_refitted_for_other_sizes():
    given = {"ids": ints([5, 6, 7, 8]), "mask": ints([0, 1, 1, 1])}
    same = feeds(encoder("batch, seq"), {"batch": 1, "seq": 4}, inputs=given)
    assert same["mask"].tolist() == [[0, 1, 1, 1]] and same["ids"].tolist() == [[5, 6, 7, 8]]
    other = feeds(encoder("batch, seq"), inputs=given)["ids"]
    assert set(other.ravel()) == {5, 6, 7, 8}
    assert len({tuple(row) for row in other}) == 3


def test_verification_runs_the_user_s_own_inputs():
    options = VerifyOptions(inputs={"x": np.full((6, 4), 50, np.float32)})
    clipped = unary("y = Min(x, top)", top=np.float32(40))
    assert verdicts(unary("y = Identity(x)"), clipped)["equals-original"].status == "passed"
    assert verdicts(unary("y = Identity(x)"), clipped, options)["equals-original"].sizes == {
        "batch": 6
    }


def test_both_branches_of_a_switch_are_run():
    def switch(other):
        return parse(f"""g (float[3] x, bool on) => (float[3] y) {{
            z = {other}(x) y = Where(on, x, z) }}""")

    assert verdicts(switch("Neg"), switch("Abs"))["equals-original"].status == "failed"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"inputs": {"idz": ints([1])}}, "Did you mean 'ids'"),
        ({"inputs": {"ids": ints(1)}}, r"shape \[1\]"),
        ({"inputs": {"ids": ints([1]), "mask": ints([1, 1])}}, "does not fit"),
        ({"inputs": {"ids": noise(1, 2)}}, "float32"),
        ({"input_ranges": {"ids": (0.2, 0.8)}}, "holds no value"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(options, words):
    with pytest.raises(UsageError, match=words):
        feeds(encoder("batch, seq"), **options)


def test_an_input_of_unknown_rank_needs_an_example():
    original, result = (parse("g (float[] x) => (float[] y) { y = Relu(x) }") for _ in range(2))
    assert "--inputs" in verdicts(original, result)["runs"].detail
    options = VerifyOptions(inputs={"x": noise(2, 3)})
    assert verdicts(original, result, options)["equals-original"].status == "passed"


def test_load_arrays(tmp_path):
    np.savez(tmp_path / "good.npz", x=ints(1, 2))
    assert load_arrays(tmp_path / "good.npz")["x"].tolist() == [1, 2]
    np.savez(tmp_path / "pickled.npz", x=np.array([{}]))
    np.save(tmp_path / "single.npy", ints(1))
    for name in ("pickled.npz", "single.npy", "absent.npz"):
        with pytest.raises(UsageError, match=name):
            load_arrays(tmp_path / name)
