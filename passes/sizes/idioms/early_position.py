"""One row of a table after a cache of a few steps: a position, or a fixed row by chance.

Attention needs positions, so the row is one if nothing else in the model gives them.
"""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.rules.sequences import EARLY_POSITION, FIXED_ROW
from onnx_mend.passes.sizes.analyses.precision import source_of
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.idiom import Idiom

_PLACING = ("Cos", "GroupQueryAttention", "RotaryEmbedding", "Sin")
_TABLES_OF_A_STEP = 2  # of the tokens, and of their positions


class EarlyPosition(Idiom):
    """Weighs that row against the model's other sources of positions."""

    def close(self, walk: Walk) -> None:
        """Rules the fixed row out where there are none."""
        choices = [it.choice for it in walk.plan.decisions if it.choice is not None]
        early = [it for it in choices if it.chosen.rule is EARLY_POSITION]
        if early and not _has_other_positions(walk):
            walk.plan.refuted.update((choice, FIXED_ROW) for choice in early)


def _has_other_positions(walk: Walk) -> bool:
    nodes = walk.problem.live
    gathered = (node.inputs[0] for node in nodes if is_standard(node, "Gather"))
    tables = {source_of(it) for it in gathered if it and _is_table(walk, it)}
    if len(tables) > _TABLES_OF_A_STEP or any(node.op_type in _PLACING for node in nodes):
        return True
    for decision in walk.plan.decisions:
        chosen, value = decision.choice and decision.choice.chosen, decision.slot.subject
        if chosen and chosen.rule is not EARLY_POSITION and isinstance(value, ir.Value):
            varies = isinstance(chosen.value, Program) and chosen.value.kind >= Kind.LINEAR
            if varies and _is_table(walk, value) and not _is_mask(walk, value):
                return True
    return False


def _is_table(walk: Walk, value: ir.Value) -> bool:
    fact = walk.fact(value)
    is_weight = fact.dtype not in (ir.DataType.BOOL, ir.DataType.INT32, ir.DataType.INT64)
    return walk.is_constant(value) and is_weight and bool(fact.shape)


def _is_mask(walk: Walk, value: ir.Value) -> bool:
    array = walk.shared(contents_of).of(value)
    return array is not None and not array.any()
