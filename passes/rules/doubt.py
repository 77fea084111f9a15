"""A rival of which one file shows a sign."""

from __future__ import annotations

from dataclasses import dataclass

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.passes.rules.rule import Rival


@dataclass(frozen=True)
class Doubt:
    """A sign can only make a rival count for more: it is common here, whatever its rule says."""

    rival: Rival
    within: tuple[Limit, ...] | None = None
    """The sizes at which it cannot matter, where they are known better than the rival says."""
    is_as_likely: bool = False
    """Whether it holds even against `--assume likeliest`."""
