"""The questions that general sites put to the idioms, each of which knows one kind of model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.constants.choosing import Reader
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.generators.programs import Program
from onnx_mend.passes.sizes.origins.readings import Reading


class Idiom:
    """Each answer is empty, or leaves things as they are, unless an idiom overrides it."""

    sites: ClassVar[Mapping[str, Site]] = {}
    """For operators that no general site needs."""

    def enter(self, walk: Walk, node: ir.Node) -> None:
        """May change what a node, and those after it, see of the model's inputs."""

    def leave(self, walk: Walk) -> None:
        """May change what the model gives of its last values."""

    def window(self, walk: Walk, op: Operation) -> Sequence[Fact] | None:
        """The outputs of a convolution or a pool whose pads it has decided."""
        return None

    def pads(
        self, walk: Walk, op: Operation, written: Sequence[Dim], axes: Sequence[int]
    ) -> list[Dim] | None:
        """The amounts of a Pad that it has decided."""
        return None

    def cuts(self, walk: Walk, slot: Slot, length: Dim) -> list[Candidate[Dim]]:
        """What a position along an axis may stand for."""
        return []

    def explains(self, walk: Walk, count: int) -> bool:
        """Whether a count of steps is one of the model's own settings."""
        return False

    def explains_numbers(self, walk: Walk, node: ir.Node) -> bool:
        """Whether the numbers that a node reads are the model's own settings."""
        return False

    def target(
        self, walk: Walk, node: ir.Node, source: Sequence[Dim], target: list[Dim]
    ) -> list[Dim]:
        """A Reshape's target, before it is read as a grouping."""
        return target

    def padded(self, walk: Walk, node: ir.Node, source: Sequence[Dim], reading: Reading) -> bool:
        """Whether it has decided to fill a Reshape's input up to the windows of this reading."""
        return False

    def reshaped(self, walk: Walk, node: ir.Node, reading: Reading) -> None:
        """Learns which reading a Reshape got."""

    def cropped(self, walk: Walk, node: ir.Node, shape: Sequence[Dim]) -> Sequence[Dim]:
        """A Reshape's output, without what an earlier `padded` added."""
        return shape

    def normalised(self, walk: Walk, op: Operation) -> None:
        """Looks at the scores that a Softmax reads."""

    def operand(self, walk: Walk, op: Operation, index: int, fact: Fact) -> Fact:
        """The fact of a constant operand whose shape no equation changes."""
        return fact

    def programs(self, walk: Walk, value: ir.Value, shape: Sequence[Dim]) -> list[Program]:
        """The programs for a folded tensor. Raises UnrestorableError if its content is lost."""
        return []

    def rebuilt(
        self, walk: Walk, node: ir.Node, program: Program, shape: Sequence[Dim], reader: Reader
    ) -> Sequence[Dim]:
        """A folded tensor's shape, after any edit that it adds to the chosen program's."""
        return shape

    def close(self, walk: Walk) -> None:
        """Looks at a solution as a whole, once every shape is known."""


def idioms_of(walk: Walk) -> Sequence[Idiom]:
    """The idioms that a walk carries, in the order in which they are asked."""
    return walk.idioms
