"""A node as a batching rule sees it, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_used
from onnx_mend.ir_utils.rewriting.editing import as_array
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Fact, fact_of_tensor
from onnx_mend.passes.batching.emitter import Emitter
from onnx_mend.passes.batching.job import Job
from onnx_mend.passes.batching.moves import stack
from onnx_mend.passes.batching.operand import STACKED, Layout, NoBatchedForm, Operand, shape_of

BatchingRule: TypeAlias = Callable[["Call"], Sequence[Operand]]

RULES: dict[str, BatchingRule] = {}
"""By the keys of `keys.key_of`."""


def rule(*keys: str) -> Callable[[BatchingRule], BatchingRule]:
    """Registers a rule for these operators."""

    def register(function: BatchingRule) -> BatchingRule:
        RULES.update(dict.fromkeys(keys, function))
        return function

    return register


class Surroundings(Protocol):
    """What a rule may use of the `Scope` that applies it."""

    job: Job
    emit: Emitter

    def fact(self, value: ir.Value) -> Fact: ...
    def operand(self, old: ir.Value) -> Operand: ...
    def infer(self, node: ir.Node, inputs: Sequence[Fact]) -> Sequence[Fact]: ...
    def batch_body(self, body: ir.Graph, inputs: Sequence[Operand]) -> list[Operand]: ...
    def apply(
        self, node: ir.Node, inputs: Sequence[Operand | None], results: Sequence[Fact]
    ) -> Sequence[Operand]: ...


@dataclass
class Call:
    """One node with its operands, and the facts of one row's results."""

    scope: Surroundings
    node: ir.Node
    inputs: Sequence[Operand | None]
    results: Sequence[Fact]

    @property
    def emit(self) -> Emitter:
        """Makes nodes."""
        return self.scope.emit

    @property
    def opset(self) -> int:
        """The version of the standard operators."""
        return self.emit.opset

    @property
    def shape(self) -> tuple[Dim, ...]:
        """The dims of one row of the first result."""
        return shape_of(self.results[0])

    def __getitem__(self, index: int) -> Operand:
        operand = self.get(index)
        if operand is None:
            raise NoBatchedForm(f"it lacks input {index}")
        return operand

    def get(self, index: int) -> Operand | None:
        """An optional input."""
        return self.inputs[index] if index < len(self.inputs) else None

    def is_batched(self, *indices: int) -> bool:
        """Whether any of these inputs is given and batched."""
        return any(x is not None and x.is_batched for x in map(self.get, indices))

    def gives(self, index: int) -> bool:
        """Whether anything reads this optional output."""
        return index < len(self.node.outputs) and is_used(self.node.outputs[index])

    def attribute(self, name: str, default: Any = None) -> Any:
        """The value of an attribute."""
        return attribute(self.node, name, default)

    def ints(self, name: str, index: int) -> tuple[int, ...] | None:
        """A list that moved from an attribute to an input, or None if the node has neither."""
        operand = self.get(index)
        if operand is None:
            given = self.attribute(name)
            return given if given is None else (given,) if isinstance(given, int) else tuple(given)
        found = () if operand.fact.shape == (0,) else operand.fact.ints
        if found is None:
            raise NoBatchedForm(f"its {name} is no constant")
        return found

    def only(self, *indices: int) -> None:
        """Gives up unless all rows share every other input."""
        for index in range(len(self.inputs)):
            if index not in indices and self.is_batched(index):
                raise NoBatchedForm(f"its input {index} differs from row to row")

    def stacked(self, index: int) -> ir.Value:
        """An input with the rows along a new first axis."""
        return stack(self.emit, self[index]).value

    def values(
        self, inputs: Mapping[int, ir.Value | None], **attributes: Any
    ) -> Sequence[ir.Value]:
        """Emits the node with some inputs and attributes changed."""
        given = [None if x is None else x.value for x in self.inputs]
        given += [None] * (max(inputs, default=0) + 1 - len(given)) if inputs else []
        merged = [inputs.get(index, value) for index, value in enumerate(given)]
        return self.emit.copy(self.node, merged, attributes)

    def run(
        self,
        layout: Layout | None,
        inputs: Mapping[int, ir.Value | None] | None = None,
        /,
        **attributes: Any,
    ) -> list[Operand]:
        """Emits the node, all of whose results have this layout."""
        return self.give(layout, *self.values(inputs or {}, **attributes))

    def give(self, layout: Layout | None, *values: ir.Value) -> list[Operand]:
        """The values as the node's results."""
        return [Operand(value, fact, layout) for value, fact in zip(values, self.results)]

    def give_along(self, position: int, value: ir.Value) -> list[Operand]:
        """A result that has the batch as an extra axis at this position."""
        return self.give(STACKED, self.emit.move_axis(value, len(self.shape) + 1, position, 0))

    # A rule may instead write its node as other operators on one row, which are batched in turn.

    def constant(self, content: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Operand:
        """A shared operand."""
        array = as_array(content, dtype)
        return Operand(self.emit.constant(array), fact_of_tensor(ir.tensor(array)))

    def derive(self, op_type: str, *inputs: Operand | None, **attributes: Any) -> Operand:
        """The result of a standard operator that is applied to each row."""
        stand_ins = [None if x is None else ir.Value(name="operand") for x in inputs]
        node = self.emit.make_node(op_type, stand_ins, op_type, **attributes)
        facts = [UNKNOWN if x is None else x.fact for x in inputs]
        return self.scope.apply(node, inputs, self.scope.infer(node, facts))[0]

    def derive_with_axes(self, op_type: str, x: Operand, *axes: int) -> Operand:
        """A Squeeze or an Unsqueeze of each row."""
        if not axes:
            return x
        if self.opset >= 13:
            return self.derive(op_type, x, self.constant(list(axes)))
        return self.derive(op_type, x, axes=list(axes))
