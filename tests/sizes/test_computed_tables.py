"""A table whose formula knows its own length is not cut to a shorter one."""

import numpy as np
import pytest

from onnx_mend import RepairError, repair
from tests.repair.support import assert_computes, refusal, repaired
from tests.support import noise, parse, run

LENGTH = 64
STEPS = np.arange(LENGTH)[:, None]
DISTANCES = abs(STEPS - STEPS.T)
FREQUENCIES = np.logspace(0, -3, 12)


def adding(table):
    rows, columns = table.shape
    text = f"g (float[{rows},{columns}] x) => (float[?,?] y) {{ y = Add(x, table) }}"
    shape = ["n", "n" if rows == columns else columns]
    return parse(text, table=table.astype(np.float32)), {"x": shape}


@pytest.mark.parametrize(
    "table",
    [
        np.sin((LENGTH - 1 - STEPS) * FREQUENCIES),
        np.sin(STEPS * 100 / LENGTH * FREQUENCIES),
        np.cos(np.pi / 2 * STEPS / LENGTH),
        3 * DISTANCES / LENGTH,
        0.1 * np.minimum(DISTANCES, LENGTH - DISTANCES),
    ],
    ids=["from-the-end", "rescaled", "quarter-wave", "distance-over-length", "ring"],
)
def test_it_is_refused(table):
    model, shapes = adding(table)
    with pytest.raises(RepairError, match="scaled to the length"):
        repair(model, input_shapes=shapes, verify=False)


@pytest.mark.parametrize("table", [np.sin(STEPS * FREQUENCIES), DISTANCES / 4])
def test_one_that_ignores_its_length_is_cut(table):
    model, shapes = adding(table)
    part = table[:9, : 9 if table.shape[1] == LENGTH else None]
    x = noise(*part.shape)
    result = repair(model, input_shapes=shapes, verify=False)
    np.testing.assert_allclose(run(result.to_proto(), x=x)[0], x + part, atol=1e-5)


def test_a_mask_that_hides_nothing_may_have_a_longer_window():
    model, shapes = adding(np.zeros((LENGTH, LENGTH)))
    limits = repair(model, input_shapes=shapes, verify=False).limits
    assert [str(it) for it in limits] == [f"n <= {LENGTH}"]


@pytest.mark.parametrize(("width", "limits"), [(8, ["h == w"]), (12, [])])
def test_a_square_does_not_show_which_side_divides_a_coordinate(width, limits):
    text = f"g (float[1,1,8,{width}] x) => (float[?,?,?,?] y) {{ y = Add(x, rows) }}"
    model = parse(text, rows=np.float32(np.arange(8)[:, None] / 8))
    result = repair(model, input_shapes={"x": [1, 1, "h", "w"]}, verify=False)
    assert [str(it) for it in result.limits] == limits


def test_a_band_of_a_quarter_of_the_keys_may_grow_with_them():
    model, shapes = adding(np.where(DISTANCES > LENGTH // 4, -1e4, 0))
    with pytest.raises(RepairError, match="fraction of the length"):
        repair(model, input_shapes=shapes, verify=False)


def test_frames_of_a_quarter_of_the_axis_may_grow_with_it():
    frames = np.arange(0, 49, 8)[:, None] + np.arange(16)
    model = parse("g (float[64] x) => (float[?,?] y) { y = Gather(x, frames) }", frames=frames)
    with pytest.raises(RepairError, match="frames whose length is a share"):
        repair(model, input_shapes={"x": ["n"]}, verify=False)


def test_waves_in_whole_steps_over_a_grid_may_have_been_rounded_down():
    def waves(height, width):
        rows, columns = np.meshgrid(
            *(np.arange(n) * 32 // n for n in (height, width)), indexing="ij"
        )
        angles = [it[..., None] * 100.0 ** -(np.arange(4) / 4) for it in (rows, columns)]
        return np.cos(np.concatenate(angles, -1), dtype=np.float32)

    text = "g (float[1,8,16,8] x) => (float[?,?,?,?] y) { y = Mul(x, waves) }"
    error = refusal(parse(text, waves=waves(8, 16)), {"x": [1, "h", "w", 8]})
    assert "rounded down" in error.message


def test_scores_that_were_normalised_and_then_gated_are_not_cut():
    scores = np.exp(noise(LENGTH, LENGTH))
    model, shapes = adding(0.3 * scores / scores.sum(1, keepdims=True))
    assert "scaled to the length" in refusal(model, shapes).message


def adding_rows_named(name):
    model, shapes = adding(noise(LENGTH, 5))
    model.graph.initializers["table"].name = name
    return model, shapes


@pytest.mark.parametrize(
    "name", ["flip", "div_3", "upsample_linear1d", "/embed/Transpose_1_output_0", "/Sin_output_0"]
)
def test_rows_whose_name_shows_that_they_were_computed_are_not_cut(name):
    assert "scaled to the length" in refusal(*adding_rows_named(name)).message


@pytest.mark.parametrize(
    "name", ["embedding_1", "slice_2", "mul", "/conv/Gather_output_0", "t.div"]
)
def test_rows_that_were_looked_up_are_cut(name):
    model, shapes = adding_rows_named(name)
    table, result = model.graph.initializers[name].const_value.numpy(), repaired(model, shapes)
    assert_computes(result, lambda x: x + table[:9], (9, 5))


def test_the_constant_steps_of_a_recurrent_layer_may_follow_the_length():
    text = """g (float[12,1,2] x) => (float[?,?,?] y) {
        state = ReduceMean(x, first)  all, y = RNN<hidden_size = 2>(steps, w, w, "", "", state) }"""
    model = parse(text, first=[0], steps=noise(12, 1, 2), w=noise(1, 2, 2))
    assert "fits both 12 (literal-stays) and n" in refusal(model, {"x": ["n", 1, 2]}).message


def test_those_steps_are_not_cut_where_a_later_node_needs_the_length():
    text = """g (float[12,1,1,2] x) => (float[?,?,?,?] y) {
        all = RNN<hidden_size = 2>(steps, w, w)  y = Add(x, all) }"""
    model = parse(text, steps=noise(12, 1, 2), w=noise(1, 2, 2))
    assert "scaled to the length" in refusal(model, {"x": ["n", 1, 1, 2]}).message


def fourier_features(length, bands):
    places = np.linspace(-1, 1, length)[:, None]
    return np.hstack([places, np.sin(np.pi * places * bands), np.cos(np.pi * places * bands)])


@pytest.mark.parametrize("bands", [[1, 2, 4, 8, 16], [1.5, 8.5, 15.5, 22.5]])
def test_fourier_features_follow_their_coordinate(bands):
    model, shapes = adding(fourier_features(LENGTH, bands))
    zeros = np.zeros((90, 2 * len(bands) + 1), np.float32)
    (got,) = run(repair(model, input_shapes=shapes).model, x=zeros)
    np.testing.assert_allclose(got, fourier_features(90, bands), atol=1e-3)


@pytest.mark.parametrize(
    "bands", [[4, 8, 16, 32], np.linspace(1, 112, 16), np.arange(1, 41), [1, 32], [40]]
)
def test_fourier_features_that_turn_faster_than_their_rows_are_not_measured(bands):
    assert "table" in refusal(*adding(fourier_features(LENGTH, bands))).message


def test_whole_frequencies_of_an_angle_may_be_aliased_too():
    angles = np.linspace(0, 2 * np.pi, LENGTH)[:, None]
    table = np.hstack([angles, np.sin(angles * [1, 50]), np.cos(angles * [1, 50])])
    assert "table" in refusal(*adding(table)).message


def against_a_mean(row):
    text = f"""g (float[{LENGTH},3] x) => (float[?,?] y) {{
        mean = ReduceMean(x, first)  column = Transpose(mean)  y = Sub(column, row) }}"""
    return parse(text, first=[0], row=row.astype(np.float32)), {"x": ["n", 3]}


@pytest.mark.parametrize("row", [np.arange(LENGTH), np.hanning(LENGTH), 0.9 ** np.arange(LENGTH)])
def test_a_curve_may_follow_the_length_although_no_node_needs_that(row):
    assert "fits both n (follow-upstream) and 64" in refusal(*against_a_mean(row)).message


def test_such_a_ramp_grows_if_it_is_assumed_to():
    model, shapes = against_a_mean(np.arange(LENGTH))
    result, x = repair(model, input_shapes=shapes, assume="likeliest"), noise(90, 3)
    (y,) = run(result.model, x=x)
    np.testing.assert_allclose(y, x.mean(0)[:, None] - np.arange(90), rtol=1e-5, atol=1e-5)


def test_a_learned_row_of_that_length_may_be_cut_from_a_table():
    model, shapes = against_a_mean(row := noise(LENGTH))
    assert "fits both 64 (literal-stays) and n" in refusal(model, shapes).message
    result, x = repair(model, input_shapes=shapes, assume="follow-upstream"), noise(9, 3)
    np.testing.assert_allclose(run(result.model, x=x)[0], x.mean(0)[:, None] - row[:9], atol=1e-5)


def test_a_parameter_of_that_length_stays():
    model, shapes = against_a_mean(noise(LENGTH))
    model.graph.initializers["row"].name = "head.row"
    assert run(repair(model, input_shapes=shapes).model, x=noise(90, 3))[0].shape == (3, LENGTH)
