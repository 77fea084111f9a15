"""What save_model writes, and where."""

import shutil

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from onnx_mend.ir_utils.errors import WriteError
from onnx_mend.ir_utils.files import (
    limits,
    load_model,
    save_model,
    to_proto,
    weight_bytes,
    write_atomically,
    write_scratch,
)
from tests.files.models import (
    X,
    assert_is_perceptron,
    expected,
    from_text,
    names_in,
    perceptron,
    write,
    write_external,
)
from tests.support import run


@pytest.mark.usefixtures("both_readers")
def test_the_file_is_what_protobuf_would_write(tmp_path):
    model = load_model(write(tmp_path / "in.onnx", perceptron()))
    save_model(model, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == ir.to_proto(model).SerializeToString()


@pytest.mark.usefixtures("both_readers")
@pytest.mark.parametrize("held_files", [0, 10**6])
@pytest.mark.parametrize("external", [False, True])
def test_saving_onto_the_input_again_and_again(tmp_path, monkeypatch, external, held_files):
    monkeypatch.setattr("onnx_mend.ir_utils.files.tensors.stored._MAX_HELD_FILES", held_files)
    path = tmp_path / "m.onnx"
    model = load_model(write_external(path) if external else write(path, perceptron()))
    bystander = load_model(path)
    for saved in (model, model, bystander):
        save_model(saved, path)
        onnx.checker.check_model(path)
        assert_is_perceptron(path)
        assert len(names_in(tmp_path)) == 1 + external


def test_a_model_from_ir_load_can_be_saved_onto_its_own_data(tmp_path):
    path = write_external(tmp_path / "m.onnx")
    model = ir.load(path)
    for _ in range(2):
        save_model(model, path)
        assert_is_perceptron(path)
        assert len(names_in(tmp_path)) == 2


@pytest.mark.parametrize("keep", [shutil.copy, shutil.move])
def test_a_backup_keeps_its_data(tmp_path, keep):
    path = write_external(tmp_path / "m.onnx")
    keep(path, tmp_path / "m.onnx.bak")
    save_model(load_model(write_external(tmp_path / "new" / "n.onnx", seed=5)), path)
    assert_is_perceptron(path, seed=5)
    assert_is_perceptron(tmp_path / "m.onnx.bak")


def test_the_input_keeps_data_that_it_shares_with_the_output(tmp_path):
    path = write_external(tmp_path / "m.onnx")
    source = shutil.copy(path, tmp_path / "original")
    save_model(load_model(source), path)
    assert_is_perceptron(path)
    assert_is_perceptron(source)


def test_an_unrelated_file_with_the_data_name_is_left(tmp_path):
    path, unrelated = write(tmp_path / "m.onnx", perceptron()), tmp_path / "m.onnx.data"
    unrelated.write_text("notes")
    save_model(load_model(write_external(tmp_path / "new" / "n.onnx", seed=5)), path)
    assert_is_perceptron(path, seed=5)
    assert unrelated.read_text() == "notes"


def test_replaced_data_is_deleted(tmp_path):
    path = write_external(tmp_path / "m.onnx")
    save_model(load_model(perceptron()), path)
    assert names_in(tmp_path) == ["m.onnx"]


@pytest.mark.parametrize("slack", [-1, 1], ids=["the weights", "the graph"])
def test_a_model_too_large_for_protobuf_gets_external_data(tmp_path, monkeypatch, slack):
    model = load_model(perceptron())
    monkeypatch.setattr(limits, "MAX_PROTOBUF_BYTES", weight_bytes(model) + slack)
    save_model(model, tmp_path / "m.onnx")
    assert names_in(tmp_path) == ["m.onnx", "m.onnx.data"]
    assert_is_perceptron(tmp_path / "m.onnx")


def test_size_is_found_without_reading_weights():
    model = load_model(perceptron())
    huge = ir.LazyTensor(pytest.fail, ir.DataType.FLOAT, ir.Shape([2**30]))
    model.graph.initializers["up"].const_value = huge
    assert weight_bytes(model) == 2**32 + 2048
    with pytest.raises(WriteError, match="over 2 GB"):
        to_proto(model)


@pytest.mark.parametrize("suffix", [".onnxtxt", ".textproto", ".json"])
def test_text_formats_are_self_contained(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    save_model(load_model(write_external(tmp_path / "in" / "m.onnx")), path)
    assert "MatMul" in path.read_text()
    assert names_in(tmp_path) == ["in", path.name]
    np.testing.assert_allclose(run(to_proto(load_model(path)), x=X)[0], expected(), atol=1e-4)


def test_a_text_format_that_would_lose_something_is_refused(tmp_path):
    model = load_model(perceptron())
    model.graph.node(0).doc_string = "ONNX text has no place for this"
    with pytest.raises(WriteError, match="onnxtxt format cannot hold"):
        save_model(model, tmp_path / "m.onnxtxt")
    assert names_in(tmp_path) == []


def test_folded_strings_in_a_plain_tensor(tmp_path):
    model = load_model(from_text('net () => (string[2] s) <string[2] s = {"a", "b"}> {}'))
    array = np.array([b"cat", "é"], object)
    model.graph.initializers["s"].const_value = ir.Tensor(array, ir.DataType.STRING)
    save_model(model, tmp_path / "m.onnx")
    assert run(onnx.load(tmp_path / "m.onnx"))[0].tolist() == ["cat", "é"]


def test_values_that_share_a_name_stay_apart(tmp_path):
    model = load_model(perceptron())
    wide, hidden = (model.graph.node(index).outputs[0] for index in (0, 1))
    wide.name, hidden.name = "y", "x"
    save_model(model, tmp_path / "m.onnx")
    assert_is_perceptron(tmp_path / "m.onnx")
    assert (wide.name, hidden.name) == ("y", "x")


def test_a_tensor_shorter_than_its_shape_is_not_written(tmp_path):
    model = load_model(perceptron())
    short = ir.LazyTensor(lambda: ir.tensor([1.0]), ir.DataType.FLOAT, ir.Shape([10_000]))
    model.graph.initializers["up"].const_value = short
    with pytest.raises(WriteError, match="4 of 40000 bytes"):
        save_model(model, tmp_path / "m.onnx")
    assert names_in(tmp_path) == []


def test_scratch_copies_open_by_path_and_leave_the_source_valid(tmp_path):
    source = write_external(tmp_path / "in" / "m.onnx")
    first = write_scratch(load_model(source), tmp_path)
    second = write_scratch(load_model(perceptron(seed=5)), tmp_path)
    for path, seed in ((first, 0), (second, 5), (source, 0)):
        onnx.checker.check_model(path)
        assert_is_perceptron(path, seed)


def test_a_replaced_file_keeps_its_mode(tmp_path):
    path = write(tmp_path / "report", b"old")
    path.chmod(0o600)
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent/m.onnx", "folder does not exist"),
        (".", "a folder"),
        ("n" * 300, "too long"),
        ("m.ORT", "its own format"),
    ],
    ids=["absent", "folder", "long", "ort"],
)
def test_paths_that_cannot_take_a_file(tmp_path, name, message):
    with pytest.raises(WriteError, match=message):
        save_model(load_model(perceptron()), tmp_path / name)
    assert names_in(tmp_path) == []


def test_weights_of_many_chunks_are_copied_in_order(tmp_path):
    proto = perceptron()
    for index in range(3):
        numbers = np.arange(index, index + 500_000, dtype=np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(numbers, f"spare{index}"))
    model = load_model(write(tmp_path / "in.onnx", proto))
    save_model(model, tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx").graph.initializer == proto.graph.initializer
