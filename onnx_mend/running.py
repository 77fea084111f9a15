"""Takes a private copy of a model through pipelines, and keeps the record of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.assumptions import weigh_finding
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit, Severity
from onnx_mend.ir_utils.files.normalise.faults import load_faults
from onnx_mend.ir_utils.files.read.loading import load_malformed, load_model
from onnx_mend.ir_utils.graph.stored_limits import store_limits, stored_limits
from onnx_mend.passes import malformed
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.inputs.cutting import take_part
from onnx_mend.passes.inputs.renaming import check_renames, in_old_names, rename
from onnx_mend.passes.inputs.spelling import plain_request
from onnx_mend.passes.inputs.values import bind_values, without_bound
from onnx_mend.passes.manager import PassManager
from onnx_mend.passes.pipeline import Pipeline
from onnx_mend.provenance import earlier_assumptions
from onnx_mend.results import Overview, Result, declared_shapes, with_severity
from onnx_mend.task import Task
from onnx_mend.verification import CheckResult


class Run:
    """One copy of a task's model on its way. Each candidate repair has a run of its own."""

    def __init__(self, task: Task) -> None:
        """Loads the copy, cuts it, and makes constants of the inputs that are given values.

        A malformed model is taken only if the task's first passes are those that mend it.
        """
        self.task = task
        mending = [kind.name for kind in malformed.FORMS]
        mends = list(task.stages.repair.names())[: len(mending)] == mending
        with task.monitor.step("load"):
            self.model = load_malformed(task.source) if mends else load_model(task.source)
        self._before, self._applied = Overview.of(self.model), Pipeline()
        self._limits: list[Limit] = []
        options = task.options.for_model(self.model)
        graph = self.model.graph
        if task.cut:
            with task.monitor.step("cut"):
                take_part(self.model, task.cut, task.rules)
            options = options.without(self._before.inputs.keys() - declared_shapes(graph.inputs))
        request = plain_request(in_old_names(task.request, graph, task.renames), graph)
        request = dataclasses.replace(request, earlier_assumptions=earlier_assumptions(self.model))
        notes = load_faults(self.model).notes + bind_values(self.model, request.input_values)
        check_renames(graph, task.renames)
        self.context = PassContext(request=request, rules=task.rules, diagnostics=notes)
        inputs = without_bound(options.inputs, request.input_values)
        self.options = dataclasses.replace(options, inputs=inputs)
        """The task's options, without the test inputs that have become constants."""
        self.first_miss: ir.Model | None = None
        """If no solution matches the examples, the likeliest that was tried, uncleaned."""

    @property
    def dynamic_model(self) -> ir.Model:
        """The model, or its dynamic form if it was moved to another static size."""
        return self.context.restored.dynamic_form or self.model

    @property
    def may_go_on(self) -> bool:
        """Whether no fault is known to remain, or the task forces every step."""
        return self.task.force or not with_severity(self.context.diagnostics, Severity.ERROR)

    def read_examples(self) -> None:
        """Adds the task's examples to the request, once they are checked against the model."""
        if self.task.examples is None or not self.task.has_examples:
            return
        from onnx_mend.verification.examples import load_examples

        request = self.context.request
        order = list(self._before.inputs), list(self._before.outputs)
        examples = load_examples(self.task.examples, self.model, request, self.options, order)
        self.context.request = dataclasses.replace(request, examples=examples)

    def check_cut(self) -> list[CheckResult]:
        """Compares the part with the whole model, if there is a cut to verify.

        Made-up shapes, indices or masks seldom fit, so a part that takes any gets true inputs.
        """
        task = self.task
        if not (task.cut and task.verify):
            return []
        from onnx_mend.verification.checks.whole import check_part

        with task.monitor.step("verify the cut"):
            whole, part = load_malformed(task.source), load_malformed(task.source)
            options = task.options.for_model(whole)
            check, true = check_part(whole, part, task.cut, task.rules, options)
        fed = declared_shapes(self.model.graph.inputs).keys() & true.keys()
        if any(np.asarray(true[it]).dtype.kind in "iub" for it in fed - self._before.inputs.keys()):
            told = {*self.options.input_ranges, *self.context.request.input_shapes}
            inputs = self.options.inputs or {name: true[name] for name in sorted(fed - told)}
            self.options = dataclasses.replace(self.options, inputs=inputs)
        return [check]

    def apply(self, pipeline: Pipeline) -> None:
        """Runs passes on the copy."""
        manager = PassManager(pipeline, self.task.monitor.hooks)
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
            timings=self.task.monitor.timings(),
            statistics=dict(+self.context.statistics),
        )


def rename_result(result: Result, renames: Mapping[str, str]) -> None:
    """The last step: rules, checks and examples all go by the names that the file has."""
    if renames:
        rename(result.model.graph, renames)
        result.after, result.renamed = Overview.of(result.model), dict(renames)


def _renamed_dims(before: Overview, model: ir.Model) -> dict[str, dims.Dim]:
    after = declared_shapes(model.graph.inputs)
    return {
        old: dims.symbol(new)
        for name, shape in before.inputs.items()
        for old, new in zip(shape or (), after.get(name) or ())
        if isinstance(old, str) and isinstance(new, str) and old != new
    }
