"""Reads an example as shapes that the true model has at other sizes than the sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import subgraphs
from onnx_mend.ir_utils.pairing import Pairing
from onnx_mend.passes.request import Example


@dataclass(frozen=True, eq=False)
class Observation:
    """The sizes of one example's input dims, and the shapes that some values had there."""

    name: str
    sizes: Mapping[str, int]
    shapes: Mapping[ir.Value, tuple[int | None, ...]]
    rows: int
    """The example's batch, where the solver sees one row and a later pass adds the others."""
    nodes: frozenset[ir.Node]
    """The nodes on which its outputs depend. It tells nothing of the others."""
    pairing: Pairing | None = None
    """For a second export: what it has in the place of each node and constant."""

    def at(self, dim: Dim) -> int | None:
        """The dim's size in the example, if the example tells it."""
        try:
            return dims.evaluate(dim, self.sizes)
        except (KeyError, ZeroDivisionError):
            return None

    def allows(self, dim: Dim, seen: int | None) -> bool:
        """Whether an axis that was `seen` can have this dim."""
        size = self.at(dim)
        return size is None or seen is None or seen in (size, size * self.rows)


def observe(model: ir.Model, example: Example) -> Observation:
    """The outputs' shapes, and with a second export those of all values that pair up."""
    sizes, rows = {}, 1
    for value in model.graph.inputs:
        array = example.inputs.get(value.name or "")
        for dim, size in zip(value.shape or (), () if array is None else array.shape):
            if not isinstance(dim, int):
                sizes[str(dim.value)] = size
            elif dim == 1:
                rows = max(rows, size)
    shapes: dict[ir.Value, tuple[int | None, ...]] = {}
    pairing = None
    if example.export is not None:
        fed = {name: array.shape for name, array in example.inputs.items()}
        pairing = Pairing(model, example.export, fed)
        for node in pairing.nodes:
            twins = ((value, pairing.counterpart(value)) for value in node.outputs)
            shapes |= {value: twin.shape for value, twin in twins if twin and twin.shape}
    named = ((value, example.outputs.get(value.name or "")) for value in model.graph.outputs)
    shapes |= {value: array.shape for value, array in named if array is not None}
    given = (value for value in model.graph.outputs if value.name in example.outputs)
    return Observation(example.name, sizes, shapes, rows, _nodes_behind(given), pairing)


def _nodes_behind(outputs: Iterable[ir.Value]) -> frozenset[ir.Node]:
    found: set[ir.Node] = set()
    pending = [value.producer() for value in outputs]
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            pending += [value.producer() for value in node.inputs if value is not None]
            pending += [inner for graph in subgraphs(node) for inner in graph]
    return frozenset(found)
