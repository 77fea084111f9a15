"""What runs have shown of a float16 model's values, for the pass `mend-overflows` to act on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Fills: TypeAlias = Literal["blameless", "any size", "size matters"]


@dataclass(frozen=True, kw_only=True)
class Overflows:
    """Values and nodes go by name, so that the findings serve each copy of the model."""

    too_large: Mapping[str, float] = field(default_factory=dict)
    """The values whose overflow changes an output, in order, each with its largest magnitude."""
    unfit_outputs: Mapping[str, float] = field(default_factory=dict)
    """Likewise the float16 outputs that are too large themselves, on the user's inputs."""
    first_nan: str | None = None
    """The first node that gives a NaN, if one reaches an output."""
    fills: Fills = "blameless"
    """Whether infinite constants cause that NaN, and if so, which finite ones would do."""
    is_on_own_inputs: bool = False
