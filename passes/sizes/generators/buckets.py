"""T5's buckets: one for each short distance, then buckets that widen logarithmically."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.passes.sizes.generators.arrangement import Take
from onnx_mend.passes.sizes.generators.content import Content
from onnx_mend.passes.sizes.generators.distances import (
    distance_between,
    distance_of,
    is_pairs_of_steps,
)
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant
from onnx_mend.passes.sizes.generators.terms import (
    FLOAT,
    INT64,
    Constant,
    Term,
    apply,
    cast,
    less,
    maximum,
    minimum,
    term,
    where,
)

# The settings that are tried, the usual ones first.
_COUNTS = (32, 8, 16, 64, 128, 256, 320)
_FARTHEST = (128, 256, 64, 32, 512, 800, 1024)
_FEWEST_CHANGES = 7


def numbers(content: Content) -> Iterator[Program]:
    """The bucket of each pair of steps."""
    if not is_pairs_of_steps(content) or not content.dtype.is_integer():
        return
    is_two_sided = bool(content.array.take([0], min(content.lengths)).flat[-1])
    for count, farthest, bucket in _formulas(distance_of(content), is_two_sided):
        if content.array.max() < count:
            yield Program(
                bucket, Kind.CONTINUED, f"{count}-buckets-to-{farthest}", is_evident=False
            )


def values(content: Content) -> Iterator[Program]:
    """Learned values that change just where the bucket does. The last one serves all beyond."""
    if not is_pairs_of_steps(content) or not content.is_real:
        return
    (axis, queries), (key_axis, keys) = content.lengths.items()
    behind, ahead = content.array.shape[key_axis] - 1, content.array.shape[axis] - 1
    later = content.array.take(0, axis).take(range(behind + 1 - ahead, behind + 1), key_axis - 1)
    line = np.concatenate([content.array.take(-1, axis), later], key_axis - 1)
    rows = np.moveaxis(line, key_axis - 1, 0).reshape(behind + 1 + ahead, -1)
    changes = (rows[1:] != rows[:-1]).any(axis=1)
    # A few runs of equal values would match some setting by chance.
    if key_axis != axis + 1 or changes[:behind].all() or changes.sum() < _FEWEST_CHANGES:
        return
    distances = term(np.arange(-behind, ahead + 1))
    place = maximum(minimum(distance_between(queries, keys), ahead), -behind) + behind
    whole = Program(Take(Constant(line), axis, place), Kind.LINEAR, Variant.DISTANCE_LOOKUP)
    part = replace(whole, kind=Kind.TABLE, limits=(Limit(keys, "<=", behind + 1),))
    sides = (False, True) if queries == keys else (False,)
    for count, _, bucket in (it for side in sides for it in _formulas(distances, side)):
        met = bucket.evaluate(content.context.at)
        if np.array_equal(np.diff(met) != 0, changes):
            yield whole if met.max() == count - 1 else part
            return


def _formulas(distance: Term, is_two_sided: bool) -> Iterator[tuple[int, int, Term]]:
    """For each number of buckets and each distance at which they end, the bucket."""
    length = apply("Abs", distance) if is_two_sided else maximum(distance * -1, 0)
    for count, farthest in itertools.product(_COUNTS, _FARTHEST):
        side = count // 2 if is_two_sided else count
        exact = side // 2
        if farthest <= exact:
            continue
        spread = apply("Log", cast(maximum(length, 1), FLOAT) / exact) / math.log(farthest / exact)
        wide = minimum(cast(spread * (side - exact), INT64) + exact, side - 1)
        bucket = where(less(length, exact), length, wide)
        yield (
            count,
            farthest,
            bucket + where(less(0, distance), side, 0) if is_two_sided else bucket,
        )
