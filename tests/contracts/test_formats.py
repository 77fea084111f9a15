"""Reading contracts, manifests and stored limits."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx_mend.contracts import load_contract, request_for
from onnx_mend.contracts.formats import parse_contract
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.errors import ModelError, UsageError
from onnx_mend.ir_utils.files import load_model, save_model
from onnx_mend.ir_utils.graph.stored_limits import store_limits, stored_limits
from tests.strategies import seeded
from tests.verification.models import encoder

OWN = {"version": 1, "inputs": {"ids": [1, "länge"]}, "outputs": {"y": None}, "max": {"länge": 16}}
MANIFEST = {
    "dynamic_sequence_length": True,
    "dynamic_options": False,
    "sequence_length": 16,
    "option_count": 1,
    "input_names": ["ids", "mask"],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_encoding_changes_nothing(tmp_path, encoding, newline):
    text = json.dumps(OWN, indent=1, ensure_ascii=False)
    (tmp_path / "c.json").write_text(text, encoding, newline=newline)
    contract = load_contract(tmp_path / "c.json")
    assert contract.inputs == {"ids": (1, "länge")} and contract.max == {"länge": 16}


def test_a_manifest_s_other_keys_are_ignored():
    more = {**MANIFEST, "version": 7, "inputs": 3, "tokenizer": {"a": []}}
    assert parse_contract(json.dumps(more)) == parse_contract(json.dumps(MANIFEST))


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ('{"version": 1,\n "inputs": }', "line 2, column 12"),
        ("", "line 1, column 1"),
        ("[" * 100_000, "not JSON text"),
        ('{"version": 1, "inputs": {"a": [1], "a": [2]}}', "'a': this key stands twice"),
        ([], "the top level: expected a JSON object"),
        ({**OWN, "version": 2}, "reads version 1, not 2"),
        ({"inputs": {}}, "version: this key is missing"),
        ({"version": 1, "input": {}}, "Did you mean 'inputs'"),
        ({**OWN, "inputs": []}, "--write-contract"),
        ({**OWN, "inputs": {"ids": [1, -1]}}, r"inputs.ids\[1\]: -1 is no dim"),
        ({**OWN, "inputs": {"ids": ["512"]}}, r"inputs.ids\[0\]"),
        ({**OWN, "inputs": {"ids": [True]}}, "whole number"),
        ({**OWN, "max": {"lange": 3}}, "max.lange: .*Did you mean 'länge'"),
        ({**OWN, "max": {"länge": float("nan")}}, "found NaN"),
        ({**OWN, "max": {"länge": 0}}, "from 1 up"),
        ({**MANIFEST, "dynamic_options": "yes"}, "dynamic_options: expected true or false"),
        ({**MANIFEST, "option_count": None}, "option_count: expected a whole number"),
        ({**MANIFEST, "input_names": ["ids", 3]}, r"input_names\[1\]"),
        ({"input_names": ["ids"]}, "dynamic_sequence_length: this key is missing"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_file_is_refused_with_the_place(document, words):
    with pytest.raises(UsageError, match=words):
        parse_contract(document if isinstance(document, str) else json.dumps(document))


def test_a_file_that_cannot_be_read(tmp_path):
    for path in (tmp_path, tmp_path / "absent.json"):
        with pytest.raises(UsageError, match="cannot read the contract"):
            load_contract(path)


KEYS = st.sampled_from([*OWN, *MANIFEST, "ids", "mask", "y", "länge"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
MODEL = encoder("1, 16")


@seeded(200)
@given(st.sampled_from([OWN, MANIFEST]), st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_fields_give_a_request_or_a_usage_error(document, changes):
    with contextlib.suppress(UsageError):
        request = request_for(parse_contract(json.dumps(document | changes)), MODEL)
        assert request.input_shapes.keys() <= {"ids", "mask"}
        entries = [dim for shape in request.input_shapes.values() for dim in shape]
        assert all(type(dim) in (int, str) for dim in entries)


@seeded(200)
@given(
    st.sampled_from([OWN, MANIFEST]), st.integers(0, 120), st.integers(0, 3), st.binary(max_size=3)
)
def test_any_bytes_give_a_contract_or_a_usage_error(document, start, cut, inserted):
    content = json.dumps(document).encode()
    with contextlib.suppress(UsageError):
        contract = parse_contract(content[:start] + inserted + content[start + cut :])
        assert all(isinstance(name, str) for name in contract.inputs)


def test_limits_survive_saving(tmp_path):
    model = encoder("batch, seq")
    limits = [
        Limit(dims.symbol("seq"), "<=", 16, "slice"),
        Limit(dims.symbol("image height") % 8, "==", 0),
    ]
    store_limits(model, limits)
    save_model(model, tmp_path / "m.onnx")
    assert stored_limits(load_model(tmp_path / "m.onnx")) == limits
    store_limits(model, [])
    assert not model.metadata_props


@pytest.mark.parametrize(
    "text", ["nonsense", '{"version": 2, "limits": []}', '{"version": 1, "limits": [3]}']
)
def test_unreadable_limits_are_refused(text):
    model = encoder("batch, seq")
    model.metadata_props["onnx_mend.limits"] = text
    with pytest.raises(ModelError, match="cannot be read"):
        stored_limits(model)
