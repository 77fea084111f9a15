"""Runs the result at several sizes: it must work, equal the original, and declare true dims."""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from onnx_mend.ir_utils.editing import all_nodes
from onnx_mend.verification import declared, influence
from onnx_mend.verification.comparison import Difference, compare_values
from onnx_mend.verification.results import CheckResult, Feeds, Sizes, format_sizes
from onnx_mend.verification.runner import Outputs, RunError
from onnx_mend.verification.study import Study, Trial
from onnx_mend.verification.subject import describe_node

EQUAL, RUNS = "equals-original", "runs"
NAMES = (EQUAL, RUNS, declared.NAME)

_ENOUGH_SIZES = 3
_SLOW_SECONDS = 2.0  # once runs have taken this long, two new sizes must do
_HANG_SECONDS = 10.0
_OPTIMISER_SLACK = 10.0


class Trials:
    """Collects the evidence for three checks from one series of runs."""

    def __init__(self, study: Study, was_repaired: bool, progress: Callable[[str], None]) -> None:
        self._study, self._was_repaired, self._progress = study, was_repaired, progress
        self._failed: dict[str, CheckResult] = {}
        self._passed: defaultdict[str, list[Sizes]] = defaultdict(list)
        self._reasons: dict[str, str] = {}
        self._rejected: list[tuple[Sizes, RunError, RunError | None]] = []
        self._stop: str | None = None
        self._unjudged: dict[str, str] = {}
        self._seconds = 0.0

    def run(self) -> list[CheckResult]:
        """The results of the three checks."""
        try:
            for sizes in self._plan():
                started = time.monotonic()
                self._try(sizes)
                self._seconds += (time.monotonic() - started) * (len(self._study.trials) > 1)
                if self._failed or self._stop:
                    break
        except RunError as error:
            self._stop = str(error)
        self._judge_rejections()
        return [self._verdict(name) for name in NAMES]

    def _plan(self) -> Iterator[Sizes]:
        study, space = self._study, self._study.space
        new = space.new_sizes()
        first: list[Sizes | None] = []
        if study.maker.given_sizes:
            first.append((space.near(study.maker.given_sizes) or {}) | study.maker.given_sizes)
        if study.baked:
            first.append(study.nearest_trusted(new[0] if new else space.sample))
        seen: list[Sizes | None] = [None]
        for sizes in itertools.chain(first, new, space.spare_sizes()):
            done = sum(trial.sizes not in first for trial in study.trials)
            if done >= _ENOUGH_SIZES - (self._seconds > _SLOW_SECONDS):
                return
            if sizes is not None and sizes not in seen and sizes.keys() >= set(space.names):
                seen.append(sizes)
                yield sizes

    def _try(self, sizes: Sizes) -> None:
        study = self._study
        if (reason := study.cost.too_costly(sizes)) is not None:
            self._reasons = dict.fromkeys(NAMES, reason) | self._reasons
            return
        self._progress(f"running at {format_sizes(sizes)}")
        feeds = study.maker.make(sizes)
        started = time.monotonic()
        expected = study.original.attempt(feeds) if study.is_trusted(sizes) else None
        patience = max(_HANG_SECONDS, 100 * (time.monotonic() - started))
        waited = study.result.runner.remaining
        try:
            outputs = study.result.run(feeds)
        except RunError as error:
            if error.kind == "time" and isinstance(expected, dict) and waited > patience:
                self._fail(RUNS, f"the result hangs where the original runs: {error}", sizes)
            self._judge_error(error, sizes, expected)
            return
        study.trials.append(Trial(sizes, feeds, outputs))
        if (false_claim := study.result.false_claim(feeds, sizes)) is not None:
            self._failed[declared.NAME] = false_claim
        self._passed[declared.NAME].append(sizes)
        if isinstance(expected, RunError):
            self._reasons[EQUAL] = f"the original does not run: {expected}"
        elif expected is not None:
            self._compare(study.trials[-1], expected)
        if not self._failed:
            self._optimised(study.trials[-1])

    def _judge_error(
        self, error: RunError, sizes: Sizes, expected: Outputs | RunError | None
    ) -> None:
        """Decides whether the result is at fault, or the sizes, or onnxruntime."""
        study = self._study
        if error.kind == "time":
            raise error
        if expected is None and (trusted := study.nearest_trusted(sizes)) is not None:
            expected = study.original.attempt(study.maker.make(trusted))
        same_opset = study.original.model.opset_imports.get(
            ""
        ) == study.result.model.opset_imports.get("")
        if error.kind == "unsupported" and not (isinstance(expected, dict) and same_opset):
            self._stop = f"onnxruntime cannot run this model: {error}"
        elif error.kind == "memory":
            self._reasons = dict.fromkeys(NAMES, f"it runs out of memory: {error}") | self._reasons
        elif not study.is_trusted(sizes) and self._is_own_limit(error):
            self._rejected.append((sizes, error, error))
        elif isinstance(expected, dict):
            where = "the original runs" + ("" if study.is_trusted(sizes) else " at the sample")
            self._fail(RUNS, f"{where}, and the result fails: {error}", sizes, error.node)
        else:
            self._rejected.append((sizes, error, expected))
            if error.loading:
                self._stop = f"onnxruntime loads neither model: {error}"

    def _is_own_limit(self, error: RunError) -> bool:
        """Whether the error is a limit of the architecture, which fails loudly in any export."""
        nodes = all_nodes(self._study.result.model.graph)
        node = next((node for node in nodes if node.name == error.node), None)
        if node is not None and node.op_type == "Gather":
            table, indices = map(self._study.result.analysis.fact, node.inputs)
            return table.static_shape is not None and indices.ints is None
        return error.op_type in ("TopK", "RotaryEmbedding", "GroupQueryAttention")

    def _judge_rejections(self) -> None:
        """Sizes at which both models fail are invalid, unless nothing else ever ran."""
        if not self._rejected or self._failed:
            return
        sizes, error, earlier = self._rejected[0]
        if self._study.trials:
            if self._study.baked and all(
                self._study.is_trusted(t.sizes) for t in self._study.trials
            ):
                self._fail(RUNS, f"it runs at the sample alone: {error}", sizes, error.node)
            return
        inherited = earlier is not None and (
            str(earlier) == str(error) or not error.loading and earlier.node == error.node
        )
        mends_nothing = not self._was_repaired and not error.loading
        if inherited or mends_nothing:
            hint = "" if error.loading else " If the inputs are at fault, pass yours with --inputs."
            self._stop = self._stop or f"neither model runs at {format_sizes(sizes)}: {error}{hint}"
        else:
            self._fail(RUNS, f"the result does not run: {error}", sizes, error.node)

    def _compare(self, trial: Trial, expected: Outputs) -> None:
        study = self._study
        for name, node in study.original.random_outputs.items():
            self._unjudged[name] = f"{describe_node(node)} is random"
        judged = False
        for name, value in expected.items():
            found: Difference | None
            if name not in trial.outputs:
                found = Difference(name, "is missing")
            elif name in study.original.random_outputs:
                continue
            elif found := study.result.difference(name, trial.outputs[name], value):
                if study.original.is_noise(found, trial.feeds):
                    self._unjudged[name] = f"rounding alone changes {name} as much"
                    continue
            if found is not None:
                self._fail(
                    EQUAL, f"against the original, {found}", trial.sizes, self._producer(name)
                )
                return
            judged = True
        if judged:
            self._passed[EQUAL].append(trial.sizes)
        elif self._unjudged:
            self._reasons[EQUAL] = next(iter(self._unjudged.values()))

    def _optimised(self, trial: Trial) -> None:
        """onnxruntime's optimiser trusts annotations and patterns that a plain run never reads."""
        outputs = self._study.result.attempt(trial.feeds, optimise=True)
        if isinstance(outputs, RunError):
            problem, node = f"it fails: {outputs}", outputs.node
            excused = outputs.kind != "error"
        elif found := self._optimiser_changes(outputs, trial.outputs):
            problem, node = str(found), self._producer(found.name)
            excused = self._study.result.is_noise(found, trial.feeds)
        else:
            self._passed[RUNS].append(trial.sizes)
            return
        if excused or self._optimiser_breaks_original(trial.sizes):
            self._reasons[RUNS] = f"it runs unoptimised, but with onnxruntime's optimiser {problem}"
        else:
            self._fail(RUNS, f"with onnxruntime's optimiser on, {problem}", trial.sizes, node)

    def _optimiser_changes(self, optimised: Outputs, plain: Outputs) -> Difference | None:
        result = self._study.result
        found = [
            difference
            for name, value in plain.items()
            if name not in result.random_outputs
            and (difference := compare_values(name, optimised[name], value, _OPTIMISER_SLACK))
        ]
        # The optimiser swaps quantised operators for others that round differently.
        coarse = found and influence.downstream(
            result.model, lambda node: influence.rounds_coarsely(node, result.analysis)
        )
        return next((difference for difference in found if difference.name not in coarse), None)

    def _optimiser_breaks_original(self, sizes: Sizes) -> bool:
        study = self._study
        if (trusted := study.nearest_trusted(sizes)) is None:
            return False
        feeds: Feeds = study.maker.make(trusted)
        plain, optimised = study.original.attempt(feeds), study.original.attempt(feeds, True)
        if isinstance(plain, RunError):
            return False
        return isinstance(optimised, RunError) or bool(self._optimiser_changes(optimised, plain))

    def _producer(self, output: str) -> str | None:
        values = (value for value in self._study.result.model.graph.outputs if value.name == output)
        return next((node.name for value in values if (node := value.producer())), None)

    def _fail(self, name: str, detail: str, sizes: Sizes, node: str | None = None) -> None:
        self._failed.setdefault(name, CheckResult(name, "failed", detail, sizes, node))

    def _verdict(self, name: str) -> CheckResult:
        if name in self._failed:
            return self._failed[name]
        study, passed = self._study, self._passed[name]
        only_sample = study.baked and all(map(study.is_trusted, passed)) and name != EQUAL
        if not passed or only_sample:
            fallback = (
                "the sizes of the export are unknown" if name == EQUAL else "no sizes are valid"
            )
            stopped = "an earlier check failed" if self._failed else self._stop
            reason = self._reasons.get(name) or stopped or fallback
            return CheckResult(name, "skipped", f"at new sizes: {reason}" if passed else reason)
        detail = f"at {'; '.join(map(format_sizes, passed))}"
        if name == EQUAL and self._unjudged:
            detail += f" (not {', '.join(self._unjudged)}: {next(iter(self._unjudged.values()))})"
        elif name == RUNS:
            detail += ", with the optimiser off and on"
            if self._rejected:
                detail += f" (not at {format_sizes(self._rejected[0][0])}: {self._rejected[0][1]})"
        elif name == declared.NAME:
            detail = f"{study.result.checked} values, {detail}"
        return CheckResult(name, "passed", detail, passed[-1])
