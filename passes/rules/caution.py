"""Which rivals count. The solver's gate and the other passes' findings all ask here."""

from __future__ import annotations

import enum
from typing import Literal

LIKELIEST = "likeliest"
"""What `--assume` takes in the place of a rule, for the likeliest reading wherever one is open."""


class Weight(enum.IntEnum):
    """How much speaks for a rival."""

    RARE = enum.auto()
    COMMON = enum.auto()
    EQUAL = enum.auto()
    """The file shows as much of it as of the chosen reading, so neither is the likeliest."""


def least_weight(is_strict: bool, takes_likeliest: bool) -> Weight:
    """The lightest rival that a result must be safe against."""
    if takes_likeliest:
        return Weight.EQUAL
    return Weight.RARE if is_strict else Weight.COMMON


def open_rivals(weight: int) -> Literal["common", "rare", "none"]:
    """How a diagnostic names the weightiest rival that is left, where 0 is none."""
    if weight > Weight.RARE:
        return "common"
    return "rare" if weight else "none"
