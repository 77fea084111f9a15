"""Dynamic exports in which a tracer kept one branch of an `if`, or one run of a loop."""

import json

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.repair.support import assert_computes, findings, limits, refusal, repaired
from tests.support import noise, parse, run


def assert_fails(result, *shape):
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(result.model, x=noise(*shape))


def windows():
    text = """g (float[batch,h,w] x) => (float[?,?,?,?,?] y) {
        sizes = Shape(x)  counts = Div(sizes, steps)
        rows = Slice(counts, zero, two)  across = Slice(counts, two, three)
        to = Concat <axis = 0> (rows, seven, across, seven)  y = Reshape(x, to) }"""
    return parse(text, steps=[1, 7, 7], zero=[0], two=[2], three=[3], seven=[7])


def test_windows_without_a_pad_state_their_multiple_for_each_side():
    result = onnx_mend.repair(windows())
    assert limits(result) == ["h % 7 == 0", "w % 7 == 0"]
    assert not result.repairs
    assert_computes(result, lambda x: x.reshape(2, 1, 7, 3, 7), (2, 7, 21))
    assert_fails(result, 1, 8, 7)


def test_a_second_repair_states_no_limit_twice():
    assert limits(repaired(repaired(windows()).model)) == ["h % 7 == 0", "w % 7 == 0"]


def test_a_target_guards_the_limits_that_a_model_has_stored():
    result = repaired(repaired(windows()).model, target="iree")
    guards = [node.name for node in result.model.graph if ": needs " in node.name]
    assert len(guards) == 1 and "h is a multiple of 7" in guards[0]


def test_a_table_that_is_cut_to_length_states_its_end():
    text = """g (float[n,2] x) => (float[n,2] y) {
        end = Shape <end = 1> (x)  rows = Slice(table, zero, end)  y = Add(x, rows) }"""
    result = onnx_mend.repair(parse(text, table=noise(24, 2), zero=[0]))
    assert limits(result) == ["n <= 24"]
    assert_fails(result, 25, 2)


@pytest.mark.parametrize("last", ["Reshape(cells, count)", "Add(cells, square)"])
def test_a_square_grid_ties_the_sides_to_each_other(last):
    text = f"""g (float[1,h,w] x) => (float[?] y) {{
        cells = Reshape(x, flat)  side = Shape <start = 1, end = 2> (x)  count = Mul(side, side)
        square = ConstantOfShape(count)  y = {last} }}"""
    result = repaired(parse(text, flat=[-1]))
    (limit,) = result.limits
    assert limit.holds({"h": 5, "w": 5}) and not limit.holds({"h": 5, "w": 6})


def separator(last):
    """Pools by 4 and repeats each step, which gives `4*(n//4)` steps."""
    text = f"""g (float[1,1,n] x) => (float[1,1,n] y) {{
        pooled = MaxPool <kernel_shape = [4], strides = [4]> (x)
        wide = Resize(pooled, , scales)  n = Shape <start = 2> (x)  y = {last} }}"""
    return parse(text, scales=np.float32([1, 1, 4]), zero=[0], two=[2])


def pooled(x):
    return x[..., : x.shape[-1] // 4 * 4].reshape(1, 1, -1, 4).max(-1).repeat(4, -1)


def test_a_crop_that_can_only_leave_an_output_short_limits_it():
    result = onnx_mend.repair(separator("Slice(wide, zero, n, two)"))
    assert limits(result) == ["n % 4 == 0"] and findings(result, "short-output")
    assert_computes(result, pooled, (1, 1, 12))
    assert_fails(result, 1, 1, 13)
    assert not findings(repaired(result.model), "short-output")


def test_a_short_output_is_served_if_it_is_assumed_or_nothing_crops_it():
    assumed = repaired(separator("Slice(wide, zero, n, two)"), assume="rounded-output")
    for result in (assumed, repaired(separator("Identity(wide)"))):
        assert_computes(result, pooled, (1, 1, 13))


def padded(last, declared="?", before=""):
    text = f"""g (float[1,1,n] x) => (float[1,1,{declared}] y) {{
        n = Shape <start = 2> (x)  missing = Sub(full, n)  pads = Concat <axis = 0> (zeros, missing)
        wide = Pad(x, pads)  cut = Slice(wide, zero, full, two)  {before}  y = {last} }}"""
    return parse(text, full=[40], zeros=[0] * 5, zero=[0], two=[2])


WINDOWS = "MaxPool <kernel_shape = [4], strides = [4]> (wide)"


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_pad_to_one_size_before_a_kernel_may_have_been_same_padding(is_cut):
    error = refusal(padded(WINDOWS.replace("wide", "cut") if is_cut else WINDOWS))
    assert (error.node, error.rule_id) == ("Pad_wide", "fixed-canvas")


@pytest.mark.parametrize(
    ("before", "last"),
    [
        ("turned = Transpose <perm = [1, 0, 2]> (wide)", WINDOWS.replace("wide", "turned")),
        ("frames = Unsqueeze(zeros, zero)", "Gather <axis = 2> (wide, frames)"),
    ],
)
def test_so_may_one_before_a_transpose_or_an_unfold(before, last):
    assert refusal(padded(last, before=before)).rule_id == "fixed-canvas"


def test_any_other_pad_to_one_size_does_not_crop():
    result = repaired(padded("Neg(wide)"))
    assert limits(result) == ["n <= 40"]
    assert_computes(result, lambda x: -np.pad(x, [(0, 0), (0, 0), (0, 7)]), (1, 1, 33))
    assert_fails(result, 1, 1, 41)


def test_a_pad_to_one_size_contradicts_an_output_that_follows_the_input():
    with pytest.raises(onnx_mend.RepairError):
        repaired(padded("Neg(wide)", "n"))


@pytest.mark.parametrize(("last", "rule"), [(WINDOWS, "fixed-canvas"), ("Neg(wide)", "pad-crops")])
def test_what_a_repair_has_assumed_is_not_asked_again(last, rule):
    result = repaired(repaired(padded(last), assume=rule).model)
    assert not result.repairs and not result.limits


@pytest.mark.parametrize(("rule", "node"), [("fixed-canvas", "other"), ("table", "Pad_wide")])
def test_another_assumption_on_record_settles_nothing(rule, node):
    entry = {"rule": rule, "nodes": [node], "count": 1, "confirmed_by": None, "open_rivals": None}
    model, record = padded(WINDOWS), {"version": 1, "verified": "unverified", "assumed": [entry]}
    model.metadata_props["onnx_mend.repair"] = json.dumps(record)
    assert refusal(model).rule_id == "fixed-canvas"


def test_a_repair_that_was_forced_has_settled_nothing():
    assert refusal(repaired(padded(WINDOWS), force=True).model).rule_id == "fixed-canvas"


def viewed(target):
    return parse("g (float[batch,2,h,w] x) => (float[?] y) { y = Reshape(x, to) }", to=target)


def test_fixed_sides_would_mix_up_an_image_that_is_turned():
    assert refusal(viewed([0, 1, 2, 6, 4])).rule_id == "same-area"


def test_an_area_that_stays_in_one_axis_is_only_a_limit():
    assert limits(repaired(viewed([0, 2, 24]))) == ["h*w == 24"]


def test_a_baked_difference_states_the_one_size_that_runs():
    text = """g (float[1,n] x) => (float[2,n] y) {
        two = Concat <axis = 1> (x, x)  cut = Pad(two, pads)  y = Concat <axis = 0> (x, cut) }"""
    assert limits(repaired(parse(text, pads=[0, 0, 0, -6]))) == ["n == 6"]


def resized(last):
    text = f"""g (float[1,2,h,w] x) => (float[1,2,rows,columns] y) {{
        fixed = Resize(x, , , sizes)  y = {last} }}"""
    return parse(text, sizes=[1, 2, 24, 32])


def test_a_named_output_axis_that_a_resize_fixes_is_refused():
    assert refusal(resized("Relu(fixed)")).node == "Resize_fixed"


def test_maps_behind_a_resize_of_the_image_may_have_names():
    result = repaired(resized("MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (fixed)"))
    assert run(result.model, x=noise(1, 2, 9, 7))[0].shape == (1, 2, 12, 16)


@pytest.mark.parametrize(("length", "shapes"), [("n", None), ("6", {"x": ["n"]})])
def test_a_loop_over_what_the_data_selects_is_refused(length, shapes):
    text = f"""g (float[{length}] x) => (int64[1,1] y) {{
        hit = Greater(x, zero)  kept = NonZero(hit)
        first, second = Split <axis = 1> (kept, ones)  y = Add(first, second) }}"""
    error = refusal(parse(text, zero=np.float32(0), ones=[1, 1]), shapes)
    assert (
        error.node == "Split_first" and "exactly 2 of the things that NonZero_kept" in error.message
    )


def test_the_last_rows_of_a_table_end_with_it():
    text = """g (float[n,2] x) => (float[n,2] y) {
        n = Shape <end = 1> (x)  back = Neg(n)  end = Slice(table, back, far)  y = Add(x, end) }"""
    assert limits(repaired(parse(text, table=noise(24, 2), far=[2**62]))) == ["n <= 24"]


def cached(filled):
    text = """g (float[n,2] x) => (float[n,2] y) {
        end = Shape <end = 1> (x)  rows = Slice(table, zero, end)  y = Add(x, rows) }"""
    table = noise(64, 2) * (np.arange(64) < filled)[:, None]
    return parse(text, table=table, zero=[0]), lambda x: x + table[: len(x)]


def test_a_cache_ends_where_the_traced_run_stopped_filling_it():
    model, expected = cached(6)
    result = onnx_mend.repair(model)
    assert limits(result) == ["n <= 6"] == limits(repaired(result.model))
    assert_computes(result, expected, (6, 2))
    assert_fails(result, 7, 2)
    assert_computes(repaired(model, assume="blank-rows"), expected, (9, 2))


@pytest.mark.parametrize("filled", [0, 63])
def test_a_table_of_zeros_or_with_a_last_row_of_zeros_is_no_cache(filled):
    model, expected = cached(filled)
    assert_computes(repaired(model), expected, (64, 2))


def masked(shape):
    """Windows of two steps. Every fourth has the same mask."""
    text = f"""g (float[{shape}] x) => (float[?,?,?,?,?] y) {{
        scores = Reshape(x, windows)  groups = Reshape(scores, grouped)  y = Add(groups, mask) }}"""
    return parse(text, windows=[-1, 1, 2, 2], grouped=[-1, 4, 1, 2, 2], mask=noise(1, 4, 1, 2, 2))


def test_masks_for_a_fixed_number_of_windows_are_refused():
    error = refusal(masked("batch,n,2"))
    assert (error.node, error.rule_id) == ("Add_y", "fixed-mask")


def test_masks_may_repeat_over_the_batch():
    assert not repaired(masked("batch,8,2")).repairs


def test_a_skip_connection_states_the_remainders_that_fit():
    text = """g (float[1,1,n] x) => (float[1,2,?] y) {
        half = MaxPool <kernel_shape = [1], strides = [2]> (x)
        quarter = MaxPool <kernel_shape = [1], strides = [2]> (half)
        wide = Resize(quarter, , scales)  y = Concat <axis = 1> (half, wide) }"""
    result = repaired(parse(text, scales=np.float32([1, 1, 2])))
    assert [it.in_words() for it in result.limits] == ["n is a multiple of 4, or up to 1 less"]


def summed(parts, shape="batch,n,2", before=""):
    lines = [f"p{index} = {part}" for index, part in enumerate(parts)]
    total = ", ".join(f"p{index}" for index in range(len(parts)))
    body = f"{before} {' '.join(lines)} y = Sum({total})"
    text = f"g (float[{shape}] x) => (float[?,?,?] y) {{ {body} }}"
    numbers = {f"i{it}": [it] for it in range(9)}
    return parse(text, **numbers, far=[2**63 - 1], tokens=noise(1, 3, 2))


def picks(count, axis=1, source="x"):
    return [f"Gather <axis = {axis}> ({source}, i{it})" for it in range(count)]


CHUNKS = [f"Slice(x, i{it}, i{it + 2}, i1)" for it in (0, 2, 4)]


@pytest.mark.parametrize(
    "model",
    [summed(picks(3)), summed(CHUNKS), summed([*picks(1), *CHUNKS]), summed(picks(5, 2), "1,2,n")],
)
def test_an_unrolled_loop_is_refused(model):
    assert refusal(model).rule_id == "first-steps"


@pytest.mark.parametrize(
    "model",
    [
        summed(picks(2)),
        summed(picks(4, 2), "1,2,n"),
        summed([*CHUNKS, "Slice(x, i6, far, i1)"]),
        summed(picks(3, source="all"), "1,n,2", "all = Concat <axis = 1> (tokens, x)"),
    ],
    ids=["two", "coordinates", "with-the-rest", "own-tokens"],
)
def test_a_few_fixed_cuts_are_no_loop(model):
    assert not repaired(model).repairs


def pooling(rest, kernel=6):
    text = f"""g (float[batch,2,n] x) => (float[?,?] y) {{
        cell = MaxPool <kernel_shape = [{kernel}], strides = [{kernel}]> (x)  {rest} }}"""
    dense = {"w": np.eye(2, dtype=np.float32), "wide": noise(6, 2)}
    return parse(text, **dense, rows=[-1, 2], gates=[-1, 2, 1], last=[2], one=[1])


DENSE = "flat = Flatten(cell)  y = MatMul(flat, w)"
SQUEEZE_AN_AXIS = """count = Shape <start = 2> (cell)  is_one = Equal(count, one)
    y = If(is_one) <then_branch = a () => (float[?,?] p) { p = Squeeze(cell, last) },
                    else_branch = b () => (float[?,?] q) { q = Flatten(cell) }>"""


@pytest.mark.parametrize(
    "rest",
    [
        DENSE,
        "y = Reshape(cell, rows)",
        "y = Squeeze(cell)",
        "y = Squeeze(cell, last)",
        "gated = Mul(x, cell)  y = Flatten(gated)",
        "a = Relu(cell)  gate = Reshape(a, gates)  gated = Mul(x, gate)  y = Flatten(gated)",
        SQUEEZE_AN_AXIS,
    ],
)
def test_a_pool_that_must_give_one_cell_may_have_been_global(rest):
    error = refusal(pooling(rest))
    assert error.node == "MaxPool_cell" and "--sample n=SIZE --assume whole-map" in error.message


def test_such_a_pool_becomes_global_with_the_flags_that_are_offered():
    result = repaired(pooling(DENSE), sample={"n": 6}, assume="whole-map")
    assert_computes(result, lambda x: x.max(-1), (2, 2, 9), (1, 2, 20))


@pytest.mark.parametrize(
    "model",
    [pooling(DENSE, 2), pooling("y = Flatten(cell)"), pooling(DENSE.replace("w)", "wide)"))],
    ids=["halving", "any-count", "three-cells"],
)
def test_other_pools_keep_their_kernel(model):
    assert not repaired(model).repairs


def test_a_pool_that_dynamo_names_as_a_layer_keeps_its_kernel():
    model = pooling(DENSE)
    modules = "['torch.nn.modules.pooling.MaxPool1d', 'aten.max_pool1d.default']"
    model.graph[0].metadata_props["pkg.torch.onnx.class_hierarchy"] = modules
    assert limits(repaired(model)) == ["n >= 6", "n <= 11"]


def regrouped(declared):
    text = f"g (float[batch,n] x) => (float[{declared},?] y) {{ y = Reshape(x, to) }}"
    return parse(text, to=[-1, 6])


def test_rows_that_take_up_a_length_contradict_a_declared_batch():
    assert refusal(regrouped("batch")).rule_id == "poured-rows"
    assert_computes(repaired(regrouped("chunks")), lambda x: x.reshape(-1, 6), (2, 12))


def test_windows_behind_a_residual_sum_state_their_multiple():
    text = """g (float[1,1,n] x) => (float[?,?] y) {
        a = MaxPool <kernel_shape = [1], strides = [2]> (x)
        b = MaxPool <kernel_shape = [2], strides = [2]> (x)
        sum = Add(a, b)  y = Reshape(sum, windows) }"""
    assert limits(repaired(parse(text, windows=[-1, 8]))) == ["n % 16 == 0"]


def test_a_pad_that_still_stands_under_its_if_is_left_alone():
    text = """g (float[n] x) => (float[?] y) {
        n = Shape(x)  is_short = Less(n, full)
        y = If(is_short) <
            then_branch = a () => (float[?] p) {
                gap = Sub(full, n)  pads = Concat <axis = 0> (zero, gap)  p = Pad(x, pads) },
            else_branch = b () => (float[?] q) { q = Identity(x) }> }"""
    result = repaired(parse(text, full=[8], zero=[0]))
    assert_computes(result, lambda x: np.pad(x, (0, max(8 - len(x), 0))), (5,), (11,))


def test_a_fixed_size_does_not_get_round_a_sign():
    model, shapes = summed(picks(6)), {"x": [1, 9, 2]}
    assert refusal(model, shapes).rule_id == "first-steps"
    result = repaired(model, {"x": [1, 6, 2]}, sample={"n": 6})
    assert_computes(result, lambda x: run(model, x=x)[0], (1, 6, 2))


def test_a_sign_in_a_local_function_counts_too():
    text = """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[batch,2,h,w] x) => (float[?,?,?,?,?] y) { y = local.Cells(x) }
        <domain: "local", opset_import: ["" : 18]> Cells (x) => (y) {
            to = Constant <value_ints = [TARGET]> ()  y = Reshape(x, to) }"""
    baked, healthy = (text.replace("TARGET", it) for it in ("0, 1, 2, 6, 4", "0, 1, 1, 2, -1"))
    assert refusal(onnx.parser.parse_model(baked)).rule_id == "same-area"
    assert repaired(onnx.parser.parse_model(healthy)).model.functions


def test_a_simplifiers_minus_one_would_pour_a_larger_image_into_more_rows():
    text = """g (float[batch,2,h,w] x) => (float[batch,?] y) {
        cells = Reshape(x, to)  turned = Transpose <perm = [0, 1, 3, 2]> (cells)
        rows = Shape <end = 1> (x)  flat = Concat <axis = 0> (rows, rest)
        y = Reshape(turned, flat) }"""
    model = parse(text, to=[-1, 2, 6, 4], rest=[-1])
    assert refusal(model).rule_id == "poured-rows"
    result = repaired(model, sample={"h": 6, "w": 4})
    assert_computes(result, lambda x: x.swapaxes(2, 3).reshape(3, -1), (3, 2, 5, 8))


def with_positions(table, before=""):
    text = f"""g (float[1,h,w] x) => (float[?,2] y) {{
        cells = Reshape(x, column)  {before}  y = Add(cells, table) }}"""
    constants = {"learned": noise(1, 2, 3, 3), "sides": [1, 2, 4, 6], "pairs": [24, 2]}
    return parse(text, column=[-1, 1], **constants, **({} if before else {"table": table}))


def cell_centres(height, width):
    return np.indices((height, width), np.float32).reshape(2, -1).T + 0.5


def test_a_table_for_one_grid_would_misplace_an_image_that_is_turned():
    resized = "grid = Resize(learned, , , sides)  table = Reshape(grid, pairs)"
    for model in (with_positions(cell_centres(4, 6)), with_positions(None, resized)):
        assert refusal(model).rule_id == "same-area"
    result = repaired(with_positions(cell_centres(4, 6)), sample={"h": 4, "w": 6})
    assert_computes(result, lambda x: x.reshape(-1, 1) + cell_centres(6, 4), (1, 6, 4))


def test_a_learned_table_only_limits_the_area():
    (limit,) = repaired(with_positions(noise(24, 2))).limits
    assert limit.holds({"h": 6, "w": 4}) and not limit.holds({"h": 6, "w": 5})


def test_a_mask_of_lengths_does_not_fix_a_named_output_axis():
    def expanded(declared):
        text = f"""g (float[n,1] x) => (float[{declared},1] y) {{
            total = ReduceSum(x)  is_in = Less(steps, total)  y = Cast <to = 1> (is_in) }}"""
        return parse(text, steps=np.arange(41, dtype=np.float32)[:, None])

    assert refusal(expanded("frames")).rule_id == "static-output"
    assert not repaired(expanded(41)).repairs


def pyramid(*kernel):
    window = f"kernel_shape = {list(kernel)}, strides = {list(kernel)}"
    text = f"""g (float[1,2,h,w] x) => (float[1,2,h,w] y) {{
        cells = AveragePool <{window}> (x)  sizes = Shape(x)  y = Resize(cells, , , sizes) }}"""
    return parse(text)


@pytest.mark.parametrize("kernel", [(4, 8), (10, 10)])
def test_the_kernel_of_a_pyramid_may_have_been_a_share_of_its_map(kernel):
    assert refusal(pyramid(*kernel)).rule_id == "fixed-kernel"


@pytest.mark.parametrize("kernel", [(3, 3), (8, 8)])
def test_a_usual_kernel_stays(kernel):
    assert not repaired(pyramid(*kernel)).repairs


def test_a_sign_counts_where_the_solver_has_left_the_model_as_it_was():
    text = """g (float[b,h,w] x) => (float[b,h,w] y) {
        cells = Reshape(x, to)  both = Concat <axis = 1> (cells, table)
        y = Slice(both, zero, six, one) }"""
    model = parse(text, to=[-1, 6, 8], table=noise(2, 6, 8), zero=[0], six=[6], one=[1])
    assert refusal(model).rule_id == "poured-rows"


def ported(second):
    text = f"""g (float[1,1,n] x) => (float[1,1,?] y) {{
        longer = Pad(x, back)  half = Conv <strides = [2]> (longer, kernel)  {second} }}"""
    model = parse(text, back=[0, 0, 0, 0, 0, 1], both=[0, 0, 1, 0, 0, 1], kernel=noise(1, 1, 3))
    model.producer_name = "pytorch"
    return model


def test_a_port_of_same_padding_holds_for_the_remainder_that_was_traced():
    model = ported("framed = Pad(half, both)  y = Conv(framed, kernel)")
    result = repaired(model)
    assert limits(result) == ["n % 2 == 0"]
    assert_computes(result, lambda x: run(model, x=x)[0], (1, 1, 10))
    assert_fails(result, 1, 1, 11)


def test_the_strides_of_such_a_port_give_one_limit():
    second = "again = Pad(half, back)  quarter = Conv <strides = [2]> (again, kernel)"
    result = repaired(ported(f"{second}  framed = Pad(quarter, both)  y = Conv(framed, kernel)"))
    assert limits(result) == ["n % 4 == 0"] and not repaired(result.model).repairs


def test_a_lone_pad_before_a_stride_is_meant():
    assert not repaired(ported("y = Conv <pads = [1, 1]> (half, kernel)")).limits
