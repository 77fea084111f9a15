"""`repair` with a source: tries each way to a dynamic model, and keeps the one that serves most."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

import onnx_ir as ir

from onnx_mend.execution.runner import Runner
from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.errors import ModelError, PassError, UsageError
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.learning.drafts import CannotLearn
from onnx_mend.learning.outline import Outline
from onnx_mend.passes.inputs.interface import apply_request, set_dim
from onnx_mend.results import Result
from onnx_mend.running import Run
from onnx_mend.sources.examination import summarise
from onnx_mend.sources.examinee import Agreement, Examinee
from onnx_mend.sources.oracle import Oracle
from onnx_mend.sources.reexporting import from_static_exports
from onnx_mend.sources.solving import Solving
from onnx_mend.sources.source import Source
from onnx_mend.sources.workshop import Outcome, Workshop
from onnx_mend.task import Task
from onnx_mend.verification.examples import shares_no_weight
from onnx_mend.verification.findings import RUN_CHECK
from onnx_mend.verification.results import CheckResult, format_sizes

Way = Callable[[Workshop], Iterator[Outcome]]


def mend_with_source(original: Run, source: Source, perform: Callable[[Task], Result]) -> Result:
    """The run has the whole request. `perform` does a task that has no source."""
    task = dataclasses.replace(
        original.task, request=original.context.request, options=original.options
    )
    with Runner(task.options.time_limit, task.options.custom_ops) as runner:
        workshop = Workshop(task, Oracle(source, original.options, runner), perform)
        search = _Search(workshop, original)
        search.run()
        if search.best is None or search.best.region is None:
            return search.refusal()
        draft = workshop.accept(search.best)
        result = perform(task.as_finish(draft.model))
        result.diagnostics[:0] = draft.diagnostics
        result.before = original.result().before if source.given is None else result.before
        result.checks = [_unless_not_taken(it, workshop.oracle) for it in result.checks]
        if result.ok or task.force:
            result.checks.append(_final_check(result.model, search.best, workshop.oracle))
        return result


class _Search:
    def __init__(self, workshop: Workshop, original: Run) -> None:
        self._workshop, self._oracle, self._original = workshop, workshop.oracle, original
        self._source = workshop.oracle.source
        self.best: Outcome | None = None
        self._solving: Solving | None = None
        self._obstacles: list[Diagnostic] = []

    def run(self) -> None:
        if self._source.given is not None:
            self._oracle.start(_asked_outline(self._original), self._source.given)
        elif self._try(self._solved) or not self._may_export_again():
            return
        mended = self.best
        for way in _ways_to_export(self._source):
            if self._try(way):
                break
        if self._source.given is None and self.best is not None and self.best is not mended:
            self._replace_the_file(mended)

    def refusal(self) -> Result:
        """The first obstacle tells the most: the later ways are only tried because of it."""
        if self._solving is not None and not self._solving.last.ok and self.best is None:
            result = self._solving.last
            result.diagnostics += self._obstacles[:1]
            return result
        result = self._original.result()
        if self.best is not None:
            result.model = self.best.draft.model
        result.diagnostics += [*self._obstacles[:1], *([self.best.refusal()] if self.best else [])]
        return result

    def _try(self, way: Way) -> bool:
        """Whether it leads to a model that serves every ordinary size."""
        try:
            for outcome in way(self._workshop):
                if self.best is None or _rank(outcome) < _rank(self.best):
                    self.best = outcome
                if outcome.is_final and not (way == self._solved and _rank(outcome)[1]):
                    return True
        except CannotLearn as error:
            self._obstacles.append(error.finding)
        except (ModelError, PassError) as error:
            if way == self._solved:  # the file is the user's own
                raise
            self._obstacles.append(CannotLearn(f"an exporter's model is faulty: {error}").finding)
        return self.best is not None and self.best.is_final

    def _solved(self, workshop: Workshop) -> Iterator[Outcome]:
        task = workshop.task
        self._solving = Solving(workshop, task.source, task.request)
        model = self._solving.last.model
        declared = {name: it or () for name, it in self._solving.last.before.inputs.items()}
        sample = Outline.of(model).sizes(declared)
        self._oracle.meet(model, {**task.request.sample, **sample})
        yield from self._solving.outcomes()

    def _may_export_again(self) -> bool:
        """A new export would undo a quantisation, or a conversion to half precision."""
        assert self._solving is not None
        tested = Examinee(self._solving.last.model, self._oracle).tested
        return self._source.can_export and not tested.coarse_outputs

    def _replace_the_file(self, mended: Outcome | None) -> None:
        """Only if the file is known to be this source's: other weights must not slip in."""
        assert self.best is not None and self._solving is not None
        model, file = self.best.draft.model, self._solving.last.model
        at_sample = Examinee(file, self._oracle).compare(self._oracle.sample)
        was_equal = at_sample.agreement is Agreement.EQUAL
        was_equal |= mended is not None and bool(mended.examination.equal_at)
        is_unequal = at_sample.agreement is Agreement.DIFFERS and not self._oracle.is_sample_free
        if not was_equal and (is_unequal or shares_no_weight(file, model)):
            self.best = mended
            self._obstacles.insert(0, _other_weights(at_sample.check))
            return
        theirs = self._original.model.metadata_props.items()  # an earlier repair's no longer hold
        model.metadata_props.update(it for it in theirs if not it[0].startswith("onnx_mend."))
        message = "no repair of the file equals the source at all sizes, so it was exported again"
        self.best.draft.diagnostics.insert(
            0,
            Diagnostic(
                code="exported-again", severity=Severity.REPAIR, grade=Grade.FORCED, message=message
            ),
        )


def _asked_outline(run: Run) -> Outline:
    """For `export`, whose model has the module's inputs and outputs, and nothing between."""
    model, request = run.model, run.context.request
    if request.decoder:
        raise UsageError("export takes no decoder=True: name the lengths in dynamic_axes")
    if apply_request(model, request).pins:
        raise UsageError("an axis that is not dynamic must have the size of its argument")
    for value in model.graph.inputs if request.dynamic_batch else ():
        if value.shape and isinstance(value.shape[0], int):
            set_dim(value, 0, "batch")
    return Outline.of(model)


def _ways_to_export(source: Source) -> list[Way]:
    if source.exporter is not None:
        return [from_static_exports]
    from onnx_mend.sources.pytorch.ways import WAYS

    return [*WAYS, from_static_exports]


def _rank(outcome: Outcome) -> tuple[float, bool]:
    return outcome.shortfall, outcome.draft.may_change_later


def _other_weights(check: CheckResult | None) -> Diagnostic:
    return Diagnostic(
        code="differs-from-source",
        severity=Severity.ERROR,
        grade=Grade.UNRESOLVED,
        message="the model is no export of this source" + (f": {check.detail}" if check else ""),
        hint="load the checkpoint from which it was exported",
    )


def _unless_not_taken(check: CheckResult, oracle: Oracle) -> CheckResult:
    """Verification chooses sizes of its own, and it is no fault to fail where the source does."""
    has_failed = (check.name, check.status) == (RUN_CHECK, "failed")
    if has_failed and check.sizes.keys() >= oracle.sample.keys() and not oracle.takes(check.sizes):
        detail = f"neither the model nor its source takes {format_sizes(check.sizes)}"
        return CheckResult(check.name, "skipped", detail)
    return check


def _final_check(model: ir.Model, outcome: Outcome, oracle: Oracle) -> CheckResult:
    """The later passes have changed the draft, so the runs inside the limits are made again."""
    examinee, limits = Examinee(model, oracle), stored_limits(model)
    inside = [it for it in outcome.examination.equal_at if all(x.holds(it) for x in limits)]
    runs = [(sizes, examinee.compare(sizes)) for sizes in inside]
    misses = [run for run in runs if run[1].agreement in (Agreement.DIFFERS, Agreement.FAILS)]
    equal_at = [sizes for sizes, it in runs if it.agreement is Agreement.EQUAL]
    return summarise(misses, equal_at, runs[0][1])
