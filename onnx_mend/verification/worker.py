"""The child process that holds onnxruntime's sessions. It is run as a script.

It imports nothing of onnx-mend, which would cost a second. Requests and replies are pickles.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import sys
import threading
from typing import Any


class _Sessions:
    def __init__(self) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(4)
        self._ort = onnxruntime
        self._open: dict[tuple[str, bool], Any] = {}

    def run(self, path: str, optimise: bool, feeds: dict[str, Any] | None) -> dict[str, Any]:
        """Runs a model, or only loads it if there are no feeds."""
        if (path, optimise) not in self._open:
            self._open[path, optimise] = self._load(path, optimise)
        session = self._open[path, optimise]
        if feeds is None:
            return {}
        accepted = (*session.get_inputs(), *session.get_overridable_initializers())
        names = [output.name for output in session.get_outputs()]
        feeds = {value.name: feeds[value.name] for value in accepted if value.name in feeds}
        return dict(zip(names, session.run(names, feeds)))

    def _load(self, path: str, optimise: bool) -> Any:
        options = self._ort.SessionOptions()
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = False  # an arena for each session would add up
        options.intra_op_num_threads = min(4, os.cpu_count() or 1)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimise:
            options.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Buffers are shared on the word of annotations, which may be stale.
            options.enable_mem_reuse = options.enable_mem_pattern = False
        return self._ort.InferenceSession(
            path, options, ["CPUExecutionProvider"], enable_fallback=False
        )


def _limit_resources(memory: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # no such limits, or lower ones
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))


def _listen(requests: queue.SimpleQueue[Any]) -> None:
    """Ends the process when the parent is gone, even in the middle of an endless run."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _serve(memory: int) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a kernel prints must not end up among the replies
    _limit_resources(memory)
    sessions = _Sessions()
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    while True:
        try:
            reply = pickle.dumps(sessions.run(*requests.get()), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            reply = pickle.dumps(f"{type(error).__name__}: {error}")
        replies.write(reply)
        replies.flush()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
