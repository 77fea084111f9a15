"""Announces and times the steps of one call, over all the candidates that it tries."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import onnx_ir as ir

from onnx_mend.passes.base import PassContext
from onnx_mend.passes.hooks import Hook, Timer, Timing

Progress: TypeAlias = Callable[[str], None]


class Monitor(Hook):
    """The caller's hooks and progress callback, and a timer."""

    def __init__(self, hooks: Sequence[Hook] = (), progress: Progress | None = None) -> None:
        self._timer = Timer()
        self._progress = progress or (lambda activity: None)
        self.hooks = (self, *hooks, self._timer)

    def before_pass(self, name: str, model: ir.Model, context: PassContext) -> None:
        self._progress(name)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Announces and times work that is no pass."""
        self._progress(name)
        started = time.perf_counter()
        yield
        self._timer.record(name, started)

    def timings(self) -> list[Timing]:
        """The time of each pass and of each other step so far."""
        return list(self._timer.timings.values())
