"""The packaging and the reference pages are in step with the code."""

import ast
import collections
import graphlib
import re
import shlex
import tomllib

import pytest

import onnx_mend
from onnx_mend.passes.registry import all_passes
from tests import rules_page
from tests.compatibility.surface import surface
from tests.source_files import LAYERS, ROOT, modules, source_strings, sources

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
NAMES_OF_READINGS = ("passes/rules/", "passes/sizes/generators/")
NAMES_OF_MLIR_PASSES = "onnx_mend/verification/backends/torch_mlir_stages.py"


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


def imports_when_run(node):
    """The modules that code imports, inside functions too, but not for type checking alone."""
    if isinstance(node, ast.ImportFrom):
        is_root = node.module == "onnx_mend"
        yield from [f"onnx_mend.{it.name}" for it in node.names] if is_root else [node.module]
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports_when_run(child)


def test_the_parts_of_onnx_mend_import_each_other_in_no_cycle():
    uses = {}
    for path in sources("onnx_mend"):
        part = path.relative_to(ROOT).with_suffix("").parts[1]
        imported = imports_when_run(ast.parse(path.read_text(encoding="utf-8")))
        used = {name.split(".")[1] for name in imported if name.startswith("onnx_mend.")}
        uses.setdefault(part, set()).update(used - {part})
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("execution") < order.index("verification") < order.index("contracts")


def test_no_modules_import_each_other_in_a_cycle():
    """An import inside a function counts, and so does one for type checking alone."""
    trees, uses = modules(), {}
    for name, tree in trees.items():
        imported = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                imported |= {it.name for it in node.names}
            elif isinstance(node, ast.ImportFrom):
                inner = (f"{node.module}.{it.name}" for it in node.names)
                imported |= {it if it in trees else node.module for it in inner}
        uses[name] = imported & trees.keys()
    graphlib.TopologicalSorter(uses).prepare()


def test_each_class_name_has_one_meaning():
    """A private class is seen in its own file alone, and may share its name."""
    nodes = (node for tree in modules().values() for node in ast.walk(tree))
    counts = collections.Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1 and name[0] != "_"] == []


def test_every_pass_is_documented():
    page = pages("passes", "malformed", "does-not-run", "cleanup", "iree", "targets")
    names = (re.sub("linalg|tosa|stablehlo", "TARGET", kind.name) for kind in all_passes())
    assert [name for name in names if f"`{name}" not in page] == []


def test_the_lowerings_know_no_compiler():
    words = re.compile(r"\biree\b|mlir|tosa|stablehlo|passes\.targets", re.IGNORECASE)
    files = (ROOT / "passes" / "lowering").rglob("*.py")
    assert [path.name for path in files if words.search(path.read_text(encoding="utf-8"))] == []


def test_the_page_of_rules_is_the_catalogue():
    assert pages("rules") == rules_page.text(), "run: python -m tests.rules_page"


def test_every_flag_and_argument_is_documented():
    page, names = pages("command-line"), surface()
    flags = {flag for found in names["flags"].values() for flag in found} - {"-h"}
    assert [
        it for it in sorted(flags | {*names["flags"]}) if not re.search(f"[` ]{it}[` ]", page)
    ] == []
    page = pages("python-api")
    keywords = re.findall(r"\*(\w+)=", " ".join(names["python"]["onnx_mend.repair"]))
    assert len(keywords) > 20
    assert [it for it in (*keywords, *onnx_mend.__all__) if not re.search(f"`{it}[`(]", page)] == []


def test_every_code_and_check_is_documented():
    """Each is a literal of lower-case words and hyphens, however it reaches its diagnostic."""
    names = {
        text
        for text, files in source_strings().items()
        if re.fullmatch(r"[a-z]+(-[a-z]+)+", text)
        and not all(file.startswith((*NAMES_OF_READINGS, NAMES_OF_MLIR_PASSES)) for file in files)
    }
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert len(names) > 150
    start = "(?m)(`|^|`iree-|`TARGET-)"  # a target's name comes before its passes and its codes
    assert sorted(name for name in names if not re.search(f"{start}{name}[`{{ ]", text)) == []


def test_the_readme_installs_every_other_dependency_beside_a_gpu_build():
    (line,) = re.findall(r"&& pip install (.*)  # beside", (ROOT / "README.md").read_text("utf-8"))
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(shlex.split(line)) == {need for need in needs if not need.startswith("onnxruntime")}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
