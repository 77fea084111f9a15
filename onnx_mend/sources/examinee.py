"""Runs one model beside its source."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.request import Example
from onnx_mend.sources.oracle import Oracle
from onnx_mend.verification.checks.example import compare_examples
from onnx_mend.verification.cost import SLOW_WORK, RunCost
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.results import CheckResult, Feeds, Sizes

_WORK_OF_A_RUN = 2 * SLOW_WORK
_TIMES_THE_SAMPLE = 8
_BYTES_OF_A_RUN = 1 << 31
_OTHER_SEEDS = (2, 4, 6, 8)  # even, as the first is: a switch among the inputs stays as it was
_ROUNDING, _AS_CLOSE = 0.01, 4


class Agreement(enum.Enum):
    """What a run of both shows."""

    EQUAL = enum.auto()
    DIFFERS = enum.auto()
    FAILS = enum.auto()
    NOT_TAKEN = enum.auto()
    """The source raises, and the model runs."""
    NOTHING = enum.auto()
    """Both fail, the run costs too much, or the outputs cannot be judged."""


class Comparison(NamedTuple):
    """One run of both."""

    agreement: Agreement
    check: CheckResult | None = None
    distance: float = math.inf


class Examinee:
    """One model, ready to be compared with the source."""

    def __init__(self, model: ir.Model, oracle: Oracle) -> None:
        oracle.meet(model)
        self._oracle = oracle
        self.tested = ModelUnderTest(model, oracle.runner, ShapeAnalysis(model).run())
        self._cost = RunCost(self.tested.analysis)

    def work(self, sizes: Sizes) -> int:
        """About how many multiply-adds a run costs."""
        return self._cost.work(sizes)

    def affords(self, sizes: Sizes) -> bool:
        """Whether a run costs little, or little more than one at the sample."""
        cost, sample = self._cost, self._oracle.sample
        return not self._oracle.is_too_large(sizes) and all(
            measure(sizes) <= max(most, _TIMES_THE_SAMPLE * measure(sample))
            for measure, most in ((cost.work, _WORK_OF_A_RUN), (cost.total_bytes, _BYTES_OF_A_RUN))
        )

    def compare(self, sizes: Sizes) -> Comparison:
        """Runs both at these sizes."""
        if not self.affords(sizes):
            return Comparison(Agreement.NOTHING)
        example = self._oracle.example(sizes)
        self._oracle.runner.restart_clock()
        if example is None:
            runs = self._runs(self._oracle.like_the_sample(sizes))
            return Comparison(Agreement.NOT_TAKEN if runs else Agreement.NOTHING)
        found = self.compare_with(example)
        if found.agreement is Agreement.DIFFERS and self._is_chance(sizes):
            return Comparison(Agreement.NOTHING)
        return found

    def _is_chance(self, sizes: Sizes) -> bool:
        """Rounding may break a near tie the other way. A wrong size shows on any data."""
        others = (self._oracle.example(sizes, seed) for seed in _OTHER_SEEDS)
        return all(it and self.compare_with(it).agreement is Agreement.EQUAL for it in others)

    def compare_with(self, example: Example) -> Comparison:
        """Runs the model on one run of the source."""
        match = compare_examples(self.tested, [example], explain=False)
        if match.check.status != "failed":
            agreement = Agreement.EQUAL if match else Agreement.NOTHING
        else:
            agreement = Agreement.DIFFERS if self._runs(dict(example.inputs)) else Agreement.FAILS
        return Comparison(agreement, match.check, match.distance)

    def agrees(self, usual: list[Sizes], others: list[Sizes]) -> bool:
        """Whether it is as close to the source at the other sizes as at the usual ones."""
        shown = [it for it in map(self.compare, others) if it.agreement is not Agreement.NOTHING]
        if not shown or any(it.agreement is not Agreement.EQUAL for it in shown):
            return False
        worst = max(it.distance for it in shown)
        noise = (it.distance for it in map(self.compare, usual) if it.agreement is Agreement.EQUAL)
        return worst <= _ROUNDING or worst <= _AS_CLOSE * max(noise, default=0)

    def _runs(self, feeds: Feeds) -> bool:
        try:
            self.tested.run(feeds)
        except RunError:
            return False
        return True
