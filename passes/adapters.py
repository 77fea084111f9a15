"""Lets text, any onnx-ir pass and onnxscript's rewrite rules stand side by side in a pipeline."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, TypeAlias, runtime_checkable

import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.pipeline import Pipeline, Repeat
from onnx_mend.passes.pipeline_text import parse_pipeline


@runtime_checkable
class RuleSet(Protocol):
    """What onnxscript's RewriteRule and RewriteRuleSet have in common."""

    def apply_to_model(self, model: ir.Model) -> int:
        """Rewrites in place, and returns how many times."""


PipelineLike: TypeAlias = (
    "str | Pipeline | Repeat | ir.passes.PassBase | RuleSet | Sequence[PipelineLike]"
)


@dataclass
class RewriteRules(Pass):
    """Applies an onnxscript rewrite rule, or a set of them."""

    name: ClassVar[str] = "rewrite-rules"
    rules: RuleSet = field(repr=False)

    def with_companions(self, earlier: Collection[str]) -> Sequence[ir.passes.PassBase]:
        """The rules read annotations, and those of the file may be false or missing."""
        (annotate,) = parse_pipeline("annotate").steps
        assert isinstance(annotate, Pass)
        return annotate, self

    def run(self, model: ir.Model, context: PassContext) -> bool:
        count = self.rules.apply_to_model(model)
        context.statistics[self.name] += count
        return count > 0


def as_pipeline(passes: PipelineLike) -> Pipeline:
    """One pipeline from text, passes, rule sets and lists of those."""
    if isinstance(passes, Pipeline):
        return passes
    if isinstance(passes, str):
        return parse_pipeline(passes)
    if isinstance(passes, ir.passes.PassBase | Repeat):
        return Pipeline((passes,))
    if isinstance(passes, type):
        raise UsageError(f"{passes.__name__} is a class; a pipeline needs {passes.__name__}()")
    if isinstance(passes, RuleSet):
        return Pipeline((RewriteRules(passes),))
    if isinstance(passes, list | tuple):
        return sum(map(as_pipeline, passes), Pipeline())
    raise UsageError(
        "a pipeline is made of text, onnx-ir passes and onnxscript rewrite rules, "
        f"not of {type(passes).__name__}"
    )
