"""Exports a recording with a scalar input for each number that changes, and then computes those."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import onnx_ir as ir
import torch

from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.learning.drafts import CannotLearn, Draft
from onnx_mend.learning.emitting import emit
from onnx_mend.learning.families import Family, Place
from onnx_mend.learning.formulas import Formula, points_of
from onnx_mend.learning.learner import OutOfReach
from onnx_mend.learning.plans import no_formula
from onnx_mend.learning.survey import distance
from onnx_mend.learning.traces import Made, Trace
from onnx_mend.sources.pytorch.calls import tensors_in
from onnx_mend.sources.pytorch.exporters import with_dynamo, with_torchscript
from onnx_mend.sources.pytorch.modules import TorchSource
from onnx_mend.sources.pytorch.recording import Allowance, record
from onnx_mend.sources.pytorch.substitutes import call_exportably
from onnx_mend.sources.source import describe
from onnx_mend.sources.workshop import Workshop
from onnx_mend.verification.results import Sizes, format_sizes

FEWEST_RECORDINGS, MOST_RECORDINGS = 96, 600
_STEPS_OF_ALL = 60_000
_MOST_STEPS = 50_000
_LONGER, _SLOWER, _SECONDS_OF_ANY = 8, 20, 2
"""By how much a recording may exceed the one at the sample."""
_ELEMENTS_WITH_DATA = 1 << 26
"""Up to this many in all its values, to compute is quicker than PyTorch's meta kernels are."""
_ELEMENTS_OF_A_REPLAY = 1 << 29


class RecordingTracer:
    """Each trace is a recording."""

    def __init__(self, workshop: Workshop, source: TorchSource) -> None:
        self._workshop, self._oracle, self._source = workshop, workshop.oracle, source
        self.uses_dynamo = False
        self._count = 0
        self._allowance = Allowance(_MOST_STEPS, math.inf)
        started = time.thread_time()
        try:
            self._first = self._record(self._oracle.sample, has_data=True)
        except CannotLearn:
            raise
        except Exception as error:
            raise CannotLearn(f"its calls cannot be recorded: {describe(error)}") from error
        seconds = max(_SLOWER * (time.thread_time() - started), _SECONDS_OF_ANY)
        steps = len(self._first.steps)
        self.most_traces = min(
            max(_STEPS_OF_ALL // (steps + 1), FEWEST_RECORDINGS), MOST_RECORDINGS
        )
        self._needs_data = True
        with contextlib.suppress(Exception):  # the first meta kernels take seconds to import
            self._needs_data = self._record(self._oracle.sample, False).path != self._first.path
        self._allowance = Allowance(_LONGER * steps + 1000, seconds)

    def trace(self, sizes: Sizes) -> Trace | None:
        """None if the module raises."""
        growth = 2 ** (
            2
            * distance(
                {k: max(v, sizes[k]) for k, v in self._oracle.sample.items()}, self._oracle.sample
            )
        )
        is_light = growth * _elements(self._first) <= _ELEMENTS_WITH_DATA
        if self._needs_data and not is_light and growth > _LONGER**2:
            raise OutOfReach
        try:
            return self._record(sizes, is_light or self._needs_data)
        except (OutOfReach, MemoryError) as error:
            raise OutOfReach from error
        except Exception:
            return None

    def can_build(self, family: Family) -> bool:
        """A replay needs each number, and sizes at which it can be computed."""
        return not family.unexplained and self._for_replay(family) is not None

    def build(self, family: Family) -> Draft:
        """Raises CannotLearn."""
        for place in family.unexplained[:1]:
            raise no_formula(family, place, self._oracle.sample)
        if (sizes := self._for_replay(family)) is None:
            raise CannotLearn("the module is too large to be exported at the sizes that it needs")
        self._oracle.options.announce(f"exporting at {format_sizes(sizes)}")
        numbers = {place: (it.formula, it.is_float) for place, it in family.numbers.items()}
        names = {it: f"number_{index}" for index, it in enumerate(dict.fromkeys(numbers.values()))}
        inputs: dict[str, Any] = self._source.tensors(self._oracle.like_the_sample(sizes))
        for (formula, is_float), name in names.items():
            number = formula.at(points_of(sizes, [sizes]))[0].item()
            is_plain = self.uses_dynamo and not is_float
            inputs[name] = (
                number if is_plain else torch.tensor(float(number) if is_float else number)
            )
        replay = _Replay(family.base, {at: names[it] for at, it in numbers.items()}, self._source)
        exporter: Callable[..., ir.Model] = with_dynamo if self.uses_dynamo else with_torchscript
        outline = self._oracle.outline
        try:
            model = exporter(replay, inputs, outline.outputs, outline.dynamic_axes())
        except Exception as error:
            raise CannotLearn(
                f"PyTorch cannot export it: {describe(error)}", replay.place
            ) from error
        outline.name_dims(model)
        _compute(model, {name: formula for (formula, _), name in names.items()})
        return Draft(self._workshop.loadable(model))

    def _for_replay(self, family: Family) -> Sizes | None:
        """An exporter treats an axis of 0 or 1 as fixed, so the member with the fewest is taken."""
        most = max(_ELEMENTS_OF_A_REPLAY, _LONGER * _elements(self._first))

        def drawbacks(trace: Trace) -> tuple[int, int, float]:
            ones = sum(it <= 1 for step in trace.steps for shape in step.shapes for it in shape)
            ties = len(trace.sizes) - len(set(trace.sizes.values()))
            return len(family.base.steps) - len(trace.steps), ones + ties, _elements(trace)

        nearest = sorted(family.members, key=lambda it: distance(it.sizes, self._oracle.sample))
        light = [it for it in nearest[:FEWEST_RECORDINGS] if _elements(it) <= most]
        return min(light, key=drawbacks).sizes if light else None

    def _record(self, sizes: Sizes, has_data: bool) -> Trace:
        self._count += 1
        self._oracle.options.announce(f"recording {self._count}, at {format_sizes(sizes)}")
        inputs = self._source.tensors(
            self._oracle.like_the_sample(sizes if has_data else self._oracle.sample)
        )
        for name, shape in () if has_data else self._oracle.outline.shapes(sizes).items():
            inputs[name] = torch.empty(shape, dtype=inputs[name].dtype, device="meta")
        return record(self._source, inputs, sizes, self._allowance)


class _Replay(torch.nn.Module):
    """Makes a recording's calls again. Its last inputs stand for the numbers that change."""

    def __init__(self, trace: Trace, numbers: Mapping[Place, str], source: TorchSource) -> None:
        super().__init__()
        self.model = source.module  # so that the weights keep their names
        self._trace, self._numbers = trace, numbers
        self.input_names: list[str] = []
        self.place: str | None = None
        self.eval()

    def forward(self, *tensors: Any) -> tuple[torch.Tensor, ...]:
        values: dict[Hashable, Any] = dict(zip(self.input_names, tensors))
        updated = any(not step.shapes for step in self._trace.steps)
        for name, constant in self._trace.program.constants.items():
            is_safe = not updated or isinstance(constant, torch.nn.Parameter)
            values[name] = constant if is_safe else constant.clone()
        for index, step in enumerate(self._trace.steps):
            self.place = step.name
            places = (self._numbers.get(Place(index, it)) for it in range(len(step.numbers)))
            numbers = [values[name] if name else it for name, it in zip(places, step.numbers)]
            result = call_exportably(step, [values[it] for it in step.reads], numbers)
            values |= {Made(index, at): it for at, it in enumerate(tensors_in(result))}
        self.place = None
        return tuple(values[it] for it in self._trace.outputs)


def _compute(model: ir.Model, formulas: Mapping[str, Formula]) -> None:
    """Puts each formula's nodes in the place of the input that stood for it."""
    graph = model.graph
    rewriter = Rewriter(model).before(graph[0])
    for value in [it for it in graph.inputs if it.name in formulas]:
        assert value.name is not None and value.dtype is not None
        rewriter.replace(value, emit(rewriter, formulas[value.name], value.dtype))
        graph.inputs.remove(value)
    rewriter.finish()


def _elements(trace: Trace) -> float:
    return sum(math.prod(shape) for step in trace.steps for shape in step.shapes)
