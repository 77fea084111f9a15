"""Values whose shape may differ from row to row, so that they cannot leave their Loop."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.batching.call import RULES
from onnx_mend.passes.batching.foreign import is_declared_static
from onnx_mend.passes.batching.keys import key_of
from onnx_mend.passes.batching.operand import NoBatchedForm
from onnx_mend.passes.batching.regions import with_inner_nodes
from onnx_mend.passes.batching.size_operands import SELECTORS


class RaggedOutput(NoBatchedForm):
    """An output of the graph has another shape for each row, so its rows cannot be stacked."""

    def __init__(self, output: ir.Value, cause: ir.Node) -> None:
        super().__init__("the shape of a result differs from row to row")
        self.output, self.cause = output, cause


class RaggedValues:
    """Those of one graph. `common` holds the dims that are known to be the same for all rows."""

    def __init__(self, analysis: ShapeAnalysis, common: set[str]) -> None:
        self._fact, self._common = analysis.fact, common
        self._causes: dict[ir.Value, ir.Node | None] = {}
        """Each with the node that lets data decide its shape, or None if that is only unknown."""

    def __contains__(self, value: ir.Value) -> bool:
        return value in self._causes

    def note_common(self, fact: Fact) -> None:
        """Learns from a value that has the same shape for all rows."""
        self._common |= dims.symbols_of(*fact.shape or ())

    def follow(self, node: ir.Node, sources: Sequence[ir.Value], is_sized_by_row: bool) -> None:
        """Sorts the results of a node that runs in a Loop."""
        cause = self._cause(node, sources, is_sized_by_row)
        is_in_doubt = cause is not None or any(value in self for value in sources)
        is_foreign = node.domain != "" and key_of(node) not in RULES
        for value in node.outputs:
            fact = self._fact(value)
            may_vary = is_in_doubt or (is_foreign and not is_declared_static(value))
            if fact.item is not None:
                self._causes[value] = node
            elif fact.shape is None or (may_vary and dims.symbols_of(*fact.shape) - self._common):
                self._causes[value] = cause
            else:
                self.note_common(fact)

    def check_output(self, output: ir.Value) -> None:
        """Raises RaggedOutput. Whatever passes and is ragged all the same fails at run time."""
        cause = self._causes.get(output)
        # `x[i : i + 4]` only looks ragged. A tracer declares the size of a selection as it saw it.
        if cause is not None and (_selects(cause) or not is_declared_static(output)):
            raise RaggedOutput(output, cause)

    def _cause(self, node: ir.Node, sources: Sequence[ir.Value], is_sized: bool) -> ir.Node | None:
        earlier = (self._causes.get(value) for value in sources if self._fact(value).item is None)
        is_own = is_sized or _selects(node) or is_standard(node, "If", "Loop")
        causes = [*filter(None, earlier), *[node] * is_own]
        return max(causes, key=_selects, default=None)


def _selects(node: ir.Node) -> bool:
    return any(key_of(it) in SELECTORS for it in with_inner_nodes(node))
