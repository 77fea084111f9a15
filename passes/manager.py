"""Runs a pipeline, and does the bookkeeping around each pass."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.errors import PassError, UsageError
from onnx_mend.ir_utils.files import load_model
from onnx_mend.passes.adapters import PipelineLike, as_pipeline
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.hooks import Hook
from onnx_mend.passes.pipeline import Pipeline, Repeat, Step, name_of


class PassManager(ir.passes.FunctionalPass):
    """A pipeline and its hooks. It is an onnx-ir pass itself, which works on a copy."""

    def __init__(self, passes: PipelineLike, hooks: Sequence[Hook] = ()) -> None:
        self.pipeline = as_pipeline(passes)
        self.hooks = tuple(hooks)

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        """Runs on a copy. Nobody reads diagnostics here, so a fault that remains raises."""
        context = PassContext()
        result = self.run_in_place(load_model(model), context)
        errors = [str(found) for found in context.diagnostics if found.severity is Severity.ERROR]
        if errors:
            raise PassError(str(self.pipeline), "; ".join(errors))
        return result

    def run_in_place(self, model: ir.Model, context: PassContext) -> ir.passes.PassResult:
        """Runs on a model that the caller gives up: a pass that fails leaves it half edited."""
        return self._run_all(self.pipeline.with_companions(), model, context)

    def _run_all(
        self, pipeline: Pipeline, model: ir.Model, context: PassContext
    ) -> ir.passes.PassResult:
        modified = False
        for step in pipeline.steps:
            result = self._run_step(step, model, context)
            model, modified = result.model, modified or result.modified
        return ir.passes.PassResult(model, modified)

    def _run_step(self, step: Step, model: ir.Model, context: PassContext) -> ir.passes.PassResult:
        if context.is_halted:
            return ir.passes.PassResult(model, False)
        if isinstance(step, Repeat):
            return self._run_until_stable(step, model, context)
        name = name_of(step)
        for hook in self.hooks:
            hook.before_pass(name, model, context)
        result = _run_pass(step, model, context)
        for hook in reversed(self.hooks):
            hook.after_pass(name, result, context)
        return result

    def _run_until_stable(
        self, group: Repeat, model: ir.Model, context: PassContext
    ) -> ir.passes.PassResult:
        steps, modified = group.body.steps, False
        idle = 0  # Once each step in a row has changed nothing, the rest of the round is futile.
        for turn in range(group.max * len(steps)):
            result = self._run_step(steps[turn % len(steps)], model, context)
            model, modified = result.model, modified or result.modified
            idle = 0 if result.modified else idle + 1
            if idle == len(steps):
                break
        if idle < len(steps):
            context.report(_bound_reached(group))
        return ir.passes.PassResult(model, modified)


def _run_pass(
    step: ir.passes.PassBase, model: ir.Model, context: PassContext
) -> ir.passes.PassResult:
    try:
        if not isinstance(step, Pass):
            # It has no use for our analysis, and we cannot be sure of its `modified`.
            context.invalidate()
            return step(model)
        step.requires(model)
        modified = bool(step.run(model, context))
        step.ensures(model)
    except (UsageError, PassError):
        raise
    except Exception as error:
        reason = ": ".join(filter(None, [type(error).__name__, str(error)]))
        raise PassError(name_of(step), reason) from error
    if modified and not step.preserves_analysis:
        context.invalidate()
    return ir.passes.PassResult(model, modified)


def _bound_reached(group: Repeat) -> Diagnostic:
    return Diagnostic(
        code="repeat-bound",
        severity=Severity.WARNING,
        message=f"{group} still changed the model in its last round",
        hint="the result is valid; a higher max may improve it",
    )
