"""Shape rules by domain, operator and version."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation

ShapeRule: TypeAlias = Callable[[Operation], Fact | Sequence[Fact]]
"""Gives the facts of a node's outputs. Outputs that it leaves out are unknown."""


_R = TypeVar("_R", bound=ShapeRule)

MICROSOFT = "com.microsoft"


class ShapeRules:
    """A table of shape rules. It looks in its own entries first, then in its bases'."""

    def __init__(self, *bases: ShapeRules) -> None:
        self._bases = bases
        self._rules: dict[tuple[str, str], dict[int, ShapeRule]] = {}

    def register(self, *op_types: str, domain: str = "", since: int = 1) -> Callable[[_R], _R]:
        """A decorator that makes a function the rule for these operators from version `since`."""

        def add(rule: _R) -> _R:
            for op_type in op_types:
                self._rules.setdefault((domain, op_type), {})[since] = rule
            return rule

        return add

    def find(self, domain: str, op_type: str, version: int) -> ShapeRule | None:
        """The newest rule that is not newer than `version`."""
        by_version = self._rules.get((domain, op_type), {})
        applicable = [since for since in by_version if since <= version]
        if applicable:
            return by_version[max(applicable)]
        found = (base.find(domain, op_type, version) for base in self._bases)
        return next((rule for rule in found if rule is not None), None)
