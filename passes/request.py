"""What the user asks of a model's sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class SizeRequest:
    """The repair passes check all of it against the model, and raise UsageError."""

    input_shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    """A whole shape for an input: a name makes the axis dynamic, and a number fixes it."""
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] = field(default_factory=dict)
    """Axes to make dynamic, as `torch.onnx.export` takes them. Outputs may be named too."""
    sample: Mapping[str, int] = field(default_factory=dict)
    """Export-time sizes that the file no longer tells, by dim name."""
    overrides: Mapping[str, Mapping[int, int | str]] = field(default_factory=dict)
    """Sizes settled by hand: node name -> axis -> expression of the input dims."""
    attempt: int = 0
    """How many repairs verification has rejected so far."""
