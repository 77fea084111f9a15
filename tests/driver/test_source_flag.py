"""`--source FILE.py:NAME`, as people type it and as it goes wrong."""

import json

import onnx_ir as ir
import pytest

from tests.support import parse

CODE = """
from neighbour import np
print("loading")
def net(x):
    print("running")
    return np.abs(x)
def make():
    return net
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is put back afterwards
    ir.save(parse("g (float[2,3] x) => (float[2,3] y) { y = Abs(x) }"), tmp_path / "m.onnx")
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code" / "neighbour.py").write_text("import numpy as np")
    (tmp_path / "my code" / "net.py").write_text(CODE, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "broken.py").write_text("import a_missing_package")


@pytest.mark.parametrize("name", ["net", "make", " make() "])
def test_a_function_or_its_factory_is_taken_and_prints_no_json(cli, files, name):
    outcome = cli("verify", "m.onnx", "--source", f"my code/net.py:{name}", "--json")
    assert outcome.status == 0
    assert json.loads(outcome.out)["checks"][0]["name"] == "equals-source"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("my code/net.py", "is written FILE.py:NAME"),
        ("missing.py:net", "missing.py is not a Python file"),
        ("m.onnx:net", "m.onnx is not a Python file"),
        ("my code/net.py:nett", "Did you mean 'net'?"),
        ("my code/net.py:np", "this is a module"),
        ("broken.py:net", "raised ModuleNotFoundError"),
    ],
)
def test_a_source_that_cannot_be_loaded_is_a_usage_error(cli, files, source, message):
    outcome = cli("check", "m.onnx", "--source", source)
    assert outcome.status == 2
    assert message in outcome.err


def test_the_source_is_never_overwritten(cli, files, tmp_path):
    outcome = cli("repair", "m.onnx", "-o", "broken.py", "--source", "broken.py:net")
    assert (outcome.status, "the source" in outcome.err) == (2, True)
    assert (tmp_path / "broken.py").read_text() == "import a_missing_package"


def test_a_repair_with_a_source_writes_its_report(cli, files, tmp_path):
    words = ["repair", "m.onnx", "-o", "out.onnx", "--input-shape", "x:2,n", "--report", "r.html"]
    assert cli(*words, "--source", "my code/net.py:net").status == 0
    assert "equals-source" in (tmp_path / "r.html").read_text("utf-8")
