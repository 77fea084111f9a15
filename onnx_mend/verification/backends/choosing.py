"""Finds a backend by its target's name."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.verification.backends.dialects import DialectModule
from onnx_mend.verification.backends.iree import IreeModule
from onnx_mend.verification.backends.module import CompiledModule

Backend: TypeAlias = Callable[[ir.Model, Path, float], CompiledModule]
"""From a model, a scratch folder and a time limit."""


def backend_named(name: str) -> Backend:
    """Raises UsageError unless the compiler is installed."""
    if name == "iree":
        modules = ("iree", "iree.compiler", "iree.runtime")
        _require("IREE", modules, "iree-base-compiler iree-base-runtime")
        return IreeModule
    _require("torch-mlir", ("torch_mlir",), "torch-mlir")
    return functools.partial(DialectModule, name)


def _require(compiler: str, modules: tuple[str, ...], packages: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise UsageError(
            f"{compiler} is not installed: it comes with the extra onnx-mend[{compiler.lower()}], "
            f"or with `pip install {packages}`"
        )
