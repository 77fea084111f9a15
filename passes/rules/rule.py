"""What a rule is, and what it must say of the other sources that would leave the same file."""

from __future__ import annotations

import enum
from dataclasses import dataclass


class Agrees(enum.StrEnum):
    """The sizes at which a rival surely gives the same results as the rule's reading."""

    AT_SAMPLE = "at the sample"
    UP_TO_SAMPLE = "up to the sample"
    """It may begin at any larger size, so an example only moves the end to its own size."""
    BETWEEN_RUNS = "between true runs"
    """It grows in steps, so it agrees between the sample and an example that does."""
    WHERE_EQUAL = "where both give the same"
    """The solver can build it, and so can compare the two."""


@dataclass(frozen=True)
class Rival:
    """Another source that would leave the same file."""

    text: str
    is_common: bool
    """Whether real model code has it."""
    agrees: Agrees = Agrees.AT_SAMPLE
    rules: tuple[str, ...] = ()
    """The rules that build it. Where a node offers none of them, the node rules it out."""
    denied_by: str | None = None
    """Another rule that, if it is assumed, says that the source is not this one."""


def common(text: str, *rules: str) -> Rival:
    """A rival that real model code has."""
    return Rival(text, True, Agrees.WHERE_EQUAL if rules else Agrees.AT_SAMPLE, rules)


def stepwise(text: str, is_common: bool = True) -> Rival:
    """A rival that rounds, so that an example near the sample may not show it."""
    return Rival(text, is_common, Agrees.BETWEEN_RUNS)


def rare(text: str, *rules: str) -> Rival:
    """A rival that counts only under `--strict`, or where the file shows a sign of it."""
    return Rival(text, False, Agrees.WHERE_EQUAL if rules else Agrees.AT_SAMPLE, rules)


class Risk(enum.StrEnum):
    """What a rule needs before a repair may rest on it."""

    ROUTINE = "routine"  # nothing, as its rivals are rare
    RISKY = "risky"  # that its common rivals are struck out, or are outside the limits
    OPT_IN = "opt-in"  # --assume, or an example that confirms it


@dataclass(frozen=True)
class Rule:
    """A reason to prefer one reading of a file, where several sources could have left it."""

    id: str
    """Stable: users write it after `--assume`."""
    text: str
    """The sentence in `Diagnostic.rule`."""
    rivals: tuple[Rival, ...]
    example: str
    """Before and after."""
    is_opt_in: bool = False

    @property
    def risk(self) -> Risk:
        """It follows from the rivals."""
        if self.is_opt_in:
            return Risk.OPT_IN
        return Risk.RISKY if any(it.is_common for it in self.rivals) else Risk.ROUTINE

    @property
    def rival(self) -> str:
        """All rivals in one phrase."""
        return "; or ".join(rival.text for rival in self.rivals) or "none"
