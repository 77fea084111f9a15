"""The lengths of a Split's parts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.engine.decisions import Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_pytorch
from onnx_mend.passes.sizes.sites.cuts import decide_cut, equal_parts, joint_at, length_between
from onnx_mend.passes.sizes.sites.upstream import stay


def literal_cuts(walk: Walk, op: Operation) -> list[int] | None:
    """Where a Split of a suspect axis cut it at the sample."""
    length, written = op.shape(0)[op.axis(len(op.shape(0)))], op.int_list("split", 1)
    if written is None or not walk.is_suspect(length) or not walk.sample.covers(length):
        return None
    size, count = walk.sample.at(length), len(op.node.outputs)
    sizes = written or [size // count] * count
    if sum(sizes) != size or not (written or walk.is_frozen(length)):
        return None
    return list(itertools.accumulate(sizes[:-1]))


def _split(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, shape, literals = op.node, op.shape(0), literal_cuts(walk, op)
    if literals is None:
        return None
    axis, count = op.axis(len(shape)), len(node.outputs)
    length = shape[axis]
    # dynamo writes `split(8)` of 24 as three parts, just as it writes `chunk(3)`.
    is_written = bool(op.int_list("split", 1)) or is_from_pytorch(walk.model)
    is_joined = all(joint_at(walk, length, cut) is not None for cut in literals)
    if not is_written and not is_joined and not walk.decide.is_set(node):
        return None  # equal parts, which the node works out as it runs
    is_equal = all(cut * count == walk.sample.at(length) * n for n, cut in enumerate(literals, 1))
    cuts: list[Dim] = []
    for part, literal in enumerate(literals, 1):
        # --set gives the length of the first part.
        slot = Slot(node, "baked-split", f"cut {part}", literal, axis if part == 1 else None)
        if is_equal and not is_joined:
            equal = equal_parts(length, count, part)
            cuts.append(walk.decide.pick_size(slot, [*equal, stay(literal, Standing.UNSEEN)]))
        else:
            cuts.append(decide_cut(walk, slot, axis, length))
    if cuts == literals and walk.is_frozen(length) and not (literals and is_joined):
        _doubt_the_count(walk, node, length, literals)
    edges: list[Dim] = [0, *cuts, length]
    lengths = [length_between(walk, length, *pair) for pair in itertools.pairwise(edges)]
    if is_written or len(set(lengths)) > 1:
        walk.decide.equate(Slot(node, "baked-split", "total", walk.sample.at(length)), length)
        walk.plan.edit(node, functools.partial(_rewrite, node, axis, edges), opset=9)
    return [Fact(op.inputs[0].dtype, replaced(shape, axis, part)) for part in lengths]


def _doubt_the_count(walk: Walk, node: ir.Node, length: Dim, cuts: Sequence[int]) -> None:
    """`x.split(16)` leaves the parts 16 and 8 of 24, and has a third part past 32."""
    count, size = len(cuts) + 1, walk.sample.at(length)
    if not cuts:
        doubt = Doubt(rules.LONGER_CHUNKS)
    elif list(cuts) == list(range(cuts[0], size, max(cuts[0], 1))):
        within = (Limit(length, ">=", cuts[-1] + 1), Limit(length, "<=", count * cuts[0]))
        doubt = Doubt(rules.MORE_CHUNKS, within)
    else:
        return
    slot = Slot(node, "baked-split", "number of parts", count, depends_on=[length])
    walk.decide.keep(slot, rules.FIXED_PARTS, doubt)


def _rewrite(node: ir.Node, axis: int, edges: Sequence[Dim], edit: Rewriter) -> None:
    pairs, data = list(itertools.pairwise(edges)), node.inputs[0]
    assert data is not None
    if edit.opset >= 13:
        node.attributes.pop("num_outputs", None)
        edit.set_entries(node, 1, [end - start for start, end in pairs])
    else:
        edit.replace_node(node, *(edit.slice(data, axis, start, end) for start, end in pairs))


SITES: dict[str, Site] = {"Split": _split}
