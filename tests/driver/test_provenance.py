"""A saved model says what was assumed, and how far it was verified."""

import json

import numpy as np
import pytest

import onnx_mend
from onnx_mend.cli import main
from onnx_mend.provenance import METADATA_KEY
from tests.support import noise, parse

ROWS = {"x": ["n"]}


def windows():
    return parse("g (float[6] x) => (float[2,3] y) { y = Reshape(x, to) }", to=[2, 3])


def record(result):
    return json.loads(result.model.metadata_props[METADATA_KEY])


@pytest.fixture
def saved(tmp_path):
    onnx_mend.repair(windows(), input_shapes=ROWS, assume="likeliest").save(tmp_path / "m.onnx")
    return str(tmp_path / "m.onnx")


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_it_is_shown(command, saved, capsys):
    assert main([command, saved]) == 0
    printed = capsys.readouterr().out
    assert "fixed-window at Reshape_y: a common rival is open" in printed
    assert "verified " in printed


def test_it_is_in_the_json_of_inspect(saved, capsys):
    main(["inspect", saved, "--json"])
    data = json.loads(capsys.readouterr().out)
    assert [it["rule"] for it in data["repair"]["assumed"]] == ["fixed-window"]
    assert [it["text"] for it in data["limits"]] == ["n % 3 == 0"]


def test_it_has_a_version_and_keeps_nothing_of_an_example(tmp_path):
    x = noise(12)
    np.savez(tmp_path / "secret.npz", x=x, y=x.reshape(4, 3))
    result = onnx_mend.repair(windows(), input_shapes=ROWS, examples=tmp_path / "secret.npz")
    assert (record(result)["version"], record(result)["verified"]) == (1, "true_outputs")
    assert record(result)["assumed"][0]["confirmed_by"] == "an example"
    assert b"secret" not in result.to_proto().SerializeToString()


def test_a_later_repair_keeps_the_assumptions_and_proves_no_more():
    first = onnx_mend.repair(windows(), input_shapes=ROWS, assume="likeliest", verify=False)
    first.model.graph.outputs[0].shape[1] = 5  # a fault for the second repair to mend
    second = onnx_mend.repair(first.model)
    assert second.verified and second.repairs
    assert record(second) == record(first)
    assert record(first)["verified"] == "unverified"


def test_a_forced_model_says_that_it_is_faulty():
    result = onnx_mend.repair(windows(), input_shapes=ROWS, force=True, verify=False)
    assert record(result)["verified"] == "faulty"


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"version": 2}', '{"version": 1, "verified": "runs", "assumed": [3]}']
)
def test_a_record_that_cannot_be_read_is_named(text):
    model = windows()
    model.metadata_props[METADATA_KEY] = text
    with pytest.raises(onnx_mend.ModelError, match=r"onnx_mend\.repair cannot be read"):
        onnx_mend.check(model)
