"""What the user asks of a model's sizes."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.passes.rules.caution import LIKELIEST, Weight, least_weight

BY_ASSUME = "--assume"


@dataclass(frozen=True)
class Assumption:
    """A rule that the user vouches for, at one node or at all."""

    rule: str
    node: str | None = None

    def covers(self, rule: str, node: str | None) -> bool:
        """Whether it vouches for the rule with this id at this node."""
        return self.rule == rule and self.node in (None, node)


def sample_flags(names: Collection[str]) -> str:
    """The flags that tell these dims' sizes at export, for the user to fill in."""
    return " ".join(f"--sample {shlex.quote(f'{name}=SIZE')}" for name in sorted(names))


def assume_flag(rule: str, node: str | None = None) -> str:
    """The flag for an assumption, ready to be pasted into a shell."""
    return f"{BY_ASSUME} {shlex.quote(f'{rule}:{node}' if node else rule)}"


def set_flag(node: str | None, axes: Iterable[int | str]) -> str:
    """The form of the flag that sets these axes of a node."""
    return "--set " + shlex.quote(f"{node}:{','.join(f'{axis}=EXPRESSION' for axis in axes)}")


@dataclass(frozen=True, eq=False)
class Example:
    """One run of the true model: its inputs, and some or all of its outputs, by name."""

    name: str
    """The file's name, or `example 2`."""
    inputs: Mapping[str, npt.NDArray[Any]]
    outputs: Mapping[str, npt.NDArray[Any]]
    export: ir.Model | None = None
    """The second export that gave the outputs, if one did."""


@dataclass(frozen=True, kw_only=True)
class SizeRequest:
    """The repair passes check all of it against the model, and raise UsageError."""

    input_shapes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """A whole shape for an input: a name makes the axis dynamic, and a number fixes it.

    Passes get it from `plain_request`, with exact names. A dim may be a relation, `past + seq`.
    """
    output_shapes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Shapes that outputs must have, in terms of the input dims. None leaves an axis open."""
    input_values: Mapping[str, npt.ArrayLike] = field(default_factory=dict)
    """Inputs that are constants by the time that the passes run."""
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] = field(default_factory=dict)
    """Axes to make dynamic, as `torch.onnx.export` takes them. Outputs may be named too."""
    dynamic_batch: bool = False
    """Whether to find each input's batch axis, and make it dynamic."""
    decoder: bool = False
    """Whether to find a decoder's tokens, masks and caches, and make their lengths dynamic."""
    sample: Mapping[str, int] = field(default_factory=dict)
    """Export-time sizes that the file no longer tells, by dim name."""
    overrides: Mapping[str, Mapping[int, int | str]] = field(default_factory=dict)
    """Sizes settled by hand: node name -> axis -> expression of the input dims."""
    assumptions: Sequence[Assumption] = ()
    earlier_assumptions: Sequence[Assumption] = ()
    """What the model's record says that earlier repairs have assumed."""
    is_strict: bool = False
    """Whether rare rivals count too."""
    explain: Sequence[str] = ()
    """The nodes whose decisions are to be shown with their rivals."""
    examples: Sequence[Example] = ()
    """True runs of the model. Their names, types and ranks are known to fit it."""

    def assumes(self, rule: str, node: str | None) -> bool:
        """Whether the user vouches for the rule with this id at this node."""
        return any(it.covers(rule, node) for it in self.assumptions)

    def was_settled(self, rule: str, node: str | None) -> bool:
        """Whether an earlier repair has assumed this rule at this node."""
        return any(it.covers(rule, node) for it in self.earlier_assumptions)

    def least_weight(self, node: str | None) -> Weight:
        """The lightest rival that a repair at this node must be safe against."""
        return least_weight(self.is_strict, self.assumes(LIKELIEST, node))
