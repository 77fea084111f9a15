"""Sizes that no equation shows, because they went into a value and not into a shape."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules.contents import MEAN, NUMBER_BY_CHANCE
from onnx_mend.passes.sizes.constants.from_content import judge_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.sites.upstream import stay
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

_MOST_NUMBERS = 4
_SOFTMAX_DISTANCE = 8


def _arithmetic(walk: Walk, op: Operation) -> None:
    node = op.node
    for index, fact in enumerate(op.inputs):
        numbers = fact.ints or fact.floats or ()
        if not walk.problem.frozen or not 0 < len(numbers) <= _MOST_NUMBERS:
            continue
        if len(numbers) == 1 and _restore_mean(walk, op, index, numbers[0]):
            return
        is_shape_arithmetic = all(other.elements is not None for other in op.inputs)
        for dim in () if is_shape_arithmetic else walk.shared(judge_of).frozen_dims:
            size = walk.sample.at(dim)
            if size >= SMALLEST_TELLING_SIZE and size in numbers:
                slot = Slot(node, "baked-count", f"input {index}", size, depends_on=[dim])
                walk.decide.pick(slot, [Candidate(None, NUMBER_BY_CHANCE)])
                return


def _restore_mean(walk: Walk, op: Operation, index: int, number: float) -> bool:
    node, dtype = op.node, op.inputs[index].dtype
    if dtype is None or (node.op_type, index) not in (("Div", 1), ("Mul", 0), ("Mul", 1)):
        return False
    count = _terms(walk, node.inputs[1 - index], may_be_scores=not _feeds_softmax(node))
    size = walk.sample.at(count)
    expected = size if node.op_type == "Div" else 1 / max(size, 1)
    if not walk.is_frozen(count) or size < 2 or not math.isclose(number, expected, rel_tol=1e-3):
        return False

    def apply(edit: Rewriter) -> None:
        mean = edit.add("Div", node.inputs[1 - index], edit.number(count, dtype))
        edit.replace_node(node, mean)

    slot = Slot(node, "baked-count", "divisor", size)
    if walk.decide.pick_size(slot, [Candidate(count, MEAN), stay(size, Standing.UNSEEN)]) != size:
        walk.plan.edit(node, apply)
    return True


def _terms(walk: Walk, value: ir.Value | None, may_be_scores: bool) -> Dim:
    node = None if value is None else value.producer()
    if node is None or not is_standard(node, "ReduceSum", "MatMul"):
        return 1
    before, after = (walk.fact(v).shape or (1,) for v in (node.inputs[0], node.outputs[0]))
    if node.op_type == "MatMul":
        is_telling = may_be_scores and walk.sample.at(after[-1]) >= SMALLEST_TELLING_SIZE
        return after[-1] if is_telling and isinstance(before[-1], int) else before[-1]
    return dims.divide_exactly(dims.product(before), dims.product(after)) or 1


def _feeds_softmax(node: ir.Node) -> bool:
    """Attention's scale has to do with the head size, which a short sequence may equal."""
    frontier = {node}
    for _ in range(_SOFTMAX_DISTANCE):
        frontier = {user for source in frontier for user in source.successors()}
        if any(is_standard(user, "Softmax") for user in frontier):
            return True
    return False


SITES: dict[str, Site] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Clip"), _arithmetic),
    **dict.fromkeys(("Less", "LessOrEqual", "Greater", "GreaterOrEqual"), _arithmetic),
}
