"""The packaging and the reference pages are in step with the code."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

from onnx_mend.passes.registry import all_passes

ROOT = Path(__file__).parent.parent
LAYERS = ["onnx_mend", "passes", "ir_utils"]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]


def sources(layer):
    paths = (ROOT / layer).rglob("*.py")
    return [path for path in paths if path.resolve().is_relative_to((ROOT / layer).resolve())]


def pages(*names):
    return "".join((ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") for name in names)


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT).parts for layer in LAYERS for path in sources(layer)}
    found = {
        ".".join(parts if parts[0] == "onnx_mend" else ("onnx_mend", *parts)) for parts in folders
    }
    assert sorted(listed) == sorted(found)


@pytest.mark.parametrize(("layer", "allowed"), [("passes", LAYERS[1:]), ("ir_utils", LAYERS[2:])])
def test_imports_point_down(layer, allowed):
    for path in sources(layer):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("onnx_mend"):
                assert node.module.removeprefix("onnx_mend.").split(".")[0] in allowed, path


def test_every_pass_is_documented():
    page = pages("passes", "malformed", "cleanup", "iree")
    assert [kind.name for kind in all_passes() if f"`{kind.name}" not in page] == []


def test_every_diagnostic_code_is_documented():
    text = "".join(path.read_text(encoding="utf-8") for layer in LAYERS for path in sources(layer))
    codes = set(
        re.findall(r'(?:code=|node,\s+|(?:report_repair|refuse)\(\s*)"([a-z]+(?:-[a-z]+)+)"', text)
    )
    page = pages("diagnostics", "malformed", "contracts", "iree")
    assert len(codes) > 15
    assert sorted(code for code in codes if f"`{code}`" not in page) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
