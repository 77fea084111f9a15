"""Reads measured.json, which `python -m benchmarks.iree_sweep --learn` writes."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

FILE = Path(__file__).with_name("measured.json")
FORMAT_VERSION = 1
ANY_OPERATOR = "*"


@dataclass(frozen=True)
class Fault:
    """IREE failed, after all workarounds, on nodes of an operator that have all of `traits`."""

    operator: str
    traits: Sequence[str]
    stage: Literal["import", "compile", "run", "values"]
    failed: int
    passed: int
    """The cases with such a node that IREE got right."""

    def applies_to(self, operator: str, traits: Set[str]) -> bool:
        """Whether a node of this form has the fault."""
        return self.operator in (operator, ANY_OPERATOR) and traits >= set(self.traits)


@dataclass(frozen=True)
class Measured:
    """The findings of one sweep."""

    iree: str
    right: Set[str]
    """The operators that were right in some case."""
    right_types: Set[str]
    unlowered: Set[str]
    """The operators that, without workarounds, compiled in no case."""
    miscomputed: Set[str]
    """The operators that, without workarounds, gave wrong values in some case."""
    first_opsets: Mapping[str, int]
    """Where IREE lowers an operator only from a later opset than the one that brought it."""
    faults: Sequence[Fault]


@functools.cache
def measured() -> Measured:
    """The findings that come with this release."""
    data: dict[str, Any] = json.loads(FILE.read_text(encoding="utf-8"))
    names = ("right", "right_types", "unlowered", "miscomputed")
    return Measured(
        iree=data["iree"],
        first_opsets=data["first_opsets"],
        faults=[Fault(**fault) for fault in data["faults"]],
        **{name: frozenset(data[name]) for name in names},
    )
