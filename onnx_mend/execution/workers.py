"""Starts child processes and talks to them. It imports nothing heavy, so that they start early."""

from __future__ import annotations

import contextlib
import contextvars
import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeAlias

from onnx_mend.execution.errors import FailureKind, RunError
from onnx_mend.execution.memory import LARGE_MODEL_BYTES, MAX_MEMORY
from onnx_mend.ir_utils.serial_executor import SerialExecutor

if TYPE_CHECKING:
    from onnx_mend.execution.images import Image

Outputs: TypeAlias = dict[str, Any]

_KILLED = -9
_shared: contextvars.ContextVar[Workers | None] = contextvars.ContextVar("workers", default=None)


class _Lost(Exception):
    """The process ended before it replied."""


class Worker:
    """A child process, and a thread that waits for it. Requests are served in order."""

    def __init__(self) -> None:
        self.longest_run = 0.0
        """The seconds that the slowest run took, of those that ended."""
        self._thread = SerialExecutor()
        self._lock = threading.Lock()
        self._turn = 0
        """Counts the interruptions. A request from an earlier turn is dropped."""
        self._pending: set[Future[Outputs]] = set()
        self._refusals: dict[tuple[int, bool], RunError] = {}
        self._process: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(RunError):  # the first request tries again, and reports it
            self._start()

    def submit(
        self, image: Image, optimise: bool, feeds: Mapping[str, Any] | None
    ) -> Future[Outputs]:
        """Queues a run, or only the loading if there are no feeds. The future raises RunError."""
        try:
            future = self._thread.submit(self._serve, self._turn, image, optimise, feeds)
        except RuntimeError as error:
            raise RunError(f"memory ran out: {error}", "memory", loading=True) from error
        self._pending = {future, *(it for it in self._pending if not it.done())}
        return future

    def abandon(self) -> None:
        """Drops the queued requests, and ends the process if it is in the middle of one."""
        if [it for it in self._pending if not it.cancel() and not it.done()]:
            self.interrupt()
        self._pending = set()

    def close(self) -> None:
        """Ends the process and the thread."""
        self.interrupt()
        self._thread.shutdown(cancel_futures=True)
        self._reap()

    def interrupt(self) -> None:
        """Kills the process, and does not wait for it."""
        with self._lock:
            self._turn += 1
            if self._process is not None:
                self._process.kill()

    def _start(self) -> None:
        self._is_ready = False
        self._sent: dict[int, weakref.ref[Image]] = {}
        self._loaded: set[tuple[int, bool]] = set()
        script = os.path.join(os.path.dirname(__file__), "child.py")
        # The child searches our own path: packages may be found through nothing else.
        path = [entry for entry in sys.path if isinstance(entry, str)]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, str(MAX_MEMORY), *path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"},
            )
        except OSError as error:
            raise _cannot_start(f"{sys.executable!r}: {error.strerror}") from error

    def _serve(
        self, turn: int, image: Image, optimise: bool, feeds: Mapping[str, Any] | None
    ) -> Outputs:
        key = (image.key, optimise)
        if key in self._refusals:
            raise self._refusals[key]
        try:
            return self._persist(turn, image, optimise, feeds)
        except RunError as error:
            if error.loading:
                self._refusals[key] = error
            raise

    def _persist(
        self, turn: int, image: Image, optimise: bool, feeds: Mapping[str, Any] | None
    ) -> Outputs:
        """A process may be ended from outside, so only a crash that repeats is the model's."""
        for _ in range(2):
            if self._process is not None and self._process.poll() is not None:
                self._reap()
            with self._lock:
                if turn != self._turn:
                    break
                if self._process is None:
                    self._start()
            try:
                self._load(image, optimise)
                return {} if feeds is None else self._run(image, optimise, feeds)
            except _Lost:
                status = self._reap()
        if turn != self._turn:
            raise RunError("the run was abandoned", "time")
        if not self._is_ready:
            raise _cannot_start(f"its process ended with status {status}")
        loading = (image.key, optimise) not in self._loaded
        if status == _KILLED:  # the system's answer to a shortage of memory
            raise RunError("onnxruntime ran out of memory", "memory", loading)
        raise RunError(f"onnxruntime crashed (status {status})", None, loading)

    def _load(self, image: Image, optimise: bool) -> None:
        if not self._is_ready:
            if (reason := self._exchange(None)) is not None:
                raise _cannot_start(reason)
            self._is_ready = True
        if image.key not in self._sent:
            for key in [key for key, sent in self._sent.items() if sent() is None]:
                self._ask("drop", key)
                del self._sent[key]
            parts = image.content, image.folder, image.weight_bytes, image.libraries
            self._ask("add", image.key, *parts, image.spares_a_core)
            self._sent[image.key] = weakref.ref(image)
        if (image.key, optimise) not in self._loaded:
            self._ask("load", image.key, optimise)
            self._loaded.add((image.key, optimise))

    def _run(self, image: Image, optimise: bool, feeds: Mapping[str, Any]) -> Outputs:
        since = time.monotonic()
        outputs = self._ask("run", image.key, optimise, feeds)
        self.longest_run = max(self.longest_run, time.monotonic() - since)
        return outputs

    def _ask(self, method: str, *arguments: object) -> Outputs:
        reply: Outputs | str = self._exchange((method, *arguments))
        if isinstance(reply, str):
            raise RunError(reply, loading=method != "run")
        return reply

    def _exchange(self, request: tuple[object, ...] | None) -> Any:
        process = self._process
        assert process is not None and process.stdin is not None and process.stdout is not None
        try:
            if request is not None:
                pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
                process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError, MemoryError) as error:
            raise _Lost from error

    def _reap(self) -> int | None:
        with self._lock:
            process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        return process.wait()


class Workers:
    """Up to two workers. Each starts when it is first asked for."""

    def __init__(self) -> None:
        self.started: list[Worker] = []

    def get(self, second: bool = False) -> Worker:
        """The first worker, or the second where there is a core for it."""
        index = int(second and (os.cpu_count() or 1) > 1)
        while len(self.started) <= index:
            self.started.append(Worker())
        return self.started[index]

    def expect(self, model_file: str) -> None:
        """Starts the second worker ahead, if the file is that of a large model."""
        with contextlib.suppress(OSError, ValueError):  # loading reports it
            self.get(second=os.path.getsize(model_file) >= LARGE_MODEL_BYTES)


@contextlib.contextmanager
def shared_workers() -> Iterator[Workers]:
    """Workers that last as long as the outermost of these blocks, and serve every run inside it."""
    if (outer := _shared.get()) is not None:
        yield outer
        return
    workers = Workers()
    token = _shared.set(workers)
    try:
        yield workers
    finally:
        _shared.reset(token)
        for worker in workers.started:
            worker.interrupt()  # the system then frees them side by side
        for worker in workers.started:
            worker.close()


def _cannot_start(reason: str) -> RunError:
    """Under a cap on memory, a library that does not fit fails in many ways."""
    kind: FailureKind = "cost" if _has_memory_cap() else "unsupported"
    return RunError(f"onnxruntime cannot be started: {reason}", kind, loading=True)


def _has_memory_cap() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    caps = (resource.getrlimit(it)[0] for it in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return any(cap != resource.RLIM_INFINITY for cap in caps)
