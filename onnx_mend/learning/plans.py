"""Decides which programs a dynamic model runs, and at which sizes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.learning.drafts import CannotLearn
from onnx_mend.learning.families import Family, NumberPlace
from onnx_mend.learning.formulas import Points, Sizes, points_of
from onnx_mend.learning.regions import Region, separate, widest_region
from onnx_mend.learning.survey import distance
from onnx_mend.verification.results import format_sizes

MOST_BRANCHES = 12
_MOST_COPIES, _STEPS_OF_ANY_PLAN = 6, 2000
_SHOWN_VALUES = 3


@dataclass
class BranchPlan:
    """The first branch whose region has the sizes runs, or else the main program."""

    main: Family
    branches: list[tuple[Region, Family]]
    served: Region

    @classmethod
    def of(
        cls,
        main: Family,
        absorbed: Collection[Family],
        others: Sequence[Family],
        unserved: Sequence[Sizes],
        sample: Sizes,
    ) -> BranchPlan:
        """The main program gives the outputs of the `absorbed` too. The `others` need branches."""
        names, terms = list(sample), [term for term, _ in main.pool]
        room = max(_MOST_COPIES * len(main.base.steps), _STEPS_OF_ANY_PLAN)
        nearest = sorted(others, key=lambda it: distance(it.nearest(sample).sizes, sample))
        wanted: list[Family] = []
        left_out = list(unserved)
        for family in nearest:
            room -= len(family.base.steps)
            if room >= 0 and len(wanted) < MOST_BRANCHES:
                wanted.append(family)
            else:
                left_out += [it.sizes for it in family.members]
        branches: list[tuple[Region, Family]] = []
        served = [main, *absorbed]
        for family in reversed(wanted):
            region = separate(family.points, _points(names, served), terms)
            if region is None:
                left_out += [it.sizes for it in family.members]
            else:
                branches.insert(0, (region, family))
                served.append(family)
        inside, outside = _points(names, served), points_of(names, left_out)
        region = separate(inside, outside, terms) if left_out else Region()
        region = region or widest_region(inside, outside, sample)
        if region is None or not region.contains(points_of(names, [sample])).all():
            raise other_steps_at_each_size()
        return cls(main, branches, region)

    def regions(self) -> list[tuple[Region, Family]]:
        """Each program, with all the conditions under which it runs."""
        found, rest = [], self.served
        for region, family in self.branches:
            found.append((rest & region, family))
            rest &= ~region
        return [*found, (rest, self.main)]


def branch_findings(branches: Sequence[tuple[Region, object]]) -> list[Diagnostic]:
    """A repair for each branch, at the If that `join` makes for it."""
    return [
        Diagnostic(
            code="learned-branch",
            severity=Severity.REPAIR,
            grade=Grade.FORCED,
            node=f"If_{number}",
            message=f"the source runs other steps where {region}",
        )
        for number, (region, _) in enumerate(branches, 1)
    ]


def other_steps_at_each_size() -> CannotLearn:
    """The refusal for a source that no few branches can follow."""
    return CannotLearn(
        "the source runs other steps from size to size, as with a Python loop or a numpy table",
        hint="write those with tensor operations",
    )


def no_formula(family: Family, place: NumberPlace, sample: Sizes) -> CannotLearn:
    """The refusal for a number that changes in a way that was not found."""
    rows = sorted(
        zip(family.members, family.numbers[place].values),
        key=lambda row: distance(row[0].sizes, sample),
    )
    distinct = {value: trace.sizes for trace, value in reversed(rows)}
    shown = list(distinct.items())[: -_SHOWN_VALUES - 1 : -1]
    listed = "; ".join(f"{value:.7g} at {format_sizes(sizes)}" for value, sizes in shown)
    return CannotLearn(
        f"no formula gives a number that is {listed}",
        family.base.steps[place.step].name,
        "compute it with tensor operations, which an exporter can follow",
    )


def _points(names: Iterable[str], families: Iterable[Family]) -> Points:
    return points_of(names, (it.sizes for family in families for it in family.members))
