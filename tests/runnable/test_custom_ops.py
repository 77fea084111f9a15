"""`--custom-ops`: verification with the user's own kernels."""

import pytest

import onnx_mend
from tests.runnable.support import model_of

MODEL = model_of(
    "g (float[n] x) => (float[n] y) { y, same = ai.onnx.contrib.NegPos(x) }", 17, "ai.onnx.contrib"
)


def test_a_library_lets_the_checks_run():
    library = pytest.importorskip("onnxruntime_extensions").get_library_path()
    assert not onnx_mend.check(MODEL).ok
    assert onnx_mend.check(MODEL, custom_ops=library).ok
    result = onnx_mend.repair(MODEL, custom_ops=[library])
    assert result.proof.name == "ORIGINAL"
    assert onnx_mend.verify(MODEL, result.model, custom_ops=library).ok


def test_a_missing_library_is_a_usage_error(tmp_path):
    with pytest.raises(onnx_mend.UsageError, match="is not a file"):
        onnx_mend.repair(MODEL, custom_ops=tmp_path / "ops.so")


def test_a_file_that_is_no_library_is_named(tmp_path, monkeypatch):
    (tmp_path / "ops.so").write_text("no library")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(onnx_mend.RepairError, match=r"library.*ops\.so"):
        onnx_mend.repair(MODEL, custom_ops="ops.so")
