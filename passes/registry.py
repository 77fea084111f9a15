"""The passes and the pipelines that pipeline text can name."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from onnx_mend.passes.base import Pass

if TYPE_CHECKING:
    from onnx_mend.passes.targets.target import Target

TargetName: TypeAlias = Literal["iree", "linalg", "tosa", "stablehlo"]
TARGETS: tuple[str, ...] = get_args(TargetName)
_FAMILIES = ("malformed", "runnable", "repair", "cleanup", "opsets", *TARGETS)
PIPELINE_NAMES = ("default", "malformed", "runnable", "repair", "cleanup", *TARGETS)


def pipeline_text(name: str) -> str:
    """What one of `PIPELINE_NAMES` stands for."""
    return "repair,cleanup,annotate" if name == "default" else str(_family(name).PIPELINE)


def target_named(name: str) -> Target:
    """The record of one of `TARGETS`."""
    target: Target = _family(name).TARGET
    return target


def all_passes(extra: Iterable[type[Pass]] = ()) -> Iterator[type[Pass]]:
    """The caller's passes, then ours. A family is imported only when the search reaches it."""
    yield from extra
    for family in _FAMILIES:
        yield from _family(family).PASSES


def _family(name: str) -> ModuleType:
    folder = "onnx_mend.passes.targets" if name in TARGETS else "onnx_mend.passes"
    return importlib.import_module(f"{folder}.{name}")
