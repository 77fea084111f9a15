"""Writes docs/rules.md from the catalogue: python -m tests.rules_page"""

import importlib
import pkgutil

from onnx_mend.passes import rules
from onnx_mend.passes.rules.rule import Rule
from tests.source_files import ROOT

PAGE = ROOT / "docs" / "rules.md"
INTRODUCTION = """\
# Rules

Where several sources could have left a file, a rule picks one reading, and the repair is
[assumed](restoring-dims.md#grades). The *rival* is the source for which that reading is wrong.
`onnx-mend rules` prints this list, also as `--json`. In the examples, `n` was 6 at export.

| Risk | Meaning |
|---|---|
| routine | The rival is rare, or would not pass verification. |
| risky | The rival is common, and passes every check. The summary sets these apart. |
| opt-in | It applies only on `--assume RULE`, or where an [example](examples.md) confirms it. |
"""


def section(name):
    module = importlib.import_module(f"{rules.__name__}.{name}")
    found = [rule for rule in vars(module).values() if isinstance(rule, Rule)]
    if found:
        yield f"\n## {module.__doc__.partition('.')[0]}\n"
        yield "| Id | Risk | Rule | Example | Rival |\n|---|---|---|---|---|"
    for rule in found:
        cells = (f"`{rule.id}`", rule.risk, rule.text, rule.example, rule.rival)
        yield f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |".replace("*", r"\*")


def text():
    names = sorted((it.name for it in pkgutil.iter_modules(rules.__path__)), reverse=True)
    return INTRODUCTION + "".join(f"{line}\n" for name in names for line in section(name))


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
