"""Chooses sizes, makes feeds and runs one model. Every check that runs a model uses it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.verification import taint
from onnx_mend.verification.caches import Cache, find_cache
from onnx_mend.verification.cost import RunCost, too_large
from onnx_mend.verification.feeds import SPANS, FeedMaker
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import Feeds, Sizes, format_sizes
from onnx_mend.verification.sizes.space import SizeSpace
from onnx_mend.verification.variation import Variation

_SPARE_SEEDS = (101, 102)
_SPANS_WHEN_SLOW = 2


class Session:
    """A model with the sizes that it takes, inputs for them, and the cost of a run.

    Raises UsageError if the options' inputs or ranges do not fit the model.
    """

    activity = "running"
    """What the progress line calls a run."""

    def __init__(
        self,
        tested: ModelUnderTest,
        options: VerifyOptions,
        limits: Iterable[Limit] = (),
        sample: Sizes | None = None,
    ) -> None:
        self.tested, self.options = tested, options
        analysis = tested.analysis
        self.space = SizeSpace(analysis, [*limits, *stored_limits(tested.model)], sample)
        self.maker, self.cost = FeedMaker(analysis, options), RunCost(analysis)
        self.obstacle = too_large(tested.model) or self.maker.obstacle
        """Why the model cannot be run at any size, if it cannot."""
        self.widening: str | None = None
        """Which other range the inputs come from, and why, if they do."""

    def feeds(self, sizes: Sizes, seed: int = 0, live: int | None = None) -> Feeds:
        """Inputs at these sizes. Raises RunError if a run on them is out of reach."""
        if (reason := self.obstacle or self.cost.too_costly(sizes)) is not None:
            raise RunError(reason, "cost")
        self.options.announce(f"{self.activity} at {format_sizes(sizes)}")
        return self.maker.make(sizes, seed, live)

    def attempt(self, sizes: Sizes, seed: int = 0, optimise: bool = False) -> Outputs | RunError:
        """The model's outputs at these sizes, or why there are none. The end of time is raised."""
        try:
            feeds = self.feeds(sizes, seed)
        except RunError as error:
            return error
        return self.tested.attempt(feeds, optimise)

    def given_sizes(self) -> Sizes | None:
        """The sizes of the user's own inputs, with valid ones for the dims that those lack."""
        given = self.maker.given_sizes
        return (self.space.near(given) or {}) | given if given else None

    def candidates(self, *first: Sizes | None) -> Iterator[Sizes]:
        """These sizes, then the usual ones, then spare ones, each once and with every dim."""
        seen: list[Sizes] = []
        for group in (lambda: first, self.space.new_sizes, self.space.spare_sizes):
            for sizes in group():
                if sizes is not None and sizes not in seen and len(sizes) >= len(self.space.names):
                    seen.append(sizes)
                    yield sizes

    @functools.cached_property
    def variation(self) -> Variation:
        """Which outputs have moved with the inputs. Whoever runs the model tells it of the runs."""
        return Variation(self._watched)

    @functools.cached_property
    def cache(self) -> Cache | None:
        """The model's cache, if it has one whose length is dynamic."""
        return find_cache(self.tested.analysis, self.space.conditions.relations)

    def widen_inputs(self, sizes: Sizes) -> bool:
        """Moves to another range of inputs if more outputs show something there."""
        if self._watched and self.variation.runs < len(_SPARE_SEEDS):
            self._observe(self.variation, sizes)
        best = before = self.maker.span, self.variation
        is_slow = self.cost.is_slow(sizes)
        for span in SPANS[: _SPANS_WHEN_SLOW if is_slow else None]:
            if not best[1].unmoved or not self.maker.spanned:
                break
            self.maker.span, variation = span, Variation(self._watched)
            if self._observe(variation, sizes) and len(variation.unmoved) < len(best[1].unmoved):
                best = span, variation
        self.maker.span, self.variation = best
        if (chosen := best[0]) is not None and best is not before:
            name, reason = next(
                it for it in before[1].blanks.items() if it[0] not in self.variation.blanks
            )
            low, high = chosen
            self.widening = f"on inputs from {low:g} to {high:g}: noise leaves {name} {reason}"
        return best is not before

    @functools.cached_property
    def _watched(self) -> frozenset[str]:
        """The outputs that ought to move. One that follows from sizes alone is rightly constant."""
        model = self.tested.model
        data = [it for it in model.graph.inputs if self.maker.holds_data(it.name or "")]
        reached = taint.reached_from(model, data)
        return frozenset(it.name or "" for it in model.graph.outputs if it in reached)

    def _observe(self, variation: Variation, sizes: Sizes) -> bool:
        for seed in _SPARE_SEEDS:
            if isinstance(outputs := self.attempt(sizes, seed), RunError):
                return False
            variation.observe(outputs)
        return True
