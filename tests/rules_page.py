"""Writes docs/rules.md from the catalogue: python -m tests.rules_page"""

import importlib
import pkgutil

from onnx_mend.passes import rules
from onnx_mend.passes.rules.rule import Rule
from tests.source_files import ROOT

PAGE = ROOT / "docs" / "rules.md"
INTRODUCTION = """\
# Rules

Different model code can export to the same file. A *rule* says which meaning onnx-mend gives such a
file, and its *rivals* are the other code that the file could have come from. The rivals in bold are
common in real models, so by default the result [must be right for them too](open-choices.md).
`onnx-mend rules` prints this list, also as `--json`. In the examples, `n` was 6 at export.

| Risk | Meaning |
|---|---|
| routine | Its rivals are rare. They count under `--strict`, or if the file hints at one. |
| risky | It has a common rival. Unless that is ruled out, the result is limited or refused. |
| opt-in | It applies only on `--assume RULE`, or if an [example](examples.md) confirms it. |
"""


def section(name):
    module = importlib.import_module(f"{rules.__name__}.{name}")
    found = [rule for rule in vars(module).values() if isinstance(rule, Rule)]
    if found:
        yield f"\n## {module.__doc__.partition('.')[0]}\n"
        yield "| Id | Risk | Rule | Example | Rivals |\n|---|---|---|---|---|"
    for rule in found:
        cells = (f"`{rule.id}`", rule.risk, rule.text, rule.example)
        plain = [cell.replace("|", "&#124;").replace("*", r"\*") for cell in cells]
        rivals = (f"**{it.text}**" if it.is_common else it.text for it in rule.rivals)
        yield f"| {' | '.join(plain)} | {'; '.join(rivals) or 'none'} |"


def text():
    names = sorted((it.name for it in pkgutil.iter_modules(rules.__path__)), reverse=True)
    return INTRODUCTION + "".join(f"{line}\n" for name in names for line in section(name))


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
