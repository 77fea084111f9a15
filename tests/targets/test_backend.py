"""`verify --backend iree`, against the real IREE."""

import sys

import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from onnx_mend.ir_utils.files import load_model
from onnx_mend.verification import VerifyOptions
from onnx_mend.verification.backends.comparing import DEFAULT_TIME_LIMIT, verify_with_backend
from tests.support import FIXTURES, noise, parse
from tests.targets.helpers import assert_right_in_iree, iree_version, needs_iree

RELU = "g (float[batch, seq] x) => (float[batch, seq] y) { y = Relu(x) }"


def verify(text, reference=None, **options):
    options = VerifyOptions(**{"time_limit": 600, **options})
    return verify_with_backend(
        "iree", load_model(parse(text)), options, reference and parse(reference)
    )


def statuses(checks):
    return [check.status for check in checks]


@needs_iree
def test_compiles_once_and_runs_at_batch_1_and_above():
    steps = []
    checks = verify(RELU, progress=steps.append)
    assert statuses(checks) == ["passed"] * 3
    assert "batch=1," in checks[2].detail
    assert "batch=3," in checks[2].detail
    assert steps[:2] == ["importing into IREE", "compiling with IREE"]
    assert [step.split(" at ")[0] for step in steps[2:]] == ["running IREE"] * 4


@needs_iree
def test_other_values_fail_with_the_sizes_and_the_node():
    failed = verify(RELU, reference=RELU.replace("Relu", "Abs"))[2]
    assert (failed.status, failed.node, failed.sizes["batch"]) == ("failed", "Relu_y", 1)


@needs_iree
def test_a_compile_error_is_mapped_to_its_node():
    checks = verify("""g (float[2, 2] x, bool c) => (float[2, 2] y) <float[2, 2] i> {
        k = Constant<value=float {2}>() m = Mul(x, k)
        b = If(c) <then_branch = t () => (float[2, 2] p) { n = Neg(m) p = Abs(n) },
                   else_branch = e () => (float[2, 2] q) { q = Relu(m) }>
        i = com.microsoft.Inverse(b) y = Tanh(i) }""")
    assert statuses(checks) == ["passed", "failed", "skipped"]
    assert checks[1].node == "Inverse_i"
    assert "failed to legalize" in checks[1].detail


@needs_iree
def test_an_import_error_is_mapped_to_its_node():
    checks = verify("""g (float[2] x) => (float[2] y) { y = SimplifiedLayerNormalization(x, x) }""")
    assert statuses(checks) == ["failed", "skipped", "skipped"]
    assert checks[0].node == "SimplifiedLayerNormalization_y"
    assert "Traceback" not in checks[0].detail


@needs_iree
def test_a_run_error_is_reported_with_its_sizes():
    if iree_version() != "3.14":
        pytest.skip("another IREE may have mended this")
    failed = verify("""g (float[batch, seq, 3, 8] x) => (float[?, 24] y) {
        s = Constant<value_ints=[-1, 24]>() r = Reshape(x, s) y = Relu(r) }""")[2]
    assert failed.status == "failed"
    assert failed.detail.startswith("Reshape: INVALID_ARGUMENT")
    assert failed.sizes["seq"] > 1


@needs_iree
def test_unsigned_outputs_keep_their_type():
    checks = verify("g (uint8[batch, 2] x) => (uint8[2, batch] y) { y = Transpose(x) }")
    assert statuses(checks) == ["passed"] * 3


@needs_iree
def test_the_time_limit_is_a_failure_that_names_the_flag():
    failed = verify(RELU, time_limit=0.001)[0]
    assert failed.status == "failed"
    assert "--time-limit" in failed.detail


@needs_iree
def test_random_operators_are_held_at_their_means():
    text = RELU.replace("y = Relu(x)", "n = RandomNormalLike<mean={}>(x) y = Add(x, n)")
    equal = verify(text.replace("{}", "2.0"), reference=text.replace("{}", "2.0"))[2]
    assert (equal.status, "held at their means" in equal.detail) == ("passed", True)


@needs_iree
def test_it_fails_if_nothing_was_compared():
    never_runs = RELU.replace(
        "y = Relu(x)", "i = Constant<value_ints=[999]>() r = Gather(x, i) y = Add(x, r)"
    )
    failed = verify(RELU, reference=never_runs)[2]
    assert failed.status == "failed"
    assert failed.detail.startswith("nothing was compared")


@needs_iree
@pytest.mark.parametrize(("asked", "given"), [(None, DEFAULT_TIME_LIMIT), (45, 45)])
def test_the_default_time_limit_allows_for_the_compile(monkeypatch, asked, given):
    limits = []

    def note_limit(name, model, options, *_):
        limits.append(options.time_limit)
        return []

    monkeypatch.setattr("onnx_mend.verification.backends.comparing.verify_with_backend", note_limit)
    onnx_mend.verify(parse(RELU), backend="iree", time_limit=asked)
    onnx_mend.repair(parse(RELU), backend="iree", time_limit=asked)
    assert limits == [given, given]


def test_without_the_extra_it_says_so_in_one_line(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "iree", None)
    ir.save(parse(RELU), tmp_path / "model.onnx")
    assert main(["verify", str(tmp_path / "model.onnx"), "--backend", "iree"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "onnx-mend[iree]" in line


@needs_iree
def test_the_zeroed_yolos_export_end_to_end(tmp_path):
    ready = tmp_path / "ready.onnx"
    zeroed, reference = (FIXTURES / "yolos" / f"{name}.onnx" for name in ("zeroed", "reference"))
    assert main(["repair", str(zeroed), "-o", str(ready), "--target", "iree"]) == 0
    images = [{"pixel_values": noise(*shape)} for shape in ((1, 3, 64, 96), (3, 3, 80, 48))]
    assert_right_in_iree(load_model(ready), ir.load(reference), *images)
