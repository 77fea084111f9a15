"""Lets a site try something, and take it back."""

from __future__ import annotations

from onnx_mend.passes.sizes.engine.equations import Equations
from onnx_mend.passes.sizes.engine.plan import Conflict, Plan


class Attempt:
    """All that a walk has planned and stated since this was made."""

    def __init__(self, plan: Plan, equations: Equations) -> None:
        self._plan, self._equations = plan, equations
        self._marks = plan.mark(), equations.mark()
        self._first_conflict = len(plan.conflicts)

    @property
    def conflicts(self) -> list[Conflict]:
        """The conflicts that it ran into."""
        return self._plan.conflicts[self._first_conflict :]

    def forgive(self) -> None:
        """Drops its conflicts, and keeps what it found out."""
        del self._plan.conflicts[self._first_conflict :]

    def undo(self) -> None:
        """Drops its conflicts, decisions, edits, limits and equations."""
        self._plan.cut_back(self._marks[0])
        self._equations.cut_back(self._marks[1])
