"""What every way to a dynamic model needs: the source, the passes, and a test of the outcome."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.files import ModelSource
from onnx_mend.ir_utils.graph.nodes import nodes_of
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.learning.drafts import CannotLearn, Draft
from onnx_mend.learning.learner import Learner, Tracer
from onnx_mend.learning.outline import forget_shapes
from onnx_mend.learning.regions import Region
from onnx_mend.learning.survey import Survey
from onnx_mend.passes.request import Assumption, Example, SizeRequest, assume_flag
from onnx_mend.passes.rules.caution import LIKELIEST
from onnx_mend.results import Result, describe_check
from onnx_mend.sources.examination import Examination
from onnx_mend.sources.examinee import Examinee
from onnx_mend.sources.oracle import Oracle
from onnx_mend.task import Task
from onnx_mend.verification.results import Sizes

_SIZES_TO_START_AT = 8
_SMALL_SHORTFALL = 0.2


@dataclass
class Outcome:
    """A draft after its test. It has its limits only once it is `accepted`."""

    draft: Draft
    examination: Examination
    region: Region | None

    @property
    def shortfall(self) -> float:
        """The share of ordinary sizes that it does not serve. Above 1 if it serves none."""
        return 2 if self.region is None else self.examination.shortfall(self.region)

    @property
    def is_final(self) -> bool:
        """Whether no other way is worth its time. They do not beat a faithful trace by much."""
        is_faithful = self.draft.is_traced and not self.examination.misses
        return self.shortfall <= _SMALL_SHORTFALL * is_faithful

    def refusal(self) -> Diagnostic:
        """Why it has no region."""
        check = self.examination.check()
        return Diagnostic(
            code="differs-from-source",
            severity=Severity.ERROR,
            grade=Grade.UNRESOLVED,
            node=check.node,
            message=describe_check(check)
            if check.status != "passed"
            else "it equals the source at too few sizes to be called dynamic",
        )


class Workshop:
    """One task with a source."""

    def __init__(self, task: Task, oracle: Oracle, perform: Callable[[Task], Result]) -> None:
        self.task, self.oracle, self._perform = task, oracle, perform
        self.goes_past_reach = task.request.assumes(LIKELIEST, None)

    @functools.cached_property
    def plain_sizes(self) -> Sizes:
        """Sizes that hide nothing: odd, unequal and above 1, as far as the source allows."""
        near = Survey(self.oracle.sample, self.oracle.takes).near(4 * _SIZES_TO_START_AT)[::4]
        return next((it for it in near if self.oracle.takes(it)), self.oracle.sample)

    def name_inputs(self, model: ir.Model) -> None:
        """Gives the inputs their dims. An exporter drops one of which only the shape is used."""
        inputs, own = model.graph.inputs, {it.name for it in model.graph.inputs}
        feeds = self.oracle.like_the_sample(self.oracle.sample)
        for index, (name, array) in enumerate(feeds.items()):
            if name not in own:
                inputs.insert(index, ir.val(name, ir.DataType.from_numpy(array.dtype)))
        self.oracle.outline.name_dims(model)

    def loadable(self, model: ir.Model) -> ir.Model:
        """An exporter's dynamic model, with its slips mended and its shapes forgotten."""
        self.name_inputs(model)
        forget_shapes(model)
        _widen_transforms(model)
        result = self._perform(self.task.as_draft(model, SizeRequest(), restores=False))
        for found in result.errors[:1]:
            raise CannotLearn(f"the exporter's model is faulty: {found.message}", found.node)
        return result.model

    def solve(self, model: ModelSource, request: SizeRequest, runs: Sequence[Example]) -> Result:
        """The likeliest repair that matches these runs of the source."""
        assumptions = (*request.assumptions, Assumption(LIKELIEST))
        task = self.task.as_draft(model, dataclasses.replace(request, assumptions=assumptions))
        return self._perform(dataclasses.replace(task, examples=list(runs)))

    def learner(self, tracer: Tracer) -> Learner:
        """A learner that has taken its first traces."""
        oracle = self.oracle
        learner = Learner(
            tracer,
            oracle.sample,
            lambda model, usual, others: Examinee(model, oracle).agrees(usual, others),
            oracle.options.seed or 0,
        )
        learner.explore(self.goes_past_reach)
        return learner

    def test(self, draft: Draft) -> Outcome:
        """Compares a draft with the source."""
        self.oracle.options.announce("comparing with the source")
        examination = Examination(draft, self.oracle)
        return Outcome(draft, examination, examination.region())

    def accept(self, outcome: Outcome) -> Draft:
        """The draft, limited to the sizes at which it is right."""
        assert outcome.region is not None
        limits = outcome.region.limits()
        if outcome.draft.may_change_later and not self.goes_past_reach:
            limits += outcome.examination.reach().limits(assume_flag(LIKELIEST))
        outcome.draft.limit(limits)
        if outcome.examination.misses:
            message = f"{describe_check(outcome.examination.check())}, so it is limited"
            outcome.draft.diagnostics.append(
                Diagnostic(
                    code="differs-from-source",
                    severity=Severity.REPAIR,
                    grade=Grade.FORCED,
                    message=message,
                )
            )
        return outcome.draft


def _widen_transforms(model: ir.Model) -> None:
    """In float32, onnxruntime's DFT loses a digit for each tenfold length that is no power of 2."""
    rewriter = Rewriter(model)
    for node in nodes_of(model.graph, "DFT"):
        signal = node.inputs[0]
        if signal is not None and rewriter.fact(signal).dtype == ir.DataType.FLOAT:
            wide = rewriter.before(node).cast(signal, ir.DataType.DOUBLE)
            exact = rewriter.add("DFT", wide, *node.inputs[1:], **node.attributes)
            rewriter.replace_node(node, rewriter.cast(exact, ir.DataType.FLOAT))
    rewriter.finish()
