"""A target is a record: its opset, its gaps, and what the operator sweep measured of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self, TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.lowering.base import Lowering
from onnx_mend.passes.lowering.operators.retyping import data_type
from onnx_mend.passes.targets.measured import Measured, read_measured

Condition: TypeAlias = Callable[[ir.Node, ShapeAnalysis], object]


@dataclass(frozen=True)
class Gap:
    """A form of some operators that a compiler fails on, and the lowering that avoids it."""

    operators: str
    """A list of words, such as `Gelu com.microsoft.Gelu`. A `*` is any, after its own gaps."""
    problem: str
    """What the compiler does. `{op}` stands for the operator, and `{form}` for what `when` gave."""
    lowering: Lowering | None
    """With none, such a node is refused."""
    when: Condition | None = None
    _: KW_ONLY
    is_silent: bool = False
    """Whether the compiler may give wrong values, and no error."""


@dataclass(frozen=True)
class LegalizeStep:
    """The gaps that one pass closes. Its name and its code follow the target's name."""

    name: str
    code: str
    summary: str
    gaps: Sequence[Gap]
    """For each node, the first one counts that applies and whose lowering covers the node."""
    _: KW_ONLY
    revisits: bool = False
    """Whether the nodes that a lowering adds are looked at too."""
    is_precaution: bool = False
    """Whether the gaps show only in some graphs or at some sizes, so a user may take the risk."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """What is known of one compiler. `onnx_mend.verification.backends` drives it by its name."""

    name: str
    compiler: str
    """As the subject of a sentence."""
    opset: int
    """An older model is converted to this."""
    steps: Sequence[LegalizeStep]
    needs_static_shapes: bool = False
    narrows_doubles: bool = False
    """Whether it computes float64 in float32, unless the model's interface has float64."""

    @functools.cached_property
    def measured(self) -> Measured:
        """The findings of the sweep that come with this release."""
        return read_measured(self.name)

    def finding(
        self,
        severity: Severity,
        code: str,
        problem: str,
        node: str | None = None,
        hint: str | None = None,
    ) -> Diagnostic:
        """A diagnostic whose code starts with the target, and whose message with its compiler."""
        code, message = f"{self.name}-{code}", f"{self.compiler} {problem}"
        return Diagnostic(code=code, severity=severity, message=message, node=node, hint=hint)


class TargetPass(Pass):
    """A pass of which each target has its own, such as `iree-raise-opset`."""

    target: ClassVar[Target]

    @classmethod
    def of(cls, target: Target, **members: object) -> type[Self]:
        """The pass for one target. In `name` and in the summary, `{}` stands for the target."""
        own = {
            "name": cls.name.format(target.name),
            "__doc__": str(cls.__doc__).format(target.compiler),
        }
        return type(cls.__name__, (cls,), {"target": target, **own, **members})

    def report_mended(
        self, context: PassContext, code: str, problem: str, node: str | None = None
    ) -> None:
        """Adds the finding for a problem that the pass removed."""
        context.report(self.target.finding(Severity.REPAIR, code, problem, node))


def has(name: str, *values: object) -> Condition:
    """The condition that an attribute has one of these values. It gives `name=value`."""
    return lambda node, _: attribute(node, name) in values and f"{name}={attribute(node, name)}"


def works_on(*types: ir.DataType) -> Condition:
    """The condition that a node's data has one of these types. It gives the type's name."""
    return lambda node, analysis: (it := data_type(node, analysis)) in types and str(it).lower()
