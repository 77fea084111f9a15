"""The row check: each row of a batch equals that row run alone."""

from __future__ import annotations

import dataclasses

import numpy as np

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.verification import taint
from onnx_mend.verification.checks.repair_session import GoodRun, RepairSession
from onnx_mend.verification.comparison import Difference
from onnx_mend.verification.models import Executable
from onnx_mend.verification.records import most_telling, not_judged
from onnx_mend.verification.results import Array, CheckResult, Feeds, Proof, Sizes, format_sizes
from onnx_mend.verification.taint import describe_node

NAME = "batch-rows"
MAX_ROW_DIMS = 4


def check_rows(session: RepairSession) -> CheckResult:
    """Checks every dim that counts rows; the first failure, or else the first pass, is told."""
    results = [_RowCheck(session, dim).run() for dim in session.space.row_dims[:MAX_ROW_DIMS]]
    return most_telling(results) if results else _skipped("no input has a dynamic batch")


class _RowCheck:
    def __init__(self, session: RepairSession, dim: str) -> None:
        self._session, self._dim = session, dim
        self._frozen_at_one = session.is_frozen_at_one(dim)
        is_batch = self._frozen_at_one or session.space.is_called_a_batch(dim)
        self._is_guess = dim not in session.space.batches and (
            dim != session.space.row_dims[0] or not is_batch
        )

    def run(self) -> CheckResult:
        session, dim = self._session, self._dim
        runs = [run for run in session.runs if run.sizes[dim] > 1]
        if not runs:
            return _skipped(f"no run had {dim} above 1")
        run = min(runs, key=lambda it: (session.is_trusted(it.sizes), -min(it.sizes[dim], 3)))
        if not session.space.allows({**run.sizes, dim: 1}):
            return _skipped(f"the model does not allow {dim}=1")
        if (inexact := session.result.inexact_outputs()).keys() >= run.outputs.keys():
            return _skipped(next(iter(inexact.values()), "the model has no output"))
        try:
            findings = self._against_alone(session.result, run.feeds, run.outputs, run.sizes)
        except RunError as error:
            if error.kind != "error" or self._original_fails_alone(run.sizes):
                return _skipped(f"a row does not run alone: {error}")
            detail = f"one row alone does not run: {error}"
            return CheckResult(NAME, "failed", detail, {**run.sizes, dim: 1}, error.node)
        return self._verdict(run, findings)

    def _verdict(self, run: GoodRun, findings: dict[str, Difference | None]) -> CheckResult:
        session, dim = self._session, self._dim
        excused, inexact = session.unjudgeable(), session.result.inexact_outputs()
        for name, found in findings.items():
            if found is not None and _has_unfilled_rows(run.outputs[name], run.sizes[dim]):
                detail = (
                    f"{name} is all zero but for its first row: a loop over {dim} was traced once"
                )
                return CheckResult(
                    NAME, "failed", detail, run.sizes, session.result.producer_of(name)
                )
            if found is not None and name not in inexact:
                if (reason := self._excuse(found, run.feeds, run.sizes)) is None:
                    return CheckResult(NAME, "failed", str(found), run.sizes)
                excused[name] = reason
        if findings.keys() <= excused.keys():
            return _skipped(next(iter(excused.values()), f"no output has a row for each of {dim}"))
        detail = f"each row of {dim} equals that row alone, at {format_sizes(run.sizes)}"
        unmatched = {
            it: f"{it} has no row for each of {dim}" for it in run.outputs if it not in findings
        }
        if left_out := unmatched | excused:
            detail += f" ({not_judged(left_out)})"
        return CheckResult(NAME, "passed", detail, run.sizes, proof=Proof.PROPERTIES)

    def _against_alone(
        self, model: Executable, feeds: Feeds, outputs: Outputs, sizes: Sizes
    ) -> dict[str, Difference | None]:
        """For each output that has rows, how they differ from those of lone runs."""
        count = sizes[self._dim]
        rows = sorted({0, count // 2, count - 1})
        alone = {row: model.run(self._session.maker.take(feeds, self._dim, [row])) for row in rows}
        findings: dict[str, Difference | None] = {}
        for name, whole in outputs.items():
            parts = {row: alone[row][name] for row in rows}
            if isinstance(whole, np.ndarray) and self._has_fixed_layout(name, whole, parts):
                axes = _grown_axes(whole, parts[0], count)
                if len(axes) == 1 and whole.ndim == parts[0].ndim:
                    findings[name] = self._compare(name, whole, alone, axes[0], count)
                elif whole.shape == parts[0].shape and (lost := self._lost_rows(name, parts)):
                    findings[name] = lost
        return findings

    def _has_fixed_layout(self, name: str, whole: Array, parts: dict[int, Array]) -> bool:
        """Rules out an output whose size depends on the data, as a list of detections does."""
        result = self._session.result
        shape = result.output_shape(name)
        resolved = bool(shape) and all(map(result.analysis.is_resolved, shape))
        same = all(part.shape == parts[0].shape for part in parts.values())
        return same and (
            resolved or (whole.shape[1:] == parts[0].shape[1:] and parts[0].shape[:1] == (1,))
        )

    def _compare(
        self, name: str, whole: Array, alone: dict[int, Outputs], axis: int, count: int
    ) -> Difference | None:
        parts = {row: outputs[name] for row, outputs in alone.items()}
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
                if found := self._session.result.difference(
                    name, actual, part, alone[row].values()
                ):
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
        if any(self._session.result.difference(name, it, parts[0]) for it in parts.values()):
            return Difference(name, f"stays {list(parts[0].shape)} when {self._dim} grows")
        return None

    def _excuse(self, found: Difference, feeds: Feeds, sizes: Sizes) -> str | None:
        """Why the difference is no fault of the repair, if it is none."""
        result = self._session.result
        mixes = self._original_mixes(found.name, sizes)
        if mixes:
            return f"the original mixes the rows of {self._dim} too"
        if mixes is None:
            if self._is_guess:
                return f"nothing tells whether {self._dim} counts independent rows"
            sources = taint.downstream(
                result.model, lambda node: taint.mixes_rows(node, result.analysis, self._dim)
            )
            if found.name in sources:
                return f"{describe_node(sources[found.name])} works across {self._dim}"
        if found.in_values and result.is_noise(found, feeds):
            return f"rounding alone changes {found.name} as much"
        return None

    def _original_mixes(self, name: str, sizes: Sizes) -> bool | None:
        """Whether the original lacks the property as well. None if it cannot tell."""
        session, dim = self._session, self._dim
        trusted = session.nearest_trusted(sizes)
        if trusted is None or trusted[dim] < 2:
            return None
        feeds = session.maker.make(trusted)
        outputs = session.original.attempt(feeds)
        if isinstance(outputs, RunError):
            return None
        if dim not in session.baked:
            try:
                return bool(
                    self._against_alone(session.original, feeds, outputs, trusted).get(name)
                )
            except RunError:
                return None
        return self._moves_with_other_rows(name, feeds, outputs[name], trusted[dim])

    def _moves_with_other_rows(self, name: str, feeds: Feeds, base: Array, count: int) -> bool:
        """Fills the original's batch with one of its rows, which every row must then give."""
        return any(self._moves(name, feeds, base, count, row) for row in (count - 1, 0))

    def _moves(self, name: str, feeds: Feeds, base: Array, count: int, row: int) -> bool:
        session = self._session
        copies = session.original.attempt(session.maker.take(feeds, self._dim, [row] * count))
        if isinstance(copies, RunError) or copies[name].shape != base.shape or not base.size:
            return True
        for axis, size in enumerate(base.shape):
            for outer in (n for n in range(1, size + 1) if size % (n * count) == 0):
                split = base.reshape(*base.shape[:axis], outer, count, -1)
                same = np.broadcast_to(split[..., [row], :], split.shape).reshape(base.shape)
                if session.result.difference(name, copies[name], same) is None:
                    return False
        return True

    def _original_fails_alone(self, sizes: Sizes) -> bool:
        session = self._session
        trusted = session.nearest_trusted(sizes)
        if trusted is None or self._dim in session.baked:
            return self._is_guess
        feeds = session.maker.take(session.maker.make(trusted), self._dim, [0])
        return isinstance(session.original.attempt(feeds), RunError)


def _has_unfilled_rows(output: Array, count: int) -> bool:
    """No model mixes rows like this on purpose, so the original doing the same is no excuse."""
    return output.shape[:1] == (count,) and bool(output[0].any()) and not output[1:].any()


def _grown_axes(whole: Array, part: Array, count: int) -> list[int]:
    """The axes that grew with the batch, provided that all others stayed."""
    changed = [axis for axis, pair in enumerate(zip(whole.shape, part.shape)) if pair[0] != pair[1]]
    return changed if all(whole.shape[axis] == count * part.shape[axis] for axis in changed) else []


def _skipped(reason: str) -> CheckResult:
    return CheckResult(NAME, "skipped", reason)
