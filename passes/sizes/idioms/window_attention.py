"""Attention over a map that was a single window, where a simplifier has dropped the cut.

All but the two products treats each token alike, so only their operands are cut into windows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.analyses.precision import uses_of
from onnx_mend.passes.sizes.analyses.windows import Windows
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing, text_of
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.origins import layout

MAX_NODES_BETWEEN = 12
"""Between the scores and the product with the values."""

_ON_SCORES = ("Add", "Div", "Mul", "Softmax", "Sub", "Where")


@dataclass(frozen=True)
class _Partition:
    """The tokens of a map with these sides, in windows or in a grid."""

    sides: tuple[Dim, ...]
    window: tuple[int, ...]
    is_grid: bool

    @property
    def counts(self) -> list[Dim]:
        return [side // size for side, size in zip(self.sides, self.window)]

    def shape(self, shape: Sequence[Dim], axis: int) -> tuple[Dim, ...]:
        """The shape with the windows in the place of the leading 1."""
        inner = (math.prod(self.window) if a == axis else dim for a, dim in enumerate(shape))
        return (dims.product(self.counts), *list(inner)[1:])

    def cut(self, edit: Rewriter, value: ir.Value, shape: Sequence[Dim], axis: int) -> ir.Value:
        apart, order = self._apart(shape, axis)
        moved = edit.add("Transpose", edit.builder.reshape(value, apart), perm=order)
        return edit.builder.reshape(moved, self.shape(shape, axis))

    def join(self, edit: Rewriter, value: ir.Value, shape: Sequence[Dim], axis: int) -> ir.Value:
        apart, order = self._apart(shape, axis)
        moved = edit.builder.reshape(value, [apart[index] for index in order])
        back = [order.index(index) for index in range(len(order))]
        return edit.builder.reshape(edit.add("Transpose", moved, perm=back), shape)

    def _apart(self, shape: Sequence[Dim], axis: int) -> tuple[list[Dim], list[int]]:
        """The dims with each side in two pieces, and the order that takes the counts first."""
        pairs = zip(self.window, self.counts) if self.is_grid else zip(self.counts, self.window)
        apart = [*shape[1:axis], *(piece for pair in pairs for piece in pair), *shape[axis + 1 :]]
        counts = [axis - 1 + 2 * index + self.is_grid for index in range(len(self.sides))]
        return apart, [*counts, *(index for index in range(len(apart)) if index not in counts)]


def _partitions(_: Walk) -> dict[ir.Node, _Partition]:
    """For the product of weights and values, how the scores were cut."""
    return {}


def _matmul(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    partition = walk.shared(_partitions).pop(op.node, None)
    return _scores(walk, op) if partition is None else _weighted_values(walk, op, partition)


def _scores(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, queries, keys = op.node, op.shape(0), op.shape(1)
    if len(queries) < 3 or len(keys) != len(queries) or (queries[0], keys[0]) != (1, 1):
        return None
    span = walk.equations.origins.recall(queries[-2])
    sides = layout.factors_of(span)
    is_map = len(sides) > 1 and all(walk.is_frozen(it) and walk.is_resolved(it) for it in sides)
    second = _second_product(node) if is_map and keys[-1] == span else None
    if second is None:
        return None
    window = tuple(map(walk.sample.at, sides))
    candidates = _candidates(
        walk, span, [_Partition(sides, window, grid) for grid in (False, True)]
    )
    partition = walk.decide.pick(Slot(node, "baked-attention", "span", span), candidates)
    if partition is None:
        return None
    for side, size in zip(sides, window):
        walk.note_condition(side % size, 0, node)
    walk.shared(_partitions)[second] = partition
    walk.plan.edit(node, functools.partial(_cut_operands, node, partition, queries, keys))
    cut = partition.shape(queries, len(queries) - 2)
    return [Fact(op.inputs[0].dtype, (*cut[:-1], cut[-2]))]


def _candidates(
    walk: Walk, span: Dim, partitions: Sequence[_Partition]
) -> list[Candidate[_Partition | None]]:
    """The windows are never taken unasked: the source may also shift, pad or convolve them."""
    size, window = walk.sample.at(span), text_of(partitions[0].window)
    is_signed = walk.shared(Windows).has_lost_cut(partitions[0].window)
    rule = rules.WHOLE_MAP_ATTENTION if is_signed else rules.GLOBAL_ATTENTION
    found: list[Candidate[_Partition | None]] = [Candidate(None, rule, sizes=(span, 1))]
    for partition in partitions:
        rule, kind = (
            (rules.ONE_GRID, "a grid") if partition.is_grid else (rules.ONE_WINDOW, "windows")
        )
        # How many tokens attend to each other, and how far apart they lie.
        sizes = (size, span // size if partition.is_grid else 1)
        found.append(Candidate(partition, rule, Standing.UNSEEN, 0, f"{kind} of {window}", sizes))
    return found


def _second_product(scores: ir.Node) -> ir.Node | None:
    """The MatMul that weighs the values, if the scores reach it through a Softmax."""
    node, is_normalised = scores, False
    for _ in range(MAX_NODES_BETWEEN):
        uses = [use for use in uses_of(node.outputs[0]) if not is_standard(use[0], "IsNaN")]
        if len(uses) != 1 or node.outputs[0].is_graph_output():
            return None
        node, index = uses[0]
        if not is_standard(node, *_ON_SCORES):
            return node if is_normalised and is_standard(node, "MatMul") and index == 0 else None
        is_normalised |= node.op_type == "Softmax"
    return None


def _weighted_values(walk: Walk, op: Operation, partition: _Partition) -> Sequence[Fact]:
    node, weights, values = op.node, op.shape(0), op.shape(1)
    axis, span = len(values) - 2, layout.merge(partition.sides)
    op.equal(values[axis], span)
    shape = (1, *weights[1:-2], span, values[-1])

    def apply(edit: Rewriter) -> None:
        first, second = node.inputs
        assert second is not None
        cut = partition.cut(edit, second, (*values[:axis], span, values[-1]), axis)
        joined = partition.join(edit, edit.add("MatMul", first, cut), shape, len(shape) - 2)
        edit.replace_node(node, joined)

    if len(values) != len(weights) or values[0] != 1:
        walk.plan.refuse(node, "size-conflict", "its values cannot be cut into windows", span)
    walk.decide.equate(Slot(node, "baked-attention", "values", span), span, "cut as the scores are")
    walk.plan.edit(node, apply)
    return [Fact(op.inputs[0].dtype, shape)]


def _cut_operands(
    node: ir.Node,
    partition: _Partition,
    queries: Sequence[Dim],
    keys: Sequence[Dim],
    edit: Rewriter,
) -> None:
    for index, shape in enumerate((queries, keys)):
        value = node.inputs[index]
        assert value is not None
        edit.set_input(node, index, partition.cut(edit, value, shape, len(shape) - 2 + index))


class WindowAttention(Idiom):
    """Attention over one window, whose cut is gone."""

    sites: ClassVar[Mapping[str, Site]] = {"MatMul": _matmul}
