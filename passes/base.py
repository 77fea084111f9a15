"""What a pass is, and what the passes of one run share."""

from __future__ import annotations

import abc
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.ir_utils.errors import PassError
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.axes_apart import AxesApart
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.passes.batching.held import is_batch_name
from onnx_mend.passes.overflows import Overflows
from onnx_mend.passes.request import SizeRequest
from onnx_mend.passes.restoration import Alternatives, RestoredDims
from onnx_mend.passes.rules.rule import Rule


@dataclass(kw_only=True)
class PassContext:
    """The request, the findings and the cached analysis of one pipeline run."""

    request: SizeRequest = field(default_factory=SizeRequest)
    rules: ShapeRules | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    statistics: Counter[str] = field(default_factory=Counter)
    restored: RestoredDims = field(default_factory=RestoredDims)
    alternatives: Alternatives = field(default_factory=Alternatives)
    overflows: Overflows | None = None
    is_halted: bool = False
    """Whether a fault remains that later passes would misread. The manager runs none of them."""
    _analysis: ShapeAnalysis | None = field(default=None, init=False, repr=False)
    _sound: ShapeAnalysis | None = field(default=None, init=False, repr=False)

    def analysis(self, model: ir.Model) -> ShapeAnalysis:
        """The shape analysis of the model, computed once until `invalidate`."""
        if self._analysis is None or self._analysis.model is not model:
            self._analysis = ShapeAnalysis(model, self.rules).run()
        return self._analysis

    def sound_analysis(self, model: ir.Model) -> ShapeAnalysis:
        """Like `analysis`, but axes are equal by name only if the user made them dynamic so."""
        if self._sound is None or self._sound.model is not model:
            apart = AxesApart(model, self.rules, self._tied_names(model) & self._asked_names())
            self._sound = apart.run() if apart.twins else self.analysis(model)
        return self._sound

    def _tied_names(self, model: ir.Model) -> set[str]:
        """A restored size may read a batch that was dynamic all along from any input."""
        firsts = (str(dim) for value in model.graph.inputs for dim in (value.shape or ())[:1])
        baked = self.restored.baked
        return baked | set(filter(is_batch_name, firsts)) if baked else set()

    def _asked_names(self) -> set[object]:
        named = (
            it.values() for it in self.request.dynamic_axes.values() if isinstance(it, Mapping)
        )
        batches = (it.name for it in self.restored.batches)
        return set().union(*self.request.input_shapes.values(), *named, batches)

    def invalidate(self) -> None:
        """Forgets the analysis. The manager does so after each pass that changes the model."""
        self._analysis = self._sound = None

    def report(self, diagnostic: Diagnostic) -> None:
        """Adds a finding."""
        self.diagnostics.append(diagnostic)

    def report_repair(self, code: str, node: ir.Node | None, message: str) -> None:
        """Adds a finding for a fault that was mended in the only way possible."""
        name, forced = node.name if node else None, Grade.FORCED
        self.report(
            Diagnostic(
                code=code, severity=Severity.REPAIR, grade=forced, node=name, message=message
            )
        )

    def report_assumed(
        self, code: str, node: str | None, message: str, rule: Rule, rivals: Sequence[str] = ()
    ) -> None:
        """Adds a finding for a fault that was mended by a rule of the catalogue."""
        self.report(
            Diagnostic(
                code=code,
                severity=Severity.REPAIR,
                grade=Grade.ASSUMED,
                node=node,
                message=message,
                rule=rule.text,
                rule_id=rule.id,
                rivals=tuple(rivals),
            )
        )

    def refuse(self, code: str, node: str | None, message: str, hint: str | None = None) -> None:
        """Adds a finding for a fault that remains."""
        self.report(
            Diagnostic(
                code=code,
                severity=Severity.ERROR,
                grade=Grade.UNRESOLVED,
                node=node,
                message=message,
                hint=hint,
            )
        )


class Pass(ir.passes.InPlacePass):
    """A named onnx-ir pass. Subclass it as a dataclass: the fields are its typed options.

    The first line of the subclass's docstring is its summary in `onnx-mend opt --list`.
    """

    name: ClassVar[str]
    preserves_analysis: ClassVar[bool] = False
    """Whether every value that the pass keeps has the same fact afterwards."""

    @abc.abstractmethod
    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Edits the model in place, and says whether it changed."""

    def with_companions(self, earlier: Collection[str]) -> Sequence[ir.passes.PassBase]:
        """This pass, among any that the manager must run around it after the `earlier` ones."""
        return (self,)

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        """Runs the pass outside our manager, as any onnx-ir pipeline does."""
        context = PassContext()
        modified = self.run(model, context)
        # There is no one to read diagnostics here, and a fault that remains must not go unseen.
        errors = [str(found) for found in context.diagnostics if found.severity is Severity.ERROR]
        if errors:
            raise PassError(self.name, "; ".join(errors))
        return ir.passes.PassResult(model, modified)
