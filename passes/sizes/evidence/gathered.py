"""All that a request tells the solver, in one object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.inputs.outputs import wanted_output_dims
from onnx_mend.passes.request import Assumption, SizeRequest
from onnx_mend.passes.sizes.evidence.examples import Observation, observe
from onnx_mend.passes.sizes.evidence.user import sizes_set_by_hand


@dataclass(frozen=True)
class Evidence:
    """The engine applies it, so a new source needs no change to any site."""

    request: SizeRequest
    sizes: Mapping[ir.Node, Mapping[int, Dim]]
    """The sizes that the user set, by node and by the axis of its output."""
    output_dims: Mapping[tuple[ir.Value, int], Dim]
    """The sizes that the user wants of the outputs' axes."""
    observations: Sequence[Observation]
    """Shapes that the true model has away from the sample."""

    @classmethod
    def gather(cls, model: ir.Model, request: SizeRequest) -> Evidence:
        """All that a request tells of this model."""
        return cls(
            request,
            sizes_set_by_hand(model, request),
            wanted_output_dims(model.graph, request),
            [observe(model, example) for example in request.examples],
        )

    def assuming(self, assumptions: Sequence[Assumption]) -> Evidence:
        """The same, with more that the user vouches for."""
        more = (*self.request.assumptions, *assumptions)
        return replace(self, request=replace(self.request, assumptions=more))
