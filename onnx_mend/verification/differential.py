"""Tests any two models against each other."""

from __future__ import annotations

import dataclasses
import math
import secrets
from dataclasses import dataclass

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.comparison import Difference
from onnx_mend.verification.cost import too_large
from onnx_mend.verification.divergence import first_divergence
from onnx_mend.verification.interfaces import SharedSizes, interface_faults
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.records import not_judged
from onnx_mend.verification.results import CheckResult, Sizes, Verdict
from onnx_mend.verification.sampling import explore
from onnx_mend.verification.session import Session
from onnx_mend.verification.sizes.edges import Edges

_INTERFACE, _OUTPUTS = "same-interface", "same-outputs"
_DATA_VARIANTS = 3
_EARLY_RUNS = 12
_MAX_SMALLER_SIZES = 128
_SEARCH_SHARE = 0.75  # of the time limit; the rest is kept for naming the first divergence


def compare_models(
    first: ModelSource, second: ModelSource, options: VerifyOptions | None = None
) -> Verdict:
    """Runs both models on the same inputs at drawn sizes, and shrinks a failure."""
    options = options or VerifyOptions()
    seed = secrets.randbelow(10**6) if options.seed is None else options.seed
    models = [load_model(first), load_model(second)]
    options = options.for_model(models[0])
    if faults := list(interface_faults(*models)):
        return Verdict(False, [CheckResult(_INTERFACE, "failed", "; ".join(faults))], seed)
    interface = CheckResult(_INTERFACE, "passed", "both have the same inputs and outputs")
    if (reason := too_large(models[0]) or too_large(models[1])) is not None:
        return Verdict(False, [interface, CheckResult(_OUTPUTS, "skipped", reason)], seed)
    with Runner(options.time_limit, options.custom_ops) as runner:
        one, other = (
            ModelUnderTest(model, runner, ShapeAnalysis(model).run(), aside=model is models[1])
            for model in models
        )
        check, value = _Search(one, other, dataclasses.replace(options, seed=seed)).run()
    return Verdict(
        check.status == "passed",
        [interface, check],
        seed,
        check.sizes if check.status == "failed" else None,
        value,
    )


@dataclass(frozen=True)
class _Failure:
    sizes: Sizes
    variant: int
    cause: Difference | tuple[ModelUnderTest, RunError]


class _Search:
    def __init__(
        self, first: ModelUnderTest, second: ModelUnderTest, options: VerifyOptions
    ) -> None:
        self._first, self._second, self._options = first, second, options
        self._session = Session(first, options)
        self._shared = SharedSizes(self._session.space, second)
        self._random = first.random_outputs | second.random_outputs
        self._outcomes: dict[tuple[int, ...], _Failure | None] = {}
        self._equal_at: list[Sizes] = []
        self._reason = self._session.obstacle
        self._stopped = self._reason is not None
        if self._random and len(self._random) == len({v.name for v in first.model.graph.outputs}):
            self._reason = next(iter(self._random.values()))
            self._stopped = True

    def run(self) -> tuple[CheckResult, str | None]:
        """The verdict, and the first value that diverges."""
        self._search()
        if self._smallest() is None and self._equal_at and self._widen_inputs():
            self._outcomes.clear()
            self._search()
        self._shrink_further()
        failure = self._smallest()
        return self._explain(failure) if failure else (self._without_failure(), None)

    def _widen_inputs(self) -> bool:
        try:
            return self._session.widen_inputs(max(self._equal_at[:_EARLY_RUNS], key=_volume))
        except RunError:  # the time is up
            return False

    def _search(self) -> None:
        space = self._shared.space
        if given := self._session.given_sizes():
            self._fails({**given, **self._shared.fixed}, 0)
        typical = space.new_sizes()
        ranges = {
            str(index): range(1, max((it[name] for it in typical), default=16) * 3 // 2 + 1)
            for index, name in enumerate(space.names)
        }
        ranges |= {"by_second": range(2), "variant": range(_DATA_VARIANTS)}
        if not self._stopped:
            explore(
                ranges,
                self._drawn_fails,
                self._options.seed or 0,
                self._first.runner.scratch.new_folder(),
            )
        for sizes in typical if self._equal_at else [*typical, *space.spare_sizes()]:
            if self._smallest() is None and (found := self._shared.near(sizes)) is not None:
                self._fails(found, 0)
        if self._equal_at and typical:
            # Drawn sizes stay small, and seldom reach past a window.
            for edge in Edges(space, self._first.analysis, typical[0]).thresholds():
                if self._smallest() is None and (found := self._shared.near(edge)) is not None:
                    self._fails(found, 0)

    def _drawn_fails(self, drawn: dict[str, int]) -> bool:
        wanted = {name: drawn[str(index)] for index, name in enumerate(self._shared.space.names)}
        sizes = self._shared.near(wanted, bool(drawn["by_second"]))
        return sizes is not None and self._fails(sizes, drawn["variant"])

    def _shrink_further(self) -> None:
        """Hypothesis shrinks what it drew, and that was then moved to valid sizes."""
        for name in self._shared.space.names:
            if (failure := self._smallest()) is None:
                return
            for size in range(1, min(failure.sizes[name], _MAX_SMALLER_SIZES)):
                wanted = {**failure.sizes, name: size}
                valid = any(self._shared.near(wanted, by) == wanted for by in (False, True))
                if valid and self._fails(wanted, failure.variant):
                    break

    def _smallest(self) -> _Failure | None:
        failures = filter(None, self._outcomes.values())
        return min(
            failures,
            key=lambda it: (_volume(it.sizes), *it.sizes.values()),
            default=None,
        )

    def _fails(self, sizes: Sizes, variant: int) -> bool:
        """Remembers every outcome: Hypothesis needs the same answer each time it asks."""
        key = (*sizes.values(), variant)
        if key not in self._outcomes:
            runner = self._first.runner
            late = runner.remaining < (1 - _SEARCH_SHARE) * runner.time_limit
            if late and not self._stopped and (self._equal_at or self._smallest()):
                self._stopped, self._reason = True, "the time limit is nearly reached"
            self._outcomes[key] = None if self._stopped else self._compare(sizes, variant)
        return self._outcomes[key] is not None

    def _compare(self, sizes: Sizes, variant: int) -> _Failure | None:
        try:
            feeds = self._session.feeds(sizes, variant)
        except RunError as error:
            self._reason = self._reason or str(error)
            return None
        outputs: list[Outputs] = []
        errors: list[tuple[ModelUnderTest, RunError]] = []
        for tested, started in [(it, it.start(feeds)) for it in (self._first, self._second)]:
            try:
                outputs.append(tested.runner.wait(started))
            except RunError as error:
                errors.append((tested, error))
        if blocked := [error for _, error in errors if error.kind != "error"]:
            self._reason, self._stopped = str(blocked[0]), blocked[0].kind != "memory"
        elif len(errors) == 2:
            self._reason = self._reason or f"neither model runs: {errors[0][1]}"
        elif errors:
            return _Failure(sizes, variant, errors[0])
        else:
            expected, actual = outputs
            self._session.variation.observe(expected)
            for name in (name for name in expected if name not in self._random):
                found = self._first.difference(
                    name, actual[name], expected[name], expected.values()
                )
                if found:
                    return _Failure(sizes, variant, found)
            self._equal_at.append(sizes)
        return None

    def _explain(self, failure: _Failure) -> tuple[CheckResult, str | None]:
        if isinstance(failure.cause, Difference):
            feeds = self._session.feeds(failure.sizes, failure.variant)
            first, node = first_divergence(
                self._first, self._second, failure.cause, feeds, failure.sizes
            )
            detail = f"in the second model, {failure.cause}"
            if first.name != failure.cause.name:
                detail += f"; it begins where {first}"
            return CheckResult(_OUTPUTS, "failed", detail, failure.sizes, node), first.name
        tested, error = failure.cause
        which = "first" if tested is self._first else "second"
        failing = tested.node_named(error.node)
        detail = f"only the {which} model fails: {error}"
        value = failing.outputs[0].name if failing else None
        return CheckResult(_OUTPUTS, "failed", detail, failure.sizes, error.node), value

    def _without_failure(self) -> CheckResult:
        if not self._equal_at:
            return CheckResult(_OUTPUTS, "skipped", self._reason or "no sizes suit both models")
        unjudged = self._session.variation.unmoved | self._random
        if len(unjudged) == len(self._first.output_names):
            return CheckResult(_OUTPUTS, "skipped", not_judged(unjudged))
        spans = []
        for name in self._shared.space.names:
            low, high = (pick(it[name] for it in self._equal_at) for pick in (min, max))
            spans.append(f", {name} {low}" + (f" to {high}" if high > low else " only"))
        detail = f"equal in {len(self._equal_at)} runs{''.join(spans)}"
        detail += f" (cut short: {self._reason})" if self._stopped else ""
        detail += f" ({self._session.widening})" if self._session.widening else ""
        detail += f" ({not_judged(unjudged)})" if unjudged else ""
        return CheckResult(_OUTPUTS, "passed", detail, self._equal_at[-1])


def _volume(sizes: Sizes) -> int:
    return math.prod(sizes.values())
