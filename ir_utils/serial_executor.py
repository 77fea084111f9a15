"""One thread that does tasks in order.

ThreadPoolExecutor takes no work once the main thread has ended, which a caller's threads outlive.
"""

from __future__ import annotations

import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class SerialExecutor(Executor):
    """The thread starts with the first task. `submit` raises RuntimeError if it cannot."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._tasks = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._is_cancelled = False

    def submit(
        self,
        function: Callable[_Arguments, _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> Future[_Result]:
        if self._thread is None:
            thread = threading.Thread(target=self._serve, name="onnx-mend", daemon=True)
            thread.start()
            self._thread = thread
        future: Future[_Result] = Future()
        self._tasks.put((future, functools.partial(function, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_cancelled = cancel_futures
        self._tasks.put(None)
        if wait and self._thread is not None:
            self._thread.join()

    def _serve(self) -> None:
        while (task := self._tasks.get()) is not None:
            self._do(*task)
            del task  # it may hold a model's weights

    def _do(self, future: Future[Any], call: Callable[[], Any]) -> None:
        if self._is_cancelled:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)
