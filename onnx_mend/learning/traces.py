"""A program at fixed sizes, as a list of steps whose numbers can be compared with another's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from onnx_mend.learning.formulas import Number, Sizes

Shape: TypeAlias = tuple[Number, ...]
"""A dim that only a run can tell is NaN."""

TO_THE_END = 2**31
"""The end of a slice that cuts nothing, where other ends count from the back."""


class Made(NamedTuple):
    """One result of a step. Any other value is named by whatever is the same at all sizes."""

    step: int
    result: int


@dataclass(frozen=True, eq=False)
class Step:
    """One operation. With `form`, it is all that must be the same at other sizes."""

    operation: Any
    form: Hashable
    name: str
    reads: tuple[Hashable, ...]
    numbers: tuple[Number, ...]
    shapes: tuple[Shape, ...]
    idle: Callable[[Shape], Sequence[Number]] | None = None
    """The numbers with which it would return its first operand, of this shape, as it is.

    Model code and exporters leave such a step out where it would do nothing.
    """

    @functools.cached_property
    def kind(self) -> Hashable:
        """The same for two steps that differ only in their numbers and what they read."""
        return self.operation, self.form, tuple(map(len, self.shapes))


@dataclass(frozen=True, eq=False)
class ProgramTrace:
    """What a source does at some sizes."""

    sizes: Sizes
    inputs: dict[Hashable, Shape]
    steps: list[Step]
    outputs: tuple[Hashable, ...]
    program: Any
    """What its tracer needs to build a model from it."""
    margins: dict[Hashable, int] = field(default_factory=dict)
    """For each comparison of sizes in the source's code: the left side minus the right."""

    @functools.cached_property
    def path(self) -> int:
        """The same for two traces that differ only in their numbers."""
        return hash((self.outputs, *((step.kind, step.reads) for step in self.steps)))


def columns_of(trace: ProgramTrace) -> list[Number]:
    """Each step's numbers and then its results' dims."""
    return [it for step in trace.steps for part in (step.numbers, *step.shapes) for it in part]


def align(base: ProgramTrace, other: ProgramTrace) -> list[Number] | None:
    """The columns of `other` in the places of `base`, if it lacks at most some idle steps."""
    if base.path == other.path:
        return columns_of(other)
    if len(other.steps) >= len(base.steps):
        return None
    twins: dict[Hashable, Hashable] = {}
    columns: list[Number] = []
    place = 0
    for index, step in enumerate(base.steps):
        reads = tuple(twins.get(it, it) for it in step.reads)
        twin = other.steps[place] if place < len(other.steps) else None
        is_same = twin is not None and (twin.kind, twin.reads) == (step.kind, reads)
        if twin is not None and is_same and not _is_for_the_next(base, index, other, place):
            twins |= {Made(index, it): Made(place, it) for it in range(len(step.shapes))}
            columns += [it for part in (twin.numbers, *twin.shapes) for it in part]
            place += 1
        elif step.idle is not None and (shape := _shape_of(other, reads[0])) is not None:
            twins[Made(index, 0)] = reads[0]
            columns += [*step.idle(shape), *shape]
        else:
            return None
    outputs = tuple(twins.get(it, it) for it in base.outputs)
    return columns if (place, outputs) == (len(other.steps), other.outputs) else None


def _shape_of(trace: ProgramTrace, value: Hashable) -> Shape | None:
    if isinstance(value, Made):
        return trace.steps[value.step].shapes[value.result]
    return trace.inputs.get(value)


def _is_for_the_next(base: ProgramTrace, index: int, other: ProgramTrace, place: int) -> bool:
    """Of two pads in a row, one for each side, the other trace may have only the second."""
    own, theirs = base.steps[index : index + 2], other.steps[place : place + 2]
    if own[0].idle is None or len(own) < 2 or own[0].kind != own[1].kind:
        return False
    first, second, twin = ([bool(it) for it in step.numbers] for step in (*own, theirs[0]))
    return first != twin == second
