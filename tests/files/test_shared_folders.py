"""A save never pairs one model's graph with another's weights."""

import shutil
import threading

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import onnx_mend
from onnx_mend.ir_utils.files import atomic, to_proto
from tests.support import parse


def stored(path, factor):
    """`x @ factor + 1000 * factor`, with the first factor in a data file and the second not."""
    model = parse(
        "g (float[1,32] x) => (float[1,32] y) { m = MatMul(x, w) y = Add(m, b) }",
        w=np.eye(32, dtype=np.float32) * factor,
        b=np.float32([1000 * factor]),
    )
    onnx.save(to_proto(model), path, save_as_external_data=True, location=f"{path.name}.data")
    return path


def result_of(path):
    return ort.InferenceSession(path).run(None, {"x": np.ones((1, 32), np.float32)})[0][0, 0]


@pytest.mark.parametrize("name", ["m.bak", "old", "m.onnx.orig"])
def test_a_backup_of_any_name_keeps_its_weights(tmp_path, name):
    path = stored(tmp_path / "m.onnx", 1)
    shutil.copy(path, tmp_path / name)
    for factor in (2, 3):
        onnx_mend.save_model(
            onnx_mend.load_model(stored(tmp_path / f"{factor}.onnx", factor)), path
        )
    assert (result_of(tmp_path / name), result_of(path)) == (1001, 3003)


def test_a_second_writer_waits_between_the_data_and_the_graph(tmp_path, monkeypatch):
    first, second = (onnx_mend.load_model(stored(tmp_path / f"{n}.onnx", n)) for n in (1, 2))
    target, commit = tmp_path / "out" / "o.onnx", atomic.commit
    target.parent.mkdir()
    rival = threading.Thread(target=onnx_mend.save_model, args=(second, target))

    def let_the_rival_in(draft, path):
        monkeypatch.setattr(atomic, "commit", commit)
        rival.start()
        rival.join(0.3)
        assert rival.is_alive()
        commit(draft, path)

    monkeypatch.setattr(atomic, "commit", let_the_rival_in)
    onnx_mend.save_model(first, target)
    rival.join()
    assert result_of(target) == 2002
    assert sorted(path.name for path in target.parent.iterdir()) == ["o.onnx", "o.onnx.data"]


def test_the_sizes_of_a_split_stay_where_a_runtime_can_read_them(tmp_path):
    parts = ", ".join(f"p{index}" for index in range(200))
    model = parse(
        f"g (float[1,32] x) => (float[1,1] p0) {{ m = MatMul(x, w) "
        f"{parts} = Split<axis = 1>(m, s) }}",
        w=np.ones((32, 200), np.float32),
        s=np.ones(200, np.int64),
    )
    onnx.save(to_proto(model), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=2000)
    onnx_mend.save_model(onnx_mend.load_model(tmp_path / "m.onnx"), tmp_path / "o.onnx")
    assert result_of(tmp_path / "o.onnx") == 32
