"""Finds the sizes that would tell apart what the traces so far leave open."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from onnx_mend.learning.families import Family
from onnx_mend.learning.fitting import Fit, fit, gives
from onnx_mend.learning.formulas import Formula, Sizes, chosen, points_of
from onnx_mend.learning.pool import Pool
from onnx_mend.learning.survey import Filter, Survey
from onnx_mend.learning.traces import ProgramTrace

_BITS_OF_A_RIVAL = 12
"""A survivor that is longer than the likeliest by more than this is not worth a trace."""
_SIZES_OF_CROSSING = 3


def rivals_of(survivors: Sequence[Fit], margin: float = _BITS_OF_A_RIVAL) -> list[Formula]:
    """The other formulas that are nearly as likely as the first."""
    return [it.formula for it in survivors[1:] if it.bits <= survivors[0].bits + margin]


def where_survivors_part(family: Family, survey: Survey, allows: Filter) -> Iterator[Sizes]:
    """For each number with several formulas, new sizes at which they give different values."""
    learned = (it for it in family.numbers.values() if len(it.survivors) > 1)
    contests = {it.formula: rivals_of(it.survivors) for it in learned}
    if not any(contests.values()):
        return
    lines = [chosen(it, allows(it)) for it in survey.lines(family.nearest(survey.sample).sizes)]
    for likeliest, rivals in contests.items():
        for line in lines if rivals else ():
            values = likeliest.at(line)
            agree = np.all([gives(rival.at(line), values) for rival in rivals], axis=0)
            if found := survey.take(chosen(line, ~agree), 1):
                yield from found
                break


class Comparisons:
    """Follows the source's own comparisons of sizes to where they come out the other way."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._followed: set[Hashable] = set()

    def crossings(
        self, traces: Sequence[ProgramTrace], terms: Sequence[Formula]
    ) -> Iterator[Sizes]:
        """New sizes at and beside the point at which the two sides of a comparison are equal."""
        seen: dict[Hashable, list[ProgramTrace]] = {}
        for trace in traces:
            for key in trace.margins.keys() - self._followed:
                seen.setdefault(key, []).append(trace)
        for key, own in sorted(seen.items(), key=lambda item: str(item[0])):
            margins = np.array([it.margins[key] for it in own])
            if len(np.unique(margins)) < 2:
                continue
            is_twin = margins.tobytes() in self._followed
            self._followed |= {key, margins.tobytes()}
            if not is_twin:
                points = points_of(self._survey.names, (it.sizes for it in own))
                pool = Pool(points, [*(term for term, _ in Pool(points)), *terms])
                nearest = own[int(np.argmin(np.abs(margins)))].sizes
                for formula, _ in fit(pool, margins)[:1]:
                    yield from self._beside_zero(formula, nearest, set(np.sign(margins)))

    def _beside_zero(self, margin: Formula, start: Sizes, signs: set[int]) -> Iterator[Sizes]:
        for line in self._survey.lines(start) if len(signs) < _SIZES_OF_CROSSING else ():
            values = margin.at(line)
            for sign in (-1, 0, 1):
                side = np.flatnonzero(np.sign(values) == sign)
                if len(side) and (sign not in signs or 0 not in signs):
                    closest = side[[np.argmin(np.abs(values[side]))]]
                    yield from self._survey.take(chosen(line, closest), 1)
