"""The row check: each row of a batch equals that row run alone."""

from __future__ import annotations

import dataclasses

import numpy as np

from onnx_mend.verification import influence
from onnx_mend.verification.comparison import Difference
from onnx_mend.verification.results import Array, CheckResult, Feeds, Sizes, format_sizes
from onnx_mend.verification.runner import Outputs, RunError
from onnx_mend.verification.sizes import BATCH_NAME
from onnx_mend.verification.study import Study
from onnx_mend.verification.subject import Subject, describe_node

NAME = "batch-rows"


def check_rows(study: Study) -> CheckResult:
    """Checks every dim that counts rows; the first failure, or else the first pass, is told."""
    results = [_RowCheck(study, dim).run() for dim in study.space.row_dims]
    if not results:
        return CheckResult(NAME, "skipped", "no input has a dynamic batch")
    return min(results, key=lambda result: ("failed", "passed", "skipped").index(result.status))


class _RowCheck:
    def __init__(self, study: Study, dim: str) -> None:
        self._study, self._dim = study, dim
        self._frozen_at_one = dim in study.baked and study.space.sample.get(dim) == 1
        is_batch = self._frozen_at_one or BATCH_NAME.search(dim)
        self._is_guess = dim != study.space.row_dims[0] or not is_batch

    def run(self) -> CheckResult:
        study, dim = self._study, self._dim
        trials = [trial for trial in study.trials if trial.sizes[dim] > 1]
        if not trials:
            return _skipped(f"no run had {dim} above 1")
        trial = min(trials, key=lambda it: (study.is_trusted(it.sizes), -min(it.sizes[dim], 3)))
        if not study.space.allows({**trial.sizes, dim: 1}):
            return _skipped(f"the model does not allow {dim}=1")
        excused = study.result.inexact_outputs()
        if excused.keys() >= trial.outputs.keys():
            return _skipped(next(iter(excused.values()), "the model has no output"))
        try:
            findings = self._against_alone(study.result, trial.feeds, trial.outputs, trial.sizes)
        except RunError as error:
            if error.kind != "error" or self._original_fails_alone(trial.sizes):
                return _skipped(f"a row does not run alone: {error}")
            detail = f"one row alone does not run: {error}"
            return CheckResult(NAME, "failed", detail, {**trial.sizes, dim: 1}, error.node)
        for name, found in findings.items():
            if found is not None and name not in excused:
                if (reason := self._excuse(found, trial.feeds, trial.sizes)) is None:
                    return CheckResult(NAME, "failed", str(found), trial.sizes)
                excused[name] = reason
        if findings.keys() <= excused.keys():
            return _skipped(next(iter(excused.values()), f"no output has a row for each of {dim}"))
        detail = f"each row of {dim} equals that row alone, at {format_sizes(trial.sizes)}"
        if left_out := trial.outputs.keys() - (findings.keys() - excused.keys()):
            detail += f" (not judged: {', '.join(sorted(left_out))})"
        return CheckResult(NAME, "passed", detail, trial.sizes)

    def _against_alone(
        self, subject: Subject, feeds: Feeds, outputs: Outputs, sizes: Sizes
    ) -> dict[str, Difference | None]:
        """For each output that has rows, how they differ from those of lone runs."""
        count = sizes[self._dim]
        rows = sorted({0, count // 2, count - 1})
        alone = {row: subject.run(self._study.maker.take(feeds, self._dim, [row])) for row in rows}
        findings: dict[str, Difference | None] = {}
        for name, whole in outputs.items():
            parts = {row: alone[row][name] for row in rows}
            if isinstance(whole, np.ndarray) and self._has_fixed_layout(name, whole, parts):
                axes = _grown_axes(whole, parts[0], count)
                if len(axes) == 1 and whole.ndim == parts[0].ndim:
                    findings[name] = self._compare(name, whole, parts, axes[0], count)
                elif whole.shape == parts[0].shape and (lost := self._lost_rows(name, parts)):
                    findings[name] = lost
        return findings

    def _has_fixed_layout(self, name: str, whole: Array, parts: dict[int, Array]) -> bool:
        """Rules out an output whose size depends on the data, as a list of detections does."""
        result = self._study.result
        shape = result.output_shape(name)
        resolved = bool(shape) and all(map(result.analysis.is_resolved, shape))
        same = all(part.shape == parts[0].shape for part in parts.values())
        return same and (
            resolved or (whole.shape[1:] == parts[0].shape[1:] and parts[0].shape[:1] == (1,))
        )

    def _compare(
        self, name: str, whole: Array, parts: dict[int, Array], axis: int, count: int
    ) -> Difference | None:
        merged = parts[0].shape[axis]
        if self._frozen_at_one and merged > 1 and axis > 0 and whole.shape[0] == 1:
            shape = list(whole.shape)
            return Difference(name, f"is {shape}: {self._dim} was poured into axis {axis}")
        worst: list[Difference] = []
        # The batch may be any factor of a merged axis; most often it is the first.
        for outer in (n for n in range(1, max(merged, 1) + 1) if merged % n == 0):
            split = whole.reshape(*whole.shape[:axis], outer, count, -1) if whole.size else None
            for row, part in parts.items():
                actual = part if split is None else split[..., row, :].reshape(part.shape)
                if found := self._study.result.difference(name, actual, part):
                    reason = f"in row {row} of {self._dim}, against that row alone, {found.reason}"
                    worst.append(dataclasses.replace(found, reason=reason))
                    break
            else:
                return None
        return worst[0]

    def _lost_rows(self, name: str, parts: dict[int, Array]) -> Difference | None:
        """An output that keeps the export's one row, whatever the batch, and depends on the row."""
        if not self._frozen_at_one or parts[0].shape[:1] != (1,):
            return None
        if any(self._study.result.difference(name, it, parts[0]) for it in parts.values()):
            return Difference(name, f"stays {list(parts[0].shape)} when {self._dim} grows")
        return None

    def _excuse(self, found: Difference, feeds: Feeds, sizes: Sizes) -> str | None:
        """Why the difference is no fault of the repair, if it is none."""
        result = self._study.result
        mixes = self._original_mixes(found.name, sizes)
        if mixes:
            return f"the original mixes the rows of {self._dim} too"
        if mixes is None:
            if self._is_guess:
                return f"nothing tells whether {self._dim} counts independent rows"
            sources = influence.downstream(
                result.model, lambda node: influence.mixes_rows(node, result.analysis, self._dim)
            )
            if found.name in sources:
                return f"{describe_node(sources[found.name])} works across {self._dim}"
        if found.in_values and result.is_noise(found, feeds):
            return f"rounding alone changes {found.name} as much"
        return None

    def _original_mixes(self, name: str, sizes: Sizes) -> bool | None:
        """Whether the original lacks the property as well. None if it cannot tell."""
        study, dim = self._study, self._dim
        trusted = study.nearest_trusted(sizes)
        if trusted is None or trusted[dim] < 2:
            return None
        feeds = study.maker.make(trusted)
        outputs = study.original.attempt(feeds)
        if isinstance(outputs, RunError):
            return None
        if dim not in study.baked:
            try:
                return bool(self._against_alone(study.original, feeds, outputs, trusted).get(name))
            except RunError:
                return None
        return self._moves_with_other_rows(name, feeds, outputs[name], trusted[dim])

    def _moves_with_other_rows(self, name: str, feeds: Feeds, base: Array, count: int) -> bool:
        """Fills the original's batch with its last row, which every row must then give."""
        study = self._study
        copies = study.original.attempt(study.maker.take(feeds, self._dim, [count - 1] * count))
        if isinstance(copies, RunError) or copies[name].shape != base.shape or not base.size:
            return True
        for axis, size in enumerate(base.shape):
            for outer in (n for n in range(1, size + 1) if size % (n * count) == 0):
                split = base.reshape(*base.shape[:axis], outer, count, -1)
                last = np.broadcast_to(split[..., -1:, :], split.shape).reshape(base.shape)
                if study.result.difference(name, copies[name], last) is None:
                    return False
        return True

    def _original_fails_alone(self, sizes: Sizes) -> bool:
        study = self._study
        trusted = study.nearest_trusted(sizes)
        if trusted is None or self._dim in study.baked:
            return self._is_guess
        feeds = study.maker.take(study.maker.make(trusted), self._dim, [0])
        return isinstance(study.original.attempt(feeds), RunError)


def _grown_axes(whole: Array, part: Array, count: int) -> list[int]:
    """The axes that grew with the batch, provided that all others stayed."""
    changed = [axis for axis, pair in enumerate(zip(whole.shape, part.shape)) if pair[0] != pair[1]]
    return changed if all(whole.shape[axis] == count * part.shape[axis] for axis in changed) else []


def _skipped(reason: str) -> CheckResult:
    return CheckResult(NAME, "skipped", reason)
