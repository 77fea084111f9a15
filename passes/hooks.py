"""What runs around each pass: timing, printing and checking, none of it inside a pass."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.errors import PassError
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.validity import checker_complaint, structural_fault


class Hook:
    """Override either method. Hooks nest: the first one given is the outermost."""

    def before_pass(self, name: str, model: ir.Model, context: PassContext) -> None:
        """Called with the model that the pass is about to get."""

    def after_pass(self, name: str, result: ir.passes.PassResult, context: PassContext) -> None:
        """Called unless the pass raised."""


@dataclass
class Timing:
    """The time of one pass over all its runs, or of one other step such as loading."""

    name: str
    seconds: float = 0.0
    runs: int = 0
    changes: int = 0
    """How many of the runs changed the model."""
    nodes_added: int = 0
    """The net change in the main graph's nodes."""


class Timer(Hook):
    """Collects a Timing for each pass, in the order of their first runs."""

    def __init__(self) -> None:
        self.timings: dict[str, Timing] = {}
        self._started = 0.0
        self._nodes = 0

    def before_pass(self, name: str, model: ir.Model, context: PassContext) -> None:
        self._nodes, self._started = len(model.graph), time.perf_counter()

    def after_pass(self, name: str, result: ir.passes.PassResult, context: PassContext) -> None:
        timing = self.record(name, self._started)
        timing.changes += result.modified
        timing.nodes_added += len(result.model.graph) - self._nodes

    def record(self, name: str, started: float) -> Timing:
        """Counts one run that began at this reading of `time.perf_counter`."""
        timing = self.timings.setdefault(name, Timing(name))
        timing.seconds += time.perf_counter() - started
        timing.runs += 1
        return timing


class PrintIR(Hook):
    """Prints the model after the named passes, or after all of them."""

    def __init__(
        self, names: Collection[str] | None = None, write: Callable[[str], object] = print
    ) -> None:
        self._names, self._write = names, write

    def after_pass(self, name: str, result: ir.passes.PassResult, context: PassContext) -> None:
        if self._names is None or name in self._names:
            state = "" if result.modified else " (no change)"
            self._write(f"// IR after {name}{state}\n{result.model}")


class VerifyEach(Hook):
    """Fails the first pass that leaves the model malformed.

    ONNX's checker has a say once the model has passed it: many that we repair do not at first.
    """

    def __init__(self) -> None:
        self._judged: ir.Model | None = None
        self._passed_checker = False

    def before_pass(self, name: str, model: ir.Model, context: PassContext) -> None:
        if model is not self._judged:
            self._judged, self._passed_checker = model, checker_complaint(model) is None

    def after_pass(self, name: str, result: ir.passes.PassResult, context: PassContext) -> None:
        fault = structural_fault(result.model)
        if fault is None:
            complaint = checker_complaint(result.model)
            fault = complaint if self._passed_checker else None
            self._judged, self._passed_checker = result.model, complaint is None
        if fault is not None:
            raise PassError(name, f"it left the model invalid: {fault}")
