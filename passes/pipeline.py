"""A pipeline: passes in order, some of them in groups that repeat until nothing changes."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import onnx_ir as ir

from onnx_mend.passes.base import Pass
from onnx_mend.passes.options import format_options

DEFAULT_ROUNDS = 8

Step: TypeAlias = "ir.passes.PassBase | Repeat"


@dataclass(frozen=True)
class Pipeline:
    """Steps in order. `str` gives the text that `parse_pipeline` reads back."""

    steps: tuple[Step, ...] = ()

    def __str__(self) -> str:
        return ",".join(map(_format_step, self.steps))

    def __add__(self, other: Pipeline) -> Pipeline:
        return Pipeline(self.steps + other.steps)

    def names(self) -> Iterator[str]:
        """The name of every pass, in order."""
        for step in self.steps:
            if isinstance(step, Repeat):
                yield from step.body.names()
            else:
                yield name_of(step)

    def with_companions(self, earlier: Collection[str] = ()) -> Pipeline:
        """The same pipeline, with the passes that some of its own need around them."""
        whole, names = Pipeline(), set(earlier)
        for step in self.steps:
            added = Pipeline((step,))
            if isinstance(step, Repeat):
                added = Pipeline((Repeat(step.body.with_companions(names), step.max),))
            elif isinstance(step, Pass):
                added = Pipeline(tuple(step.with_companions(names)))
            whole += added
            names.update(added.names())
        return whole

    def without(self, names: Collection[str]) -> Pipeline:
        """The same pipeline with these passes switched off."""
        kept: list[Step] = []
        for step in self.steps:
            if not isinstance(step, Repeat):
                if name_of(step) not in names:
                    kept.append(step)
            elif (body := step.body.without(names)).steps:
                kept.append(Repeat(body, step.max))
        return Pipeline(tuple(kept))


@dataclass(frozen=True)
class Repeat:
    """Runs `body` until it changes nothing, `max` times at most."""

    body: Pipeline
    max: int = DEFAULT_ROUNDS

    def __str__(self) -> str:
        return f"repeat{{max={self.max}}}({self.body})"


def name_of(step: ir.passes.PassBase) -> str:
    """A pass's name. One that has none goes by its class."""
    name = getattr(step, "name", None)
    return name if isinstance(name, str) else type(step).__name__


def _format_step(step: Step) -> str:
    if isinstance(step, Repeat):
        return str(step)
    return name_of(step) + (format_options(step) if isinstance(step, Pass) else "")
