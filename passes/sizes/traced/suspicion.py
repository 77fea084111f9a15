"""A node of a dynamic export that may hold something of the one run that was traced."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules.rule import Rule

AS_STATIC = (
    "to restore it, give the export's size to --input-shape and --sample, and repair that result"
)


@dataclass(frozen=True)
class Suspicion:
    """The node stays as it is under `rule`, whose rival is that the tracer baked something in."""

    node: ir.Node
    code: str
    rule: Rule
    message: str
    sizes: Sequence[Dim] = ()
    """The dims that the rival would follow."""
    within: Limit | None = None
    """Where the rival cannot matter. Without it, the model is refused."""
    is_solved_with_a_sample: bool = False
    """Whether the solver weighs the node once it has a sample, and not only in a static export."""
