"""Turns a graph for one row into a graph for a batch of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import live_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching import rules  # noqa: F401
from onnx_mend.passes.batching.emitter import Emitter
from onnx_mend.passes.batching.held import HeldBatch
from onnx_mend.passes.batching.installing import discard, install
from onnx_mend.passes.batching.job import Job
from onnx_mend.passes.batching.operand import Layout, NoBatchedForm, Operand
from onnx_mend.passes.batching.outputs import Outputs, declared_shape
from onnx_mend.passes.batching.row_loop import RowLoop
from onnx_mend.passes.batching.scope import batch_graph
from onnx_mend.passes.inputs.interface import set_dim
from onnx_mend.passes.rules.rule import Rule


@dataclass(frozen=True)
class Batched:
    """What the user is told of a transformation."""

    outputs: Mapping[str, Operand]
    loops: Sequence[RowLoop]
    results: Mapping[ir.Node, Sequence[Operand]]
    """For each node of the original that is in no Loop."""
    mixing: Mapping[ir.Node, Rule]


def new_job(analysis: ShapeAnalysis, value: ir.Value, axis: int) -> Job:
    """A job whose batch is as long as this axis of an input."""
    graph = analysis.model.graph
    emit = Emitter(analysis.model, value, axis)
    return Job(emit, analysis, live_nodes(graph), set(analysis.input_symbols))


def add_batch(analysis: ShapeAnalysis, batch: HeldBatch) -> Batched:
    """Edits the model of the analysis. If NoBatchedForm is raised, the model is as it was."""
    graph = analysis.model.graph
    axes = {v: batch.inputs[v.name] for v in graph.inputs if v.name and v.name in batch.inputs}
    given = {value: Operand(value, analysis.fact(value), Layout(a)) for value, a in axes.items()}
    job = new_job(analysis, *next(iter(axes.items())))
    try:
        outputs = Outputs(job.emit, batch, list(given.values()))
        results = zip(graph.outputs, batch_graph(job, graph, given))
        placed = {old: outputs.place(old, x) for old, x in results}
    except NoBatchedForm:
        discard(job.emit)
        raise
    shapes = [declared_shape(old, placed[old], batch.name) for old in graph.outputs]
    kept = install(job.emit, {old: x.value for old, x in placed.items()})
    for value, axis in axes.items():
        set_dim(value, axis, batch.name)
    for value, shape in zip(graph.outputs, shapes):
        if not value.is_graph_input():
            value.shape = shape
    loops = [found for found in job.loops if found.loop in kept]
    return Batched({old.name or "": x for old, x in placed.items()}, loops, job.results, job.mixing)
