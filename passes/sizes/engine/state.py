"""What one solve carries from walk to walk."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.engine.decisions import Choice
from onnx_mend.passes.sizes.engine.equations import Equations

Picks: TypeAlias = Mapping[Hashable, int]
"""The option to take where it is not the first, under the keys of `pick_keys` or a rule."""


@dataclass(frozen=True)
class Premise:
    """The key of a pick that is no option's place: a size that an earlier walk found for a dim."""

    name: str


@dataclass
class SolveState:
    """The equations and the choices of one solve under one set of picks."""

    equations: Equations
    picks: Picks
    tries_unseen: bool
    """Whether candidates that need confirmation are options."""
    trial: tuple[Hashable, int] | None = None
    """A rival that is being tried: the signature of its choice, and its place among all there."""
    choices: dict[ir.Node, dict[Hashable, Choice]] = field(default_factory=dict)
    """The choices that have several options, by node and signature."""
    steps: float = 0
    """The work that its walks have done."""
    withheld_unseen: bool = False
    """Whether some candidate was no option, because nothing confirms it."""
    relations: dict[Dim, tuple[Dim, ir.Node]] = field(default_factory=dict)
    """Input dims that the graph ties to others."""
    leads: list[Picks] = field(default_factory=list)
    """Further picks with premises, which the search tries whatever is left of its budget."""


def pick_keys(node: ir.Node, signature: Hashable) -> tuple[Hashable, Hashable]:
    """The key for one node's choice, and for all like it. Both outlive a reloading of the model."""
    return (node.name, signature), (None, signature)
