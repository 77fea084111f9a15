"""What a pass has to tell the user: faults, repairs, and the limits that a repair brings."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Literal

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.relations import Relation


class Severity(enum.StrEnum):
    """What a diagnostic means for the result."""

    ERROR = "error"  # a fault remains, or a check failed
    REPAIR = "repair"  # a fault was found and mended
    WARNING = "warning"
    NOTE = "note"


class Grade(enum.StrEnum):
    """How sure a repair is."""

    FORCED = "forced"  # no other choice makes the graph consistent
    ASSUMED = "assumed"  # a named rule picked one of several
    UNRESOLVED = "unresolved"  # no evidence, or a contradiction


@dataclass(frozen=True, kw_only=True)
class Diagnostic:
    """One finding. `code` is stable; the wording of `message` and `hint` is not."""

    code: str
    severity: Severity
    message: str
    node: str | None = None
    hint: str | None = None
    grade: Grade | None = None
    rule: str | None = None
    """The rule behind an assumed repair."""
    forced_by: str | None = None
    """The node whose requirement gave the answer."""
    dims: tuple[str, ...] = ()
    """The input dims that the answer is computed from."""
    rule_id: str | None = None
    """The rule's stable id, as `--assume` takes it."""
    rivals: tuple[str, ...] = ()
    """The other readings that the file allows, each as `rule-id: what it would give`."""
    confirmed_by: str | None = None
    """What settles an assumed repair against all its rivals: `--assume`, or an example."""
    open_rivals: Literal["common", "rare", "none"] | None = None
    """For an assumed repair: the likeliest sources for which it is wrong inside the limits."""
    flags: tuple[str, ...] = ()
    """For a refusal: the words to add to the command, to take the likeliest readings."""

    @property
    def placed(self) -> str:
        """The message, after its node if it has one."""
        return f"{self.node}: {self.message}" if self.node else self.message

    @property
    def ways(self) -> list[str]:
        """The hint's alternatives."""
        return self.hint.split("; or ") if self.hint else []

    def __str__(self) -> str:
        hint = f" ({self.hint})" if self.hint else ""
        return f"{self.severity} [{self.code}] {self.placed}{hint}"


@dataclass(frozen=True)
class Limit(Relation):
    """A condition on the input dims, such as `seq <= 128`. Outside it the model fails loudly."""

    lifted_by: str | None = field(default=None, compare=False)
    """The flags with which the repair would not have this limit."""

    def in_words(self) -> str:
        """The limit as a person would say it: `height is a multiple of 32`."""
        remainder, right = _as_remainder(self.left), self.right
        if self.relation == "==" and right == 0 and (ends := _as_two_sizes(self.left)):
            return "{} is {} or {}".format(*ends)
        if remainder is None or not isinstance(right, int):
            words = {"<=": "is at most", ">=": "is at least"}.get(self.relation, "equals")
            return f"{self.left} {words} {right}"
        whole, period = remainder
        offset = next((c for monomial, c in dims.terms_of(whole) if not monomial), 0)
        low, high = (right, right) if self.relation == "==" else (0, right)
        low, high, size = (low - offset) % period, (high - offset) % period, whole - offset
        multiple = "even" if period == 2 else f"a multiple of {period}"
        if low == high:
            plus = "odd" if period == 2 else f"{multiple} plus {low}"
            return f"{size} is {plus if low else multiple}"
        if high == 0:
            return f"{size} is {multiple}, or up to {period - low} less"
        return f"{size} is {multiple} plus {low - period * (low > high)} to {high}"

    def __str__(self) -> str:
        left = repr(self.left)
        if remainder := _as_remainder(self.left):
            whole, period = remainder
            left = f"{whole!r} % {period}" if dims.symbol_name(whole) else f"({whole!r}) % {period}"
        return f"{left} {self.relation} {self.right!r}"


def _as_two_sizes(dim: Dim) -> tuple[Dim, int, int] | None:
    """`size`, `low` and `high`, if the dim is `min(size - low, high - size)`."""
    atom = None if isinstance(dim, int) else dim.atom
    if atom is None or atom.kind != "min" or not isinstance(gap := sum(atom.args), int):
        return None
    offsets = {it: dict(dims.terms_of(it)).get((), 0) for it in atom.args}
    rising = min(offsets, key=lambda it: offsets[it])
    low = -offsets[rising]
    return rising + low, low, low + gap


def _as_remainder(dim: Dim) -> tuple[Dim, int] | None:
    """`whole` and `n`, if the dim is `whole % n`."""
    for monomial, coefficient in dims.terms_of(dim):
        whole = dim - dims.from_terms([(monomial, coefficient)])
        if coefficient < -1 and whole % -coefficient == dim:
            return whole, -coefficient
    return None
