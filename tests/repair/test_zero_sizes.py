"""Resize sizes that are literal zeros."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.repair.support import NEAREST, assert_computes, findings, nearest, refusal, repaired
from tests.support import FIXTURES, assert_same_results, noise, parse, run

IMAGES = [(1, 2, 8, 12), (3, 2, 16, 8)]
TABLE = noise(1, 2, 3, 5, seed=1)
POOL = "AveragePool <kernel_shape = [{0}, {0}], strides = [{0}, {0}]>"


def pooled(x, size):
    batch, channels, height, width = x.shape
    return x.reshape(batch, channels, height // size, size, width // size, size).mean((3, 5))


@pytest.mark.parametrize("name", ["zeroed", "zeroed-spread"])
def test_yolos_is_right_at_every_image_size(name):
    result = onnx_mend.repair(FIXTURES / "yolos" / f"{name}.onnx")
    first = findings(result, "resize-zero-size")[0]
    assert first.message == "sizes[2]: 0 -> height//16, sizes[3]: 0 -> width//16"
    assert (first.grade, first.forced_by) == ("forced", "/model/vit/embeddings/Add")
    reference = onnx.load(FIXTURES / "yolos" / "reference.onnx")
    for shape in [(1, 3, 64, 64), (2, 3, 50, 97)]:
        assert_same_results(result.model, reference, pixel_values=noise(*shape))


@pytest.mark.parametrize(
    "sizes",
    [
        "sizes = Constant <value_ints = [1, 2, 0, 0]> ()",
        """zero = Constant <value = int32 {0}> ()
        axis = Constant <value_ints = [0]> ()
        one = Unsqueeze(zero, axis)
        two = Concat <axis = 0> (one, one)
        wide = Cast <to = 7> (two)
        lead = Shape <end = 2> (low)
        sizes = Concat <axis = 0> (lead, wide)""",
        "sizes = Constant <value_ints = [0, 0, 0, 0]> ()",
    ],
)
def test_a_skip_connection_gives_the_size(sizes):
    model = parse(f"""g (float[1,2,h,w] x) => (float[1,4,h,w] y) {{
        low = {POOL.format(2)} (x)
        {sizes}
        up = Resize {NEAREST} (low, "", "", sizes)
        y = Concat <axis = 1> (x, up) }}""")
    assert_computes(
        repaired(model),
        lambda x: np.concatenate([x, nearest(pooled(x, 2), *x.shape[2:])], 1),
        (1, 2, 8, 12),
    )


def grid_model(declared, order="0, 1, 2, 3"):
    return parse(
        f"""g (float[{declared}] x) => (float[b,2,n] y) {{
        cells = {POOL.format(4)} (x)
        tokens = Reshape(cells, flat)
        fitted = Resize {NEAREST} (table, "", "", sizes)
        turned = Transpose <perm = [{order}]> (fitted)
        positions = Reshape(turned, flat)
        y = Add(tokens, positions) }}""",
        flat=[0, 2, -1],
        sizes=[1, 2, 0, 0],
        table=TABLE,
    )


def with_positions(x, is_transposed=False):
    cells = pooled(x, 4)
    grid = cells.shape[2:]
    table = nearest(TABLE, *grid[::-1]).swapaxes(2, 3) if is_transposed else nearest(TABLE, *grid)
    return (cells + table).reshape(len(x), 2, -1)


def test_a_flattened_grid_splits_in_memory_order():
    assert_computes(repaired(grid_model("b,2,h,w")), with_positions, *IMAGES)


def test_a_transposed_table_swaps_the_sizes():
    result = repaired(grid_model("b,2,h,w", "0, 1, 3, 2"))
    assert_computes(result, lambda x: with_positions(x, is_transposed=True), *IMAGES)


def test_a_static_model_gets_its_grid_and_stays_static():
    result = repaired(grid_model("1,2,8,12"))
    assert list(result.model.graph.inputs[0].shape) == [1, 2, 8, 12]
    assert_computes(result, with_positions, (1, 2, 8, 12))


def test_siblings_take_the_largest_size_by_a_stated_rule():
    model = parse(
        f"""g (float[b,2,h,w] x) => (float[b,4,?,?] y) {{
        fine = {POOL.format(2)} (x)
        coarse = {POOL.format(4)} (x)
        first = Resize <axes = [2, 3]> (fine, "", "", sizes)
        second = Resize <axes = [2, 3]> (coarse, "", "", sizes)
        y = Concat <axis = 1> (second, first) }}""",
        sizes=[0, 0],
    )
    found = findings(repaired(model, assume="likeliest"), "resize-zero-size")
    assert {(d.message, d.grade) for d in found} == {
        ("sizes[0]: 0 -> h//2, sizes[1]: 0 -> w//2", "assumed")
    }
    assert refusal(model, strict=True).node == "Resize_first"


def lone_resize(declared):
    return parse(
        f"""g (float[b,2,h,w] x) => (float[{declared}] y) {{
        low = {POOL.format(2)} (x)
        y = Resize <axes = [2, 3], {NEAREST[1:]} (low, "", "", sizes) }}""",
        sizes=[0, 0],
    )


def test_an_annotation_is_the_last_evidence():
    result = repaired(lone_resize("b,2,h,w"))
    assert findings(result, "resize-zero-size")[0].grade == "assumed"
    assert_computes(result, lambda x: nearest(pooled(x, 2), *x.shape[2:]), *IMAGES)


def test_no_evidence_is_refused_with_the_flag_that_settles_it():
    error = refusal(lone_resize("b,2,?,?"))
    assert (error.code, error.node, error.grade) == ("resize-zero-size", "Resize_y", "unresolved")
    assert "--set Resize_y:2=EXPRESSION,3=EXPRESSION" in error.hint


def test_sizes_can_be_set_by_hand():
    result = repaired(lone_resize("b,2,?,?"), overrides={"Resize_y": {2: "2*h", 3: 6}})
    assert_computes(result, lambda x: nearest(pooled(x, 2), 2 * x.shape[2], 6), *IMAGES)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"Resize_z": {2: 4}}, "Did you mean 'Resize_y'"),
        ({"Resize_y": {2: "hh", 3: 4}}, "no input dim is named 'hh'. Did you mean 'h'"),
        ({"Resize_y": {2: 4, 3: 4, 7: 4}}, "no size to set on axis 7"),
        ({"Resize_y": {2: 0, 3: 4}}, "never 1 or more"),
    ],
)
def test_a_bad_override_is_a_usage_error(overrides, message):
    with pytest.raises(onnx_mend.UsageError, match=message):
        repaired(lone_resize("b,2,?,?"), overrides=overrides)


def test_contradictory_evidence_is_refused():
    model = parse(
        f"""g (float[b,2,h,w] x) => (float[b,2,?,?] y, float[b,2,?,?] z) {{
        low = {POOL.format(2)} (x)
        up = Resize <axes = [2, 3]> (low, "", "", sizes)
        y = Add(x, up)
        z = Add(low, up) }}""",
        sizes=[0, 0],
    )
    error = refusal(model)
    assert (error.node, error.code) == ("Add_z", "size-conflict")
    assert "h//2 to equal h" in error.message


def test_scales_and_an_empty_roi_are_healthy():
    model = parse(
        "g (float[b,2,h,w] x) => (float[b,2,?,?] y) { y = Resize(x, roi, scales) }",
        opset=11,
        roi=np.float32([]),
        scales=np.float32([1, 1, 1.5, 1.5]),
    )
    result = repaired(model)
    assert not result.diagnostics
    assert_same_results(result.model, model, x=noise(1, 2, 5, 7))


def test_a_zero_in_a_branch_is_solved_from_outside_it():
    model = parse(
        f"""g (float[b,2,h,w] x) => (float[b,2,h,w] y) {{
        low = {POOL.format(2)} (x)
        sum = ReduceSum <keepdims = 0> (x)
        is_any = Cast <to = 9> (sum)
        up = If(is_any) <
            then_branch = a () => (float[?,?,?,?] r) {{
                r = Resize <axes = [2, 3], {NEAREST[1:]} (low, "", "", sizes) }},
            else_branch = b () => (float[?,?,?,?] q) {{ q = Identity(x) }}>
        y = Add(x, up) }}""",
        sizes=[0, 0],
    )
    assert_computes(repaired(model), lambda x: x + nearest(pooled(x, 2), *x.shape[2:]), *IMAGES)


def test_a_size_with_no_formula_is_read_from_the_later_sibling_that_has_it():
    model = parse(
        """g (float[b,2,h,w] x) => (float[b,4,?,?] y) {
        up = Resize <axes = [2, 3]> (x, "", "", sizes)
        scaled = Resize(x, "", scales)
        y = Concat <axis = 1> (scaled, up) }""",
        sizes=[0, 0],
        scales=np.float32([1, 1, 1.5, 0.7]),
    )
    assert run(repaired(model).model, x=noise(1, 2, 5, 10))[0].shape == (1, 4, 7, 7)
