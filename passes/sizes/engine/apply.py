"""Makes a solution's edits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.ir_utils.rewriting.limit_guard import guard_limits
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.engine.limits import merge_limits
from onnx_mend.passes.sizes.engine.plan import Edit
from onnx_mend.passes.sizes.engine.walk import Walk


def can_apply(walk: Walk) -> bool:
    """Whether the planned edits can be made, even if conflicts remain."""
    is_too_old = any(conflict.code == "opset-too-old" for conflict in walk.plan.conflicts)
    return not is_too_old and not walk.equations.has_open_holes


def apply_edits(walk: Walk, only: Collection[ir.Node] | None = None) -> bool:
    """Makes the edits in graph order, and says whether there were any."""
    edits: dict[ir.Node, list[Edit]] = defaultdict(list)
    for edit in walk.plan.edits:
        if only is None or edit.node in only:
            edits[edit.node].append(edit)
    changed = {it.slot.node for it in walk.plan.decisions if it.is_change}
    for node in edits.keys() - changed:
        raise RuntimeError(f"{node.name} would be edited with no decision on record")
    graph, rewriter = walk.model.graph, Rewriter(walk.model, walk)
    for node in [node for node in all_nodes(graph) if node in edits]:
        rewriter.release(node.inputs)
        for edit in edits[node]:
            rewriter.before(node)
            edit.apply(rewriter)
    is_guarded = walk.plan.needs_guard and only is None
    if is_guarded:
        guard_limits(rewriter, merge_limits(walk.plan.limits, walk.problem.sample))
    rewriter.finish()
    if not all(map(walk.is_resolved, walk.sources)):
        graph.sort()  # a dim with no formula is read where it arises, which may be further down
    return bool(edits) or is_guarded
