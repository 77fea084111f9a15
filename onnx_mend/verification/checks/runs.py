"""Runs the result at many sizes: it must work, equal the original, and declare true dims."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.verification.checks import declared, equality
from onnx_mend.verification.checks.failures import INPUTS_HINT, Failures
from onnx_mend.verification.checks.optimiser import judge_optimised
from onnx_mend.verification.checks.repair_session import GoodRun, RepairSession
from onnx_mend.verification.cost import SLOW_WORK
from onnx_mend.verification.findings import RUN_CHECK
from onnx_mend.verification.models import SELF_LIMITING
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import CheckResult, Feeds, Proof, Sizes
from onnx_mend.verification.sizes.edges import Edges
from onnx_mend.verification.variation import is_nan

NAME = RUN_CHECK
NAMES = (equality.NAME, NAME, declared.NAME)

ORDINARY_SIZES = 3  # a slow model gets one fewer, and one optimised run
MAX_EDGE_SIZES = 48
EDGE_WORK = SLOW_WORK
"""What all runs at edge sizes may cost together."""

_TINY = 2.0**-100
_HANG_SECONDS, _HANG_FACTOR = 10.0, 100  # a result that outlasts both, against other runs, hangs


@dataclass(frozen=True)
class _Started:
    sizes: Sizes
    feeds: Feeds
    expected: Future[Outputs] | None
    optimised: Future[Outputs] | None
    outputs: Future[Outputs]
    is_edge: bool


class RunChecks:
    """Collects the evidence for several checks from one series of runs."""

    def __init__(self, session: RepairSession, was_repaired: bool) -> None:
        self._session = session
        self._equality = equality.Equality(session)
        self._runs, self._declared = CheckRecord(NAME), CheckRecord(declared.NAME)
        self._failures = Failures(session, self._runs, was_repaired)
        self._seeds = itertools.count()
        self._optimised: list[tuple[GoodRun, Future[Outputs]]] = []
        self._optimising: list[Sizes] = []
        """The sizes of the optimised runs that have started, and may yet count."""
        self._uncounted: list[Sizes | None] = []
        self._edges_run = 0
        self._is_slow = session.space.is_thrifty

    def run(self) -> list[CheckResult]:
        """The results of `NAMES`, and of the comparison without noise if chance has a part."""
        session = self._session
        try:
            self._run_ordinary_sizes()
            if not session.runs and self._failures.obstacle and not self._has_failed():
                self._load()
            if self._may_go_on() and session.widen_inputs(self._cheapest()):
                session.runs.clear()
                self._run_ordinary_sizes()
            if self._may_go_on():
                self._look_for_nan()
            if self._may_go_on():
                self._run_edge_sizes()
            for run, started in self._optimised:
                if not self._has_failed():
                    judge_optimised(session, run, session.result.finish(started), self._runs)
        except (RunError, MemoryError) as error:
            self._failures.obstacle = str(error) or "memory ran out"
            self._runs.caveat = self._equality.record.caveat = (
                f"cut short: {self._failures.obstacle}"
            )
        session.result.runner.abandon()
        if not self._has_failed():
            self._failures.conclude()
        return self._verdicts()

    def _load(self) -> None:
        """A model that costs too much to run must still load."""
        result = self._session.result
        error = result.finish(result.start(None, optimise=True))
        if isinstance(error, RunError) and error.kind in ("error", "unsupported"):
            self._failures.fail_to_load(error)

    def _look_for_nan(self) -> None:
        """An output of NaN alone equals the original's, and is no result."""
        session = self._session
        for name in session.result.output_names:
            is_always = all(is_nan(run.outputs[name]) for run in session.runs)
            if is_always and not self._only_overflows(name):
                detail = f"{name} is NaN for every input that was tried {INPUTS_HINT}"
                self._runs.fail(detail, session.runs[0].sizes, session.result.producer_of(name))

    def _only_overflows(self, name: str) -> bool:
        """Whether made-up inputs were too large for float32. In float16 the model is at fault."""
        session, feeds = self._session, self._session.runs[0].feeds
        types = {fact.dtype for fact in session.result.analysis.facts.values()}
        is_told = session.options.inputs or session.options.input_ranges
        if is_told or ir.DataType.FLOAT16 in types:
            return False
        tiny = {
            key: np.asarray(it * _TINY, it.dtype)
            for key, it in feeds.items()
            if isinstance(it, np.ndarray) and it.dtype.kind == "f"
        }
        outputs = session.result.attempt({**feeds, **tiny})
        return not isinstance(outputs, RunError) and not is_nan(outputs[name])

    def _verdicts(self) -> list[CheckResult]:
        session = self._session
        reason = "an earlier check failed" if self._has_failed() else self._failures.obstacle
        for record in (self._runs, self._declared):
            if not any(map(session.is_new, record.supported_at)):
                record.supported_at.clear()
        if not session.baked <= session.space.sample.keys():
            unequal = "the sample is unknown"
        else:
            unequal = reason or "the result did not run at the sample"
        if reason is None:
            reason = "it ran at the sample alone" if session.runs else "no sizes are valid"
        if self._edges_run and not self._runs.caveat:
            self._runs.caveat = f"and unoptimised at {self._edges_run} edge sizes"
        equal, *quiet = self._equality.verdicts(unequal)
        claim = f"{session.result.checked} values have their declared dims"
        return [
            equal,
            self._runs.verdict("it runs, with the optimiser off and on,", reason, Proof.RUNS),
            self._declared.verdict(claim, reason, Proof.RUNS),
            *quiet,
        ]

    def _has_failed(self) -> bool:
        return bool(self._equality.has_failed or self._runs.failure or self._declared.failure)

    def _may_go_on(self) -> bool:
        return bool(self._session.runs) and not self._has_failed() and not self._failures.is_final

    def _cheapest(self) -> Sizes:
        session = self._session
        ran = (run.sizes for run in session.runs)
        return min(ran, key=lambda sizes: (not session.is_new(sizes), session.cost.work(sizes)))

    def _run_ordinary_sizes(self) -> None:
        """The first run tells what a run costs. The others then start together."""
        session = self._session
        plan = self._plan()
        while batch := list(itertools.islice(plan, self._missing() if session.runs else 1)):
            for started in [it for sizes in batch if (it := self._start(sizes, is_edge=False))]:
                if (run := self._finish(started)) is not None:
                    session.runs.append(run)
                if self._has_failed() or self._failures.is_final:
                    return

    def _plan(self) -> Iterator[Sizes]:
        session, space = self._session, self._session.space
        if not space.names:
            return iter([{}, {}])  # on other data
        first = [session.given_sizes()]
        if (
            space.sample
        ):  # stale annotations can keep even an unbaked original from running elsewhere
            first.append(session.at_sample(next(iter(space.new_sizes()), space.sample)))
        self._uncounted += first
        return session.candidates(*first)

    def _missing(self) -> int:
        done = sum(run.sizes not in self._uncounted for run in self._session.runs)
        return max(ORDINARY_SIZES - self._is_slow - done, 0)

    def _run_edge_sizes(self) -> None:
        session, base = self._session, self._cheapest()
        seen, chosen, budget = [run.sizes for run in session.runs], [], EDGE_WORK
        for sizes in self._edge_sizes(base):
            if sizes not in seen and (work := session.cost.work(sizes)) <= budget:
                seen.append(sizes)
                chosen.append(sizes)
                budget -= work
        for started in [
            it for sizes in chosen[:MAX_EDGE_SIZES] if (it := self._start(sizes, True))
        ]:
            # Below the ordinary sizes, kernels refuse much that the source would refuse too.
            may_fail = any(size < base[name] for name, size in started.sizes.items())
            self._edges_run += self._finish(started, may_fail) is not None
            if self._has_failed():
                return

    def _edge_sizes(self, base: Sizes) -> Iterator[Sizes]:
        session = self._session
        edges = Edges(session.space, session.result.analysis, base)
        yield from edges.smallest()
        if (cache := session.cache) is not None:
            yield from edges.empty(cache.past)
        yield from edges.thresholds()
        yield from edges.remainders()

    def _start(self, sizes: Sizes, is_edge: bool) -> _Started | None:
        session = self._session
        try:
            feeds = session.feeds(sizes, next(self._seeds))
        except RunError as error:
            self._failures.obstacle = self._failures.obstacle or (None if is_edge else str(error))
            return None
        is_comparable = session.is_trusted(sizes) and session.original.can_be_compared
        expected = session.original.start(feeds) if is_comparable else None
        optimises = not is_edge and self._wants_optimised(sizes)
        optimised = session.result.start(feeds, optimise=True) if optimises else None
        self._optimising += [sizes] * optimises
        return _Started(sizes, feeds, expected, optimised, session.result.start(feeds), is_edge)

    def _wants_optimised(self, sizes: Sizes) -> bool:
        session = self._session
        if not self._is_slow and not session.cost.is_slow(sizes):
            return True
        return session.is_new(sizes) and not any(map(session.is_new, self._optimising))

    def _finish(self, started: _Started, may_fail: bool = False) -> GoodRun | None:
        session, sizes, feeds = self._session, started.sizes, started.feeds
        expected, outputs = self._wait(started)
        if isinstance(outputs, RunError):
            if started.optimised is not None:
                self._optimising.remove(sizes)
            if not may_fail or isinstance(expected, dict):
                self._failures.judge(outputs, sizes, expected)
            return None
        if not session.runs:
            session.cost.learn(session.result.last_shapes(feeds))
            self._is_slow = session.space.is_thrifty or session.cost.is_slow(sizes)
        session.result.check_claims(feeds, sizes, self._declared)
        session.variation.observe(outputs)
        run = GoodRun(sizes, feeds, outputs, expected if isinstance(expected, dict) else None)
        if isinstance(expected, RunError):
            self._equality.record.obstacle = f"the original does not run: {expected}"
            if expected.op_type in SELF_LIMITING:  # a target's rewrite may take more sizes
                self._uncounted.append(sizes)
            elif expected.kind in ("error", "unsupported") and not started.is_edge:
                session.original_error = session.original_error or expected
        elif expected is not None:
            self._equality.compare(run, expected)
        if started.optimised is not None:
            self._optimised.append((run, started.optimised))
        return run

    def _wait(self, started: _Started) -> tuple[Outputs | RunError | None, Outputs | RunError]:
        """What the original and the result give."""
        session, runner = self._session, self._session.result.runner
        expected = session.original.finish(started.expected) if started.expected else None
        patience = max(_HANG_SECONDS, _HANG_FACTOR * runner.longest_run)
        can_hang = isinstance(expected, dict) and runner.remaining > patience
        try:
            return expected, session.result.finish(started.outputs)
        except RunError as error:
            if can_hang:
                self._runs.fail(f"the result hangs where the original runs: {error}", started.sizes)
            raise
