"""Matches the interfaces of two models, and finds sizes that both accept."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.errors import suggest
from onnx_mend.ir_utils.graph.nodes import required_inputs
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.results import Sizes
from onnx_mend.verification.sizes.space import SizeSpace


def interface_faults(first: ir.Model, second: ir.Model) -> Iterator[str]:
    """The reasons why one model cannot stand in for the other."""
    for one, other, which in ((first, second, "second"), (second, first, "first")):
        for kind, values, available in (
            ("input", required_inputs(one), other.graph.inputs),
            ("output", one.graph.outputs, other.graph.outputs),
        ):
            names = [value.name or "" for value in available]
            for name in (value.name or "" for value in values if value.name not in names):
                yield f"the {which} model has no {kind} {name!r}. {suggest(name, names)}"
    twins = {value.name: value for value in second.graph.inputs}
    for value in required_inputs(first):
        twin = twins.get(value.name, value)
        if value.type != twin.type or not _overlap(value.shape, twin.shape):
            yield f"{value.name} is {value.type}{value.shape} and {twin.type}{twin.shape}"


def _overlap(first: ir.Shape | None, second: ir.Shape | None) -> bool:
    if first is None or second is None:
        return True
    static = [it for it in zip(first, second) if all(isinstance(n, int) and n >= 0 for n in it)]
    return len(first) == len(second) and all(one == other for one, other in static)


class SharedSizes:
    """Sizes, by the first model's names, that both models declare and neither's limits forbid."""

    def __init__(self, first: SizeSpace, second: ModelUnderTest) -> None:
        self._limits = [first.limits, stored_limits(second.model)]
        self.space = first
        self._other = SizeSpace(second.analysis, self._limits[1])
        self._pairs = [
            pair
            for name, shape in self.space.shapes.items()
            for pair in zip(shape, self._other.shapes.get(name, ()))
        ]
        self.fixed = {
            str(a): b for a, b in self._pairs if isinstance(b, int) and dims.symbol_name(a)
        }
        """The dims that only the first model has as dynamic."""

    def near(self, sizes: Sizes, by_second: bool = False) -> dict[str, int] | None:
        """The nearest sizes that suit one model's graph. The other may well fail there."""
        found = self.space.near(sizes, self.fixed)
        if by_second:
            static = {
                str(b): a for a, b in self._pairs if isinstance(a, int) and dims.symbol_name(b)
            }
            theirs = self._other.near(self._renamed(sizes), static) or {}
            own = {
                str(a): theirs[str(b)]
                for a, b in self._pairs
                if str(b) in theirs and dims.symbol_name(a)
            }
            found = {name: own.get(name, sizes[name]) for name in self.space.names} | self.fixed
        return found if found is not None and self._within_limits(found) else None

    def _renamed(self, sizes: Sizes) -> dict[str, int]:
        return {
            name: dims.evaluate(own, sizes)
            for own, theirs in self._pairs
            if (name := dims.symbol_name(theirs))
        }

    def _within_limits(self, sizes: Sizes) -> bool:
        return all(
            limit.holds(named)
            for limits, named in zip(self._limits, (sizes, self._renamed(sizes)))
            for limit in limits
            if limit.symbols <= named.keys()
        )
