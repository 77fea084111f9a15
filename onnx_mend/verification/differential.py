"""Tests any two models against each other."""

from __future__ import annotations

import dataclasses
import math
import secrets
from dataclasses import dataclass

from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.comparison import Difference
from onnx_mend.verification.cost import RunCost, too_large
from onnx_mend.verification.divergence import first_divergence
from onnx_mend.verification.drawing import explore
from onnx_mend.verification.feeds import FeedMaker
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.pairing import SharedSizes, interface_faults
from onnx_mend.verification.results import CheckResult, Sizes, Verdict, format_sizes
from onnx_mend.verification.runner import Outputs, RunError, Runner
from onnx_mend.verification.subject import Subject, describe_node

_INTERFACE, _OUTPUTS = "same-interface", "same-outputs"
_DATA_VARIANTS = 3
_MAX_SMALLER_SIZES = 128
_SEARCH_SHARE = 0.75  # of the time limit; the rest is kept for naming the first divergence


def compare_models(
    first: ModelSource, second: ModelSource, options: VerifyOptions | None = None
) -> Verdict:
    """Runs both models on the same inputs at drawn sizes, and shrinks a failure."""
    options = options or VerifyOptions()
    seed = secrets.randbelow(10**6) if options.seed is None else options.seed
    models = [load_model(first), load_model(second)]
    if faults := list(interface_faults(*models)):
        return Verdict(False, [CheckResult(_INTERFACE, "failed", "; ".join(faults))], seed)
    interface = CheckResult(_INTERFACE, "passed", "both have the same inputs and outputs")
    if (reason := too_large(models[0]) or too_large(models[1])) is not None:
        return Verdict(False, [interface, CheckResult(_OUTPUTS, "skipped", reason)], seed)
    with Runner(options.time_limit) as runner:
        one, other = (Subject(model, runner, ShapeAnalysis(model).run()) for model in models)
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
    cause: Difference | tuple[Subject, RunError]


class _Search:
    def __init__(self, first: Subject, second: Subject, options: VerifyOptions) -> None:
        self._first, self._second, self._options = first, second, options
        self._shared = SharedSizes(first, second)
        self._maker, self._cost = FeedMaker(first.analysis, options), RunCost(first.analysis)
        self._random = first.random_outputs | second.random_outputs
        self._outcomes: dict[tuple[int, ...], _Failure | None] = {}
        self._equal_at: list[Sizes] = []
        self._reason = self._maker.obstacle
        self._stopped = self._reason is not None
        if self._random and len(self._random) == len({v.name for v in first.model.graph.outputs}):
            self._reason = f"{describe_node(next(iter(self._random.values())))} is random"
            self._stopped = True

    def run(self) -> tuple[CheckResult, str | None]:
        """The verdict, and the first value that diverges."""
        space = self._shared.space
        if given := self._maker.given_sizes:
            self._fails((space.near(given) or {}) | given | self._shared.fixed, 0)
        typical = space.new_sizes()
        ranges = {
            str(index): range(1, max((it[name] for it in typical), default=16) * 3 // 2 + 1)
            for index, name in enumerate(space.names)
        }
        ranges |= {"by_second": range(2), "variant": range(_DATA_VARIANTS)}
        if not self._stopped:
            explore(
                ranges, self._drawn_fails, self._options.seed or 0, self._first.runner.new_folder()
            )
        for sizes in typical if self._equal_at else [*typical, *space.spare_sizes()]:
            if self._smallest() is None and (found := self._shared.near(sizes)) is not None:
                self._fails(found, 0)
        self._shrink_further()
        failure = self._smallest()
        return self._explain(failure) if failure else (self._without_failure(), None)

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
            key=lambda it: (math.prod(it.sizes.values()), *it.sizes.values()),
            default=None,
        )

    def _fails(self, sizes: Sizes, variant: int) -> bool:
        """Remembers every outcome: Hypothesis needs the same answer each time it asks."""
        key = (*sizes.values(), variant)
        if key not in self._outcomes:
            runner = self._first.runner
            late = runner.remaining < (1 - _SEARCH_SHARE) * runner.time_limit
            self._stopped |= late and bool(self._equal_at or self._smallest())
            self._outcomes[key] = None if self._stopped else self._compare(sizes, variant)
        return self._outcomes[key] is not None

    def _compare(self, sizes: Sizes, variant: int) -> _Failure | None:
        if (reason := self._cost.too_costly(sizes)) is not None:
            self._reason = self._reason or reason
            return None
        if self._options.progress is not None:
            self._options.progress(f"running at {format_sizes(sizes)}")
        feeds = self._maker.make(sizes, variant)
        outputs: list[Outputs] = []
        errors: list[tuple[Subject, RunError]] = []
        for subject in (self._first, self._second):
            try:
                outputs.append(subject.run(feeds))
            except RunError as error:
                errors.append((subject, error))
        if blocked := [error for _, error in errors if error.kind != "error"]:
            self._reason, self._stopped = str(blocked[0]), blocked[0].kind != "memory"
        elif len(errors) == 2:
            self._reason = self._reason or f"neither model runs: {errors[0][1]}"
        elif errors:
            return _Failure(sizes, variant, errors[0])
        else:
            for name in (name for name in outputs[0] if name not in self._random):
                if found := self._first.difference(name, outputs[1][name], outputs[0][name]):
                    return _Failure(sizes, variant, found)
            self._equal_at.append(sizes)
        return None

    def _explain(self, failure: _Failure) -> tuple[CheckResult, str | None]:
        if isinstance(failure.cause, Difference):
            feeds = self._maker.make(failure.sizes, failure.variant)
            first, node = first_divergence(
                self._first, self._second, failure.cause, feeds, failure.sizes
            )
            detail = f"in the second model, {failure.cause}"
            if first.name != failure.cause.name:
                detail += f"; it begins where {first}"
            return CheckResult(_OUTPUTS, "failed", detail, failure.sizes, node), first.name
        subject, error = failure.cause
        which = "first" if subject is self._first else "second"
        failing = subject.node_named(error.node)
        detail = f"only the {which} model fails: {error}"
        value = failing.outputs[0].name if failing else None
        return CheckResult(_OUTPUTS, "failed", detail, failure.sizes, error.node), value

    def _without_failure(self) -> CheckResult:
        if not self._equal_at:
            return CheckResult(_OUTPUTS, "skipped", self._reason or "no sizes suit both models")
        spans = []
        for name in self._shared.space.names:
            low, high = (pick(it[name] for it in self._equal_at) for pick in (min, max))
            spans.append(f", {name} {low}" + (f" to {high}" if high > low else " only"))
        detail = f"equal in {len(self._equal_at)} runs{''.join(spans)}"
        if self._random:
            detail += f" (not judged, being random: {', '.join(self._random)})"
        return CheckResult(_OUTPUTS, "passed", detail, self._equal_at[-1])
