"""The cache check: a decoder gives the same for a prompt at once as for its tokens one by one."""

from __future__ import annotations

import numpy as np

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils import dims
from onnx_mend.verification.caches import Cache
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.comparison import Difference
from onnx_mend.verification.models import Executable
from onnx_mend.verification.records import not_judged
from onnx_mend.verification.results import CheckResult, Feeds, Proof, Sizes, format_sizes

NAME = "cache-steps"
PROMPT_LENGTH = 3
_CAST_ERROR = 0.05  # a cache may pass through float16 or a quantised type


def check_cache_steps(session: RepairSession, cache: Cache) -> CheckResult:
    """Fails if feeding the cache back token by token gives other outputs than one run."""
    if (seq := dims.symbol_name(cache.new)) is None:
        return _skipped(f"it takes {cache.new} new tokens at a time, and no other number")
    return _CacheCheck(session, cache, seq).run()


class _CacheCheck:
    def __init__(self, session: RepairSession, cache: Cache, seq: str) -> None:
        self._session, self._cache, self._seq = session, cache, seq
        self._totals: list[str] = []
        """The dims that count the cache and the new tokens together, as a mask's does."""

    def run(self) -> CheckResult:
        session = self._session
        if (sizes := self._prompt_sizes()) is None:
            return _skipped(f"the model does not allow both {self._seq}=1 and a longer prompt")
        if (reason := self._cannot_step()) is not None:
            return _skipped(reason)
        feeds, excused = self._feeds(sizes), session.unjudgeable()
        findings = self._against_steps(session.result, feeds, sizes)
        for name, found in findings.items():
            if found is not None and name not in excused:
                if (reason := self._excuse(found, feeds, sizes)) is None:
                    detail = f"token by token, against the prompt at once, {found}"
                    node = session.result.producer_of(name)
                    return CheckResult(NAME, "failed", detail, sizes, node)
                excused[name] = reason
        left_out = {name: excused[name] for name in findings if name in excused}
        if len(left_out) == len(findings):
            return _skipped(next(iter(left_out.values()), "no output follows the tokens"))
        detail = f"a prompt equals its tokens one by one, at {format_sizes(sizes)}"
        detail += f" ({not_judged(left_out)})" if left_out else ""
        return CheckResult(NAME, "passed", detail, sizes, proof=Proof.PROPERTIES)

    def _prompt_sizes(self) -> Sizes | None:
        """One row, as some kernels take no more after a cache, and sizes that suit every step."""
        space, past, seq = self._session.space, self._cache.past, self._seq
        rows = {name: 1 for name in space.row_dims if name not in (past, seq)}
        for run in sorted(self._session.runs, key=lambda it: it.sizes[past]):
            fixed = {seq: PROMPT_LENGTH, past: run.sizes[past]}
            sizes = space.near(run.sizes, fixed | rows) or space.near(run.sizes, fixed)
            first = sizes and space.near(sizes, {seq: 1, past: sizes[past]})
            if sizes and first:
                self._totals = [it for it in sizes if it != seq and sizes[it] != first[it]]
                steps = (self._step_sizes(sizes, step) for step in range(PROMPT_LENGTH))
                if all(map(space.allows, steps)):
                    return sizes
        return None

    def _step_sizes(self, sizes: Sizes, step: int) -> Sizes:
        past = sizes[self._cache.past] + step
        totals = dict.fromkeys(self._totals, past + 1)
        return {**sizes, **totals, self._seq: 1, self._cache.past: past}

    def _cannot_step(self) -> str | None:
        """An input whose value at the next step is the caller's secret, if there is one."""
        maker = self._session.maker
        for name, shape in maker.shapes.items():
            if name in self._cache.outputs:
                continue
            follows = [it for it in (self._seq, *self._totals) if maker.axes_of(name, it)]
            if len(follows) > 1:
                return f"{name} decides which tokens see each other"
            is_count = not follows and len(shape or ()) <= 1 and maker.is_integer(name)
            if is_count or maker.axes_of(name, self._cache.past):
                return f"nothing tells how {name} changes from one step to the next"
        return None

    def _feeds(self, sizes: Sizes) -> Feeds:
        """Inputs with no padding."""
        maker, feeds = self._session.maker, self._session.feeds(sizes)
        for name, role in maker.roles.items():
            if role.kind == "mask":
                feeds[name] = np.full_like(feeds[name], role.live)
        return feeds

    def _against_steps(
        self, model: Executable, feeds: Feeds, sizes: Sizes
    ) -> dict[str, Difference | None]:
        """For each output that can be matched, how the steps' differ from the prompt's."""
        whole, steps = model.run(feeds), self._steps(model, feeds, sizes)
        findings = {}
        for name, expected in whole.items():
            axes = self._token_axes(name)
            if name in self._cache.outputs.values():
                actual = steps[-1][name]
            elif len(axes) == 1 and len({it[name].shape for it in steps}) == 1:
                actual = np.concatenate([it[name] for it in steps], axes[0])
            elif not axes and np.shape(expected)[1:2] == np.shape(steps[-1][name])[1:2] == (1,):
                actual = steps[-1][name]  # the last token's alone
            else:
                continue
            findings[name] = self._session.result.difference(name, actual, expected)
        return findings

    def _steps(self, model: Executable, feeds: Feeds, sizes: Sizes) -> list[Outputs]:
        maker, steps = self._session.maker, list[Outputs]()
        for step in range(sizes[self._seq]):
            fed = maker.take(feeds, self._seq, [step])
            for total in self._totals:
                fed = maker.take(fed, total, range(sizes[self._cache.past] + step + 1))
            if steps:
                fed |= {name: steps[-1][output] for name, output in self._cache.outputs.items()}
            steps.append(model.run(fed))
        return steps

    def _token_axes(self, name: str) -> list[int]:
        shape = self._session.result.output_shape(name)
        return [axis for axis, dim in enumerate(shape) if dim == self._cache.new]

    def _excuse(self, found: Difference, feeds: Feeds, sizes: Sizes) -> str | None:
        """Why the difference is no fault of the repair, if it is none."""
        session = self._session
        if session.baked.isdisjoint([self._seq, self._cache.past, *self._totals]):
            trusted = session.nearest_trusted(sizes) or sizes
            if self._against_steps(session.original, self._feeds(trusted), trusted).get(found.name):
                return f"the original's {found.name} depends on how tokens are grouped too"
        elif self._original_looks_ahead(sizes):
            return "in the original, a token sees those after it"
        elif self._original_rewrites_the_past(sizes):
            return "the original joins two sequences, and gives neither back as a cache"
        if found.in_values and session.result.is_noise(found, feeds):
            return f"rounding alone changes {found.name} as much"
        return None

    def _original_rewrites_the_past(self, sizes: Sizes) -> bool:
        """Whether no output that is longer than its input begins with that input."""
        session = self._session
        if (trusted := session.nearest_trusted(sizes)) is None:
            return False
        outputs = session.original.attempt(feeds := self._feeds(trusted))
        if isinstance(outputs, RunError):
            return False
        pairs = ((feeds[name], outputs[twin]) for name, twin in self._cache.outputs.items())
        return not any(
            np.allclose(after[tuple(map(slice, past.shape))], past, _CAST_ERROR, _CAST_ERROR)
            for past, after in pairs
            if past.shape != after.shape
        )

    def _original_looks_ahead(self, sizes: Sizes) -> bool:
        """Changes the last token at the sample. A frozen original can be asked nothing else."""
        session, seq = self._session, self._seq
        trusted = session.nearest_trusted(sizes)
        if trusted is None or trusted[seq] < 2:
            return False
        feeds = self._feeds(trusted)
        changed = session.maker.take(feeds, seq, [*range(trusted[seq] - 1), 0])
        before, after = session.original.attempt(feeds), session.original.attempt(changed)
        if isinstance(before, RunError) or isinstance(after, RunError):
            return False
        return any(
            session.result.difference(name, *(np.take(it[name], 0, axis) for it in (after, before)))
            for name in before
            for axis in self._token_axes(name)[:1]
        )


def _skipped(reason: str) -> CheckResult:
    return CheckResult(NAME, "skipped", reason)
