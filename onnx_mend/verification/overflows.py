"""Finds where a float16 model stops being finite, by runs of a float32 copy.

onnxruntime's CPU kernels hide most overflow, and the first one would hide those after it.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.overflows import Fills, Overflows
from onnx_mend.passes.runnable.mend_overflows import FINITE_FILL_SIZE
from onnx_mend.verification.comparison import compare_values
from onnx_mend.verification.cost import too_large
from onnx_mend.verification.models import Executable, ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.quieting import quieted, unquietable_node
from onnx_mend.verification.results import Feeds
from onnx_mend.verification.session import Session
from onnx_mend.verification.variation import is_nan
from onnx_mend.verification.wide_copy import GAUGES, OVERFLOW, WideCopy

_RUNS = 3
_HUGE_FILL = 1e9
_SLACK = 10
_FIRST_OPSET = 9


class _Reading(NamedTuple):
    """One run of a copy."""

    feeds: Feeds
    outputs: Outputs
    too_large: dict[str, float]
    first_nan: str | None
    """The first node to give a NaN, if an output has one."""


def find_overflows(
    model: ir.Model, context: PassContext, options: VerifyOptions, runner: Runner
) -> Overflows | None:
    """None if the model has no float16, shows no fault, or cannot be run."""
    analysis = context.analysis(model)
    has_halves = any(it.dtype == ir.DataType.FLOAT16 for it in analysis.facts.values())
    if not has_halves or model.opset_imports.get("", 0) < _FIRST_OPSET:
        return None
    if too_large(model) or unquietable_node(model):
        return None
    runner.restart_clock()
    with contextlib.suppress(RunError, MemoryError):  # the checks meet it again
        tested = ModelUnderTest(model, runner, analysis)
        session = Session(tested, options, context.limits, context.restored.sample)
        examples = [dict(it.inputs) for it in context.request.examples]
        is_own = bool(options.inputs or examples)
        return _Search(model, context, runner).run([*examples, *_feeds(session)], is_own)
    return None


def _feeds(session: Session) -> list[Feeds]:
    sizes = list(itertools.islice(session.candidates(session.given_sizes()), _RUNS))
    made = []
    for seed, chosen in zip(range(_RUNS), itertools.cycle(sizes)):
        with contextlib.suppress(RunError):
            made.append(session.feeds(chosen, seed))
    return made


class _Search:
    def __init__(self, model: ir.Model, context: PassContext, runner: Runner) -> None:
        self._model, self._rules, self._runner = model, context.rules, runner

    def run(self, feeds: Sequence[Feeds], is_own: bool) -> Overflows | None:
        readings, fill = self._read(feeds), None
        first_nan = next(filter(None, (it.first_nan for it in readings)), None)
        fills: Fills = "blameless"
        if first_nan is not None:
            finite = self._read([it.feeds for it in readings], FINITE_FILL_SIZE)
            if len(finite) == len(readings) and _count_nan(finite) < _count_nan(readings):
                huge = self._read([it.feeds for it in readings], _HUGE_FILL)
                is_same = _agree(finite, huge) and _agree(finite, readings)
                fills = "any size" if is_same else "size matters"
                readings, fill = finite, FINITE_FILL_SIZE
            elif not is_own and not any(map(is_nan, readings[0].outputs.values())):
                first_nan = None  # made-up inputs may lie outside a function's domain
        peaks = {name: peak for it in readings for name, peak in it.too_large.items()}
        outputs = {it.name for it in self._model.graph.outputs} if is_own else set()
        unfit = {name: peak for name, peak in peaks.items() if name in outputs}
        if peaks and _agree(self._read([it.feeds for it in readings], fill, peaks), readings):
            peaks = {}
        if not (peaks or unfit or first_nan):
            return None
        return Overflows(
            too_large=peaks,
            unfit_outputs=unfit,
            first_nan=first_nan,
            fills=fills,
            is_on_own_inputs=is_own,
        )

    def _read(
        self, feeds: Sequence[Feeds], fill: float | None = None, overflowing: Collection[str] = ()
    ) -> list[_Reading]:
        """A run that fails is left out."""
        if not feeds:
            return []
        copy = WideCopy(self._model, self._rules, fill, overflowing)
        executable = Executable(quieted(self._runner.image_of(copy.model)), self._runner)
        readings = []
        for given in feeds:
            if isinstance(outputs := executable.attempt(given), RunError):
                continue
            peaks, totals = outputs.pop(GAUGES).reshape(-1, 2).T
            large = {
                it.value: p for it, p in zip(copy.gauged, peaks.tolist()) if OVERFLOW <= p < np.inf
            }
            failing = (it.node for it, total in zip(copy.gauged, totals) if np.isnan(total))
            has_nan = any(map(_nan_count, outputs.values()))
            readings.append(
                _Reading(given, outputs, large, next(failing, None) if has_nan else None)
            )
        return readings


def _nan_count(value: object) -> int:
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return int(np.isnan(value).sum())
    return 0


def _count_nan(readings: Sequence[_Reading]) -> int:
    return sum(_nan_count(value) for it in readings for value in it.outputs.values())


def _agree(actual: Sequence[_Reading], expected: Sequence[_Reading]) -> bool:
    """Whether the outputs are equal, wherever the expected ones are numbers."""
    if len(actual) != len(expected):
        return False
    for first, second in zip(actual, expected):
        for name, wanted in second.outputs.items():
            found = first.outputs[name]
            if _nan_count(wanted) and np.shape(found) == np.shape(wanted):
                wanted = np.where(np.isnan(wanted), found, wanted)
            if compare_values(name, found, wanted, _SLACK):
                return False
    return True
