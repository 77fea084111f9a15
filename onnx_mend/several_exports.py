"""Where the solver refuses a file, fits the numbers that differ in its exports at other sizes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from onnx_mend.ir_utils.diagnostics import Grade
from onnx_mend.ir_utils.errors import MendError
from onnx_mend.ir_utils.files import ModelSource
from onnx_mend.learning.drafts import CannotLearn, Draft
from onnx_mend.learning.emitting import join
from onnx_mend.learning.exports import trace_of, with_formulas
from onnx_mend.learning.families import Family, regroup
from onnx_mend.learning.formulas import points_of
from onnx_mend.learning.outline import Outline
from onnx_mend.learning.plans import branch_findings
from onnx_mend.learning.regions import Region
from onnx_mend.learning.settling import ordered_regions, settled_region, shown_region
from onnx_mend.learning.traces import ProgramTrace
from onnx_mend.passes.request import Example, assume_flag
from onnx_mend.passes.rules.caution import LIKELIEST
from onnx_mend.results import Overview, Result
from onnx_mend.running import Run
from onnx_mend.task import Task
from onnx_mend.verification.examples import load_examples

_SOLVED_BY_ORIGIN = ("Reshape", "Expand")


def learn_from_exports(original: Run, refused: Result, perform: Callable[[Task], Result]) -> Result:
    """A result that is ok, or else the refusal, with a word on what the exports leave open."""
    request = original.context.request
    exports = [it for it in request.examples if it.export and Overview.of(it.export).is_static]
    if not exports or request.is_strict or not refused.before.is_static:
        return refused
    try:
        task, draft = _Learning(original, Outline.of(refused.model), exports, perform).draft()
    except CannotLearn as error:
        refused.diagnostics += [error.finding] if error.finding.hint else []
        return refused
    result = perform(task.as_finish(draft.model))
    result.diagnostics[:0], result.before = draft.diagnostics, refused.before
    return result if result.ok else refused


class _Learning:
    def __init__(
        self,
        original: Run,
        outline: Outline,
        exports: list[Example],
        perform: Callable[[Task], Result],
    ) -> None:
        self._outline, self._perform = outline, perform
        request, model = original.context.request, Run(original.task).model
        try:
            (own,) = load_examples(model, model, request, original.options)
        except MendError as error:
            raise CannotLearn(str(error)) from error
        own = dataclasses.replace(own, name="the model itself")
        self._names = ", ".join(it.name for it in exports)
        self._exports = [own, *exports]
        self._examples = [own, *request.examples]
        request = dataclasses.replace(request, input_values={}, examples=self._examples)
        self._task = dataclasses.replace(original.task, request=request)

    def draft(self) -> tuple[Task, Draft]:
        families: list[Family] = []
        distinct: dict[tuple[int, ...], ProgramTrace] = {}
        for it in self._exports:
            trace = trace_of(functools.partial(_export_of, it), self._sizes(it))
            distinct.setdefault(tuple(trace.sizes.values()), trace)
        regroup(families, distinct.values())
        if len(families) == 1:
            return self._task, self._solved(Region(), families[0], is_alone=True)
        regions = ordered_regions(families)
        drafts = [self._solved(region, family, is_alone=False) for region, family in regions]
        branches = [(region, it.model) for (region, _), it in zip(regions[:-1], drafts)]
        found = [*(x for it in drafts for x in it.diagnostics), *branch_findings(branches)]
        draft = Draft(join(branches, drafts[-1].model), found)
        draft.limit((~Region(holes=tuple(it for it, _ in regions))).limits())
        return self._task, draft

    def _solved(self, region: Region, family: Family, is_alone: bool) -> Draft:
        """The settled formulas go into the static base, and the solver does the rest."""
        points, base, request = family.points, family.base, self._task.request
        formulas, served, family.is_complete = {}, Region(), True
        for place, number in family.numbers.items():
            own = settled_region(number, points)
            if own is not None and base.steps[place.step].operation not in _SOLVED_BY_ORIGIN:
                formulas[place] = number.formula
                served &= own
        if is_alone and not formulas:
            raise CannotLearn("the exports settle no number")
        edited = with_formulas(base, formulas, self._outline)
        self._outline.name_dims(edited.model, base.sizes)
        examples = [
            it
            for it in self._examples
            if self._sizes(it) != base.sizes
            if region.contains(points_of(points, [self._sizes(it)]))[0]
        ]
        task = self._task.as_draft(edited.model, dataclasses.replace(request, examples=()))
        result = self._perform(dataclasses.replace(task, examples=examples))
        if not result.ok:
            raise CannotLearn("the solver refuses what is left")
        learned = [
            dataclasses.replace(
                it, grade=Grade.ASSUMED, confirmed_by=self._names, open_rivals="rare"
            )
            for it in edited.diagnostics
        ]
        draft = Draft(result.model, learned + result.diagnostics)
        if formulas:
            lifted = (
                [] if request.assumes(LIKELIEST, None) else served.limits(assume_flag(LIKELIEST))
            )
            draft.limit([*shown_region(points).limits(), *lifted])
        return draft

    def _sizes(self, example: Example) -> dict[str, int]:
        return self._outline.sizes({name: it.shape for name, it in example.inputs.items()})


def _export_of(example: Example) -> ModelSource:
    assert example.export is not None
    return example.export
