"""The padding check: under a mask, a wider input leaves the live outputs unchanged."""

from __future__ import annotations

import itertools

import numpy as np

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.workers import Outputs
from onnx_mend.verification import taint
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.comparison import Difference
from onnx_mend.verification.models import Executable
from onnx_mend.verification.records import most_telling, not_judged
from onnx_mend.verification.results import Array, CheckResult, Feeds, Proof, Sizes
from onnx_mend.verification.taint import describe_node

NAME = "padding"


def check_padding(session: RepairSession) -> CheckResult:
    """Checks every masked dim; the first failure, or else the first pass, is told."""
    masked = dict.fromkeys(session.maker.masks.values())
    results = [_PaddingCheck(session, dim).run() for dim in masked]
    return most_telling(results) if results else _skipped(_why_nothing_is_padded(session))


def _why_nothing_is_padded(session: RepairSession) -> str:
    maker = session.maker
    mask = next((name for name, role in maker.roles.items() if role.kind == "mask"), None)
    if mask is None:
        return "no input is a mask"
    if isinstance(width := (maker.shapes[mask] or (0,))[-1], int):
        return f"{mask} has one width only"
    return f"{mask} runs along {width}, which no other input has, as over a cache and new tokens"


class _PaddingCheck:
    def __init__(self, session: RepairSession, dim: str) -> None:
        self._session, self._dim = session, dim
        self._mask = next(name for name, padded in session.maker.masks.items() if padded == dim)

    def run(self) -> CheckResult:
        session, dim = self._session, self._dim
        base, widths = self._widths()
        if len(widths) < 2:
            return _skipped(f"the model did not run at two widths of {dim}")
        excused = session.unjudgeable()
        if excused.keys() >= session.runs[0].outputs.keys():
            return _skipped(next(iter(excused.values()), "the model has no output"))
        judged: set[str] = set()
        # Each width against the next: one of them is the sample, where the original vouches.
        for narrow, wide in itertools.pairwise(widths):
            sizes = {**base, dim: wide}
            feeds = session.maker.make(sizes, live=narrow)
            try:
                findings = self._against_narrower(session.result, feeds, narrow)
            except RunError as error:
                return _skipped(f"a padded input does not run: {error}")
            judged.update(findings)
            for name, found in findings.items():
                if found is not None and name not in excused:
                    if (reason := self._excuse(found, feeds, sizes, narrow)) is None:
                        detail = f"padded from {dim}={narrow} to {wide}, {found}"
                        return CheckResult(NAME, "failed", detail, sizes)
                    excused[name] = reason
        if judged <= excused.keys():
            return _skipped(next(iter(excused.values()), f"no output can be matched along {dim}"))
        detail = f"live outputs are the same at {dim}={', '.join(map(str, widths))}"
        names = (name for name in session.result.output_names if name not in judged)
        if left_out := {it: f"{it} cannot be matched along {dim}" for it in names} | excused:
            detail += f" ({not_judged(left_out)})"
        return CheckResult(NAME, "passed", detail, sizes, proof=Proof.PROPERTIES)

    def _widths(self) -> tuple[Sizes, list[int]]:
        """The other dims' sizes, and the widths that are valid with them."""
        session, dim = self._session, self._dim
        seen = sorted({run.sizes[dim] for run in session.runs} - {0, 1})
        if len(seen) > 3:
            seen = sorted({seen[0], session.space.sample.get(dim, seen[1]), seen[-1]})
        choices = [
            (it.sizes, [width for width in seen if session.space.allows({**it.sizes, dim: width})])
            for it in session.runs
            if not session.is_trusted(it.sizes) or not session.baked
        ]
        return max(choices, key=lambda choice: len(choice[1]), default=({}, []))

    def _against_narrower(
        self, model: Executable, feeds: Feeds, narrow: int
    ) -> dict[str, Difference | None]:
        """For each output that can be matched, how padding changes its live part."""
        padded = model.run(feeds)
        cut = model.run(self._session.maker.take(feeds, self._dim, range(narrow)))
        findings: dict[str, Difference | None] = {}
        wide = self._lengths(feeds)[1]
        for name, axes in self._width_axes(padded, cut, wide, narrow).items():
            actual, expected = (
                self._live_part(name, it[name], axes, feeds) for it in (padded, cut)
            )
            findings[name] = self._session.result.difference(name, actual, expected)
            if actual.dtype.kind == "f" and not np.isfinite(actual).all() and not findings[name]:
                findings[name] = Difference(name, "is not finite at live positions")
        return findings

    @staticmethod
    def _width_axes(padded: Outputs, cut: Outputs, wide: int, narrow: int) -> dict[str, list[int]]:
        """The axes that follow the width, for each output whose other axes stay."""
        found = {}
        for name, value in padded.items():
            if isinstance(value, np.ndarray) and value.ndim == cut[name].ndim:
                pairs = list(zip(value.shape, cut[name].shape))
                axes = [axis for axis, (first, second) in enumerate(pairs) if first != second]
                # Tokens of the model's own, such as a class token, may come before the input's.
                if all(
                    pairs[a][0] - pairs[a][1] == wide - narrow <= pairs[a][0] - narrow for a in axes
                ):
                    found[name] = axes
        return found

    def _excuse(self, found: Difference, feeds: Feeds, sizes: Sizes, narrow: int) -> str | None:
        """Why the difference is no fault of the repair, if it is none."""
        result = self._session.result
        if self._original_sees_padding(found.name, sizes, narrow):
            return f"padding changes the original's {found.name} too, or it is not finite"
        sources = taint.downstream(
            result.model, lambda node: taint.sees_padding(node, result.analysis, self._dim)
        )
        if found.name in sources:
            return f"{describe_node(sources[found.name])} takes in padded positions"
        if found.in_values and result.is_noise(found, feeds):
            return f"rounding alone changes {found.name} as much"
        return None

    def _original_sees_padding(self, name: str, sizes: Sizes, narrow: int) -> bool:
        session, dim = self._session, self._dim
        if (trusted := session.nearest_trusted(sizes)) is None:
            return False
        try:
            if dim in session.baked:
                return self._moves_with_padded_tokens(name, trusted)
            feeds = session.maker.make(trusted, live=narrow)
            return bool(self._against_narrower(session.original, feeds, narrow).get(name))
        except RunError:
            return False

    def _moves_with_padded_tokens(self, name: str, sizes: Sizes) -> bool:
        """Changes what lies under the padding, at the one width that the original has."""
        session, dim, maker = self._session, self._dim, self._session.maker
        longest = (sizes[dim] + 1) // 2
        first, other = maker.make(sizes, live=longest), maker.make(sizes, 1, live=longest)
        second = {key: array.copy() for key, array in first.items()}
        for key, array in second.items():
            for axis in maker.axes_of(key, dim):
                tail = (*[slice(None)] * axis, slice(longest, None))
                array[tail] = other[key][tail]
        before, after = session.original.run(first)[name], session.original.run(second)[name]
        if before.shape != after.shape:
            return True
        axes = self._output_axes(name, sizes)
        one, two = (self._live_part(name, it, axes, first) for it in (before, after))
        finite = one.dtype.kind != "f" or np.isfinite(one).all()
        return not finite or session.result.difference(name, two, one) is not None

    def _output_axes(self, name: str, sizes: Sizes) -> list[int]:
        """The axes of an output that follow the width, as the result shows them."""
        session, dim = self._session, self._dim
        other = next(width for width in self._widths()[1] if width != sizes[dim])
        shapes = [
            session.result.run(session.maker.make({**sizes, dim: width}))[name].shape
            for width in (sizes[dim], other)
        ]
        return [axis for axis, (first, second) in enumerate(zip(*shapes)) if first != second]

    def _lengths(self, feeds: Feeds) -> tuple[Array, int]:
        """Each row's count of live positions, and the mask's width."""
        mask = feeds[self._mask]
        live = mask == self._session.maker.roles[self._mask].live
        return np.asarray(np.count_nonzero(live, axis=-1)), mask.shape[-1]

    def _live_part(self, name: str, output: Array, axes: list[int], feeds: Feeds) -> Array:
        """An output cut to the longest row, with zeros past the end of each shorter one."""
        lengths = self._lengths(feeds)[0]
        head = slice(int(lengths.max(initial=0)))
        output = output[tuple(head if a in axes else slice(None) for a in range(output.ndim))]
        lengths = self._along_output(name, lengths, output.shape)
        for axis in axes:
            places: Array = np.indices(output.shape, sparse=True)[axis]
            output = np.where(places < lengths, output, np.zeros_like(output))
        return np.asarray(output)

    def _along_output(self, name: str, lengths: Array, shape: tuple[int, ...]) -> Array:
        """The lengths, laid along the output's row axis. If it is not known, the shortest one."""
        session = self._session
        rows = [axis for axis, size in enumerate(lengths.shape) if size > 1]
        if len(rows) == 1:
            dim = (session.maker.shapes[self._mask] or ())[rows[0]]
            known = session.result.output_shape(name)
            axis = known.index(dim) if dim in known and len(known) == len(shape) else None
            # A static size on an inner axis may match by accident.
            is_certain = axis == 0 or not isinstance(dim, int)
            if axis is not None and is_certain and shape[axis] == lengths.size:
                return lengths.reshape([-1 if a == axis else 1 for a in range(len(shape))])
        return np.asarray(lengths.min())


def _skipped(reason: str) -> CheckResult:
    return CheckResult(NAME, "skipped", reason)
