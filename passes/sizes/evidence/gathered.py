"""All that a request tells the solver, in one object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.request import Assumption, SizeRequest
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes.evidence.examples import Observation, observe
from onnx_mend.passes.sizes.evidence.user import sizes_set_by_hand


@dataclass(frozen=True)
class Evidence:
    """The engine applies it, so a new source needs no change to any site."""

    sizes: Mapping[ir.Node, Mapping[int, Dim]] = field(default_factory=dict)
    """The sizes that the user set, by node and by the axis of its output."""
    assumptions: frozenset[Assumption] = frozenset()
    observations: Sequence[Observation] = ()
    """Shapes that the true model has away from the sample."""

    @classmethod
    def gather(cls, model: ir.Model, request: SizeRequest) -> Evidence:
        """All that a request tells of this model."""
        return cls(
            sizes_set_by_hand(model, request),
            frozenset(request.assumptions),
            [observe(model, example) for example in request.examples],
        )

    def assumes(self, rule: Rule, node: ir.Node) -> bool:
        """Whether the user vouches for the rule at this node."""
        return bool(self.assumptions) and any(
            Assumption(rule.id, name) in self.assumptions for name in (None, node.name)
        )
