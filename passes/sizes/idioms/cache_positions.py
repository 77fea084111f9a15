"""Constants that hold the positions of a step's new tokens, as they were after one cache length.

Whatever its shape, such a constant is a row of channels for each new token, and is rebuilt so.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sequences import FIXED_BOUND
from onnx_mend.passes.sizes.analyses.caches import caches
from onnx_mend.passes.sizes.analyses.precision import quantises, uses_of
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators import rotary, steps, waves
from onnx_mend.passes.sizes.generators.arrangement import Cut, Reshape
from onnx_mend.passes.sizes.generators.content import Content, is_close, is_uniform, precision
from onnx_mend.passes.sizes.generators.nodes import Existing, Recomputed
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant, combine
from onnx_mend.passes.sizes.generators.terms import Array, Index, Term, cast
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

_RESHAPING = ("Expand", "Flatten", "Reshape", "Squeeze", "Tile", "Unsqueeze")
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_MOST_RESERVED_ROWS = 2  # at the head of a position table, for padding
_FEWEST_POSITIONS = 16  # a shorter table is one of token types
_MOST_NODES = 24
_MOST_ELEMENTS = 2**24


class CachePositions:
    """Finds the programs of such constants."""

    def __init__(self, walk: Walk) -> None:
        self._fact_of, self._contents = walk.fact, walk.shared(contents_of)
        self._walk = walk
        self._context = context = walk.shared(context_of)
        self._past: Dim = next((cache.past for cache in walk.shared(caches)), 0)
        self._new, self._count = context.new_steps, context.at(context.new_steps)
        self._found: dict[ir.Value, list[Program]] = {}

    def programs(self, value: ir.Value, shape: Sequence[Dim]) -> list[Program]:
        """The value at this shape; nothing if it shows no position."""
        dynamic = [dim for dim in shape if not isinstance(dim, int)]
        if self._past == 0 or dynamic != ([] if isinstance(self._new, int) else [self._new]):
            return []
        at_sample = [*map(self._context.at, shape)]
        if dynamic and math.prod(at_sample[: shape.index(self._new)]) > 1:
            return []
        return [p.then(lambda rows: Reshape(rows, tuple(shape))) for p in self._rows(value, 0)]

    def is_in(self, value: ir.Value) -> bool:
        """Whether the value shows a position."""
        return self._past != 0 and bool(self._rows(value, 0))

    def may_hide_in(self, value: ir.Value, shape: Sequence[Dim]) -> bool:
        """After an empty cache, whatever differs from token to token may be a position."""
        axes = [axis for axis, dim in enumerate(shape) if not isinstance(dim, int)]
        is_empty = self._past != 0 and self._context.at(self._past) == 0
        if not is_empty or any(shape[axis] != self._new for axis in axes):
            return False
        array = self._contents.of(value)
        return array is None or not all(is_uniform(array, axis) for axis in axes)

    def _rows(self, value: ir.Value, depth: int) -> list[Program]:
        if value not in self._found:
            has_rows = depth < _MOST_NODES and self._width(value) > 0
            found = self._from_producer(value, depth + 1) if has_rows else []
            self._found[value] = found or (self._from_content(value) if has_rows else [])
        return self._found[value]

    def _width(self, value: ir.Value) -> int:
        """The number of channels; 0 unless the first long axis is that of the new tokens."""
        shape = self._fact_of(value).static_shape
        if shape is None or not self._count or math.prod(shape) > _MOST_ELEMENTS:
            return 0
        first = next((size for size in shape if size > 1), 1)
        return math.prod(shape) // self._count if self._count in (1, first) else 0

    def _from_producer(self, value: ir.Value, depth: int) -> list[Program]:
        node = value.producer()
        if node is None or not node.inputs or node.inputs[0] is None:
            return []
        if is_standard(node, *_RESHAPING) and self._width(node.inputs[0]) == self._width(value):
            return self._rows(node.inputs[0], depth)
        if is_standard(node, "Gather", "GatherND", "Slice"):
            return self._from_table(value, node, node.inputs[0], depth)
        if not (is_standard(node, *ELEMENTWISE) or quantises(node)):
            return []
        sources = [source for source in node.inputs if source is not None]
        found = [self._rows(source, depth) for source in sources]
        if not any(found) or not all(
            it or self._is_per_channel(s) for it, s in zip(found, sources)
        ):
            return []
        operands = [
            it or [Program(self._as_is(s), Kind.UNCHANGED)] for it, s in zip(found, sources)
        ]
        dtype = self._as_is(value).dtype
        return combine(operands, lambda terms: Recomputed(value, dtype, tuple(terms)))

    def _is_per_channel(self, value: ir.Value) -> bool:
        return math.prod((self._fact_of(value).static_shape or ())[:-1]) == 1

    def _as_is(self, value: ir.Value) -> Existing:
        return Existing(value, self._fact_of(value).dtype or ir.DataType.FLOAT)

    def _from_table(
        self, value: ir.Value, node: ir.Node, table: ir.Value, depth: int
    ) -> list[Program]:
        """The rows that a Gather or a Slice took of a table that is still in the file."""
        shape, width = self._fact_of(table).static_shape or (), self._width(value)
        length = next((size for size in shape if size > 1), 0)
        if math.prod(shape) != length * width or node.inputs[1] is None:
            return []
        starts = self._contents.of(node.inputs[1])
        if starts is None or not starts.size:
            return []
        first = int(starts.max() if node.op_type == "Slice" else starts.min())
        is_counted = node.op_type == "Slice" or bool(self._rows(node.inputs[1], depth))
        if is_counted and self._is_after_cache(first):
            reading = Variant.AFTER_CACHE
        elif length >= _FEWEST_POSITIONS and self._is_early(first):
            reading = Variant.EARLY_POSITION
        else:
            return []
        start = self._past + first - self._context.at(self._past)
        whole = Reshape(self._as_is(table), (length, width))
        rows = Cut(whole, (self._new, width), ((0, start),))
        reach = (Limit(start + self._new, "<=", length),)
        return [Program(rows, Kind.LINEAR, reading, reach=reach)]

    def _is_after_cache(self, first: int) -> bool:
        past = self._context.at(self._past)
        is_telling = self._count > 1 or past >= SMALLEST_TELLING_SIZE
        return is_telling and 0 <= first - past <= _MOST_RESERVED_ROWS

    def _is_early(self, first: int) -> bool:
        past = self._context.at(self._past)
        is_short = self._count == 1 and 0 < past < SMALLEST_TELLING_SIZE
        return is_short and 0 <= first - past <= _MOST_RESERVED_ROWS

    def _from_content(self, value: ir.Value) -> list[Program]:
        array = self._contents.of(value)
        if array is None or array.dtype.kind in "bOSUc":
            return []
        rows = array.reshape(self._count, -1)
        context = replace(self._context, rounding=self._contents.rounding(value))
        content = Content(rows, (self._new, rows.shape[1]), context)
        found = self._linear(value, content) or self._walk.measured(
            (value, self._past, self._new), rows.size, lambda: self._waves(content)
        )
        return [program.then(lambda term: cast(term, content.dtype)) for program in found]

    def _positions(self, first: int) -> Term:
        return Index(self._new, 1) + (self._past + first - self._context.at(self._past))

    def _linear(self, value: ir.Value, content: Content) -> list[Program]:
        """The positions themselves, or their angles: each times a frequency for each channel."""
        rows, readers = content.values, [user for user, _ in uses_of(value)]
        counted = np.arange(self._count)[:, None]
        first = int(np.nan_to_num(rows[0, 0]).clip(-(2**40), 2**40))
        if rows.shape[1] == 1 and (rows == first + counted).all():
            program = _after_cache(self._positions(first))
            bounds_keys = first != 0 and any(self._compares_keys(it, value) for it in readers)
            if self._is_after_cache(first) or (
                bounds_keys and first == self._context.at(self._past)
            ):
                return [program]
            # A window's far end lies anywhere before the step, and so may a fixed number of keys.
            doubts = (Doubt(FIXED_BOUND),) if self._count == 1 and first > 0 else ()
            return [replace(program, doubts=doubts)] if bounds_keys else []
        return self._angles(content) if any(is_standard(it, "Cos", "Sin") for it in readers) else []

    def _angles(self, content: Content) -> list[Program]:
        """One row fits any first position. The fastest rate tells which, if it is 1 or `1/k`."""
        past, counted = self._context.at(self._past), np.arange(self._count)[:, None]
        fitting: dict[int, Array] = {}
        for first in range(past, past + _MOST_RESERVED_ROWS + 1):
            rates = content.values[-1] / max(first + self._count - 1, 1)
            angles = (first + counted) * rates
            if rates.any() and is_close(content.array, angles, error=content.context.rounding):
                fitting[first] = rates
        periods = {first: 1 / abs(rates).max() for first, rates in fitting.items()}
        error = 4 * precision(content.array)
        whole = (first for first, it in periods.items() if np.isclose(it, round(it), error, 0))
        return [_after_cache(self._positions(it) * fitting[it]) for it in [*whole, *fitting][:1]]

    def _compares_keys(self, node: ir.Node, value: ir.Value) -> bool:
        """Whether it compares with the keys' positions, and not with distances or anything else."""
        total = self._context.at(self._past) + self._count
        operands = filter(None, node.inputs if is_standard(node, *_COMPARISONS) else ())
        # The walk has not got to what is computed from the value, and must not be sent ahead.
        contents = (self._contents.of(it) for it in operands if not _follows(it, value))
        return any(
            it is not None and it.size >= total and np.array_equal(it.flat[:total], range(total))
            for it in contents
        )

    def _waves(self, content: Content) -> list[Program]:
        past, noise = self._context.at(self._past), waves.noise_of(content)
        spectrum = rotary.spectrum_of(content.values, past, noise) if content.is_real else None
        if spectrum is None:
            return []
        angles = self._positions(int(spectrum.offset)) * (spectrum.top * spectrum.ratios)
        amplitudes = np.full(spectrum.ratios.shape, spectrum.amplitude)
        table = waves.wave(angles, spectrum.quarters, amplitudes)
        total = self._past + self._new
        drift = () if spectrum.is_exact else waves.drift_limits(content, total)
        continued = [Program(table, Kind.CONTINUED, Variant.AFTER_CACHE, False, drift)]
        return [*steps.within_the_sample(continued, [total], self._context), *continued]


def _follows(later: ir.Value, value: ir.Value) -> bool:
    node = later.producer()
    return node is not None and value in upstream_values(node)


def _after_cache(term: Term) -> Program:
    return Program(term, Kind.LINEAR, Variant.AFTER_CACHE)
