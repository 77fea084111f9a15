"""Makes a dynamic model from static exports, which a source makes on demand."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.errors import MendError, UsageError
from onnx_mend.ir_utils.files import load_model
from onnx_mend.ir_utils.graph.nodes import required_inputs
from onnx_mend.learning.drafts import CannotLearn, Draft
from onnx_mend.learning.exports import trace_of, with_formulas
from onnx_mend.learning.families import Family
from onnx_mend.learning.learner import OutOfReach
from onnx_mend.learning.plans import no_formula
from onnx_mend.learning.survey import distance
from onnx_mend.learning.traces import ProgramTrace
from onnx_mend.passes.request import SizeRequest
from onnx_mend.results import describe_check
from onnx_mend.sources.examinee import Agreement, Examinee
from onnx_mend.sources.solving import Solving
from onnx_mend.sources.source import describe
from onnx_mend.sources.workshop import Outcome, Workshop
from onnx_mend.verification.results import Sizes, format_sizes

USUAL_EXPORTS = 20
_FARTHEST = 6.5
"""In doublings of the sample. Unlike a trace of the source, an export runs it on real inputs."""
_RUNS_FOR_THE_SOLVER = 3
_STEPS_OF_A_BRANCH = 50


def from_static_exports(workshop: Workshop) -> Iterator[Outcome]:
    """One export may be enough for the solver. If not, the numbers of many are fitted."""
    tracer, oracle = ExportTracer(workshop), workshop.oracle
    request = SizeRequest(input_shapes=oracle.outline.request())
    solving = Solving(workshop, tracer.export(workshop.plain_sizes), request)
    oracle.meet(solving.last.model)
    static = Examinee(solving.last.model, oracle).compare(workshop.plain_sizes)
    if static.check is not None and static.agreement is Agreement.DIFFERS:
        raise CannotLearn(f"even a static export is not right: {describe_check(static.check)}")
    yield from solving.outcomes()
    yield workshop.test(workshop.learner(tracer).draft())


class ExportTracer:
    """Each trace is an export."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop, self._oracle = workshop, workshop.oracle
        self.usual_traces, self.far_factor = USUAL_EXPORTS, 4
        self._count = self._first_steps = 0
        self._farthest = _FARTHEST

    def export(self, sizes: Sizes) -> ir.Model:
        """A static export with the outline's names. Raises CannotLearn."""
        oracle, self._count = self._oracle, self._count + 1
        oracle.options.announce(f"export {self._count}, at {format_sizes(sizes)}")
        try:
            exported = oracle.source.export(oracle.like_the_sample(sizes))
        except Exception as error:
            message = f"the exporter fails at {format_sizes(sizes)}: {describe(error)}"
            raise CannotLearn(message) from error
        try:
            model = load_model(exported)
        except MendError as error:
            raise UsageError(f"the exporter returns no model: {error}") from error
        inputs, outputs, outline = required_inputs(model), model.graph.outputs, oracle.outline
        if (len(inputs), len(outputs)) != (len(outline.inputs), len(outline.outputs)):
            raise CannotLearn(
                f"the exporter's model has {len(inputs)} inputs and {len(outputs)} outputs, "
                f"and the source has {len(outline.inputs)} and {len(outline.outputs)}"
            )
        for values, names in ((inputs, outline.inputs), (outputs, outline.outputs)):
            if {it.name for it in values} != set(names):
                for value, name in zip(values, names):
                    value.name = name
        return model

    def trace(self, sizes: Sizes) -> ProgramTrace | None:
        """None if the source, or its exporter, does not take these sizes."""
        oracle = self._oracle
        if oracle.is_too_large(sizes) or (away := distance(sizes, oracle.sample)) > self._farthest:
            raise OutOfReach
        if not oracle.takes(sizes):
            return None
        try:
            trace = trace_of(functools.partial(self.export, sizes), sizes)
        except CannotLearn:
            return None
        self._first_steps = self._first_steps or len(trace.steps)
        if len(trace.steps) > 2 * self._first_steps + _STEPS_OF_A_BRANCH:  # a loop is unrolled
            self._farthest = away
        return trace

    def can_build(self, family: Family) -> bool:
        """The solver may know what has no formula."""
        return True

    def build(self, family: Family) -> Draft:
        """Folded tensors, and numbers that have no formula, are left to the solver."""
        outline, base = self._oracle.outline, family.base
        formulas = {place: it.formula for place, it in family.numbers.items() if it.survivors}
        draft = with_formulas(base, formulas, outline)
        if family.unexplained or len({it.program.tensors for it in family.members}) > 1:
            outline.name_dims(draft.model, base.sizes)
            others = [it.sizes for it in family.members if it is not base]
            others.sort(key=lambda it: -sum(it[name] != base.sizes[name] for name in it))
            runs = filter(None, map(self._oracle.example, others[:_RUNS_FOR_THE_SOLVER]))
            request = SizeRequest(input_shapes=outline.request())
            result = self._workshop.solve(draft.model, request, list(runs))
            if not result.ok and family.unexplained:
                raise no_formula(family, family.unexplained[0], self._oracle.sample)
            if not result.ok:
                raise CannotLearn("a folded tensor changes with the sizes, and no formula gives it")
            return Draft(result.model, draft.diagnostics + result.repairs)
        return Draft(self._workshop.loadable(draft.model), draft.diagnostics)
