"""What a rule is."""

from __future__ import annotations

import enum
from dataclasses import dataclass


class Risk(enum.StrEnum):
    """How a repair that rests on a rule is shown."""

    ROUTINE = "routine"  # its rival is rare, or would not pass verification
    RISKY = "risky"  # its rival is common, and would give other results with no error
    OPT_IN = "opt-in"  # it applies only on --assume, or where an example confirms it


@dataclass(frozen=True)
class Rule:
    """A reason to prefer one reading of a file, where several sources could have left it."""

    id: str
    """Stable: users write it after `--assume`."""
    text: str
    """The sentence in `Diagnostic.rule`."""
    rival: str
    """Another source that would leave the same file."""
    example: str
    """Before and after."""
    risk: Risk = Risk.ROUTINE
    is_exhaustive: bool = False
    """Whether its rivals are always listed beside it, so that alone it is forced."""
