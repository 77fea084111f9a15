"""The pass `remove-dead-code`."""

from __future__ import annotations

from onnx_mend.ir_utils.graph.nodes import is_dead, is_used, standard_graphs
from onnx_mend.passes.cleanup.base import CleanupPass, CleanupRewriter


class RemoveDeadCode(CleanupPass):
    """Removes standard nodes and initializers that no output depends on."""

    name = "remove-dead-code"

    def clean(self, rewriter: CleanupRewriter) -> None:
        for graph in standard_graphs(rewriter.graph):
            for node in graph:
                if is_dead(node):
                    rewriter.remove(node)
            unused = [
                value
                for value in graph.initializers.values()
                if not is_used(value) and not value.is_graph_input()
            ]
            rewriter.changes += len(unused)
            rewriter.release(unused)
