"""A test of distance that every pair of steps passed: a sliding window longer than the sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.sizes.analyses.precision import producer_of, uses_of
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.arrangement import Expand
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.generators.terms import Constant
from onnx_mend.passes.sizes.idiom import Idiom


def _unseen_window(walk: Walk, value: ir.Value, shape: Sequence[Dim]) -> list[Program]:
    """A mask that changes nothing of the constant one that it is joined to, for as far as seen."""
    source = producer_of(value)
    is_folded = source is None or is_standard(source, "Constant")
    if walk.fact(value).dtype != ir.DataType.BOOL or not is_folded or not _is_pairs(walk, shape):
        return []
    array, keys = walk.shared(contents_of).of(value), shape[-1]
    if array is None or array.all() != array.any():
        return []
    joins = [
        user for user, _ in uses_of(value) if is_standard(user, "And" if array.all() else "Or")
    ]
    if not any(walk.is_constant(join.outputs[0]) for join in joins):
        return []
    # An example shows that the window is at least as long as it is, and no more.
    seen = (observation.at(keys) or 0 for observation in walk.problem.evidence.observations)
    limit = Limit(keys, "<=", max([walk.sample.at(keys), *seen]))
    table = Program(Expand(Constant(array.flat[0]), tuple(shape)), Kind.TABLE, limits=(limit,))
    return [table, replace(table, kind=Kind.CONTINUED, is_evident=False, limits=())]


def _is_pairs(walk: Walk, shape: Sequence[Dim]) -> bool:
    context = walk.shared(context_of)
    if len(shape) < 2 or isinstance(shape[-1], int):
        return False
    is_step = bool(context.cache_lengths) and walk.sample.at(shape[-2] - context.new_steps) == 0
    return is_step or shape[-2] == shape[-1]


class UnseenWindow(Idiom):
    """The mask of a window that the sample never left."""

    programs = staticmethod(_unseen_window)
