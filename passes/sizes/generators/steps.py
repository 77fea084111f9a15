"""Masks and biases of a decoder step, which depend on how far back a key lies from its query."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.generators import buckets, distances
from onnx_mend.passes.sizes.generators.arrangement import Cut
from onnx_mend.passes.sizes.generators.content import Content, Context, is_close
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant
from onnx_mend.passes.sizes.generators.terms import Constant

_BY_DISTANCE = (
    distances.band,
    distances.masked_bias,
    distances.by_distance,
    buckets.numbers,
    buckets.values,
)


class _Pairs(Content):
    """Content over queries and keys, where the number of queries may be static."""

    @functools.cached_property
    def lengths(self) -> dict[int, Dim]:
        return {axis: self.shape[axis] for axis in range(len(self.shape))[-2:]}


def for_fixed_steps(content: Content) -> Iterator[Program]:
    """The formulas over queries and keys, for a step of a fixed number of tokens."""
    pairs = _as_pairs(content)
    if pairs is not None and len(content.lengths) == 1:
        found = (program for family in _BY_DISTANCE for program in family(pairs))
        yield from (replace(program, is_by_distance=True) for program in found)


def plain_distances(content: Content) -> Iterator[Program]:
    """How far each key lies from a single query, which as a ramp might start anywhere."""
    if _as_pairs(content) is not None and content.shape[-2] == 1:
        for sign in (1, -1):
            distance = distances.distance_between(*content.shape[-2:]) * sign
            yield Program(distance, Kind.LINEAR, Variant.FIXED_STEP, is_by_distance=True)


def latest(content: Content) -> Iterator[Program]:
    """The last queries and the last keys of a table that is the same along its diagonals."""
    pairs, array, at = _as_pairs(content), content.array, content.context.at
    if pairs is not None and is_close(array[..., 1:, 1:], array[..., :-1, :-1]):
        starts = tuple((axis, at(length) - length) for axis, length in content.lengths.items())
        # It needs a guard: a start of -1 would leave one row, which is broadcast.
        limits = tuple(Limit(length, "<=", at(length)) for length in content.lengths.values())
        rows = Cut(Constant(array), content.shape, starts)
        yield Program(rows, Kind.TABLE, limits=limits, is_by_distance=True)


def within_the_sample(
    programs: Sequence[Program], totals: Sequence[Dim], context: Context
) -> list[Program]:
    """Behind a cache a table lacks its first rows, and a formula is taken for those alone."""
    limits = tuple(Limit(total, "<=", context.at(total)) for total in totals)
    formulas = [program for program in programs if program.kind == Kind.CONTINUED]
    return [
        replace(program, kind=Kind.TABLE, is_evident=True, limits=limits)
        for program in (formulas[:1] if limits else ())
    ]


def _as_pairs(content: Content) -> _Pairs | None:
    context, shape, rank = content.context, content.shape, len(content.shape)
    if rank < 2 or not set(content.lengths) <= {rank - 2, rank - 1}:
        return None
    is_keys = context.is_step(*shape[-2:])
    is_numeric = content.array.dtype == np.bool_ or content.array.dtype.kind not in "OSUc"
    return _Pairs(content.array, shape, context) if is_keys and is_numeric else None
