"""Runs every Python block of the README and the docs, as a reader who copies them would."""

import re
import shutil
import sys
import textwrap
import types

import pytest

from tests.support import FIXTURES

ROOT = FIXTURES.parent
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("doc_example")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # dataclasses look for it there
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        # The padding makes a traceback give the line in the page.
        source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        exec(compile(source, page, "exec"), vars(module))
