"""The analysis that does not take input axes to be equal for sharing a name.

Exporters call a source and a target both `sequence`, and runtimes let the two differ.
"""

from __future__ import annotations

import functools
from collections.abc import Collection

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.registry import ShapeRules


class AxesApart(ShapeAnalysis):
    """The first axis of a name has that symbol, and each later one its own, such as `tgt[1]`."""

    def __init__(
        self, model: ir.Model, rules: ShapeRules | None = None, vouched: Collection[str] = ()
    ) -> None:
        """The axes of a `vouched` name are equal on the user's word."""
        super().__init__(model, rules)
        self.twins: dict[str, str] = {}
        """The symbol of each later axis, with the name that it shares."""
        self._own: dict[tuple[ir.Value, int], str] = {}
        seen: set[str] = set()
        for value in model.graph.inputs:
            for axis, name in self.named_axes(value).items():
                if name in seen and name not in vouched:
                    own = self._own[value, axis] = f"{value.name}[{axis}]"
                    self.twins[own] = name
                seen.add(name)

    def symbol_of(self, value: ir.Value, axis: int, name: str) -> Dim:
        return dims.symbol(self._own.get((value, axis), name))

    def by_names(self, dim: Dim) -> Dim:
        """What the dim is where the axes of each name are equal."""
        shared = {it: dims.symbol(self.twins[it]) for it in self.twins_in(dim)}
        try:
            return dims.substitute(dim, shared) if shared else dim
        except ZeroDivisionError:
            return dim

    def twins_in(self, *found: Dim) -> set[str]:
        """The later axes that the dims depend on."""
        return {name for name in dims.symbols_of(*found) if name in self.twins}

    @functools.cached_property
    def unrelated(self) -> set[str]:
        """The later axes that no chain of nodes lines up with the first of their name."""
        neighbours: dict[str, set[str]] = {}
        for left, right in {(it.left, it.right) for it in self.constraints}:
            if self.twins_in(left, right) and self.by_names(left) == self.by_names(right):
                names = dims.symbols_of(left, right)
                for name in names:
                    shared = self.twins.get(name, name)
                    alike = (it for it in names if self.twins.get(it, it) == shared)
                    neighbours.setdefault(name, set()).update(alike)
        unrelated, pending = set(self.twins), list(set(self.twins.values()))
        while pending:
            reached = unrelated & neighbours.get(pending.pop(), set())
            unrelated -= reached
            pending += reached
        return unrelated

    def _complexity(self, dim: Dim) -> tuple[int, ...]:
        """Of two equal dims, the one of earlier inputs goes on: each layer's cache has twins."""
        unresolved, *rest = super()._complexity(dim)
        return unresolved, max(map(self._places.__getitem__, self.twins_in(dim)), default=0), *rest

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.twins, 1)}
