"""How models reach onnxruntime: their weights, the temporary folder, and the child's imports."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import onnx
import pytest

import onnx_mend
from onnx_mend.execution import images, workers
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import shared_workers
from onnx_mend.ir_utils.files import load_model, to_proto
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.hooks import Hook
from onnx_mend.verification import VerifyOptions
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.original import Original
from tests.support import noise, parse
from tests.verification.models import unary, verdicts

WEIGHTS = noise(128, 128)


def dense(weights=WEIGHTS):
    return unary("y = MatMul(x, w)", "batch, 128", w=weights)


def saved(path, weights=WEIGHTS):
    onnx.save(to_proto(dense(weights)), path, save_as_external_data=True, location=f"{path.name}.w")
    return path


def product(model):
    with Runner(60) as runner:
        tested = ModelUnderTest(model, runner)
        return tested.image, tested.run({"x": np.eye(128, dtype=np.float32)})["y"]


def test_weights_are_mapped_from_the_user_s_file(tmp_path):
    image, result = product(load_model(saved(tmp_path / "m.onnx")))
    assert len(image.content) < 1000 and image.folder == str(tmp_path.resolve())
    np.testing.assert_array_equal(result, WEIGHTS)


@pytest.mark.skipif(os.name != "posix", reason="an open file cannot be replaced")
def test_a_weight_file_that_was_replaced_since_is_not_mapped(tmp_path):
    model = load_model(saved(tmp_path / "m.onnx"))
    saved(tmp_path / "other.onnx", -WEIGHTS)
    os.replace(tmp_path / "other.onnx.w", tmp_path / "m.onnx.w")
    np.testing.assert_array_equal(product(model)[1], WEIGHTS)


def test_many_weights_in_memory_go_through_the_temporary_folder(monkeypatch):
    monkeypatch.setattr(images, "MAX_INLINE_BYTES", 0)
    image, result = product(dense())
    assert len(image.content) < 1000 and not os.path.exists(image.folder)
    np.testing.assert_array_equal(result, WEIGHTS)


def test_a_missing_temporary_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_INLINE_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(onnx_mend.WriteError, match=r"temporary folder .*gone.*TMPDIR"):
        onnx_mend.repair(dense())


def test_the_child_finds_packages_through_sys_path_alone(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = tmp_path / "bare" / ("Scripts" if os.name == "nt" else "bin") / "python"
    path = [os.path.dirname(os.path.dirname(onnx_mend.__file__)), *sys.path]
    code = f"""import sys; sys.path[:0] = {path!r}
import onnx_mend; assert onnx_mend.repair(sys.argv[1]).verified"""
    subprocess.run([python, "-c", code, saved(tmp_path / "m.onnx")], check=True)


def test_a_child_that_cannot_start_is_no_success(monkeypatch):
    monkeypatch.setattr(sys, "executable", "no-such-python")
    result = verdicts(dense(), dense())["runs"]
    assert result.status == "failed" and "no-such-python" in result.detail


def test_many_inputs_with_dims_that_must_agree_are_verified():
    names = [f"x{index}" for index in range(1200)]
    inputs = ", ".join(f"float[rows_{name}, 1] {name}" for name in names)
    model = parse(f"g ({inputs}) => (float[?, ?] y) {{ y = Concat<axis=1>({', '.join(names)}) }}")
    assert verdicts(model, model)["equals-original"].status == "passed"


def test_runs_of_the_original_that_started_ahead_are_not_repeated(monkeypatch):
    monkeypatch.setattr(images, "LARGE_MODEL_BYTES", 0)
    monkeypatch.setattr(Original, "stop_running_ahead", lambda original: None)
    runs, start = [], Runner.start

    def record(runner, image, feeds, optimise, aside):
        runs.extend([len(feeds["x"])] if feeds and aside and not optimise else [])
        return start(runner, image, feeds, optimise, aside)

    monkeypatch.setattr(Runner, "start", record)
    hook = Hook()
    hook.before_pass = lambda name, *_: runs.extend([name] if name == "annotate" else [])
    assert onnx_mend.repair(dense(), hooks=[hook]).proof.name == "ORIGINAL"
    assert runs == [3, 2, 5, "annotate", 1]


def test_a_run_that_started_ahead_on_other_feeds_is_not_used():
    model, x = dense(), noise(3, 128)
    with Runner(60) as runner:
        original = Original(model, runner)
        original.run_ahead(ShapeAnalysis(model).run(), (), VerifyOptions())
        np.testing.assert_allclose(original.run({"x": x})["y"], x @ WEIGHTS, atol=1e-4)


def test_an_input_that_is_given_a_value_has_it_in_the_original_too(tmp_path):
    model = parse("g (float[n] x, float k) => (float[n] y) { y = Mul(x, k) }")
    onnx.save(to_proto(model), tmp_path / "m.onnx")
    result = onnx_mend.repair(tmp_path / "m.onnx", input_values={"k": 3.0})
    assert result.proof.name == "ORIGINAL"


def test_noise_is_held_at_its_mean_inside_a_branch():
    branch = "b () => (float[n] u) { u = RandomUniformLike<low=2.0, high=6.0>(x) }"
    model = unary(f"y = If<then_branch={branch}, else_branch={branch}>(c)", "n", c=np.True_)
    with Runner(60) as runner:
        tested, feeds = ModelUnderTest(model, runner, quiet=True), {"x": noise(5)}
        np.testing.assert_array_equal(tested.run(feeds)["y"], [4] * 5)
        assert len(set(tested.as_written.run(feeds)["y"])) == 5


def test_only_a_large_file_starts_the_second_worker_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(workers, "LARGE_MODEL_BYTES", 8)
    with shared_workers() as pool:
        counts = []
        for size in (7, 8):
            (tmp_path / "m.onnx").write_bytes(bytes(size))
            pool.expect(str(tmp_path / "missing.onnx"))
            pool.expect(str(tmp_path / "m.onnx"))
            counts.append(len(pool.started))
    assert counts == [1, 2]
