"""Cuts a model down to the fewest nodes in a row on which a backend still fails.

One bisection finds the last of them, which is the node to blame, and another finds the first.
"""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_used, required_inputs, subgraphs
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.manager import PassManager
from onnx_mend.verification.backends.module import OutOfTime
from onnx_mend.verification.divergence import values_of
from onnx_mend.verification.models import PLAIN_TYPES, ModelUnderTest
from onnx_mend.verification.results import Feeds


class Piece(NamedTuple):
    """A part of a model. It has no inputs to run on if the whole did not get that far."""

    model: ir.Model
    feeds: Feeds | None


class Reducer:
    """`shows` says whether a piece fails as the whole did on `feeds`."""

    def __init__(
        self, tested: ModelUnderTest, feeds: Feeds | None, shows: Callable[[Piece], bool]
    ) -> None:
        self._tested, self._feeds, self._shows = tested, feeds, shows
        context = PassContext()
        self._model = PassManager("annotate").run_in_place(tested.model.clone(), context).model
        self._analysis, self._nodes = context.analysis(self._model), list(self._model.graph)
        self._places = {node: place for place, node in enumerate(self._nodes)}
        self.culprit: ir.Node | None = None
        self.smallest = Piece(tested.model, feeds)

    def search(self, suspect: str | None, is_thorough: bool) -> None:
        """Finds the culprit, and if thorough the smallest piece. What time allows is kept."""
        with contextlib.suppress(OutOfTime, RunError):
            named = (node for node in all_nodes(self._model.graph) if node.name == suspect)
            last = next((self._places[it] for it in named if it in self._places), None)
            if last is None or not self._tries(last, self._results_of(last)):
                places = range(len(self._nodes))
                last = bisect.bisect(places, False, key=lambda it: self._tries(0, self._cut(it)))
            if last == len(self._nodes):
                return
            self.culprit = self._nodes[last]
            if is_thorough and len(self.smallest.model.graph) > 1:
                own = self._results_of(last)
                outputs = own if self._tries(0, own) else self._cut(last)
                bisect.bisect(range(last + 1), False, key=lambda it: not self._tries(it, outputs))

    def _tries(self, first: int, outputs: Sequence[ir.Value]) -> bool:
        if not outputs:
            return False
        piece = self._piece(first, outputs)
        if not self._shows(piece):
            return False
        self.smallest = min(piece, self.smallest, key=lambda it: len(it.model.graph))
        return True

    def _results_of(self, place: int) -> list[ir.Value]:
        return [it for it in self._nodes[place].outputs if is_used(it) and self._can_cut(it)]

    def _cut(self, last: int) -> list[ir.Value]:
        """What the nodes up to this one hand to the later ones, or to the caller."""
        later = {value for node in self._nodes[last + 1 :] for value in _read_by(node)}
        made = (value for place in range(last + 1) for value in self._results_of(place))
        return [value for value in made if value in later or value.is_graph_output()]

    def _can_cut(self, value: ir.Value) -> bool:
        """A size or a constant stays with its readers, which would be other nodes without it."""
        fact, producer = self._analysis.fact(value), value.producer()
        is_tensor = isinstance(value.type, ir.TensorType) and value.shape is not None
        is_computed = producer is not None and producer.op_type != "Constant"
        is_data = value.is_graph_output() or (is_computed and fact.elements is None)
        return is_tensor and value.dtype in PLAIN_TYPES and is_data

    def _piece(self, first: int, outputs: Sequence[ir.Value]) -> Piece:
        """The nodes from `first` on that these outputs need."""
        inputs, seen, pending = [], set(outputs), list(outputs)
        while pending:
            value = pending.pop()
            if (node := value.producer()) is None:
                inputs += [value] if value in required_inputs(self._model) else []
            elif self._places[node] < first and self._can_cut(value) and value not in outputs:
                inputs.append(value)
            else:
                read = [it for it in dict.fromkeys(_read_by(node)) if it not in seen]
                seen.update(read)
                pending += read
        graph = ir.convenience.extract(self._model.graph, inputs, outputs)
        functions = [function.clone() for function in self._model.functions.values()]
        model = ir.Model(graph, ir_version=self._model.ir_version, functions=functions)
        if self._feeds is None:
            return Piece(model, None)
        names = [value.name or "" for value in inputs]
        inner = [name for name in names if name not in self._feeds]
        known = {**self._feeds, **(values_of(self._tested, inner, self._feeds) if inner else {})}
        return Piece(model, {name: known[name] for name in names})


def _read_by(node: ir.Node) -> Iterator[ir.Value]:
    """The values of the node's own graph that it or its subgraphs read."""
    inner = (reader for graph in subgraphs(node) for reader in all_nodes(graph))
    values = (value for reader in (node, *inner) for value in reader.inputs)
    return (value for value in values if value is not None and value.graph is node.graph)
