"""A dynamic model that is yet to be tested, and why one could not be made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.ir_utils.graph.stored_limits import store_limits, stored_limits
from onnx_mend.ir_utils.rewriting.limit_guard import guard_limits
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.learning.formulas import Sizes


@dataclass
class Draft:
    """A model before cleanup, with how it came about."""

    model: ir.Model
    diagnostics: list[Diagnostic] = field(default_factory=list)
    telling: list[Sizes] = field(default_factory=list)
    """Sizes at which the source does something of its own, and which a test should not miss."""
    is_traced: bool = False
    """Whether it has the source's own steps, so that a test need only find an exporter's slips."""
    may_change_later: bool = False
    """Whether nothing but runs shows that it is right, so that it ends where they do."""

    def limit(self, limits: Sequence[Limit]) -> None:
        """Makes the model state these limits, and fail outside them."""
        stated = stored_limits(self.model)
        if new := [it for it in limits if str(it) not in map(str, stated)]:
            rewriter = Rewriter(self.model)
            guard_limits(rewriter, new)
            rewriter.finish()
            store_limits(self.model, [*stated, *new])


class CannotLearn(Exception):
    """One way to a dynamic model has ended. Another may still lead there."""

    def __init__(self, message: str, node: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.finding = Diagnostic(
            code="not-learned",
            severity=Severity.ERROR,
            grade=Grade.UNRESOLVED,
            node=node,
            message=message,
            hint=hint,
        )
