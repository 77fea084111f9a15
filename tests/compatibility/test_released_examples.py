"""The examples in the user docs of each release still run."""

import shlex
import shutil
import sys
import types

import pytest

from onnx_mend.cli import main
from onnx_mend.cli.arguments import parse_arguments
from tests.support import FIXTURES

PROGRAMS = sorted(FIXTURES.glob("released/*/examples/*.txt"))
COMMANDS = [
    shlex.split(line)[1:]
    for path in sorted(FIXTURES.glob("released/*/commands.txt"))
    for line in path.read_text("utf-8").splitlines()
]
# The steps that CHANGELOG.md asks for, as edits of an example.
UPGRADES = {"repair(custom, shape_rules=rules)": "repair(custom, shape_rules=rules, verify=False)"}


@pytest.fixture
def beside_fixtures(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_the_python_blocks_of_a_page_run(path, beside_fixtures, monkeypatch):
    module = types.ModuleType("doc_example")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # dataclasses look for it there
    source = path.read_text("utf-8")
    for old, new in UPGRADES.items():
        source = source.replace(old, new)
    exec(compile(source, path, "exec"), vars(module))


def test_every_command_is_understood():
    assert [parse_arguments(words).command for words in COMMANDS] == [it[0] for it in COMMANDS]


@pytest.mark.parametrize(
    "words",
    [it for it in COMMANDS if it[1].startswith("fixtures/") and "iree" not in it],
    ids=" ".join,
)
def test_a_command_on_a_fixture_runs(words, beside_fixtures):
    assert main(words) == (words[0] == "check")  # the docs check only a faulty file
