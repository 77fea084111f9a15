"""External data that a model names with its old folder."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.runnable.support import model_of
from tests.support import assert_close, noise, run

W, X = noise(8, 48), noise(2, 8)


def saved(folder, *locations):
    """The weights are in `folder/weights.bin`, and the model says that they are elsewhere."""
    text = (
        "g (float[n,8] x) => (float[n,48] y) { a = MatMul(x, w)  b = MatMul(x, v)  y = Add(a, b) }"
    )
    model = model_of(text, w=W, v=W)
    folder.mkdir(exist_ok=True)
    (folder / "weights.bin").write_bytes(W.tobytes())
    for tensor, location in zip(model.graph.initializer, locations * 2):
        onnx.external_data_helper.set_external_data(tensor, location, 0, W.nbytes)
        tensor.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize(
    "old", ["./export/", "../gone/", "/home/nobody/run 1/", "C:\\models\\", "{here}/"]
)
def test_the_file_beside_the_model_is_read(tmp_path, old):
    path = saved(tmp_path, old.format(here=tmp_path) + "weights.bin")
    result = onnx_mend.repair(path)
    assert [(it.code, it.rule_id) for it in result.repairs] == [
        ("external-location", "data-beside-model")
    ]
    result.save(tmp_path / "out.onnx")
    assert_close(run(onnx.load(tmp_path / "out.onnx"), x=X)[0], 2 * X @ W)
    with pytest.raises(onnx_mend.WriteError):
        result.save(tmp_path / "weights.bin")
    with pytest.raises(onnx_mend.ModelError, match="onnx-mend repair"):
        onnx_mend.load_model(path)


def test_a_file_of_another_size_may_be_another_models(tmp_path):
    path = saved(tmp_path, "encoder/weights.bin")
    (tmp_path / "weights.bin").write_bytes(np.tile(W, 2).tobytes())
    with pytest.raises(onnx_mend.ModelError, match="may be another file"):
        onnx_mend.repair(path)


def test_two_old_files_are_not_one_new_one(tmp_path):
    with pytest.raises(onnx_mend.ModelError, match="two files of that name"):
        onnx_mend.repair(saved(tmp_path, "a/weights.bin", "b/weights.bin"))


def test_a_file_that_is_still_outside_is_neither_read_nor_replaced(tmp_path):
    (tmp_path / "weights.bin").write_bytes((-W).tobytes())
    with pytest.raises(onnx_mend.ModelError, match="outside the model's folder"):
        onnx_mend.repair(saved(tmp_path / "inner", "../weights.bin"))
