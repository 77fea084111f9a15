"""What tf2onnx leaves of Keras's layers, directly and from TFLite."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import noise, op_types, parse, run
from tests.text.oracles import frames, max_pool, nearest

SEQUENCE = {"x": ["batch", "n", 2]}
WEIGHT = noise(2, 2, seed=1)


def exported(inputs, body, rank, **constants):
    unknown = ",".join("?" * rank)
    model = parse(f"g (float[{inputs}] x) => (float[{unknown}] y) {{ {body} }}", **constants)
    model.producer_name = "tf2onnx"
    return model


def recurrent(most=6, bound=6, result="y = Reshape(states, rows)"):
    """Its counter and its weight are carried, and it tests the count as a float."""
    body = f"""steps = Reshape(x, by_time)  starts = Less(none, bound)
        count, last, kept, states = Loop(most, starts, zero, first, weight) <body = step (
            int64 trip, bool going, int32 time, float[1,2] state, float[2,2] w
        ) => (bool goes_on, int32 next, float[1,2] new, float[2,2] w, float[1,2] shown) {{
            row = Gather(steps, time)  sum = Gemm(state, w, row)  new = Tanh(sum)
            shown = Identity(new)  next = Add(time, one)
            real = Cast <to = 1> (next)  is_early = Less(real, bound)
            trips = Cast <to = 1> (trip)  is_allowed = Less(trips, bound)
            goes_on = And(is_allowed, is_early) }}>
        {result}"""
    numbers = {"none": np.float32(0), "bound": np.float32(bound), "most": most}
    numbers |= {"zero": np.int32(0), "one": np.int32(1), "first": np.zeros((1, 2), np.float32)}
    return exported("1,6,2", body, 3, by_time=[6, 1, 2], rows=[1, -1, 2], weight=WEIGHT, **numbers)


def states(x):
    found = [np.zeros_like(x[:, 0])]
    for row in x.swapaxes(0, 1):
        found.append(np.tanh(found[-1] @ WEIGHT + row))
    return np.stack(found[1:], 1)


@pytest.mark.parametrize("most", [6, 2**63 - 1])
def test_a_loop_that_counts_in_its_body_runs_along_the_sequence(most):
    result = repaired(recurrent(most), SEQUENCE)
    assert not result.limits
    assert_computes(result, states, (1, 6, 2), (2, 4, 2), (3, 12, 2))


def test_a_loops_final_counter_follows_the_length():
    scaled = "all = Reshape(states, rows)  n = Cast <to = 1> (count)  y = Mul(all, n)"
    result = repaired(recurrent(result=scaled), {"x": [1, "n", 2]})
    assert_computes(result, lambda x: states(x) * x.shape[1], (1, 4, 2), (1, 9, 2))


def test_a_loop_with_a_cap_of_its_own_is_not_read_as_one_count():
    assert "Loop" in refusal(recurrent(most=50), SEQUENCE).node


def unrolled(step):
    copies = "\n".join(
        f"cut{i} = Slice(steps, at{i}, at{i + 1}, at0)  {step.format(i=i, before=max(i - 1, 0))}"
        for i in range(6)
    )
    pieces = ", ".join(f"out{i}" for i in range(6))
    body = f"""steps = Reshape(x, by_time)  {copies}
        all = Concat <axis = 0> ({pieces})  y = Reshape(all, rows)"""
    bounds = {f"at{i}": [i] for i in range(7)}
    return exported("1,6,2", body, 3, by_time=[6, 1, 2], rows=[1, 6, 2], w=WEIGHT, **bounds)


def test_the_copies_of_a_time_distributed_layer_become_a_loop():
    result = repaired(unrolled("sum{i} = MatMul(cut{i}, w)  out{i} = Tanh(sum{i})"), SEQUENCE)
    assert op_types(result.model).count("Loop") == 1
    assert_computes(result, lambda x: np.tanh(x @ WEIGHT), (1, 6, 2), (2, 3, 2), (3, 11, 2))


@pytest.mark.parametrize(
    "step", ["out{i} = Sub(cut{i}, cut{before})", "out{i} = Sub(cut{i}, cut0)"]
)
def test_steps_that_read_each_other_are_not_cut_into_windows(step):
    assert "a loop was unrolled" in refusal(unrolled(step), SEQUENCE).message


def framed(samples, length, hop, has_crop):
    block = int(np.gcd(length, hop))
    count, kept = (samples - length) // hop + 1, samples // block * block
    crop = "kept = Slice(x, zeros, ends)" if has_crop else "kept = Identity(x)"
    body = f"""{crop}  blocks = Reshape(kept, split)
        picked = Gather <axis = 1> (blocks, indices)  y = Reshape(picked, merged)"""
    indices = np.add.outer(np.arange(count) * hop // block, np.arange(length // block))
    shapes = {"split": [1, kept // block, block], "merged": [1, count, length]}
    return exported(
        f"1,{samples}", body, 3, zeros=[0, 0], ends=[1, kept], indices=indices, **shapes
    )


@pytest.mark.parametrize(("samples", "has_crop"), [(86, True), (88, True), (88, False)])
def test_frames_follow_the_signal(samples, has_crop):
    result = repaired(framed(samples, 12, 8, has_crop), {"x": ["batch", "n"]})
    assert_computes(result, lambda x: frames(x, 12, 8), (1, samples), (2, 45), (1, 131))


def test_frames_that_hide_whether_their_end_is_padded_stay_open():
    assert "(fixed-grid)" in refusal(framed(88, 8, 8, False), {"x": [1, "n"]}).message


def test_an_upsamplings_factor_is_no_share_of_its_map():
    body = "apart = Unsqueeze(x, two)  twice = Tile(apart, repeats)  y = Reshape(twice, merged)"
    model = exported("1,8,3", body, 3, two=[2], repeats=[1, 1, 2, 1], merged=[1, 16, 3])
    result = repaired(model, {"x": [1, "n", 3]})
    assert_computes(result, lambda x: x.repeat(2, 1), (1, 5, 3), (1, 16, 3))


RESIZE = 'Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
IMAGE = {"x": [1, 1, "h", "w"]}


@pytest.mark.parametrize("example", [(9, 14), (14, 9)])
@pytest.mark.parametrize("size", [lambda n: n, lambda n: n // 2 * 2], ids=["skip", "factor"])
def test_an_example_that_shows_how_one_side_is_resized_shows_both(example, size):
    def source(x):
        half = max_pool(max_pool(x, 2, 2).swapaxes(2, 3), 2, 2).swapaxes(2, 3)
        return nearest(half, *map(size, x.shape[2:]))

    body = f"""half = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        y = {RESIZE} (half, "", by)"""
    model, x = exported("1,1,12,12", body, 4, by=np.float32([1, 1, 2, 2])), noise(1, 1, *example)
    result = repaired(model, IMAGE, examples=[({"x": x}, {"y": source(x)})])
    assert limits(result) == []
    assert_computes(result, source, (1, 1, 31, 35))


def test_a_dense_layer_shows_that_a_resize_before_it_has_one_size():
    body = f"""small = {RESIZE} (x, "", by)
        cells = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (small)
        flat = Reshape(cells, row)  y = MatMul(flat, w)"""
    constants = {"by": np.float32([1, 1, 0.5, 0.5]), "row": [1, 9], "w": noise(9, 2)}
    result = repaired(exported("1,1,12,12", body, 2, **constants), IMAGE)
    x = noise(1, 1, 24, 18)
    cells = nearest(x, 6, 6).reshape(3, 2, 3, 2).max((1, 3))
    np.testing.assert_allclose(run(result.model, x=x)[0][0], cells.ravel() @ noise(9, 2), 1e-4)


def test_a_count_of_frames_that_rounds_up_is_limited_to_whole_hops():
    body = """size = Shape(x)  less = Neg(size)  part = Div(less, two)  count = Neg(part)
        y = Slice(x, zero, count)"""
    model = exported("8", body, 1, two=[2], zero=[0])
    assert limits(repaired(model, {"x": ["n"]})) == ["n % 2 == 0"]
