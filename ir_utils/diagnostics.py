"""What a pass has to tell the user: faults, repairs, and the limits that a repair brings."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.relations import Relation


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
    """What settles an assumed repair, so that `--strict` accepts it: `--assume`, or an example."""

    def __str__(self) -> str:
        where = f" {self.node}:" if self.node else ""
        hint = f" ({self.hint})" if self.hint else ""
        return f"{self.severity} [{self.code}]{where} {self.message}{hint}"


@dataclass(frozen=True)
class Limit(Relation):
    """A condition on the input dims, such as `seq <= 128`. Outside it the model fails loudly."""

    def __str__(self) -> str:
        left = repr(self.left)
        for monomial, coefficient in dims.terms_of(self.left):
            whole = self.left - dims.from_terms([(monomial, coefficient)])
            if coefficient < -1 and whole % -coefficient == self.left:
                left = (
                    f"{whole!r} % {-coefficient}"
                    if dims.symbol_name(whole)
                    else f"({whole!r}) % {-coefficient}"
                )
        return f"{left} {self.relation} {self.right!r}"
