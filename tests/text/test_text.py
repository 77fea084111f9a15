"""Each `.onnxtxt` file below this folder is a test. runner.py gives the format."""

import re
import sys
from pathlib import Path

import pytest

from onnx_mend.passes.rules import contents, padding, sequences, sizes
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes import solver, thresholds
from tests.text.runner import run_file

FOLDER = Path(__file__).parent
FILES = sorted(FOLDER.rglob("*.onnxtxt"))
# A Resize to 0 does not run, so no source can be shown to match it. Its test checks the refusal.
WITH_NO_ORIGINAL = {"largest-sibling"}
RULE_MODULES = [sizes, padding, contents, sequences]
THRESHOLDS = [name for name, value in vars(thresholds).items() if isinstance(value, int)]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_text(path, tmp_path):
    run_file(path, tmp_path)


@pytest.mark.parametrize("module", RULE_MODULES, ids=lambda module: module.__name__)
def test_every_rule_of_the_solver_has_a_case(module):
    texts = (path.read_text(encoding="utf-8") for path in FILES)
    checked = " ".join(line for text in texts for line in re.findall("# CHECK: .*", text))
    rules = [rule.id for rule in vars(module).values() if isinstance(rule, Rule)]
    assert [name for name in rules if not re.search(rf"(?<![\w-]){name}(?![\w-])", checked)] == []


@pytest.mark.parametrize("module", RULE_MODULES, ids=lambda module: module.__name__)
def test_every_rule_with_a_common_rival_is_held_against_it(module):
    texts = " ".join(path.read_text(encoding="utf-8") for path in FILES)
    rules = (rule for rule in vars(module).values() if isinstance(rule, Rule))
    risky = {rule.id for rule in rules if any(rival.is_common for rival in rule.rivals)}
    assert risky - set(re.findall(r"# RIVAL: ([\w-]+):", texts)) == WITH_NO_ORIGINAL & risky


@pytest.mark.parametrize("step", [-1, 1])
@pytest.mark.parametrize("name", THRESHOLDS)
def test_a_case_holds_each_threshold_from_both_sides(name, step, tmp_path, monkeypatch):
    moved = getattr(thresholds, name) + step
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(solver.__package__) and hasattr(module, name):
            monkeypatch.setattr(module, name, moved)
    with pytest.raises(AssertionError):
        run_file(FOLDER / "thresholds" / f"{name.lower().replace('_', '-')}.onnxtxt", tmp_path)
