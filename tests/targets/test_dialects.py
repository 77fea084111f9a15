"""`--target linalg`, `tosa` and `stablehlo`, against onnxruntime and the real torch-mlir."""

import shlex
import sys

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from onnx_mend.ir_utils.diagnostics import Severity
from tests.support import assert_same_results, noise, parse, run
from tests.targets import model_forms
from tests.targets.helpers import apply, findings, needs_torch_mlir
from tests.targets.operator_cases import CASES, model_of

STATIC = ("tosa", "stablehlo")


def pinned(name):
    """One of the sweep's own cases at the sizes of its last run, and the inputs of that run."""
    model, feeds = model_of(name), CASES[name][0][1][-1]
    for value in model.graph.inputs:
        value.shape = ir.Shape(feeds[value.name].shape)
    return model, feeds


def operators(model):
    return {node.op_type for node in model.graph}


@pytest.mark.parametrize("target", STATIC)
@pytest.mark.parametrize("name", [*model_forms.CASES, "bytes_clip", "split_to_sequence"])
def test_keeps_onnxruntimes_results(name, target):
    model, feeds = pinned(name)
    result = apply(model, f"cleanup,{target}")
    assert not result.errors
    assert operators(result.model).isdisjoint({"Loop", "If", "LSTM", "Resize", "SequenceAt"})
    (actual,), (expected,) = run(result.model, **feeds), run(model, **feeds)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_by_comparing_breaks_ties_by_place(largest):
    text = f"""g (float[2, 5] x) => (float[2, 3] y, int64[2, 3] at) {{
        y, at = TopK<largest={largest}>(x, k) }}"""
    model = parse(text, k=[3])
    result = apply(model, "stablehlo").model
    assert "TopK" not in operators(result)
    assert_same_results(result, model, x=np.float32([[1, 3, 1, 3, 2], [0, 0, 0, -1, 0]]))


@pytest.mark.parametrize("target", STATIC)
def test_a_long_top_k_goes_by_blocks_and_keeps_the_order_of_ties(target):
    text = "g (float[1, 12010] x) => (float[1, 40] y, int64[1, 40] at) { y, at = TopK(x, k) }"
    model = parse(text, k=[40])
    result = apply(model, target)
    assert not result.errors and "TopK" not in operators(result.model)
    assert_same_results(result.model, model, x=noise(1, 12010).round(1))


@pytest.mark.parametrize(
    ("name", "gone"),
    [
        ("gather_by_pairs", "GatherND"),
        ("gather_in_each_row", "GatherND"),
        ("scatter_by_pairs", "GatherND"),
        ("range_to_its_own_length", "Gather"),
        ("pad_edge_to_even", "Pad"),
    ],
)
def test_linalg_keeps_onnxruntimes_results_at_every_size(name, gone):
    model = model_of(name)
    result = apply(model, "cleanup,linalg").model
    assert gone not in operators(result)
    for feeds in CASES[name][0][1]:
        assert_same_results(result, model, **feeds)


@pytest.mark.parametrize("pair", [[0, 3], [1, -4]])
def test_an_index_out_of_range_does_not_reach_a_neighbouring_row(pair):
    model = parse("g (float[n, m] x, int64[1, 2] at) => (float[1] y) { y = GatherND(x, at) }")
    result = apply(model, "linalg").model
    assert "GatherND" not in operators(result)
    with pytest.raises(Exception, match="out of data bounds"):
        run(result, x=noise(2, 3), at=np.int64([pair]))


def test_a_long_top_k_whose_values_are_unused_is_rewritten_for_tosa():
    model = parse("g (float[200, 2] x) => (int64[3, 2] at) { y, at = TopK<axis=0>(x, k) }", k=[3])
    result = apply(model, "tosa").model
    assert "TopK" not in operators(result)
    assert_same_results(result, model, x=noise(200, 2))


def test_a_shift_past_the_width_of_its_type_gives_zero_in_tosa():
    text = 'g (int32[4] x, int32[4] n) => (int32[4] y) { y = BitShift<direction="LEFT">(x, n) }'
    result = apply(parse(text, opset=28), "tosa").model
    assert "Where" in operators(result)
    (y,) = run(result, x=np.int32([1, 1, -8, 3]), n=np.int32([4, 32, 100, -1]))
    assert y.tolist() == [16, 0, 0, 0]


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_a_scatter_by_comparing_takes_negative_and_repeated_indices(reduction):
    model = parse(f"""g (float[4, 2] x, int64[3, 1] at, float[3, 2] new) => (float[4, 2] y) {{
        y = ScatterND<reduction="{reduction}">(x, at, new) }}""")
    result = apply(model, "stablehlo").model
    assert "ScatterND" not in operators(result)
    at = np.int64([[-1], [1], [0 if reduction == "none" else 3]])
    assert_same_results(result, model, x=noise(4, 2), at=at, new=noise(3, 2, seed=1))


@pytest.mark.parametrize("target", STATIC)
def test_a_dynamic_dim_is_refused_with_the_flags_that_fix_it(target, tmp_path):
    model = parse("g (float[n, 3, w] x, float[w] z) => (float[n, 3, w] y) { y = Add(x, z) }")
    (error,) = onnx_mend.check(model, target=target, verify=False).faults
    assert error.code == f"{target}-dynamic-shape"
    flags = shlex.split(error.hint.partition("such as ")[2])
    assert flags == ["--input-shape", "x:1,3,64", "--input-shape", "z:64"]
    ir.save(model, tmp_path / "m.onnx")
    command = ["repair", str(tmp_path / "m.onnx"), "-o", str(tmp_path / "o.onnx"), "--no-verify"]
    assert main([*command, "--target", target]) == 1
    assert main([*command, "--target", target, *flags]) == 0


def test_the_offered_sizes_are_ones_that_the_model_takes():
    model = parse(
        """g (float[n, c, past] old, float[n, c, new] x, float[1, all] mask) => (float[n, 2, ?] y) {
            joined = Concat<axis=2>(old, x) masked = Mul(joined, mask) y = MatMul(w, masked) }""",
        w=noise(2, 5),
    )
    faults = onnx_mend.check(model, target="tosa", verify=False).faults
    (error,) = (it for it in faults if it.code == "tosa-dynamic-shape")
    shapes = shlex.split(error.hint.partition("such as ")[2])[1::2]
    assert shapes == ["old:1,5,64", "x:1,5,64", "mask:1,128"]


def test_a_shape_that_depends_on_data_is_refused_where_it_starts():
    model = parse("g (float[4] x) => (int64[1, ?] y) { found = NonZero(x) y = Add(found, found) }")
    assert [node for _, node in findings(apply(model, "tosa"), Severity.ERROR)] == ["NonZero_found"]
    assert not apply(model, "linalg").errors


def test_a_loop_that_stops_on_its_data_is_refused_with_the_reason():
    model = parse(
        """g (float x) => (float y) { y = Loop(most, yes, x) <body = b (int64 i, bool go, float v)
            => (bool again, float w) { w = Add(v, v) again = Less(w, cap) }> }""",
        most=np.int64(9),
        yes=np.bool_(True),
        cap=np.float32(5),
    )
    (error,) = apply(model, "stablehlo").errors
    assert (error.code, error.node) == ("stablehlo-rejected", "Loop_y")
    assert "its number of trips depends on data" in error.message


@needs_torch_mlir
@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("linalg", "loop_stops_and_collects"),
        ("tosa", "whole_quotients"),
        ("tosa", "rows_with_no_key"),
        ("tosa", "best_of_a_masked_row"),
        ("stablehlo", "flip"),
    ],
)
def test_the_backend_lowers_runs_and_compares(target, name):
    checks = onnx_mend.repair(pinned(name)[0], target=target, backend=target).checks
    assert [(it.name, it.status) for it in checks[-3:]] == [
        (f"{target}-{step}", "passed") for step in ("import", "compile", "equals-onnxruntime")
    ]


@needs_torch_mlir
@pytest.mark.parametrize("name", ["first_channels", "scatter_by_pairs", "pixel_shuffle_by_channel"])
def test_linalg_computes_what_it_would_get_wrong(name):
    model, feeds = model_of(name), CASES[name][0][1][-1]
    checks = onnx_mend.repair(model, target="linalg", backend="linalg", inputs=feeds).checks
    assert (checks[-1].name, checks[-1].status) == ("linalg-equals-onnxruntime", "passed")


def test_without_the_extra_it_says_so_in_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_mlir", None)
    with pytest.raises(onnx_mend.UsageError, match=r"onnx-mend\[torch-mlir\]"):
        onnx_mend.verify(pinned("flip")[0], backend="tosa")


def test_the_trips_of_a_long_loop_share_the_weights_of_its_body():
    weights = ",".join(map(str, noise(100)))
    model = parse(
        f"""g (float[100] x) => (float[100] y) {{ y = Loop(most, , x) <body = b (int64 i, bool go,
            float[100] v) => (bool again, float[100] w) <float[100] k = {{{weights}}}>
            {{ w = Add(v, k) again = Identity(go) }}> }}""",
        most=np.int64(400),
    )
    result = apply(model, "tosa").model
    assert [it.shape for it in result.graph.initializers.values()] == [[100]]
    assert_same_results(result, model, x=noise(100))


def test_a_conv_of_many_groups_is_split_for_tosa():
    text = "g (float[1, 64, 3, 3] x) => (float[1, 32, 3, 3] y) { y = Conv<group=32>(x, w) }"
    model = parse(text, w=noise(32, 2, 1, 1))
    result = apply(model, "tosa").model
    assert [node.op_type for node in result.graph].count("Conv") == 32
    assert_same_results(result, model, x=noise(1, 64, 3, 3))
