"""Python loops that a tracer unrolled for the length, or the data, that it saw."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, live_nodes, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.rules.dynamic_exports import FIRST_STEPS, FIXED_COUNT
from onnx_mend.passes.sizes.evidence.exporters import calls
from onnx_mend.passes.sizes.slots import ENDLESS
from onnx_mend.passes.sizes.thresholds import MOST_CUTS
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_SELECTING = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
_FEWEST_ROUNDS = 3  # two cuts are as likely to be a head and a body


class _Cut(NamedTuple):
    node: ir.Node
    start: int
    end: int


def unrolled_loops(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """The last read of each length that is read in equal steps, up to a fixed end."""
    for length, cuts in _cuts_by_length(analysis).items():
        by_end = {it.end: it for it in cuts if it.end < ENDLESS}
        ends = max(_progressions(sorted(by_end)), key=len, default=[])
        is_of_channels = _may_be_channels(analysis, length) and ends[:2] == [1, 2]
        is_window = _adds_up_a_window(length, cuts)
        fewest = 2 if is_window else _FEWEST_ROUNDS
        if len(ends) < (MOST_CUTS + 1 if is_of_channels else fewest):
            continue
        is_from_start = by_end[ends[0]].start <= ends[1] - ends[0]
        has_rest = any(it.start == ends[-1] and it.end >= ENDLESS for it in cuts)
        # Tokens that the model itself puts in front are there at every length.
        are_tokens = dims.is_at_most(ends[-1], length) and not is_window
        if is_from_start and not has_rest and not are_tokens:
            message = f"it is the last of the cuts that read {length} in steps, up to {ends[-1]}"
            yield Suspicion(by_end[ends[-1]].node, "baked-slice", FIRST_STEPS, message, [length])


def baked_counts(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each Split that a loop such as `for box in kept:` has left."""
    for need in (it for it in analysis.constraints if is_standard(it.node, "Split")):
        for length, count in ((need.left, need.right), (need.right, need.left)):
            if isinstance(count, int) and dims.symbol_name(length) and length in analysis.sources:
                selector = analysis.sources[length][0].producer()
                if selector is not None and is_standard(selector, *_SELECTING):
                    message = f"it takes exactly {count} of the things that {selector.name} selects"
                    yield Suspicion(need.node, "baked-count", FIXED_COUNT, message)


def _progressions(ends: list[int]) -> Iterator[list[int]]:
    """The runs of equal steps that begin at one of the first ends. Others may lie between."""
    known = set(ends)
    for first, second in itertools.combinations(ends[:_FEWEST_ROUNDS], 2):
        yield list(itertools.takewhile(known.__contains__, itertools.count(first, second - first)))


def _adds_up_a_window(length: Dim, cuts: list[_Cut]) -> bool:
    """dynamo unrolls the windows of an adaptive pool whose cells do not divide the map."""
    pooling = r"adaptive_avg_pool\dd|interpolate"
    return not dims.symbol_name(length) and all(calls(it.node, pooling) for it in cuts)


def _may_be_channels(analysis: ShapeAnalysis, length: Dim) -> bool:
    """Colours and coordinates are picked one by one too."""
    if (name := dims.symbol_name(length)) is None:
        return False
    source, axis = analysis.input_symbols[name]
    rank = len(source.shape or ())
    return (rank > 3 and axis == 1) or (rank > 2 and axis == rank - 1)


def _cuts_by_length(analysis: ShapeAnalysis) -> dict[Dim, list[_Cut]]:
    graph, found = analysis.model.graph, defaultdict[Dim, list[_Cut]](list)
    live = live_nodes(graph)
    for node in standard_nodes(graph, ("Gather", "Slice")):
        if node in live and node not in analysis.malformed:
            facts = [analysis.fact(it) for it in node.inputs]
            op = Operation(analysis, node, facts, analysis.model.opset_imports.get("", 1))
            with contextlib.suppress(Undecided):
                for length, start, end in _ranges(op):
                    is_dynamic = not isinstance(length, int) and analysis.is_resolved(length)
                    if is_dynamic and 0 <= start < end:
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
