"""Examples: reading them, refusing those that do not fit, and comparing a model with them."""

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from onnx_mend.execution.workers import Worker
from onnx_mend.ir_utils.pairing import Pairing
from onnx_mend.passes.request import Example
from onnx_mend.verification.checks.example import matches_examples
from tests.support import FIXTURES, noise, parse, run
from tests.verification.models import ints, unary

FREE = {"x": ["batch", "seq", 4]}


def export(batch, seq, prefix="a", seed=0, middle="Tanh", padded=False):
    pad = f"{prefix}p = Identity({prefix}m)" if padded else ""
    return parse(
        f"""g (float[{batch},{seq},4] x) => (float[{batch},{seq},4] y) {{
            {prefix}r = Reshape(x, flat)  {prefix}m = MatMul({prefix}r, w)  {pad}
            {prefix}t = {middle}({prefix}{"p" if padded else "m"})
            {prefix}n = MatMul({prefix}t, v)  y = Reshape({prefix}n, whole)
        }}""",
        flat=ints(batch * seq, 4),
        whole=ints(batch, seq, 4),
        w=noise(4, 4, seed=seed),
        v=noise(4, 4, seed=9),
    )


def narrower():
    return unary(
        "h = MatMul(x, a) y = MatMul(h, b)", "3, 7, 4", a=noise(4, 2), b=noise(2, 4, seed=4)
    )


def arrays():
    x = noise(3, 7, 4)
    return {"x": x, "y": run(export(3, 7), x=x)[0]}


def example_check(examples, **options):
    result = onnx_mend.repair(
        export(2, 5), input_shapes=FREE, examples=examples, force=True, **options
    )
    return next(check for check in result.checks if check.name == "equals-example")


@pytest.mark.parametrize(
    "form",
    [
        lambda it: it,
        lambda it: [it, it],
        lambda it: ({"x": it["x"]}, {"y": it["y"]}),
        lambda it: {name: array.astype(np.float64) for name, array in it.items()},
        lambda it: export(3, 7, "other"),
    ],
    ids=["dict", "list", "pair", "float64", "export"],
)
def test_a_right_repair_equals_an_example_in_any_form(form):
    check = example_check(form(arrays()))
    assert (check.status, check.sizes) == ("passed", {"batch": 3, "seq": 7})


@pytest.mark.parametrize("verify", [True, False])
def test_other_outputs_fail_the_repair(verify):
    assert example_check(arrays() | {"y": -arrays()["y"]}, verify=verify).status == "failed"


def test_a_second_export_shows_the_first_value_that_diverges():
    check = example_check(export(3, 7, "other", middle="Relu"))
    assert (check.status, check.node) == ("failed", "Tanh_at")


def test_the_command_line_takes_both_kinds_of_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ir.save(export(2, 5), "model.onnx")
    ir.save(export(4, 6, "other"), "second.onnx")
    np.savez("right.npz", **arrays())
    np.savez("wrong.npz", **arrays() | {"y": -arrays()["y"]})
    words = ["repair", "model.onnx", "--input-shape", "x:batch,seq,4", "--example", "second.onnx"]
    assert main([*words, "-o", "out.onnx", "--example", "right.npz"]) == 0
    assert main([*words, "-o", "out.onnx", "--example", "wrong.npz"]) == 1
    assert main([*words, "-o", "second.onnx"]) == 2


def test_check_reports_a_missed_example():
    model, x = unary("y = Relu(x)"), noise(3, 4)
    assert onnx_mend.check(model, examples={"x": x, "y": np.maximum(x, 0)}).ok
    faults = onnx_mend.check(model, examples={"x": x, "y": np.abs(x)}).faults
    assert [fault.code for fault in faults] == ["example-mismatch"]


def test_check_starts_onnxruntime_once_for_all_its_runs(monkeypatch):
    started, start = [], Worker._start
    monkeypatch.setattr(Worker, "_start", lambda worker: started.append(start(worker)))
    found = onnx_mend.check(export(2, 5), input_shapes=FREE, examples=export(3, 7, "b"))
    assert {fault.code for fault in found.faults} == {"baked-reshape"}
    assert len(started) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it | {"yy": it["y"]}, "no input or output 'yy'"),
        (lambda it: {"x": it["x"]}, "no true output"),
        (lambda it: {"y": it["y"]}, "no array for the input 'x'"),
        (lambda it: it | {"x": it["x"][0]}, "'x' has rank 2"),
        (lambda it: it | {"y": it["y"].astype(np.int64)}, "'y' has type int64"),
        (lambda it: it | {"x": noise(3, 7, 5)}, "axis 2 of 'x' is 5, and the model's stays 4"),
        (lambda it: export(3, 7, seed=1), "other weights"),
        (lambda it: narrower(), "other weights: it shares none"),
        (lambda it: FIXTURES / "yolos/reference.onnx", "no input 'pixel_values'"),
        (lambda it: [3], "int is no example"),
    ],
)
def test_an_example_that_does_not_fit_is_refused(change, message):
    with pytest.raises(onnx_mend.UsageError, match=message):
        example_check(change(arrays()))


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "objects.npz", x=np.array([{}], object))
    with pytest.raises(onnx_mend.UsageError, match=r"not an \.npz file of arrays"):
        example_check(tmp_path / "objects.npz")


def test_the_distance_ranks_candidates():
    x = noise(3, 4)
    examples = [Example("it", {"x": x}, {"y": x})]
    matches = [
        matches_examples(unary("y = Mul(x, k)", k=np.float32(k)), examples)
        for k in (1, 1.0001, 1.1, 2)
    ]
    assert list(map(bool, matches)) == [True, True, False, False]
    assert (
        0 == matches[0].distance < matches[1].distance < matches[2].distance < matches[3].distance
    )


def test_exports_pair_across_names_and_a_node_that_one_lacks():
    model = export(2, 5, padded=True)
    pairing = Pairing(model, export(3, 7, "b"))
    assert {own.name: twin.name for own, twin in pairing.nodes.items()} == {
        "Reshape_ar": "Reshape_br",
        "MatMul_am": "MatMul_bm",
        "Tanh_at": "Tanh_bt",
        "MatMul_an": "MatMul_bn",
        "Reshape_y": "Reshape_y",
    }
    first = model.graph.node(0)
    assert pairing.operand(first, 1).content.numpy().tolist() == [21, 4]
    assert pairing.counterpart(first.outputs[0]).shape == (21, 4)


def test_siblings_pair_in_order_when_their_literals_differ():
    def halves(n):
        body = "a = Slice(x, zero, cut) b = Slice(x, cut, end) y = Sub(a, b)"
        return unary(body, f"{2 * n}", zero=ints(0), cut=ints(n), end=ints(2 * n))

    pairs = Pairing(halves(2), halves(4)).nodes
    assert [(own.name, twin.name) for own, twin in pairs.items() if own.name != twin.name] == []
    assert len(pairs) == 3


@pytest.mark.parametrize(("steps", "is_match"), [(2, True), (3, False)])
def test_a_quantised_output_may_be_a_step_or_two_off(steps, is_match):
    body = "q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)  y = Identity(d)"
    model, x = unary(body, "3, 7, 4", step=np.float32(0.1), zero=np.int8(0)), noise(3, 7, 4)
    truth = run(model, x=x)[0]
    truth.flat[np.abs(truth).argmin()] += 0.1 * steps
    result = onnx_mend.repair(model, examples=({"x": x}, {"y": truth}), force=True, verify=False)
    assert result.ok == is_match
