"""What the solver is given, and what one solve carries from trial to trial."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.passes.sizes.engine.equations import Equations
from onnx_mend.passes.sizes.origins.groupings import Grouping


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A model whose input dims are all named, and what is known of their history."""

    model: ir.Model
    rules: ShapeRules | None
    live: frozenset[ir.Node]
    """The nodes that some output depends on."""
    sample: Mapping[str, int]
    """Only the dims in here can have been baked."""
    frozen: frozenset[str]
    """Dims that were static at export. For the others, a literal stays unless it conflicts."""
    fixed: Mapping[str, int]
    """Dims that a weight fixes."""
    overrides: Mapping[ir.Node, Mapping[int, Dim]]
    has_zero_sizes: bool


@dataclass
class Progress:
    """The state of one solve under one set of picks."""

    equations: Equations
    picks: Mapping[Hashable, int]
    """The option taken at a choice, by its node or its signature, where that is not the first."""
    choices: dict[ir.Node, dict[Hashable, int]] = field(default_factory=dict)
    """Each node's choices, by signature, with the number of options."""
    groupings: dict[Hashable, list[Grouping]] = field(default_factory=dict)
    """Kept because every layer has the same Reshapes."""
    cache_lengths: list[Dim] = field(default_factory=list)
    shifted: set[Dim] = field(default_factory=set)
    """Dims that a Reshape swaps with others, as the shift of relative attention does."""
    relations: dict[Dim, tuple[Dim, ir.Node]] = field(default_factory=dict)
    """Input dims that the graph ties to others."""
