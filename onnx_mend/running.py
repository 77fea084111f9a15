"""Takes a private copy of a model through pipelines, and keeps the record of it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import onnx_ir as ir

from onnx_mend.assumptions import weigh_finding
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.ir_utils.files.faults import load_faults
from onnx_mend.ir_utils.files.loading import load_malformed
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.ir_utils.stored_limits import store_limits, stored_limits
from onnx_mend.passes import malformed
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.hooks import Hook, Timer, Timing
from onnx_mend.passes.inputs.spelling import plain_request
from onnx_mend.passes.inputs.values import bind_values
from onnx_mend.passes.manager import PassManager
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.passes.request import SizeRequest
from onnx_mend.planning import Progress
from onnx_mend.results import Overview, Result, declared_shapes

if TYPE_CHECKING:
    from onnx_mend.verification import CheckResult


class Run(Hook):
    """One model on its way. `start` begins again from the source; the timings add up."""

    model: ir.Model
    context: PassContext
    _before: Overview
    _applied: Pipeline

    def __init__(
        self, hooks: Sequence[Hook], rules: ShapeRules | None, progress: Progress | None
    ) -> None:
        self._timer = Timer()
        self._hooks = (self, *hooks, self._timer)
        self._rules = rules
        self._progress = progress or (lambda activity: None)
        self._limits: list[Limit] = []

    def start(self, source: ModelSource, request: SizeRequest, pipeline: Pipeline) -> None:
        """Loads a private copy, and makes constants of the inputs that are given values.

        A malformed model is taken only if the `pipeline` that will run first begins by mending it.
        """
        self._origin = source, request, pipeline
        mending = [kind.name for kind in malformed.FORMS]
        mends = list(pipeline.names())[: len(mending)] == mending
        with self.step("load"):
            self.model = load_malformed(source) if mends else load_model(source)
        self._before, self._applied = Overview.of(self.model), Pipeline()
        request = plain_request(request, self.model.graph)
        notes = load_faults(self.model).notes + bind_values(self.model, request.input_values)
        self.context = PassContext(request=request, rules=self._rules, diagnostics=notes)

    def restart(self) -> None:
        """Begins again from the source."""
        self.start(*self._origin)

    def apply(self, pipeline: Pipeline) -> None:
        """Runs passes on the copy."""
        manager = PassManager(pipeline, self._hooks)
        self.model = manager.run_in_place(self.model, self.context).model
        self._applied += pipeline
        diagnostics, request = self.context.diagnostics, self.context.request
        diagnostics[:] = [weigh_finding(found, request) for found in diagnostics]

    def settle_limits(self) -> None:
        """Stores the new limits in the model, beside those that it came with."""
        renames = _renamed_dims(self._before, self.model)
        stored = [limit.substitute(renames) for limit in stored_limits(self.model)]
        by_text = {str(limit): limit for limit in (*stored, *self.context.limits)}
        self._limits = list(by_text.values())
        if self.context.limits or renames:
            store_limits(self.model, self._limits)

    def result(self, checks: Sequence[CheckResult] = ()) -> Result:
        """Where things stand."""
        return Result(
            model=self.model,
            # A pass in a repeat group reports what it cannot mend in every round.
            diagnostics=list(dict.fromkeys(self.context.diagnostics)),
            limits=self._limits,
            before=self._before,
            after=Overview.of(self.model),
            pipeline=str(self._applied),
            checks=list(checks),
            timings=self.timings(),
            statistics=dict(+self.context.statistics),
        )

    def timings(self) -> list[Timing]:
        """The time of each pass and of each other step so far."""
        return list(self._timer.timings.values())

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Announces and times work that is no pass."""
        self._progress(name)
        started = time.perf_counter()
        yield
        self._timer.record(name, started)

    def before_pass(self, name: str, model: ir.Model, context: PassContext) -> None:
        self._progress(name)


def _renamed_dims(before: Overview, model: ir.Model) -> dict[str, dims.Dim]:
    after = declared_shapes(model.graph.inputs)
    return {
        old: dims.symbol(new)
        for name, shape in before.inputs.items()
        for old, new in zip(shape or (), after.get(name) or ())
        if isinstance(old, str) and isinstance(new, str) and old != new
    }
