"""The catalogue of rules. Each module of this package holds those of one area."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Mapping

from onnx_mend.passes.rules.rule import Rule


@functools.cache
def catalogue() -> Mapping[str, Rule]:
    """Every rule, by its id."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    found = (item for module in modules for item in vars(module).values())
    return {rule.id: rule for rule in found if isinstance(rule, Rule)}
