"""Turns what a user passes as a source into one."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.files import ModelSource
from onnx_mend.sources.source import Source, describe


def as_source(given: object, exporter: Callable[..., ModelSource] | None = None) -> Source:
    """A module or a function as a source. Whoever has a module has imported torch."""
    if isinstance(given, Source):
        return given
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.nn.Module):
        from onnx_mend.sources.pytorch.modules import TorchSource

        return TorchSource(given, exporter)
    if not callable(given) or isinstance(given, type):
        kind = "a class; pass an instance of it" if callable(given) else f"a {type(given).__name__}"
        raise UsageError(f"a source is a torch.nn.Module or a function, and this is {kind}")
    return Source(given, exporter)


def load_source(path: Path, name: str) -> object:
    """Runs a Python file, and takes a name from it. One that needs no arguments is called."""
    if not path.is_file() or path.suffix.lower() != ".py":
        raise UsageError(f"--source: {path} is not a Python file")
    loader = SourceFileLoader(f"_onnx_mend_source_{path.stem}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    found: Any = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = found
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, which imports its neighbours
    _guarded(path, loader.exec_module, found)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [it for it in dir(found) if not it.startswith("_")]
            raise UsageError(f"--source: {path} has no {name!r}. {suggest(part, public)}")
        found = getattr(found, part)
    is_factory = inspect.isroutine(found) and not inspect.signature(found).parameters
    return _guarded(path, found) if is_factory or isinstance(found, type) else found


def _guarded(path: Path, function: Callable[..., object], *args: object) -> object:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output may be JSON
            return function(*args)
    except (Exception, SystemExit) as error:
        raise UsageError(f"--source: {path} raised {describe(error)}") from error
