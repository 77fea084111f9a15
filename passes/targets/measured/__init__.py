"""Reads the files that `python -m benchmarks.operator_sweep --learn` writes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

FORMAT_VERSION = 2
ANY_OPERATOR = "*"


@dataclass(frozen=True)
class Fault:
    """After all lowerings, a compile failed on nodes of an operator that have all of `traits`."""

    operator: str
    traits: Sequence[str]
    stage: Literal["import", "compile", "run", "values"]
    failed: int
    passed: int
    """The cases with such a node that were right."""

    def applies_to(self, operator: str, traits: Set[str]) -> bool:
        """Whether a node of this form has the fault."""
        return self.operator in (operator, ANY_OPERATOR) and traits >= set(self.traits)


@dataclass(frozen=True)
class Measured:
    """The findings of one sweep."""

    version: str
    """The compiler's."""
    right: Set[str]
    """The operators that were right in some case."""
    right_types: Set[str]
    unlowered: Set[str]
    """The operators that, as they are, compiled in no case."""
    first_opsets: Mapping[str, int]
    """Where an operator is lowered only from a later opset than the one that brought it."""
    faults: Sequence[Fault]


def measured_file(target: str) -> Path:
    """Where a target's findings are."""
    return Path(__file__).with_name(f"{target}.json")


def read_measured(target: str) -> Measured:
    """The findings that come with this release."""
    data: dict[str, Any] = json.loads(measured_file(target).read_text(encoding="utf-8"))
    names = ("right", "right_types", "unlowered")
    return Measured(
        version=data["version"],
        first_opsets=data["first_opsets"],
        faults=[Fault(**fault) for fault in data["faults"]],
        **{name: frozenset(data[name]) for name in names},
    )
