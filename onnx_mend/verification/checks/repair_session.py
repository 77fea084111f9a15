"""What the checks of one repair share."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils import dims
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.registry import TARGETS
from onnx_mend.verification.checks.declared import ProbedModel
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.original import Original
from onnx_mend.verification.results import Feeds, Sizes
from onnx_mend.verification.session import Session


@dataclass(frozen=True)
class GoodRun:
    """A run of the result that worked."""

    sizes: Sizes
    feeds: Feeds
    outputs: Outputs
    expected: Outputs | None
    """The original's outputs, if it is right at these sizes."""


class RepairSession(Session):
    """A result, its original, and the sizes at which the original can be believed.

    A dim that the original declares as a number counts as baked.
    """

    def __init__(
        self,
        original: Original,
        result: ProbedModel,
        options: VerifyOptions,
        context: PassContext,
    ) -> None:
        declared, baked, limits = (
            _declared_sizes(original, result),
            context.restored.baked,
            context.limits,
        )
        if not baked and not declared:  # a target may have taken the telling operator apart
            limits = [*limits, *original.cache_limits]
        super().__init__(result, options, limits, context.restored.sample | declared)
        if (held := context.restored.held) is not None:
            self.space.batches = [batch.name for batch in held.batches]
        self.space.spare_work(self.cost.is_slow)
        result.quantised_in_source = original.quantised_outputs
        result.ranked_in_source = original.ranked_outputs
        result.scaled_in_source = original.scaled_outputs
        original.stacked_outputs = held.stacked_outputs if held else ()
        self.original, self.result = original, result
        self.baked = frozenset(self.space.names) & {*baked, *declared}
        self.is_for_target = any(it.code.partition("-")[0] in TARGETS for it in context.diagnostics)
        self.original_error: RunError | None = None
        """How the original failed at sizes at which it is believed, and the result runs."""
        self.runs: list[GoodRun] = []
        """The runs at ordinary sizes, on the inputs that show the most."""

    def is_trusted(self, sizes: Sizes) -> bool:
        """Whether the original is right at these sizes, if it runs."""
        return all(sizes[name] == self.space.sample.get(name) for name in self.baked)

    def is_new(self, sizes: Sizes) -> bool:
        """Whether a run at these sizes tests the repair. One at the sample does not."""
        return not self.baked or not self.is_trusted(sizes)

    def nearest_trusted(self, sizes: Sizes) -> Sizes | None:
        """These sizes with every baked dim back at the sample."""
        if self.is_trusted(sizes):
            return sizes
        if not self.baked <= self.space.sample.keys():
            return None
        return self.at_sample(sizes, self.baked)

    def at_sample(self, sizes: Sizes, names: Collection[str] | None = None) -> Sizes:
        """These sizes with the named dims at the sample: by default, all that it has."""
        sample = {name: self.space.sample[name] for name in names or self.space.sample}
        return self.space.near(sizes, sample) or {**sizes, **sample}

    def is_frozen_at_one(self, name: str) -> bool:
        """Whether the export had a dim at 1, where it cannot be told from no dim at all."""
        return name in self.baked and self.space.sample.get(name) == 1

    def unjudgeable(self) -> dict[str, str]:
        """The outputs in which no property can be seen, each with the reason."""
        return self.variation.unmoved | self.result.inexact_outputs()


def _declared_sizes(original: Original, result: ProbedModel) -> dict[str, int]:
    return {
        name: size
        for value in result.model.graph.inputs
        for dim, size in zip(
            result.analysis.fact(value).shape or (), original.input_shapes.get(value.name, ())
        )
        if (name := dims.symbol_name(dim)) and isinstance(size, int) and size > 0
    }
