"""Exports a recording with a scalar input for each number that changes, and then computes those."""

from __future__ import annotations

import math
import operator
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import onnx_ir as ir
import torch

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.files.read.loading import load_malformed
from onnx_mend.ir_utils.rewriting.limit_guard import guard_output
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.learning.drafts import CannotLearn, Draft
from onnx_mend.learning.emitting import emit
from onnx_mend.learning.families import Family, NumberPlace
from onnx_mend.learning.formulas import Formula, points_of
from onnx_mend.learning.learner import OutOfReach
from onnx_mend.learning.outline import Outline, forget_shapes
from onnx_mend.learning.plans import no_formula
from onnx_mend.learning.survey import distance
from onnx_mend.learning.traces import Made, ProgramTrace
from onnx_mend.sources.pytorch.calls import tensors_in
from onnx_mend.sources.pytorch.exporters import with_dynamo, with_torchscript
from onnx_mend.sources.pytorch.modules import TorchSource
from onnx_mend.sources.pytorch.recording import Allowance, record
from onnx_mend.sources.pytorch.substitutes import call_exportably
from onnx_mend.sources.source import describe
from onnx_mend.sources.workshop import Workshop
from onnx_mend.verification.results import Sizes, format_sizes

FEWEST_RECORDINGS, MOST_RECORDINGS = 64, 400
_STEPS_OF_ALL = 8_000
_MOST_STEPS = 50_000
_LONGER, _SLOWER, _SECONDS_OF_ANY = 8, 20, 2
"""By how much a recording may exceed the one at the sample."""
_ELEMENTS_WITH_DATA = 1 << 25
"""Up to this many in all its values, to compute is quicker than PyTorch's meta kernels are."""
_ELEMENTS_OF_A_REPLAY = 1 << 29
_SYMBOLIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


class RecordingTracer:
    """Each trace is a recording."""

    def __init__(self, workshop: Workshop, source: TorchSource) -> None:
        self._workshop, self._oracle, self._source = workshop, workshop.oracle, source
        self.uses_dynamo = False
        self._count = 0
        self._exports: dict[Hashable, ir.Model] = {}
        """They outlast a change of formula, since those are put in afterwards."""
        if any(isinstance(it, torch.jit.ScriptModule) for it in source.module.modules()):
            source.may_be_traced = isinstance(source.module, torch.jit.ScriptModule)
            raise CannotLearn("the calls of a scripted module cannot be recorded")
        self._allowance = Allowance(_MOST_STEPS, math.inf)
        started = time.thread_time()
        try:
            self._first = self._record(self._oracle.sample, has_data=True)
        except CannotLearn:
            raise
        except Exception as error:
            raise CannotLearn(f"its calls cannot be recorded: {describe(error)}") from error
        source.may_be_traced = True
        seconds = max(_SLOWER * (time.thread_time() - started), _SECONDS_OF_ANY)
        steps = len(self._first.steps)
        self.usual_traces = min(
            max(_STEPS_OF_ALL // (steps + 1), FEWEST_RECORDINGS), MOST_RECORDINGS
        )
        try:  # before there is a time limit: the first meta kernels take seconds to import
            self._needs_data = self._record(self._oracle.sample, False).path != self._first.path
        except CannotLearn:
            raise
        except Exception:
            self._needs_data = True
        self.far_factor = 4 if self._needs_data or self.usual_traces > FEWEST_RECORDINGS else 8
        self._allowance = Allowance(_LONGER * steps + 1000, seconds)

    def trace(self, sizes: Sizes) -> ProgramTrace | None:
        """None if the module raises."""
        sample = self._oracle.sample
        growth = math.prod(max(size / (sample[it] or 1), 1) ** 2 for it, size in sizes.items())
        is_light = growth * _elements(self._first) <= _ELEMENTS_WITH_DATA
        if self._needs_data and not is_light and growth > _LONGER**2:
            raise OutOfReach
        try:
            return self._record(sizes, is_light or self._needs_data)
        except (OutOfReach, MemoryError) as error:
            raise OutOfReach from error
        except CannotLearn:
            raise
        except Exception:
            return None

    def can_build(self, family: Family) -> bool:
        """A replay needs each number, and sizes at which it can be computed."""
        return self._for_replay(family) is not None and not family.unexplained

    def build(self, family: Family) -> Draft:
        """Raises CannotLearn."""
        for place in family.unexplained[:1]:
            raise no_formula(family, place, self._oracle.sample)
        if (sizes := self._for_replay(family)) is None:
            raise CannotLearn("the module is too large to be exported at the sizes that it needs")
        inputs: dict[str, Any] = self._source.tensors(self._oracle.like_the_sample(sizes))
        numbers: dict[NumberPlace, str | Formula] = {}
        names: dict[tuple[Formula, bool], str] = {}
        for place, it in family.numbers.items():
            is_symbolic = self.uses_dynamo and not it.is_float
            if is_symbolic and it.formula.dim is not None:  # dynamo must see how shapes relate
                numbers[place] = it.formula
                continue
            name = names.setdefault((it.formula, it.is_float), f"number_{len(names)}")
            number = it.formula.at(points_of(sizes, [sizes]))[0].item()
            number = float(number) if it.is_float else number
            numbers[place], inputs[name] = name, number if is_symbolic else torch.tensor(number)
        outline = self._oracle.outline
        if (key := (family, self.uses_dynamo, *numbers.items())) not in self._exports:
            replay = _Replay(family.base, numbers, self._source, outline)
            self._exports[key] = self._export(replay, inputs, sizes)
        model = load_malformed(self._exports[key])
        self._workshop.name_inputs(model)
        _compute(model, {name: formula for (formula, _), name in names.items()})
        needs = family.base.program.needs
        _enforce(model, needs)
        return Draft(self._workshop.loadable(model), list(map(_data_warning, dict.fromkeys(needs))))

    def _export(self, replay: _Replay, inputs: dict[str, Any], sizes: Sizes) -> ir.Model:
        self._oracle.options.announce(f"exporting at {format_sizes(sizes)}")
        exporter: Callable[..., ir.Model] = with_dynamo if self.uses_dynamo else with_torchscript
        outline = self._oracle.outline
        try:
            checks = [f"check_{it}" for it in range(len(replay.trace.program.needs))]
            model = exporter(replay, inputs, [*outline.outputs, *checks], outline.dynamic_axes())
        except Exception as error:
            message = f"PyTorch cannot export it: {describe(error)}"
            raise CannotLearn(message, replay.place) from error
        forget_shapes(model)
        return model

    def _for_replay(self, family: Family) -> Sizes | None:
        """An exporter treats an axis of 0 or 1 as fixed, so the member with the fewest is taken."""
        most = max(_ELEMENTS_OF_A_REPLAY, _LONGER * _elements(self._first))

        def drawbacks(trace: ProgramTrace) -> tuple[int, int, float]:
            ones = sum(it <= 1 for step in trace.steps for shape in step.shapes for it in shape)
            ties = len(trace.sizes) - len(set(trace.sizes.values()))
            return len(family.base.steps) - len(trace.steps), ones + ties, _elements(trace)

        nearest = sorted(family.members, key=lambda it: distance(it.sizes, self._oracle.sample))
        light = [it for it in nearest[:FEWEST_RECORDINGS] if _elements(it) <= most]
        return min(light, key=drawbacks).sizes if light else None

    def _record(self, sizes: Sizes, has_data: bool) -> ProgramTrace:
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

    def __init__(
        self,
        trace: ProgramTrace,
        numbers: Mapping[NumberPlace, str | Formula],
        source: TorchSource,
        outline: Outline,
    ) -> None:
        super().__init__()
        self.model = source.module  # so that the weights keep their names
        self.trace, self._numbers, self._axes = trace, numbers, outline.dynamic_axes()
        self.input_names: list[str] = []
        self.place: str | None = None
        self.eval()

    def forward(self, *tensors: Any) -> tuple[torch.Tensor, ...]:
        values: dict[Hashable, Any] = dict(zip(self.input_names, tensors))
        updated = any(not step.shapes for step in self.trace.steps)
        for name, constant in self.trace.program.constants.items():
            is_safe = not updated or isinstance(constant, torch.nn.Parameter)
            values[name] = constant if is_safe else constant.clone()
        for index, step in enumerate(self.trace.steps):
            self.place = step.name
            numbers = [
                self._number(self._numbers.get(NumberPlace(index, at)), number, values)
                for at, number in enumerate(step.numbers)
            ]
            result = call_exportably(step, [values[it] for it in step.reads], numbers)
            values |= {Made(index, at): it for at, it in enumerate(tensors_in(result))}
        self.place = None
        return tuple(values[it] for it in self.trace.outputs)

    def _number(self, how: str | Formula | None, fixed: Any, values: Mapping[Hashable, Any]) -> Any:
        if not isinstance(how, Formula):
            return fixed if how is None else values[how]
        if how.operation is not None:
            return _SYMBOLIC[how.operation](*(self._number(it, 0, values) for it in how.operands))
        axes = ((name, at) for name, own in self._axes.items() for at in own if own[at] == how.leaf)
        return next((values[name].shape[axis] for name, axis in axes), how.leaf)


def _compute(model: ir.Model, formulas: Mapping[str, Formula]) -> None:
    """Puts each formula's nodes in the place of the input that stood for it."""
    graph = model.graph
    rewriter = Rewriter(model).before(next(iter(graph), None))
    for value in [it for it in graph.inputs if it.name in formulas]:
        assert value.name is not None and value.dtype is not None
        rewriter.replace(value, emit(rewriter, formulas[value.name], value.dtype))
        graph.inputs.remove(value)
    rewriter.finish()


def _enforce(model: ir.Model, needs: Sequence[str]) -> None:
    """Turns the last outputs into guards on the first."""
    outputs, rewriter = model.graph.outputs, Rewriter(model)
    for words in reversed(needs):
        guard_output(rewriter, rewriter.dim_of(outputs.pop()), words)
    rewriter.finish()


def _data_warning(words: str) -> Diagnostic:
    message = f"the module tests its data in Python, so the model fails unless {words}"
    return Diagnostic(code="data-guarded", severity=Severity.WARNING, message=message)


def _elements(trace: ProgramTrace) -> float:
    return sum(math.prod(shape) for step in trace.steps for shape in step.shapes)
