"""Runs the result at several sizes: it must work, equal the original, and declare true dims."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from onnx_mend.verification import equality
from onnx_mend.verification.ledger import Ledger
from onnx_mend.verification.results import CheckResult, Sizes, format_sizes
from onnx_mend.verification.runner import Outputs, RunError
from onnx_mend.verification.study import Study, Trial

EQUAL, RUNS, DECLARED = NAMES = ("equals-original", "runs", "declared-dims")

_ENOUGH_SIZES = 3
_RESERVED_RUNS = 12  # one more size must leave time for the row check and the padding check
_SLOW_SECONDS = 0.25  # a model whose run takes this long gets two new sizes, and one optimised run
_HANG_SECONDS, _HANG_FACTOR = 10.0, 100  # a result that outlasts both, against the original, hangs


@dataclass(frozen=True)
class _Rejection:
    """A run that failed where nothing shows that it should have worked."""

    sizes: Sizes
    error: RunError
    originals: RunError | None


class Trials:
    """Collects the evidence for three checks from one series of runs."""

    def __init__(self, study: Study, was_repaired: bool, progress: Callable[[str], None]) -> None:
        self._study, self._was_repaired, self._progress = study, was_repaired, progress
        self._equal, self._runs, self._declared = self._ledgers = tuple(map(Ledger, NAMES))
        self._rejected: list[_Rejection] = []
        self._uncompared: list[Sizes | None] = []
        self._obstacle: str | None = None
        self._stopped = self._is_slow = self._original_ran = False

    def run(self) -> list[CheckResult]:
        """The results of the three checks."""
        study = self._study
        try:
            for seed, sizes in enumerate(self._plan()):
                self._try(sizes, seed)
                if self._stopped or self._has_failed():
                    break
        except (RunError, MemoryError) as error:
            self._obstacle = str(error) or "memory ran out"
        if self._rejected and not self._has_failed():
            self._judge_rejections()
        reason = "an earlier check failed" if self._has_failed() else self._obstacle
        reason = reason or "no sizes meet the graph's conditions"
        for ledger in (self._runs, self._declared):
            if study.baked and all(map(study.is_trusted, ledger.supported_at)):
                ledger.supported_at.clear()  # the sample alone says nothing of a repair
        unknown = not study.baked <= study.space.sample.keys()
        return [
            self._equal.verdict(
                "the outputs are equal", "the sample is unknown" if unknown else reason
            ),
            self._runs.verdict("it runs, with the optimiser off and on,", reason),
            self._declared.verdict(
                f"{study.result.checked} values have their declared dims", reason
            ),
        ]

    def _has_failed(self) -> bool:
        return any(ledger.failure for ledger in self._ledgers)

    def _plan(self) -> Iterator[Sizes]:
        study, space, runner = self._study, self._study.space, self._study.result.runner
        new, given = space.new_sizes(), study.maker.given_sizes
        if not space.names:
            yield from itertools.takewhile(lambda _: not self._is_slow, [{}, {}])  # on other data
            return
        first: list[Sizes | None] = [(space.near(given) or {}) | given] if given else []
        if (
            space.sample
        ):  # stale annotations can keep even an unbaked original from running elsewhere
            first.append(study.at_sample(new[0] if new else space.sample))
        seen: list[Sizes] = []
        for sizes in itertools.chain(first, new, space.spare_sizes()):
            done = sum(trial.sizes not in first + self._uncompared for trial in study.trials)
            is_late = runner.remaining < _RESERVED_RUNS * runner.last_seconds
            if done >= _ENOUGH_SIZES - self._is_slow or (done and is_late):
                return
            if sizes is not None and sizes not in seen and sizes.keys() >= set(space.names):
                seen.append(sizes)
                yield sizes

    def _try(self, sizes: Sizes, seed: int) -> None:
        study = self._study
        if (reason := study.cost.too_costly(sizes)) is not None:
            self._obstacle = self._obstacle or reason
            return
        self._progress(f"running at {format_sizes(sizes)}")
        feeds, started = study.maker.make(sizes, seed), time.monotonic()
        comparable = study.is_trusted(sizes) and not study.original.is_all_random
        expected = study.original.attempt(feeds) if comparable else None
        if isinstance(expected, RunError) and expected.op_type == "GroupQueryAttention":
            # Its kernel refuses some sizes that a decomposed result takes: look for others too.
            self._uncompared.append(sizes)
        patience = max(_HANG_SECONDS, _HANG_FACTOR * (time.monotonic() - started))
        can_hang = isinstance(expected, dict) and study.result.runner.remaining > patience
        try:
            outputs = study.result.run(feeds)
        except RunError as error:
            if error.kind == "time" and can_hang:
                self._runs.fail(f"the result hangs where the original runs: {error}", sizes)
            return self._judge_error(error, sizes, seed, expected)
        self._is_slow |= study.result.runner.last_seconds > _SLOW_SECONDS
        trial = Trial(sizes, feeds, outputs, expected if isinstance(expected, dict) else None)
        study.trials.append(trial)
        study.result.check_claims(feeds, sizes, self._declared)
        if isinstance(expected, RunError):
            self._equal.obstacle = f"the original does not run: {expected}"
        elif study.is_trusted(sizes):
            self._original_ran |= expected is not None
            equality.compare_with_original(study, trial, expected or {}, self._equal)
        is_new = not (study.baked and study.is_trusted(sizes))
        if not self._has_failed() and (
            not self._is_slow or (is_new and not self._runs.supported_at)
        ):
            equality.run_optimised(study, trial, self._runs)

    def _judge_error(
        self, error: RunError, sizes: Sizes, seed: int, expected: Outputs | RunError | None
    ) -> None:
        """Decides whether the result is at fault, or the sizes, or onnxruntime."""
        study = self._study
        if error.kind == "time":
            raise error
        if expected is None and (trusted := study.nearest_trusted(sizes)) is not None:
            expected = study.original.attempt(study.maker.make(trusted, seed))
        opsets = {it.model.opset_imports.get("") for it in (study.original, study.result)}
        # Asking for another opset may ask for one that onnxruntime does not have.
        if error.kind == "unsupported" and (len(opsets) > 1 or not isinstance(expected, dict)):
            self._stopped, self._obstacle = True, f"onnxruntime cannot run this model: {error}"
        elif error.kind == "memory":
            self._stopped, self._obstacle = error.loading, f"it runs out of memory: {error}"
        elif isinstance(expected, dict) and study.is_trusted(sizes):
            self._runs.fail(f"the original runs, and the result fails: {error}", sizes, error.node)
        elif isinstance(expected, dict) and not study.result.is_own_limit(error):
            self._runs.fail(f"the result fails away from the sample: {error}", sizes, error.node)
        else:
            originals = expected if isinstance(expected, RunError) else None
            self._rejected.append(_Rejection(sizes, error, originals))
            self._stopped = error.loading

    def _judge_rejections(self) -> None:
        """Sizes at which both models fail are invalid ones, if other runs bear that out."""
        study, first = self._study, self._rejected[0]
        sizes, error = first.sizes, first.error
        self._runs.caveat = f"not at {format_sizes(sizes)}: {error}"
        stuck = [
            name
            for name in study.space.names
            if name in study.baked and len({trial.sizes[name] for trial in study.trials}) == 1
        ]
        if study.trials and stuck and self._obstacle is None:
            self._runs.fail(f"it runs at one size of {stuck[0]} only: {error}", sizes, error.node)
        elif self._is_unexplained(first):
            self._runs.fail(f"the result does not run: {error}", sizes, error.node)
        elif not study.trials:
            hint = (
                "" if error.loading else " (if the inputs are at fault, pass yours with --inputs)"
            )
            self._obstacle = f"neither model runs at {format_sizes(sizes)}: {error}{hint}"

    def _is_unexplained(self, rejection: _Rejection) -> bool:
        """Whether a failure lacks an excuse. An original that never runs can give none."""
        study, error, originals = self._study, rejection.error, rejection.originals
        if originals is not None:
            same_node = error.node is not None and originals.node == error.node
            if str(originals) == str(error) or (same_node and not self._was_repaired):
                return False
        if not study.trials:
            return self._was_repaired or error.loading
        node = study.result.node_named(error.node)
        shapes = [
            study.result.analysis.fact(value).shape
            for value in (node.inputs if node else ())
            if value
        ]
        # Had the sizes been at fault, the analysis would have known.
        understood = all(
            it is not None and all(map(study.result.analysis.is_resolved, it)) for it in shapes
        )
        blind = self._was_repaired and not self._original_ran and not study.original.is_all_random
        return blind and understood and not study.result.is_own_limit(error)
