"""What one walk concludes: decisions, the edits that carry them out, limits and conflicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.rules.rule import Rival
from onnx_mend.passes.sizes.engine.decisions import Choice, Decision

_Entry = TypeVar("_Entry")


@dataclass(frozen=True)
class Conflict:
    """Why the graph cannot be made right at other sizes, as one set of choices has it."""

    node: ir.Node
    code: str
    message: str
    dims: tuple[Dim, ...] = ()
    hint: str | None = None
    kind: Hashable = None
    """Equal for conflicts that put the same question, of which the first is enough."""


@dataclass(frozen=True)
class Edit:
    """A rewrite of a node that is decided and not yet made."""

    node: ir.Node
    apply: Callable[[Rewriter], None]


@dataclass
class Plan:
    """Everything is appended in order, so that an attempt can be taken back."""

    opset: int
    conflicts: list[Conflict] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    needs_guard: bool = False
    """Whether no node would fail outside some limit, unless one is added for that."""
    refuted: set[tuple[Choice, Rival]] = field(default_factory=set)
    """Rivals that the model as a whole speaks against."""
    _decisions: list[Decision] = field(default_factory=list)
    _edits: list[Edit] = field(default_factory=list)
    _visits: dict[ir.Node, tuple[int, int]] = field(default_factory=dict)

    def visit(self, node: ir.Node) -> None:
        """Drops what was planned for the node before: a body may be walked more than once."""
        self._visits[node] = len(self._decisions), len(self._edits)

    def has_visited(self, node: ir.Node) -> bool:
        """False for a node that no output needs, or in a branch that is never taken."""
        return node in self._visits

    def record(self, decision: Decision) -> None:
        """Adds a decision. Only the decider calls this."""
        self._decisions.append(decision)

    def edit(self, node: ir.Node, apply: Callable[[Rewriter], None], opset: int = 1) -> None:
        """Plans the rewrite that a node's decisions call for, which needs at least `opset`."""
        self._edits.append(Edit(node, apply))
        self.require_opset(node, opset)

    def require_opset(self, node: ir.Node, opset: int) -> None:
        """Refuses a repair that the model's opset cannot express."""
        if self.opset < opset:
            message = f"its repair needs opset {opset}, and the model has {self.opset}"
            hint = "convert the model first: onnx-mend opt --passes 'convert-opset{version=13}'"
            self.refuse(node, "opset-too-old", message, hint=hint)

    def refuse(
        self, node: ir.Node, code: str, message: str, *sizes: Dim, hint: str | None = None
    ) -> None:
        """Notes a conflict. `sizes` are the dims that cannot be dynamic for it."""
        self.conflicts.append(Conflict(node, code, message, sizes, hint))

    def guard(self, limit: Limit) -> None:
        """Adds a limit outside which the model would run, and must be made to fail."""
        self.limits.append(limit)
        self.needs_guard = True

    @property
    def decisions(self) -> list[Decision]:
        """The decisions that stand, in order."""
        return list(self._current(self._decisions, lambda it: it.slot.node, 0))

    @property
    def edits(self) -> list[Edit]:
        """The edits that stand, in order."""
        return list(self._current(self._edits, lambda it: it.node, 1))

    def decisions_at(self, node: ir.Node) -> list[Decision]:
        """The decisions of the node that is being visited."""
        recent = self._decisions[self._visits.get(node, (0, 0))[0] :]
        return [decision for decision in recent if decision.slot.node is node]

    def mark(self) -> list[int]:
        """Where the plan stands, for `cut_back`."""
        return [len(entries) for entries in self._lists()]

    def cut_back(self, mark: Sequence[int]) -> None:
        """Forgets all that was added since the mark."""
        for entries, length in zip(self._lists(), mark):
            del entries[length:]

    def _lists(self) -> tuple[list[Any], ...]:
        return self.conflicts, self.limits, self._decisions, self._edits

    def _current(
        self, entries: Sequence[_Entry], node_of: Callable[[_Entry], ir.Node], column: int
    ) -> Iterator[_Entry]:
        for index, entry in enumerate(entries):
            if index >= self._visits.get(node_of(entry), (0, 0))[column]:
                yield entry
