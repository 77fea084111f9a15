import numpy as np
import onnx
import pytest

import onnx_mend
from onnx_mend import RepairError, UsageError
from tests.support import noise, parse

A, B = noise(3, 4), np.arange(12, dtype=np.float32).reshape(3, 4)


def difference():
    return parse("""g (float[n,4] a, float[n,4] b) => (float[n,4] y, float[n,4] z) {
        y = Sub(a, b)  z = Neg(a) }""")


def data_set(folder, **files):
    """Each file gets a tensor's name and its content."""
    folder.mkdir(parents=True)
    for file, (name, array) in files.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{file}.pb")
    return folder


def compared(**keywords):
    result = onnx_mend.repair(difference(), verify=False, **keywords)
    return [(check.name, check.status) for check in result.checks] == [("equals-example", "passed")]


@pytest.mark.parametrize(
    ("first", "second"),
    [(("b", B), ("a", A)), (("", A), ("", B)), (("data_0", A), ("a", B))],
    ids=["named", "unnamed", "stale"],
)
def test_tensors_go_by_their_names_or_else_by_their_places(tmp_path, first, second):
    folder = data_set(tmp_path / "run", input_0=first, input_1=second, output_0=("", A - B))
    assert compared(examples=folder)


def test_places_are_those_of_the_file_whatever_is_cut(tmp_path):
    files = {"input_0": A, "input_1": B, "output_0": A - B, "output_1": -A}
    folder = data_set(tmp_path / "run", **{file: ("", it) for file, it in files.items()})
    assert compared(examples=folder, outputs="z")


def test_each_data_set_of_a_folder_counts(tmp_path):
    for number, y in ((2, A - B), (10, A + B)):
        files = {"input_0": ("", A), "input_1": ("", B), "output_0": ("", y)}
        data_set(tmp_path / f"test_data_set_{number}", **files)
    with pytest.raises(RepairError, match="test_data_set_10"):
        compared(examples=tmp_path)


def test_a_data_set_gives_the_test_inputs(tmp_path):
    wide = noise(41, 4)
    folder = data_set(tmp_path / "test_data_set_0", input_0=("", wide), input_1=("", wide * 2))
    checks = onnx_mend.repair(difference(), inputs=tmp_path).passed_checks
    assert any("n=41" in check.detail for check in checks)
    onnx.save_tensor(onnx.numpy_helper.from_array(noise(5)), folder / "input_1.pb")
    with pytest.raises(UsageError, match="the array for 'b' has shape"):
        onnx_mend.verify(difference(), difference(), inputs=folder)


@pytest.mark.parametrize("keyword", ["examples", "inputs"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("empty", "holds no test data. Give an .npz file.* or a test_data_set_N folder"),
        ("many/input_2.pb", "Give an .npz file.* or a test_data_set_N folder"),
        ("many", "input_2.pb has no input to go to: the model has 2"),
        ("pointer", "input_0.pb is no tensor"),
    ],
)
def test_anything_else_is_told_what_is_taken(tmp_path, keyword, name, message):
    data_set(tmp_path / "empty")
    data_set(tmp_path / "many", input_2=("", A))
    (data_set(tmp_path / "pointer") / "input_0.pb").write_text("version https://git-lfs")
    with pytest.raises(UsageError, match=message):
        compared(**{keyword: tmp_path / name})
