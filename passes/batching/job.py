"""The state of one batching of one model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.emitter import Emitter
from onnx_mend.passes.batching.operand import Layout, Operand
from onnx_mend.passes.batching.row_loop import RowLoop
from onnx_mend.passes.rules.rule import Rule


@dataclass
class Job:
    """What the walks of the main graph and of its bodies share."""

    emit: Emitter
    analysis: ShapeAnalysis
    live: set[ir.Node]
    common_symbols: set[str]
    """The dims that are known to be the same for all rows."""
    loops: list[RowLoop] = field(default_factory=list)
    """Also those of attempts that were given up."""
    results: dict[ir.Node, Sequence[Operand]] = field(default_factory=dict)
    """For each node that has run outside a Loop over the rows."""
    mixing: dict[ir.Node, Rule] = field(default_factory=dict)
    """The nodes that work across the batch's axis, each with the rule that keeps the rows apart."""
    # A body is walked again whenever one around it is. Starting from what the last walk found
    # keeps the work from doubling with each level.
    carried: dict[ir.Graph, list[Layout | None]] = field(default_factory=dict)
    forced: dict[ir.Graph, dict[ir.Node, str]] = field(default_factory=dict)
