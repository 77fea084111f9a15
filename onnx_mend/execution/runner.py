"""Runs models within a time limit."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import time
from collections.abc import Mapping
from concurrent.futures import CancelledError, Future
from typing import Any, Self

import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.images import Image, Scratch, image_of
from onnx_mend.execution.workers import Outputs, shared_workers


class Runner:
    """Child processes, a deadline and a scratch folder. Use it in a `with` statement."""

    def __init__(self, time_limit: float, libraries: tuple[str, ...] = ()) -> None:
        """Each session gets the kernels of the `libraries`."""
        self.time_limit, self._libraries = time_limit, libraries
        self.scratch = Scratch()
        self._exits = contextlib.ExitStack()
        self.restart_clock()

    def __enter__(self) -> Self:
        self._exits.callback(self.scratch.close)
        self._workers = self._exits.enter_context(shared_workers())
        self._started: list[Future[Outputs]] = []
        self._workers.get()  # it imports onnxruntime while we prepare
        return self

    def __exit__(self, *_: object) -> None:
        with self._exits:
            self.abandon()

    def restart_clock(self) -> None:
        """Gives the whole time limit again."""
        self._deadline = time.monotonic() + self.time_limit

    @property
    def remaining(self) -> float:
        """The seconds that are left."""
        return self._deadline - time.monotonic()

    @property
    def longest_run(self) -> float:
        """The seconds that the slowest run took, of those that ended."""
        return max(worker.longest_run for worker in self._workers.started)

    def image_of(self, model: ir.Model) -> Image:
        """The model as the children get it. Raises WriteError if the temporary folder is full."""
        return dataclasses.replace(image_of(model, self.scratch), libraries=self._libraries)

    def start(
        self, image: Image, feeds: Mapping[str, Any] | None, optimise: bool, aside: bool
    ) -> Future[Outputs]:
        """Queues a run, or only the loading. Feeds that the model has no input for are left out.

        A large model's runs `aside` go to a second process, and so beside its other runs.
        """
        main, second = self._workers.get(), self._workers.get(second=image.is_large)
        future = (main if aside else second).submit(image, optimise, feeds)
        self._started = [future, *(it for it in self._started if not it.done())]
        return future

    def wait(self, future: Future[Outputs]) -> Outputs:
        """The outputs by name. Raises RunError."""
        try:
            if self.remaining > 0:
                return future.result(min(self.remaining, threading.TIMEOUT_MAX))
        except (TimeoutError, CancelledError):
            pass
        self.abandon()
        raise RunError(f"the time limit of {self.time_limit:g} s is reached", "time")

    def abandon(self) -> None:
        """Gives up the runs that nobody waited for."""
        if [it for it in self._started if not it.cancel() and not it.done()]:
            for worker in self._workers.started:
                worker.abandon()
