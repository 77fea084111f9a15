"""A Python loop along a dynamic axis, which a tracer unrolled for the length that it saw."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import live_nodes, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.sizes.slots import ENDLESS
from onnx_mend.passes.sizes.thresholds import MOST_CUTS

_FEWEST_ROUNDS = 3  # two cuts are as likely to be a head and a body


class _Cut(NamedTuple):
    node: ir.Node
    start: int
    end: int


def unrolled_loops(analysis: ShapeAnalysis) -> Iterator[tuple[ir.Node, Dim, int]]:
    """The last read of each length that is read in equal steps, that length, and where it ends."""
    for length, cuts in _cuts_by_length(analysis).items():
        by_end = {it.end: it for it in cuts if it.end < ENDLESS}
        ends = max(_progressions(sorted(by_end)), key=len, default=[])
        is_of_channels = _may_be_channels(analysis, length) and ends[:2] == [1, 2]
        if len(ends) < (MOST_CUTS + 1 if is_of_channels else _FEWEST_ROUNDS):
            continue
        is_from_start = by_end[ends[0]].start <= ends[1] - ends[0]
        has_rest = any(it.start == ends[-1] and it.end >= ENDLESS for it in cuts)
        # Tokens that the model itself puts in front are there at every length.
        if is_from_start and not has_rest and not dims.is_at_most(ends[-1], length):
            yield by_end[ends[-1]].node, length, ends[-1]


def _progressions(ends: list[int]) -> Iterator[list[int]]:
    """The runs of equal steps that begin at one of the first ends. Others may lie between."""
    known = set(ends)
    for first, second in itertools.combinations(ends[:_FEWEST_ROUNDS], 2):
        yield list(itertools.takewhile(known.__contains__, itertools.count(first, second - first)))


def _may_be_channels(analysis: ShapeAnalysis, length: Dim) -> bool:
    """Colours and coordinates are picked one by one too."""
    if (name := dims.symbol_name(length)) is None:
        return False
    source, axis = analysis.input_symbols[name]
    rank = len(source.shape or ())
    return (rank > 3 and axis == 1) or (rank > 2 and axis == rank - 1)


def _cuts_by_length(analysis: ShapeAnalysis) -> dict[Dim, list[_Cut]]:
    graph, found = analysis.model.graph, defaultdict(list)
    live = live_nodes(graph)
    for node in standard_nodes(graph, ("Gather", "Slice")):
        if node in live and node not in analysis.malformed:
            facts = [analysis.fact(it) for it in node.inputs]
            op = Operation(analysis, node, facts, analysis.model.opset_imports.get("", 1))
            with contextlib.suppress(Undecided):
                for length, start, end in _ranges(op):
                    if (
                        0 <= start < end
                        and dims.symbols_of(length)
                        and analysis.is_resolved(length)
                    ):
                        found[length].append(_Cut(node, start, end))
    return found


def _ranges(op: Operation) -> Iterator[tuple[Dim, int, int]]:
    """The length of each axis that the node cuts, and from where to where it reads."""
    shape = op.shape(0)
    if op.node.op_type == "Gather":
        indices = op.inputs[1].ints or ()
        yield from ((shape[op.axis(len(shape))], it, it + 1) for it in indices if len(indices) == 1)
        return
    starts, ends = op.int_list("starts", 1) or (), op.int_list("ends", 2) or ()
    axes = op.int_list("axes", 3)
    for axis, start, end in zip(() if axes is None else axes or range(len(starts)), starts, ends):
        yield shape[axis], start, end
