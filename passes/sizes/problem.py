"""What the solver is given."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.registry import ShapeRules
from onnx_mend.passes.sizes.evidence.dim_roles import DimRoles
from onnx_mend.passes.sizes.evidence.gathered import Evidence


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A model whose input dims are all named, and what is known of its export."""

    model: ir.Model
    rules: ShapeRules | None
    live: Collection[ir.Node]
    """In order, the nodes that some output depends on, less the inner ones of a composite."""
    composites: Mapping[ir.Node, Callable[[Any], Sequence[Fact]]]
    """By its last node, the site of several nodes that spell out one operator. It takes a walk."""
    sample: Mapping[str, int]
    """Only the dims in here can have been baked."""
    frozen: frozenset[str]
    """Dims that were static at export. For the others, a literal stays unless it conflicts."""
    fixed: Mapping[str, int]
    """Dims that have one size only."""
    has_zero_sizes: bool
    evidence: Evidence
    as_written: ShapeAnalysis
    """The plain analysis, for a look at nodes that a walk has not reached. Its literals stand."""
    roles: DimRoles
    memo: dict[Hashable, Any] = field(default_factory=dict)
    """What was measured of the constants' contents, which no walk changes."""

    def keeping(self, names: Collection[str]) -> Problem:
        """The problem with these dims left at their export size."""
        return replace(
            self,
            sample={name: size for name, size in self.sample.items() if name not in names},
            frozen=self.frozen.difference(names),
            fixed={**self.fixed, **{name: self.sample[name] for name in names}},
        )
