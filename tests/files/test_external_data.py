"""Weights that stay on disk: where they may be, and how they are read."""

import os
import tracemalloc

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

from onnx_mend.ir_utils.errors import ModelError, WriteError
from onnx_mend.ir_utils.files import load_model, save_model, source_files, to_proto, weight_bytes
from onnx_mend.ir_utils.files.tensors.weights import leading_bytes
from tests.files.models import (
    assert_is_perceptron,
    assert_refused,
    assert_saves_as_perceptron,
    from_text,
    move_out,
    names_in,
    perceptron,
    point_at,
    write,
    write_external,
)


@pytest.mark.parametrize("location", ["m.onnx.data", "./w", "weights/a.bin", "poids é 重.data"])
def test_external_data_comes_along(tmp_path, location):
    source = write_external(tmp_path / "m.onnx", location=location)
    saved = assert_saves_as_perceptron(source, tmp_path)
    assert names_in(saved.parent) == ["out.onnx", "out.onnx.data"]


def test_a_file_for_each_tensor_without_offset_or_length(tmp_path):
    proto = perceptron()
    for tensor in proto.graph.initializer:
        write(tmp_path / tensor.name, tensor.raw_data)
        point_at(tensor, location=tensor.name)
    assert_saves_as_perceptron(write(tmp_path / "m.onnx", proto), tmp_path)


def test_hard_linked_data(tmp_path):
    path = write_external(tmp_path / "m.onnx")
    (tmp_path / "twin").hardlink_to(tmp_path / "m.onnx.data")
    assert_saves_as_perceptron(path, tmp_path)


@pytest.fixture
def cached_model(tmp_path):
    """A model in a Hugging Face cache."""
    path = write_external(tmp_path / "snapshots" / "abc" / "m.onnx")
    (tmp_path / "blobs").mkdir()
    for index, file in enumerate(sorted(path.parent.iterdir())):
        file.rename(tmp_path / "blobs" / str(index))
        file.symlink_to(f"../../blobs/{index}")
    return path


def test_hugging_face_cache(tmp_path, cached_model):
    assert_saves_as_perceptron(cached_model, tmp_path)


def test_saving_into_a_cache_leaves_its_blobs(tmp_path, cached_model):
    blobs = {path: path.read_bytes() for path in (tmp_path / "blobs").iterdir()}
    save_model(load_model(cached_model), cached_model)
    assert_is_perceptron(cached_model)
    assert {path: path.read_bytes() for path in blobs} == blobs


@pytest.mark.parametrize("loader", [str, ir.load], ids=["path", "ir.load"])
def test_tensors_in_functions_are_found_and_moved(tmp_path, loader):
    proto = perceptron()
    up = proto.graph.initializer.pop(0)
    move_out([up, *proto.graph.initializer], tmp_path, "data")
    body = [helper.make_node("Constant", [], ["w"], value=up)]
    proto.functions.append(helper.make_function("local", "W", [], ["w"], body, proto.opset_import))
    proto.graph.node.insert(0, helper.make_node("W", [], ["up"], domain="local"))
    saved = assert_saves_as_perceptron(loader(write(tmp_path / "m.onnx", proto)), tmp_path)
    assert saved.stat().st_size < 1000


def test_small_tensors_come_inline_for_shape_inference(tmp_path):
    proto = from_text("net (float[6] x) => (float[a, b] y) { y = Reshape(x, target) }")
    proto.graph.initializer.append(numpy_helper.from_array(np.int64([2, 3]), "target"))
    move_out(proto.graph.initializer, tmp_path, "data")
    save_model(load_model(write(tmp_path / "m.onnx", proto)), tmp_path / "out.onnx")
    saved = onnx.load(tmp_path / "out.onnx", load_external_data=False)
    output = onnx.shape_inference.infer_shapes(saved).graph.output[0]
    assert [dim.dim_value for dim in output.type.tensor_type.shape.dim] == [2, 3]


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "linked folder"])
def test_data_outside_the_folder_is_refused(tmp_path, monkeypatch, way):
    proto, folder = perceptron(), tmp_path / "model"
    outside = write(tmp_path / "outside", proto.graph.initializer[0].raw_data)
    location = {"parent": "../outside", "absolute": outside, "link": "l"}.get(way, "d/outside")
    point_at(proto.graph.initializer[0], location=location)
    write(folder / "m.onnx", proto)
    (folder / "l").symlink_to(outside)
    (folder / "d").symlink_to(tmp_path)
    monkeypatch.chdir(folder)
    assert_refused("m.onnx", "tensor 'up'.* is outside the model's folder")
    assert_refused(ir.load("m.onnx"), "outside the model's folder")


def test_a_cache_admits_only_its_own_blobs(tmp_path, cached_model):
    data = cached_model.with_name("m.onnx.data")
    outside = write(tmp_path / "outside", data.read_bytes())
    data.unlink()
    data.symlink_to(outside)
    assert_refused(cached_model, "outside the model's folder")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone"}, "'gone' of tensor 'up': it is missing"),
        ({"location": "."}, "it is not a file"),
        ({"location": "n" * 300}, "cannot read the external data file"),
        ({}, "names no data file"),
        ({"location": "data", "offset": 1}, "too short: it has 2048 bytes.* ends at byte 2049"),
        ({"location": "data", "length": 2000}, "needs 2048 bytes, but its external length is 2000"),
        ({"location": "data", "offset": -1}, "'-1', not a byte count"),
    ],
)
def test_bad_references(tmp_path, entries, message):
    proto = perceptron()
    write(tmp_path / "data", proto.graph.initializer[0].raw_data)
    point_at(proto.graph.initializer[0], **entries)
    assert_refused(write(tmp_path / "m.onnx", proto), message)


def test_a_proto_cannot_locate_its_data(tmp_path):
    proto = onnx.load(write_external(tmp_path / "m.onnx"), load_external_data=False)
    assert_refused(proto, "Pass the model's path")


def test_more_tensors_and_files_than_descriptors(tmp_path):
    resource = pytest.importorskip("resource")
    proto = from_text("net () => () {}")
    for index in range(300):
        tensor = numpy_helper.from_array(np.full(300, index, np.int32), f"w{index}")
        move_out([tensor], tmp_path, tensor.name)
        proto.graph.initializer.append(tensor)
    path = write(tmp_path / "m.onnx", proto)
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 64, before[1]))
    try:
        arrays = [item.const_value.numpy() for item in load_model(path).graph.initializers.values()]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert [array[-1] for array in arrays] == list(range(300))


@pytest.mark.parametrize("size", [100, 5000], ids=["truncated", "rewritten"])
def test_data_that_changes_after_loading_is_never_used(tmp_path, size):
    model = load_model(write_external(tmp_path / "m.onnx"))
    write(tmp_path / "m.onnx.data", bytes(size))
    with pytest.raises(ModelError, match="it has changed"):
        model.graph.initializers["up"].const_value.numpy()
    with pytest.raises(WriteError, match="it has changed"):
        save_model(model, tmp_path / "out.onnx")
    assert names_in(tmp_path) == ["m.onnx", "m.onnx.data"]


def test_a_model_outlives_its_deleted_files(tmp_path, monkeypatch):
    monkeypatch.setattr("onnx_mend.ir_utils.files.tensors.stored._MAX_HELD_FILES", 10**6)
    model = load_model(write_external(tmp_path / "m.onnx"))
    for path in tmp_path.iterdir():
        path.unlink()
    assert to_proto(model).graph.initializer == perceptron().graph.initializer


@pytest.mark.parametrize("store", ["initializer", "node", "external"])
def test_large_weights_are_never_in_memory(tmp_path, store):
    array = np.arange(4 * 2**20, dtype=np.int32)
    proto, tensor = from_text("net () => (int32[n] w) {}"), numpy_helper.from_array(array, "w")
    if store == "external":
        move_out([tensor], tmp_path, "data")
    if store == "node":
        proto.graph.node.append(helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        proto.graph.initializer.append(tensor)
    path = write(tmp_path / "m.onnx", proto)
    tracemalloc.start()
    try:
        model = load_model(path)
        assert weight_bytes(model) == array.nbytes
        save_model(model, path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < array.nbytes / 4
    assert np.array_equal(ort.InferenceSession(path).run(None, {})[0], array)


def test_source_files_survive_copies(tmp_path):
    path = write_external(tmp_path / "m.onnx")
    assert source_files(load_model(load_model(path).clone())) == {path, tmp_path / "m.onnx.data"}
    assert source_files(load_model(perceptron())) == set()


def test_the_output_cannot_take_the_place_of_the_input_data(tmp_path, cached_model):
    model, data = load_model(cached_model), cached_model.with_name("m.onnx.data")
    for target in (data, data.resolve()):
        with pytest.raises(WriteError, match="holds the weights of the input"):
            save_model(model, target)
    assert_is_perceptron(cached_model)


@pytest.mark.parametrize("count", [10, 10_000])
def test_leading_bytes(tmp_path, count):
    for source in (perceptron(), write_external(tmp_path / "m.onnx")):
        tensor = load_model(source).graph.initializers["down"].const_value
        assert leading_bytes(tensor, count) == perceptron().graph.initializer[1].raw_data[:count]
