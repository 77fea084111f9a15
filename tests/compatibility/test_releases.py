"""A program that follows the docs of an earlier release, or a file from one, keeps working."""

import json

import onnx
import pytest

import onnx_mend
from onnx_mend.cli import main
from onnx_mend.keywords import size_request
from tests.compatibility.surface import SIZE_DEFAULTS, surface
from tests.source_files import source_strings
from tests.support import FIXTURES

releases = pytest.mark.parametrize(
    "release", sorted((FIXTURES / "released").iterdir()), ids=lambda path: path.name
)


def promised(release, part):
    return json.loads((release / "api.json").read_text())[part]


def breaks(old, new):
    """The ways in which a call that suits the old parameters does not suit the new."""
    keywords = {it.lstrip("*") for it in new}
    faults = [it for it in old if it.startswith("*") and it.lstrip("*") not in keywords]
    positional = [it for it in old if not it.startswith("*")]
    for before, after in zip(positional, [*new, *[""] * len(old)]):
        if after != before and not after.startswith(f"{before}="):
            faults.append(before)
    known = {it.lstrip("*") for it in old}
    added = [it for it in new if it.lstrip("*") not in known and not it.startswith(("**", "..."))]
    return faults + [it for it in added if "=" not in it]


@pytest.mark.parametrize(
    ("new", "faults"),
    [
        (["a", "b=1", "c=2", "*k=None", "*m=0"], []),
        (["b=1", "a", "*k=None"], ["a", "b=1"]),
        (["a", "b=2", "*k=None"], ["b=1"]),
        (["a", "b=1"], ["*k=None"]),
        (["a", "b=1", "*k=None", "*needed"], ["*needed"]),
    ],
)
def test_what_counts_as_a_break(new, faults):
    assert breaks(["a", "b=1", "*k=None"], new) == faults


@releases
def test_python_names_keep_their_parameters(release):
    old, new = promised(release, "python"), surface()["python"]
    assert sorted(old.keys() - new.keys()) == []
    called = [name for name in old if old[name] is not None]
    assert {name: found for name in called if (found := breaks(old[name], new[name]))} == {}


def test_a_keyword_for_sizes_may_be_given_its_default():
    assert size_request(SIZE_DEFAULTS) == size_request({})


@releases
@pytest.mark.parametrize("part", ["flags", "passes"])
def test_commands_and_passes_keep_their_options(release, part):
    old, new = promised(release, part), surface()[part]
    assert sorted(old.keys() - new.keys()) == []
    assert {name: lost for name in old if (lost := set(old[name]) - set(new[name]))} == {}


@releases
@pytest.mark.parametrize("part", ["checks", "codes"])
def test_checks_and_codes_keep_their_names(release, part):
    written = source_strings().keys()
    of_iree = {f"iree-{text.removeprefix('-')}" for text in written}  # a target adds its own name
    assert sorted(set(promised(release, part)) - written - of_iree) == []


@releases
def test_stored_limits_are_read_and_kept(release):
    expected = {"sequence_length <= 6": "add", "sequence_length % 2 == 0": "pair"}
    result = onnx_mend.repair(release / "limited.onnx")
    assert result.verified
    assert {str(limit): limit.node for limit in result.limits} == expected
    stored = onnx.load(release / "limited.onnx").metadata_props
    assert result.to_proto().metadata_props == stored


@releases
@pytest.mark.parametrize("name", ["contract.json", "manifest.json"])
def test_stored_contracts_are_read_whole(release, name):
    assert onnx_mend.check_contract(release / "limited.onnx", release / name).ok
    assert not onnx_mend.check_contract(release / "static.onnx", release / name).ok


def fields(data, path=""):
    """The path of every key in a report, but for those that a model or a run supplies."""
    if isinstance(data, list):
        return {found for item in data for found in fields(item, path)}
    if not isinstance(data, dict) or path.endswith(("sizes", "statistics")):
        return {path}
    return {found for key, item in data.items() for found in {path} | fields(item, f"{path}.{key}")}


@releases
def test_the_json_report_keeps_its_fields(release, tmp_path, capsys):
    words = ["repair", str(release / "static.onnx"), "-o", str(tmp_path / "o.onnx"), "--json"]
    words += ["--assume", "likeliest"]  # the upgrade step in CHANGELOG.md
    assert main([*words, "--input-shape", "x:batch,sequence_length,2"]) == 0
    old, new = (
        json.loads((release / "report.json").read_text()),
        json.loads(capsys.readouterr().out),
    )
    assert new["version"] == old["version"]
    assert sorted(fields(old) - fields(new)) == []
