"""The pass `inline-ifs`."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute
from onnx_mend.passes.cleanup.base import CleanupRewriter, NodePass


class InlineIfs(NodePass):
    """Replaces an If whose condition is known by the branch that it takes."""

    name = "inline-ifs"
    op_types = frozenset({"If"})

    def rewrite(self, node: ir.Node, source: ir.Value, rewriter: CleanupRewriter) -> None:
        condition = rewriter.content(source)
        if condition not in ((0,), (1,)):
            return
        branch = attribute(node, "then_branch" if condition == (1,) else "else_branch")
        if not isinstance(branch, ir.Graph) or len(branch.outputs) != len(node.outputs):
            return
        results = list(branch.outputs)
        branch.outputs.clear()
        _move_behind(node, branch, rewriter)
        for old, new in zip(node.outputs, results):
            rewriter.replace(old, new)
        rewriter.remove(node)
        rewriter.release(results)
        rewriter.forget_facts()


def _move_behind(node: ir.Node, branch: ir.Graph, rewriter: CleanupRewriter) -> None:
    """Moves a branch's content out, under new names: a sibling scope may use the old ones."""
    rename, graph = rewriter.unique_name, node.graph
    assert graph is not None
    for name, value in list(branch.initializers.items()):
        new_name = rename(name)
        del branch.initializers[name]
        value.name = new_name
        graph.initializers.add(value)
    moved = list(branch)
    for inner in moved:
        inner.name = rename(inner.name or inner.op_type)
        for value in inner.outputs:
            value.name = value.name and rename(value.name)
    branch.remove(moved)
    # Behind the If, so that this pass goes on to the Ifs among them.
    graph.insert_after(node, moved)
