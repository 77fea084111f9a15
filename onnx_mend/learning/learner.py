"""Asks a source for traces at the sizes that tell the most, until one plan explains them all."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import onnx_ir as ir

from onnx_mend.learning.doubts import Comparisons, where_survivors_part
from onnx_mend.learning.drafts import CannotLearn, Draft
from onnx_mend.learning.emitting import join
from onnx_mend.learning.families import Family, regroup
from onnx_mend.learning.formulas import Sizes, leaf
from onnx_mend.learning.plans import (
    MOST_BRANCHES,
    BranchPlan,
    branch_findings,
    other_steps_at_each_size,
)
from onnx_mend.learning.regions import Region, between, enclose, open_gaps, telling_sizes
from onnx_mend.learning.survey import Survey, distance
from onnx_mend.learning.traces import ProgramTrace
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules.caution import LIKELIEST

MAX_ROUNDS = 60
TIMES_THE_USUAL = 3
_SIZES_IN_A_ROUND = 8
_MEMBERS_COMPARED = 5
_MOST_FAMILIES_COMPARED = 24


class OutOfReach(Exception):
    """A trace at these sizes would take too long."""


class Tracer(Protocol):
    """Gives a source's program at any sizes, and a model from a family of them."""

    @property
    def usual_traces(self) -> int:
        """How many a source may cost that leaves few doubts."""

    @property
    def far_factor(self) -> int:
        """By how much it lets a dim grow from one trace to the next."""

    def trace(self, sizes: Sizes) -> ProgramTrace | None:
        """None if the source does not take these sizes. Raises OutOfReach or CannotLearn."""

    def can_build(self, family: Family) -> bool:
        """False if `build` is sure to fail."""

    def build(self, family: Family) -> Draft:
        """A dynamic model. Raises CannotLearn."""


Agrees = Callable[[ir.Model, list[Sizes], list[Sizes]], bool]
"""Whether a model equals the source at the second sizes, as closely as it does at the first."""


class Learner:
    """`explore` once. Then `draft` may be called again after the tracer has changed its means."""

    def __init__(self, tracer: Tracer, sample: Sizes, agrees: Agrees, seed: int) -> None:
        self._tracer, self._sample, self._agrees, self._seed = tracer, sample, agrees, seed
        self._traces: list[ProgramTrace] = []
        self._rejected: list[Sizes] = []
        self._grouped = 0
        self._families: list[Family] = []
        self._reach = Region()
        self._built: dict[Family, tuple[object, Draft]] = {}
        self._absorbed: dict[Family, tuple[int, bool]] = {}

    def explore(self, goes_past_reach: bool) -> None:
        """Takes the first traces: at the sample, around it, and far from it."""
        if not self._ask(self._sample):
            raise CannotLearn("its steps could not be followed at the sizes of the sample")
        self._survey = Survey(self._sample, self._ask, self._seed)
        self._comparisons = Comparisons(self._survey)
        self._ask_all(self._survey.near(self._tracer.usual_traces // 3))
        for ray in self._survey.rays(self._tracer.far_factor):
            try:
                for sizes in ray:
                    self._trace(sizes)
            except OutOfReach:
                grown = [name for name, size in sizes.items() if size != self._sample[name]]
                if len(grown) == 1 and not goes_past_reach:
                    most = max(it.sizes[grown[0]] for it in self._traces)
                    self._reach &= between(leaf(grown[0]), None, most)

    def draft(self) -> Draft:
        """The model of the plan that further traces no longer change. Raises CannotLearn."""
        self._built.clear()
        plan, taken = self._settled_plan()
        drafts = [self._build(family) for _, family in (*plan.branches, (None, plan.main))]
        self._built.clear()
        branches = [(region, it.model) for (region, _), it in zip(plan.branches, drafts)]
        found = [
            *dict.fromkeys(x for it in drafts for x in it.diagnostics),
            *branch_findings(branches),
        ]
        draft = Draft(join(branches, drafts[-1].model), found, self._telling(plan))
        known = self._survey.points([*(it.sizes for it in self._traces), *self._rejected])
        served = plan.served & taken.loosened()
        for region, _ in plan.branches:
            for gap in open_gaps(region, self._survey, (taken & self._reach).contains, known):
                served &= ~gap
        draft.limit([*served.limits(), *self._reach.limits(assume_flag(LIKELIEST))])
        return draft

    def _settled_plan(self) -> tuple[BranchPlan, Region]:
        earlier = None
        for _ in range(MAX_ROUNDS):
            plan, taken = self._plan()
            if len(self._traces) >= TIMES_THE_USUAL * self._tracer.usual_traces:
                break
            wanted = list(itertools.islice(self._doubts(plan, taken), _SIZES_IN_A_ROUND))
            if not wanted:
                if earlier == (earlier := self._essence(plan, taken)):
                    break
                wanted = self._fresh(plan, taken)
            self._ask_all(wanted)
        else:
            plan, taken = self._plan()
        return plan, taken

    def _plan(self) -> tuple[BranchPlan, Region]:
        """The plan, and the sizes that the source takes, as far as bounds can say."""
        regroup(self._families, self._traces[self._grouped :])
        self._grouped = len(self._traces)
        main = max(self._families, key=lambda it: (len(it.members), len(it.base.steps)))
        if len(self._families) > max(len(self._traces) // 2, MOST_BRANCHES):
            raise other_steps_at_each_size()
        if not self._tracer.can_build(main):
            self._tracer.build(main)  # it says why not
        rest = sorted((it for it in self._families if it is not main), key=self._distance)
        absorbed = [it for it in rest[:_MOST_FAMILIES_COMPARED] if self._is_absorbed(it, main)]
        others = [it for it in rest if it not in absorbed and self._tracer.can_build(it)]
        unserved = [m.sizes for it in rest if it not in (*absorbed, *others) for m in it.members]
        points = self._survey.points
        taken = enclose(points(it.sizes for it in self._traces), points(self._rejected), (), True)
        return BranchPlan.of(main, absorbed, others, unserved, self._sample), taken

    def _is_absorbed(self, family: Family, main: Family) -> bool:
        """Whether the family is a shortcut, such as a cached mask, that the main one can skip."""
        count, verdict = self._absorbed.get(family, (0, True))
        if verdict and len(family.members) >= 2 * count:
            listed = sorted((it.sizes for it in family.members), key=self._distance_of)
            spread = listed[:: -(-len(listed) // _MEMBERS_COMPARED)]
            usual = sorted((it.sizes for it in main.members), key=self._distance_of)[:2]
            verdict = self._agrees(self._build(main).model, usual, spread)
            self._absorbed[family] = len(family.members), verdict
        return verdict

    def _build(self, family: Family) -> Draft:
        formulas = _formulas(family)
        if family not in self._built or self._built[family][0] != formulas:
            self._built[family] = formulas, self._tracer.build(family)
        return self._built[family][1]

    def _doubts(self, plan: BranchPlan, taken: Region) -> Iterator[Sizes]:
        yield from self._comparisons.crossings(self._traces, [it for it, _ in plan.main.pool])
        for region in (plan.served, *(it for it, _ in plan.branches)):
            yield from self._open(region, taken)
        for region, family in plan.regions():
            yield from where_survivors_part(family, self._survey, (region & taken).contains)
        yield from self._open(taken, Region())

    def _open(self, region: Region, taken: Region) -> Iterator[Sizes]:
        return telling_sizes(region, self._survey, (taken & self._reach).contains)

    def _fresh(self, plan: BranchPlan, taken: Region) -> list[Sizes]:
        """Random sizes for each program, to test what was learned."""
        regions = plan.regions()
        count = max(self._tracer.usual_traces // 8 // len(regions), 2)
        others = (it for it in self._families if it is not plan.main)
        unlike = sorted((m.sizes for it in others for m in it.members[-2:]), key=self._distance_of)
        found = self._survey.mirrored(unlike[:_SIZES_IN_A_ROUND])
        for region, family in regions:
            members = sorted((it.sizes for it in family.members), key=self._distance_of)
            near = members[: max(len(members) * 3 // 4, 1)]
            found += self._survey.around(near, (region & taken & self._reach).contains, count)
        return found

    def _essence(self, plan: BranchPlan, taken: Region) -> object:
        regions = ((str(region), _formulas(family)) for region, family in plan.regions())
        return str(taken), *regions

    def _telling(self, plan: BranchPlan) -> list[Sizes]:
        """The edges of the branches, and some sizes of each family."""
        edges = [bound.edge for region, _ in plan.branches for bound in region.every_bound()]
        families = sorted(self._families, key=self._distance)[:_MOST_FAMILIES_COMPARED]
        return edges + [it.sizes for family in families for it in family.members[-2:]]

    def _distance(self, family: Family) -> float:
        return self._distance_of(family.nearest(self._sample).sizes)

    def _distance_of(self, sizes: Sizes) -> float:
        return distance(sizes, self._sample)

    def _ask_all(self, listed: Iterable[Sizes]) -> None:
        for sizes in listed:
            self._ask(sizes)

    def _ask(self, sizes: Sizes) -> bool:
        try:
            return self._trace(sizes)
        except OutOfReach:
            return False

    def _trace(self, sizes: Sizes) -> bool:
        if (trace := self._tracer.trace(sizes)) is None:
            self._rejected.append(sizes)
        else:
            self._traces.append(trace)
        return trace is not None


def _formulas(family: Family) -> object:
    return {place: it.survivors[:1] and it.formula for place, it in family.numbers.items()}
