"""Looks up the graph for a dim that a literal may have been copied from."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import all_nodes, subgraphs
from onnx_mend.passes.sizes.engine.equations import Guess
from onnx_mend.passes.sizes.engine.walk import Trial

FOLLOWS_UPSTREAM = "a size that nothing fixes follows the nearest upstream dim that matched it"
STAYS = "a size that nothing fixes and no upstream dim matches is meant as it is"

Kinship = Callable[[Dim, int, int], bool]
"""Whether a dim, on some axis of a value of some rank, can be the one that was copied."""

MAX_UPSTREAM_VALUES = 5000
LAST_RESORT = 10**6


def upstream_values(node: ir.Node) -> Iterator[ir.Value]:
    """The values that a node is computed from, nearest first."""
    queue, seen = deque([node]), set()
    while queue:
        reader = queue.popleft()
        inner = (user for graph in subgraphs(reader) for user in all_nodes(graph))
        for value in (value for user in (reader, *inner) for value in user.inputs):
            if value is not None and value not in seen:
                seen.add(value)
                yield value
                queue.extend(filter(None, [value.producer()]))


def upstream_dims(trial: Trial, node: ir.Node) -> Iterator[tuple[Dim, int, int]]:
    """Each upstream dim that is an expression of the input dims, with its axis and rank."""
    nearby = itertools.islice(upstream_values(node), MAX_UPSTREAM_VALUES)
    for value in itertools.chain(nearby, trial.model.graph.inputs):
        shape = trial.fact(value).shape or ()
        for axis, dim in enumerate(shape):
            if not isinstance(dim, int) and trial.is_resolved(dim):
                yield dim, axis, len(shape)


def follow_upstream(
    trial: Trial,
    node: ir.Node,
    literal: int,
    is_akin: Kinship = lambda *_: True,
) -> list[Guess]:
    """The nearest frozen dim that was `literal` at the sample and that `is_akin` accepts."""
    for distance, (dim, axis, rank) in enumerate(upstream_dims(trial, node)):
        if trial.is_frozen(dim) and trial.sample.at(dim) == literal and is_akin(dim, axis, rank):
            return [Guess(dim, FOLLOWS_UPSTREAM, distance)]
    return []


def stay(literal: int, rank: int = LAST_RESORT) -> list[Guess]:
    """The guess that the literal is meant."""
    return [Guess(literal, STAYS, rank)]


def same_origin(first: Dim, second: Dim) -> bool:
    """Whether two dims are computed from the same input dims."""
    return dims.symbols_of(first) == dims.symbols_of(second)
