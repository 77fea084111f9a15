"""The record of a decision: the slot, the chosen candidate and its rivals.

A site offers candidates. The grade follows from the record, so no site can claim one.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Grade, Limit
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.rule import Agrees, Rival, Rule

T_co = TypeVar("T_co", covariant=True)


class Standing(enum.Enum):
    """What the file says for a candidate."""

    SIGNED = "the file shows a sign of it"
    """If another candidate is chosen, only the sizes at which the two agree are served."""
    LOST = "the file shows a sign of it, and too little to rebuild it"
    """It is never chosen, and otherwise counts as a signed rival."""
    POSSIBLE = "possible"
    """The search takes it where likelier ones conflict."""
    UNSEEN = "nothing in the file speaks for it"
    """It takes `--assume`, or an example that confirms it."""
    RULED_OUT = "the exporter would have left another trace"
    """It takes `--assume`, and is no rival."""


@dataclass(frozen=True)
class Slot:
    """A literal that may be baked: an entry of an operand, an attribute, or a constant."""

    node: ir.Node
    code: str
    """The code of the diagnostic, if it changes."""
    place: str
    literal: Any
    axis: int | None = None
    """The axis of the node's output by which `--set` addresses it."""
    from_output: Callable[[Dim], Dim] | None = None
    """The slot's value for a size of that axis, where the two differ."""
    depends_on: Sequence[Dim] = ()
    """Dims that it may follow, beyond those in its candidates."""
    subject: Hashable = None
    """Slots with one subject, such as a constant's axes and its content, share a diagnostic."""
    is_impossible: bool = False
    """Whether the literal is no size at all, as a Resize to 0."""
    effect: Callable[[Dim], Dim] | None = None
    """What a size comes to, where unequal ones can act alike, as bounds that a Slice clamps."""
    may_be_idle: bool = False
    """Whether it acts only on values that reach it, so that a run need not show it at all."""


@dataclass(frozen=True)
class Candidate(Generic[T_co]):
    """One thing that a slot may stand for. A value of None leaves the slot as it is written."""

    value: T_co
    rule: Rule
    standing: Standing = Standing.POSSIBLE
    rank: float = 0
    """The lowest is the likeliest. Among equals, the first."""
    label: str | None = None
    """How the value reads, if it is no dim."""
    sizes: tuple[Dim, ...] | None = None
    """Two candidates give the same results where these are equal. A dim is its own."""
    content: Callable[[Mapping[str, int]], npt.NDArray[Any] | None] | None = None
    """For a tensor: its entries at given sizes, or None if only a run can tell."""
    doubts: tuple[Doubt, ...] = ()
    """The rivals of which the file shows a sign."""
    refuted: tuple[Rival, ...] = ()
    """The rivals of its rule that the file rules out."""
    idle_within: tuple[Limit, ...] = ()
    """If it changes a later node too: the sizes at which that change does nothing."""

    @property
    def needs_confirmation(self) -> bool:
        """Whether it may be taken only on `--assume` or by an example."""
        return self.standing is Standing.UNSEEN or self.rule.is_opt_in

    @property
    def hidden_rivals(self) -> list[Rival]:
        """Its rivals that no other candidate stands for."""
        declared = (it for it in self.rule.rivals if it not in self.refuted)
        rivals = dict.fromkeys([*(doubt.rival for doubt in self.doubts), *declared])
        return [rival for rival in rivals if rival.agrees is not Agrees.WHERE_EQUAL]

    @property
    def is_signed(self) -> bool:
        """Whether it may not be passed over quietly."""
        return self.standing in (Standing.SIGNED, Standing.LOST)

    @property
    def telling_sizes(self) -> tuple[Dim, ...] | None:
        """What tells it from its rivals; None if that is not known."""
        value = self.value
        return (value,) if isinstance(value, int | Expr) and value is not True else self.sizes


@dataclass(frozen=True, eq=False)
class Choice:
    """A selection among candidates, which the search can make otherwise."""

    node: ir.Node
    signature: Hashable
    """Equal for the same choice in every layer, so that the search changes them together."""
    candidates: Sequence[Candidate[Any]]
    options: Sequence[Candidate[Any]]
    """The candidates that the search may take, likeliest first."""
    chosen: Candidate[Any]
    is_vouched_for: bool
    """Whether `--assume` picked it."""
    effect: Callable[[Dim], Dim] | None = None
    is_narrowed: bool = False
    """Whether an example's shapes have already struck out other candidates."""

    @property
    def rivals(self) -> list[Candidate[Any]]:
        """The candidates that were not chosen, and that no equation struck out."""
        return [candidate for candidate in self.candidates if candidate is not self.chosen]

    @property
    def is_alone(self) -> bool:
        """Whether no rival is left: none listed, and none that the rule cannot list."""
        return len(self.candidates) == 1 and not self.chosen.hidden_rivals

    def key_of(self, candidate: Candidate[Any]) -> tuple[Hashable, int]:
        """What names one of its candidates in every walk."""
        return self.signature, next(at for at, it in enumerate(self.candidates) if it is candidate)


@dataclass(frozen=True)
class Answer:
    """A hole's size, and why. With no choice behind it, equations alone gave it."""

    dim: Dim
    choice: Choice | None = None
    forced_by: ir.Node | None = None


@dataclass(frozen=True)
class Decision:
    """What a slot stands for. With no choice, an equation or the user left no other answer."""

    slot: Slot
    result: str
    choice: Choice | None = None
    forced_by: ir.Node | None = None
    names: frozenset[str] = frozenset()
    """The dims that the result or a rival is computed from."""

    @property
    def is_change(self) -> bool:
        """Whether the slot is rewritten."""
        return self.result != text_of(self.slot.literal)

    @property
    def grade(self) -> Grade:
        """Forced means that no rival survives."""
        return Grade.FORCED if self.choice is None or self.choice.is_alone else Grade.ASSUMED


def text_of(value: object) -> str:
    """A dim, a shape or a word, as diagnostics show it."""
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)


def reading_of(slot: Slot, candidate: Candidate[Any]) -> str:
    """What the slot becomes under a candidate."""
    return candidate.label or text_of(slot.literal if candidate.value is None else candidate.value)


def names_in(candidates: Sequence[Candidate[Any]]) -> frozenset[str]:
    """The dims on which any of the candidates depends."""
    return dims.symbols_of(*(dim for it in candidates for dim in it.telling_sizes or ()))
