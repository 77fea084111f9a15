"""The ways from a module to a dynamic model, the quickest first."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, nodes_of, optional_input
from onnx_mend.learning.drafts import CannotLearn, Draft
from onnx_mend.sources.pytorch.exporters import with_dynamo, with_torchscript
from onnx_mend.sources.pytorch.modules import TorchSource
from onnx_mend.sources.pytorch.replaying import RecordingTracer
from onnx_mend.sources.source import describe
from onnx_mend.sources.workshop import Outcome, Workshop


def _traced(workshop: Workshop) -> Iterator[Outcome]:
    """TorchScript's own dynamic export, if Python never looked at a size: then none is baked."""
    source, oracle = _source(workshop), workshop.oracle
    inputs = source.tensors(oracle.like_the_sample(workshop.plain_sizes))
    oracle.options.announce("exporting with TorchScript")
    try:
        axes = oracle.outline.dynamic_axes()
        model = with_torchscript(source.fresh(), inputs, source.outputs, axes, is_exact=True)
    except Exception:
        return
    if not _picks_other_neighbours(model):
        with contextlib.suppress(CannotLearn):
            outcome = workshop.test(Draft(workshop.loadable(model), is_traced=True))
            yield from [] if outcome.examination.misses else [outcome]


def _recorded(workshop: Workshop) -> Iterator[Outcome]:
    """The module's calls with a formula for each number, through either exporter."""
    tracer = RecordingTracer(workshop, _source(workshop))
    learner = workshop.learner(tracer)
    for tracer.uses_dynamo in (False, True):
        try:
            draft = learner.draft()
        except CannotLearn:
            if tracer.uses_dynamo:
                raise
            continue
        draft.is_traced = True
        yield (outcome := workshop.test(draft))
        if not outcome.examination.misses:  # what it lacks is no fault of the exporter
            return


def _by_dynamo(workshop: Workshop) -> Iterator[Outcome]:
    """dynamo's own dynamic export. It keeps silently to one side of each Python `if`."""
    source, oracle = _source(workshop), workshop.oracle
    inputs = source.tensors(oracle.like_the_sample(workshop.plain_sizes))
    oracle.options.announce("exporting with dynamo")
    try:
        model = with_dynamo(source.fresh(), inputs, source.outputs, oracle.outline.dynamic_axes())
    except Exception as error:
        raise CannotLearn(f"PyTorch cannot export it: {describe(error)}") from error
    yield workshop.test(Draft(workshop.loadable(model), may_change_later=True))


WAYS = (_traced, _recorded, _by_dynamo)


def _source(workshop: Workshop) -> TorchSource:
    assert isinstance(workshop.oracle.source, TorchSource)
    return workshop.oracle.source


def _picks_other_neighbours(model: ir.Model) -> bool:
    """A nearest Resize to a size rounds otherwise than PyTorch, at sizes too few to be found."""
    resizes = nodes_of(model.graph, "Resize")
    return any(
        attribute(it, "mode", "nearest") == "nearest" and optional_input(it, 3) for it in resizes
    )
