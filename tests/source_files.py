"""The project's own source, for the tests that hold docs and releases to it."""

import ast
import functools
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = ["onnx_mend", "passes", "ir_utils"]


def sources(layer):
    paths = (ROOT / layer).rglob("*.py")
    return [path for path in paths if path.resolve().is_relative_to((ROOT / layer).resolve())]


@functools.cache
def modules():
    """The syntax tree of every module, by the name under which it is imported."""
    found = {}
    for path in (path for layer in LAYERS for path in sources(layer)):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        name = name if name.startswith("onnx_mend") else f"onnx_mend.{name}"
        found[name] = ast.parse(path.read_text(encoding="utf-8"))
    return found


@functools.cache
def source_strings():
    """Every string literal, with the files that have it."""
    found = {}
    for path in (path for layer in LAYERS for path in sources(layer)):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                found.setdefault(node.value, set()).add(path.relative_to(ROOT).as_posix())
    return found
