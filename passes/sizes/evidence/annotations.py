"""Compares what annotations claim with what the graph computes. A claim is never taken as true."""

from __future__ import annotations

from typing import NamedTuple

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.graph.annotations import claimed_dims, is_made_up
from onnx_mend.ir_utils.graph.nodes import computed_values
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

SizeAtExport = tuple[Dim, int]
"""A dim, and the size that it had at export."""


class Disagreements(NamedTuple):
    """Where annotations and the graph disagree on whether a dim is dynamic."""

    stale: list[SizeAtExport]
    """Static claims on dynamic dims inside the graph, as a relabelling leaves them."""
    static_outputs: list[SizeAtExport]
    """Such claims on the outputs."""
    named_outputs: list[SizeAtExport]
    """Outputs that claim an input dim where the graph gives a number."""
    declared_dynamic: frozenset[str]
    """The dims that annotations inside the graph know to be dynamic."""


def compare_annotations(analysis: ShapeAnalysis) -> Disagreements:
    """Compares every annotation with the analysis."""
    inner: dict[SizeAtExport, None] = {}
    at_outputs: list[tuple[Dim, Dim | None]] = []
    declared: set[Dim] = set()
    graph = analysis.model.graph
    for value in computed_values(graph):
        shape = None if value.shape is None else analysis.fact(value).shape
        if shape is None or value.shape is None or len(shape) != len(value.shape):
            continue
        if value.is_graph_output() and value.graph is graph:
            at_outputs += zip(shape, claimed_dims(value, len(shape), analysis.input_symbols))
            continue
        for dim, claim in zip(shape, value.shape):
            if isinstance(dim, int):
                continue
            if isinstance(claim, int) and claim > 0:
                inner[dim, claim] = None
            elif isinstance(claim, int) or _shows_a_dynamic_export(claim.value, dim):
                declared.add(dim)
    dynamic = dims.symbols_of(*declared)
    return Disagreements(
        [
            (d, n)
            for d, n in inner
            if analysis.is_resolved(d) and dynamic.isdisjoint(dims.symbols_of(d))
        ],
        [(d, n) for d, n in at_outputs if isinstance(n, int) and isinstance(d, Expr)],
        [(d, n) for n, d in at_outputs if isinstance(n, int) and isinstance(d, Expr)],
        dynamic,
    )


def _shows_a_dynamic_export(name: str | None, dim: Dim) -> bool:
    """Inference makes up names in a static export too. Only a tool makes them up for inputs."""
    return name is not None and (not is_made_up(name) or any(map(is_made_up, dims.symbols_of(dim))))
