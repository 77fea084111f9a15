"""Compares the part that a cut takes with the same values of the whole model."""

from __future__ import annotations

import dataclasses

import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.passes.inputs.cutting import Boundary, return_values, take_part, values_named
from onnx_mend.passes.request import Example
from onnx_mend.verification.checks.example import matches_examples
from onnx_mend.verification.examples import telling_run
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import CheckResult, Feeds
from onnx_mend.verification.session import Session

NAME = "equals-whole"


def check_part(
    whole: ir.Model, part: ir.Model, cut: Boundary, rules: ShapeRules | None, options: VerifyOptions
) -> tuple[CheckResult, Feeds]:
    """The check, and what reached the part's inputs. It edits both copies of the model.

    The other checks hold the result to the part, so this one holds the part to the whole.
    """
    take_part(part, cut, rules)
    inputs, outputs = (
        [it.name or "" for it in side] for side in (part.graph.inputs, part.graph.outputs)
    )
    own = {value.name for value in whole.graph.inputs}
    inner = [name for name in inputs if name not in own]
    analysis = ShapeAnalysis(whole, rules).run()
    return_values(whole.graph, values_named(whole.graph, [*inner, *outputs], NAME), analysis)
    try:
        with Runner(options.time_limit, options.custom_ops) as runner:
            tested = ModelUnderTest(whole, runner, analysis)
            feeds, values = telling_run(Session(tested, options.without(inner)))
    except RunError as error:
        return CheckResult(NAME, "skipped", f"the whole model does not run: {error}"), {}
    reached = {name: array for name, array in (feeds | values).items() if name in inputs}
    example = Example("the whole model", reached, {name: values[name] for name in outputs})
    check = matches_examples(part, [example], options).check
    detail = check.detail.replace("the true ones", "those values of the whole model")
    return dataclasses.replace(check, name=NAME, detail=detail), reached
