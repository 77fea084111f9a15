"""Sizes of Resize: literal zeros, which are impossible, and literals that may be baked."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Answer
from onnx_mend.passes.sizes.engine.equations import Guess, Hole
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.sites.upstream import (
    LAST_RESORT,
    STAYS,
    follow_upstream,
    same_origin,
    stay,
    upstream_dims,
)

SIZES = 3
"""The index of Resize's `sizes` input."""

NOT_RESIZED = "a Resize leaves batch and channels as they are"
LARGEST_SIBLING = "maps that are resized to one size and joined take the size of the largest"
WHOLE_FACTOR = "a size that was a whole multiple of the input's stays that multiple"
FITS = "of the sizes that fit, the nearest upstream dim is meant"


def _resize(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, source = op.node, op.shape(0)
    axes = [axis % len(source) for axis in op.attribute("axes", range(len(source)))]
    has_sizes = op.has_input(SIZES) and op.input(SIZES).static_shape != (0,)
    written = op.entries(SIZES) if has_sizes else _sizes_from_scales(trial, op, axes)
    if written is None or len(written) != len(axes):
        return None
    if op.attribute("keep_aspect_ratio_policy", "stretch") != "stretch" and 0 not in written:
        return None  # the sizes are a box to fit into, which no exporter computes
    by_axis = dict(zip(axes, written))
    answers = [_answer(trial, node, source, by_axis, axis) for axis in axes]
    entries = [old if new is None else new.dim for old, new in zip(written, answers)]
    changes = [
        (f"sizes[{index}]", old, new)
        for index, (old, new) in enumerate(zip(written, answers))
        if new is not None and (new.dim != old or _is_doubtful(trial, new, source[axes[index]]))
    ]
    if changes:
        code = "resize-zero-size" if 0 in written else "baked-resize"
        is_changed = entries != list(written)
        trial.repair(
            node, code, changes, functools.partial(_rewrite, node, entries) if is_changed else None
        )
    shape = list(source)
    for axis, entry in zip(axes, entries):
        shape[axis] = op.or_fresh(entry)
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _sizes_from_scales(trial: Trial, op: Operation, axes: Sequence[int]) -> Sequence[Dim] | None:
    """Some exporters divide the wanted sizes by the input's. The search may take that view."""
    source, scales = op.shape(0), op.input(2).floats
    if (
        op.version < 11
        or not scales
        or not trial.problem.frozen
        or not trial.sample.covers(*source)
    ):
        return None
    sizes = [trial.sample.at(source[axis]) * scale for axis, scale in zip(axes, scales)]
    if not np.allclose(sizes, np.round(sizes), rtol=1e-6):
        return None
    as_sizes = [source[a] if s == 1 else round(n) for a, s, n in zip(axes, scales, sizes)]
    if op.node in trial.problem.overrides:
        return as_sizes
    return trial.choose(op.node, ("scales", scales), [None, as_sizes])


def _answer(
    trial: Trial, node: ir.Node, source: Sequence[Dim], written: dict[int, Dim | None], axis: int
) -> Answer | None:
    entry, own, sample = written[axis], source[axis], trial.sample
    by_hand = trial.override(node, axis)
    if by_hand is not None or not isinstance(entry, int):
        return by_hand
    is_spatial = axis in _spatial_axes(trial, source, written)
    if entry == 0:
        if own == 0:
            return None
        if not is_spatial:
            return Answer(own, NOT_RESIZED)
        return trial.hole(
            node, SIZES, axis, None, functools.partial(_guess_zero, trial, node, axis)
        )
    if not trial.problem.sample:
        return None
    if sample.at(own) == entry and (not is_spatial or entry == 1):
        return Answer(own, forced_by=node) if trial.is_suspect(own) else None
    if entry == 1:
        return None
    return trial.hole(node, SIZES, axis, entry, functools.partial(_guess, trial, node, axis, entry))


def _spatial_axes(trial: Trial, source: Sequence[Dim], written: dict[int, Dim | None]) -> range:
    """All but batch and channels. The channels are last if only that axis is plainly kept."""
    rank = len(source)
    if rank < 3 or len(written) < rank:
        return range(rank)

    def is_kept(axis: int) -> bool:
        return isinstance(source[axis], int) and written[axis] == source[axis]

    is_channels_last = is_kept(rank - 1) and not is_kept(1) and rank > 3
    return range(1, rank - 1) if is_channels_last else range(2, rank)


def _is_doubtful(trial: Trial, answer: Answer, own: Dim) -> bool:
    return answer.rule == STAYS and trial.is_frozen(own)


def _own_dim(trial: Trial, node: ir.Node, axis: int) -> tuple[Dim, int]:
    shape = trial.fact(node.inputs[0]).shape or ()
    return shape[axis], len(shape)


def _guess(trial: Trial, node: ir.Node, axis: int, literal: int, _: Sequence[Hole]) -> list[Guess]:
    own, rank = _own_dim(trial, node, axis)
    if not trial.problem.frozen or own == literal:
        return stay(literal)

    def is_akin(dim: Dim, other_axis: int, other_rank: int) -> bool:
        if isinstance(own, int) or not trial.is_resolved(own):
            return (other_axis, other_rank) == (axis, rank)
        return same_origin(dim, own)

    guesses = follow_upstream(trial, node, literal, is_akin)
    size = trial.sample.at(own)
    if trial.is_frozen(own) and literal % size == 0:
        guesses.append(Guess(own * (literal // size), WHOLE_FACTOR, LAST_RESORT - 1))
    if not guesses and trial.is_frozen(own) and size % literal == 0:
        return []  # a halved size and a fixed one are equally common
    return [*guesses, *stay(literal)]


def _guess_zero(trial: Trial, node: ir.Node, axis: int, equal: Sequence[Hole]) -> list[Guess]:
    """A Resize's own input size is no evidence. That of a sibling with another size is."""
    siblings = [hole for hole in equal if hole.node.op_type == "Resize"]
    sizes = {_own_dim(trial, hole.node, hole.axis)[0] for hole in siblings}
    largest = max(sizes, key=trial.sample.at)
    is_comparable = all(same_origin(size, largest) for size in sizes) and trial.is_resolved(largest)
    if len(sizes) > 1 and is_comparable and not isinstance(largest, int):
        return [Guess(largest, LARGEST_SIBLING)]
    # An equation such as (u + 1)//2 == n leaves a few sizes, and `admits` sorts out the rest.
    names = {str(hole.symbol) for hole in equal}
    equations = trial.equations
    resolved = ([equations.resolve(e.left), equations.resolve(e.right)] for e in equations.pending)
    sides = [pair for pair in resolved if len(equations.holes_in(*pair)) == 1]
    if not any(names & dims.symbols_of(*pair) for pair in sides):
        return []
    nearby = dict.fromkeys(dim for dim, _, _ in upstream_dims(trial, node))
    return [Guess(dim, FITS, rank) for rank, dim in enumerate(nearby)]


def _rewrite(node: ir.Node, entries: Sequence[Dim | None], emit: Emitter) -> None:
    emit.set_entries(node, SIZES, entries)
    node.replace_input_with(
        2, None if emit.editor.opset >= 13 else emit.editor.constant([], np.float32)
    )


SITES: dict[str, Site] = {"Resize": _resize}
