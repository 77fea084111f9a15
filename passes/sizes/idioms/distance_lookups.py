"""A table that is read by the distance between two steps, through buckets as T5's or a clip.

The nodes between the distances and the table are run on a long line of distances. If they level
off within the table and reach both of its ends, their numbers belong to it and not to a length.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.sizes.constants.contents import contents_of, context_of, evaluated
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.arrangement import Expand
from onnx_mend.passes.sizes.generators.distances import distance_between
from onnx_mend.passes.sizes.generators.nodes import Recomputed
from onnx_mend.passes.sizes.generators.programs import Kind, Program, Variant
from onnx_mend.passes.sizes.generators.terms import Array, Constant, Term, cast, less, where
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE

_FARTHEST = 4096
_MOST_NODES = 40
_SHORTEST_SIDE = 2  # one distance on a side does not show that all others there are alike


class _Function(NamedTuple):
    """A value as a function of the distance."""

    term: Term
    line: Array
    """Its entries along the line of distances."""
    nodes: frozenset[ir.Node] = frozenset()
    """The nodes of the graph that it keeps."""


class _Tracer:
    """Follows indices back to the distances from which they were computed."""

    def __init__(self, walk: Walk, queries: Dim, keys: Dim) -> None:
        self._contents, self._opset = walk.shared(contents_of), walk.opset
        self._distance = distance_between(queries, keys)
        self._at_sample = self._distance.evaluate(walk.sample.at)
        self._reach = max(_FARTHEST, *self._at_sample.shape)
        self._line = np.arange(-self._reach, self._reach + 1)
        self._found: dict[ir.Value, _Function | None] = {}

    def lookup(self, indices: ir.Value, rows: int) -> _Function | None:
        """The indices, if they serve every distance with just these rows of a table."""
        found, content = self._function(indices), self._contents.of(indices)
        if found is None or content is None:
            return None
        line = found.line
        is_level = line[0] == line[1] and line[-1] == line[-2]
        is_whole = (line.min(), line.max()) == (0, rows - 1)
        is_same = (line[self._at_sample + self._reach] == content).all()
        return found if is_level and is_whole and is_same else None

    def _function(self, value: ir.Value) -> _Function | None:
        if value not in self._found:
            self._found[value] = None
            computed = self._from_producer(value) if len(self._found) <= _MOST_NODES else None
            self._found[value] = computed or self._from_content(value)
        return self._found[value]

    def _from_producer(self, value: ir.Value) -> _Function | None:
        node = value.producer()
        if node is None or not node.inputs or None in node.inputs:
            return None
        sources = [source for source in node.inputs if source is not None]
        if is_standard(node, "Expand", "Reshape", "Squeeze", "Unsqueeze"):
            return self._function(sources[0])
        if not is_standard(node, *ELEMENTWISE):
            return None
        operands = [found for source in sources if (found := self._function(source))]
        # Clip takes its bounds as single numbers.
        lines = [it.line[0, ...] if isinstance(it.term, Constant) else it.line for it in operands]
        made = evaluated(node, lines, self._opset) if len(operands) == len(sources) else None
        if not made or not made[0].ndim:
            return None
        dtype = ir.DataType.from_numpy(made[0].dtype)
        term = Recomputed(value, dtype, tuple(it.term for it in operands))
        return _Function(term, made[0], frozenset([node]).union(*(it.nodes for it in operands)))

    def _from_content(self, value: ir.Value) -> _Function | None:
        """A number, the distances in either direction, or a number for each side of the query."""
        array, seen, line = self._contents.of(value), self._at_sample, self._line
        if array is None or not array.size or array.dtype.kind not in "biuf":
            return None
        if (array == array.flat[0]).all():
            return _Function(Constant(array.flat[0]), np.full(line.shape, array.flat[0]))
        if array.shape[-2:] != seen.shape:
            return None
        dtype = ir.DataType.from_numpy(array.dtype)
        for sign in (1, -1):
            if (array == sign * seen).all():
                term = cast(self._distance * sign, dtype)
                return _Function(term, (sign * line).astype(array.dtype))
        if seen.max() < _SHORTEST_SIDE:
            return None
        pairs = array.reshape(-1, *seen.shape)[0]
        sides = np.array([pairs[-1, 0], pairs[-1, -1], pairs[0, -1]])
        if (array != sides[np.sign(seen) + 1]).any():
            return None
        behind, own, ahead = sides.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        onwards = where(less(0, self._distance), ahead, own)
        term = cast(where(less(self._distance, 0), behind, onwards), dtype)
        return _Function(term, sides[np.sign(line) + 1])


def _kept_nodes(_: Walk) -> set[ir.Node]:
    return set()


def _table_rows(walk: Walk, indices: ir.Value) -> int | None:
    for node, index in indices.uses():
        if index == 1 and is_standard(node, "Gather"):
            table = walk.problem.as_written.fact(node.inputs[0]).static_shape
            return table[node.attributes.get_int("axis", 0) % len(table)] if table else None
    return None


def _is_queries_and_keys(walk: Walk, shape: Sequence[Dim]) -> bool:
    context = walk.shared(context_of)
    if len(shape) < 2 or isinstance(shape[-1], int) or not context.is_sequence(shape[-1]):
        return False
    return shape[-2] == shape[-1] or context.is_step(*shape[-2:])


class DistanceLookups(Idiom):
    """Indices whose nodes are still there, and need only their distances back."""

    def programs(self, walk: Walk, value: ir.Value, shape: Sequence[Dim]) -> list[Program]:
        """The same nodes on the distances between any queries and keys."""
        rows = _table_rows(walk, value)
        if rows is None or not _is_queries_and_keys(walk, shape):
            return []
        found = walk.measured(
            (DistanceLookups, value, *shape),
            _FARTHEST,
            lambda: _Tracer(walk, *shape[-2:]).lookup(value, rows),
        )
        if found is None:
            return []
        walk.shared(_kept_nodes).update(found.nodes)
        indices = Expand(found.term, tuple(shape))
        return [Program(indices, Kind.LINEAR, Variant.DISTANCE_LOOKUP, is_by_distance=True)]

    def explains_numbers(self, walk: Walk, node: ir.Node) -> bool:
        """The numbers of such nodes are the table's settings."""
        return node in walk.shared(_kept_nodes)
