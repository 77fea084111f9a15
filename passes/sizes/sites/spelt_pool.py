"""The cells of an adaptive pool that dynamo spelt out for one size."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.rules.sizes import LAYER_SETTING
from onnx_mend.passes.sizes.analyses.spelt_pools import SpeltPool
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, text_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.exporters import is_pool_module
from onnx_mend.passes.sizes.sites.pool import pool_to_cells
from onnx_mend.passes.sizes.sites.upstream import (
    derived_from,
    follow_upstream,
    margin,
    same_origin,
    stay,
)
from onnx_mend.passes.sizes.thresholds import MOST_PYRAMID_CELLS


def decide_spelt_pool(walk: Walk, pool: SpeltPool) -> Sequence[Fact]:
    """The output of the pool's last node, which then computes all of it at run time."""
    node, source = pool.last, walk.fact(pool.source)
    if source.shape is None:
        return [Fact(source.dtype)]
    shape, rank = source.shape, len(source.shape)
    cells = {
        axis: _cells(walk, pool, axis, count, shape)
        for axis, count in enumerate(pool.cells, rank - 2)
    }
    if walk.is_suspect(*shape[-2:]):
        slot = Slot(node, "baked-pool", "windows", "as listed", subject=node.inputs[-1])
        walk.decide.equate(slot, 0, f"{text_of([*cells.values()])} cells")
        walk.plan.edit(node, functools.partial(_rewrite, pool, shape, cells), 11)
    return [Fact(source.dtype, (*shape[:-2], *cells.values()))]


def _cells(walk: Walk, pool: SpeltPool, axis: int, count: int, shape: Sequence[Dim]) -> Dim:
    length = shape[axis]
    slot = Slot(pool.last, "baked-pool", f"cells of axis {axis}", count, axis, depends_on=[length])
    if count == 1 or not walk.is_frozen(length):
        return walk.decide.as_set(slot)
    # A layer's `None` keeps the axis, and looks like the number that the axis had.
    if is_pool_module(pool.inner[0]) and count != walk.sample.at(length):
        return walk.decide.pick_size(slot, [Candidate(count, LAYER_SETTING)])
    height, width = map(walk.sample.at, shape[-2:])
    # No one share of two sides gives as many cells, if one side is longer by a whole cell.
    is_typed = pool.cells[0] == pool.cells[1] and abs(height - width) * count > max(height, width)
    is_typed = is_typed and count <= MOST_PYRAMID_CELLS  # more may be a share of one side
    kept = margin(count) if is_typed and count != walk.sample.at(length) else stay(count)

    def candidates(_: object) -> list[Candidate[Dim]]:
        like = follow_upstream(walk, pool.last, count, lambda it, *_: same_origin(it, length))
        return [*like, kept, *derived_from(walk, walk.equations.resolve(length), count)]

    return walk.decide.size(slot, candidates)


def _rewrite(pool: SpeltPool, shape: Sequence[Dim], cells: dict[int, Dim], edit: Rewriter) -> None:
    changed = {axis: count for axis, count in cells.items() if count != shape[axis]}
    edit.replace_node(pool.last, pool_to_cells(edit, "AveragePool", pool.source, shape, changed))
