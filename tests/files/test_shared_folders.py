"""A save never pairs one model's graph with another's weights."""

import shutil
import threading

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import pytest

import onnx_mend
from onnx_mend.ir_utils.files import to_proto
from onnx_mend.ir_utils.files.write import atomic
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
    assert len(list(target.parent.iterdir())) == 2


def test_a_restored_graph_never_reads_later_weights(tmp_path):
    (tmp_path / "work").mkdir()
    path, backups = stored(tmp_path / "work" / "m.onnx", 1), []
    for factor in (2, 3, 4):
        backups.append(path.read_bytes())
        new = onnx_mend.load_model(stored(tmp_path / f"{factor}.onnx", factor))
        onnx_mend.save_model(new, path)
    assert result_of(path) == 4004
    for backup in backups:
        path.write_bytes(backup)
        with pytest.raises(Exception, match=r"\.data"):
            result_of(path)


def test_the_same_weights_keep_their_file(tmp_path):
    model = onnx_mend.load_model(stored(tmp_path / "m.onnx", 1))
    for _ in range(2):
        onnx_mend.save_model(model, tmp_path / "o.onnx")
        assert [path.name for path in tmp_path.glob("o.*.data")] == ["o.onnx.data"]


@pytest.mark.parametrize("mode", [0o600, 0o640])
@pytest.mark.parametrize("name", ["m.onnx", "o.onnx", "o.onnxtxt"])
def test_private_weights_stay_private(tmp_path, name, mode):
    path = stored(tmp_path / "m.onnx", 1)
    path.chmod(0o644)
    (tmp_path / "m.onnx.data").chmod(mode)
    model = onnx_mend.load_model(path)
    model.graph.initializers["w"].const_value = ir.tensor(np.ones((32, 32), np.float32), name="w")
    onnx_mend.save_model(model, tmp_path / name)
    holders = [*tmp_path.glob("*.data"), *tmp_path.glob("*txt")]
    assert holders and not any(it.stat().st_mode & 0o044 & ~mode for it in holders)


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


def test_sizes_that_were_external_are_a_mended_fault(tmp_path):
    model = parse("g (float[n,4] x) => (float[n,2,2] y) { y = Reshape(x, s) }", s=[0, 2, 2])
    onnx.save(to_proto(model), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert [it.code for it in onnx_mend.repair(tmp_path / "m.onnx").repairs] == ["external-sizes"]


def test_sparse_weights_do_not_swell_unsaid():
    proto = to_proto(parse("g (int64[n] x) => (float[n,10] y) { y = Gather(table, x) }"))
    values = onnx.numpy_helper.from_array(np.ones(2, np.float32), "table")
    places = onnx.numpy_helper.from_array(np.array([0, 5]))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [100, 10]))
    (note,) = onnx_mend.repair(proto, verify=False).diagnostics
    assert note.code == "sparse-made-dense" and "4,000 bytes" in note.message
