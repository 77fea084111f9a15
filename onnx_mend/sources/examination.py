"""Compares a model with its source at many sizes, and finds the region in which they agree."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.learning.drafts import Draft
from onnx_mend.learning.formulas import count_of, leaf, sizes_at
from onnx_mend.learning.regions import Region, between, enclose, telling_sizes, widest_region
from onnx_mend.learning.survey import FAR, SMALL, Survey, distance
from onnx_mend.sources.examinee import Agreement, Comparison, Examinee
from onnx_mend.sources.oracle import Oracle
from onnx_mend.verification.cost import SLOW_WORK
from onnx_mend.verification.findings import SOURCE_CHECK
from onnx_mend.verification.results import CheckResult, Proof, Sizes

NAME = SOURCE_CHECK
MOST_SIZES, FEWEST_SIZES = 160, 16
"""Near the sample. Between the two, the cost of a run decides."""
MAX_ROUNDS = 24

_WORK_OF_ALL, _WORK_IF_TRACED = 16 * SLOW_WORK, 2 * SLOW_WORK
_SIZES_IF_TRACED, _FACTOR_IF_TRACED = 40, 6
_FRESH_SIZES = 16
_POINTS_OF_A_LINE = 8192
_FAR_ABOVE = 8


class Examination:
    """The runs of one model and its source. The first ones are made at once."""

    def __init__(self, draft: Draft, oracle: Oracle) -> None:
        model, telling, is_traced = draft.model, draft.telling, draft.is_traced
        most = _SIZES_IF_TRACED if is_traced else MOST_SIZES
        self._examinee, self._oracle = Examinee(model, oracle), oracle
        self._limits = stored_limits(model)
        self._runs: list[tuple[Sizes, Comparison]] = []
        sample = oracle.sample
        self._run([sample])
        if (given := oracle.given_example()) is not None:
            self._runs.append((sample, self._examinee.compare_with(given)))
        self._survey = Survey(sample, self._takes, oracle.options.seed or 0)
        affordable = (_WORK_IF_TRACED if is_traced else _WORK_OF_ALL) // max(
            self._examinee.work(sample), 1
        )
        self._run(self._survey.near(min(max(affordable, FEWEST_SIZES), most)))
        self._run(self._survey.take(self._survey.points(telling), len(telling)))
        self._run(self._edges_of_limits())
        for ray in self._survey.rays(_FACTOR_IF_TRACED if is_traced else 2):
            self._run(ray)
        self._run(self._empty_caches(), Agreement.DIFFERS)

    @property
    def equal_at(self) -> list[Sizes]:
        """The sizes at which the outputs are the source's."""
        return self._sizes(Agreement.EQUAL)

    @property
    def misses(self) -> list[tuple[Sizes, Comparison]]:
        """Where it gives other outputs, or fails inside its limits. The nearest comes first."""
        found = [
            (sizes, it)
            for sizes, it in self._runs
            if it.agreement is Agreement.DIFFERS
            or (it.agreement is Agreement.FAILS and self._is_inside(sizes))
        ]
        return sorted(found, key=lambda run: distance(run[0], self._oracle.sample))

    def shortfall(self, region: Region) -> float:
        """The share of ordinary sizes that the source takes, and that a region does not serve."""
        sample = self._oracle.sample
        ordinary = [
            it.agreement is Agreement.EQUAL and region.contains(self._survey.points([sizes]))[0]
            for sizes, it in self._runs
            if it.agreement in (Agreement.EQUAL, Agreement.DIFFERS, Agreement.FAILS)
            if all(
                n <= _FAR_ABOVE * max(sample[name], 1)
                and (sample[name] <= SMALL or 4 * n > sample[name])
                for name, n in sizes.items()
            )
        ]
        return 1 - float(np.mean(ordinary)) if ordinary else 1

    def region(self) -> Region | None:
        """Where the model is right, once further runs find no miss there. None if nowhere."""
        is_confirmed = False
        for _ in range(MAX_ROUNDS):
            region = self._region()
            if region is None or region == Region():
                return region
            wanted = list(telling_sizes(region, self._survey, Region().contains))
            wanted = list(filter(self._examinee.affords, wanted))
            if not wanted and is_confirmed:
                break
            count, is_fresh = len(self.misses), not wanted
            self._run(wanted or self._fresh(region))
            is_confirmed = is_fresh and count == len(self.misses)
        return self._region() if is_confirmed else None

    def reach(self) -> Region:
        """Each dim up to the largest size at which it was seen to be right."""
        region = Region()
        for name in self._survey.free:
            if (most := max(it[name] for it in self.equal_at)) < FAR:
                region &= between(leaf(name), None, most)
        return region

    def check(self) -> CheckResult:
        """The outcome for the model as it is."""
        return summarise(self.misses, self.equal_at, self._runs[0][1])

    def _region(self) -> Region | None:
        sample, points = self._oracle.sample, self._survey.points
        equal_at, missed = self.equal_at, points(sizes for sizes, _ in self.misses)
        if self._oracle.is_sample_free:
            sample = min(equal_at, key=lambda it: distance(it, sample), default=sample)
        if sample not in equal_at:
            return None
        region = widest_region(points(equal_at), missed, sample) if self.misses else Region()
        if region is None or not region.contains(points([sample]))[0]:
            return None
        kept = [it for it, is_in in zip(equal_at, region.contains(points(equal_at))) if is_in]
        if any(len({it[name] for it in kept}) < 3 for name in self._survey.free):
            return None
        return region & enclose(points(kept), points(self._sizes(Agreement.NOT_TAKEN)), (), True)

    def _fresh(self, region: Region) -> list[Sizes]:
        nearest = sorted(self.equal_at, key=lambda it: distance(it, self._oracle.sample))
        mirrored = self._survey.mirrored(it for it, _ in self.misses[: _FRESH_SIZES // 2])
        return mirrored + self._survey.around(nearest[:_FRESH_SIZES], region.contains, _FRESH_SIZES)

    def _edges_of_limits(self) -> Iterator[Sizes]:
        """Both sides of the first place at which each limit ends, along each line."""
        for line in self._survey.lines(self._oracle.sample) if self._limits else ():
            listed = [sizes_at(line, it) for it in range(min(count_of(line), _POINTS_OF_A_LINE))]
            for limit in self._limits:
                index = next((i for i, it in enumerate(listed) if not limit.holds(it)), None)
                edge = [] if index is None else listed[max(index - 2, 0) : index + 1]
                yield from self._survey.take(self._survey.points(edge), len(edge))

    def _empty_caches(self) -> Iterator[Sizes]:
        """A dim that the first input lacks may count cached steps, which begin at none."""
        first = {str(dim) for dim in next(iter(self._oracle.outline.inputs.values()), ())}
        yield from ({**self._oracle.sample, it: 0} for it in self._survey.free if it not in first)

    def _takes(self, sizes: Sizes) -> bool:
        self._run([sizes])
        return self._oracle.takes(sizes)

    def _run(self, listed: Iterable[Sizes], only: Agreement | None = None) -> None:
        runs = ((sizes, self._examinee.compare(sizes)) for sizes in listed)
        self._runs += [run for run in runs if only in (None, run[1].agreement)]

    def _sizes(self, agreement: Agreement) -> list[Sizes]:
        return [sizes for sizes, it in self._runs if it.agreement is agreement]

    def _is_inside(self, sizes: Sizes) -> bool:
        return all(it.holds(sizes) for it in self._limits if it.symbols <= sizes.keys())


def summarise(
    misses: Sequence[tuple[Sizes, Comparison]], equal_at: Sequence[Sizes], first: Comparison
) -> CheckResult:
    """The check: the nearest miss, or else the range of sizes at which both agree."""
    for sizes, comparison in misses[:1]:
        assert comparison.check is not None
        count = f" ({len(misses)} of {len(misses) + len(equal_at)} sizes differ)"
        detail = comparison.check.detail + count * (len(misses) + len(equal_at) > 1)
        return dataclasses.replace(comparison.check, name=NAME, detail=detail, sizes=sizes)
    if not equal_at:
        return CheckResult(NAME, "skipped", first.check.detail if first.check else "nothing ran")
    ends = {name: sorted(it[name] for it in equal_at) for name in equal_at[0]}
    ranges = ", ".join(f"{name} {it[0]} to {it[-1]}" for name, it in ends.items())
    count_of_sizes = len({tuple(it.values()) for it in equal_at})
    where = f"{count_of_sizes} sizes: {ranges}" if count_of_sizes > 1 else "its one size"
    proof = Proof.TRUE_OUTPUTS if count_of_sizes > 1 else Proof.SAMPLE
    return CheckResult(NAME, "passed", f"equal to the source at {where}", equal_at[0], proof=proof)
