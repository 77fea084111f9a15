"""The child process that holds onnxruntime's sessions. It is run as a script.

It imports nothing of onnx-mend, which would cost a second. Requests and replies are pickles. A
reply that is text is an error.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import sys
import threading
from collections.abc import Sequence
from typing import Any

# Each session maps its weights anew. Past this, one is closed and later opened again.
_MAX_OPEN_BYTES = 768 << 20
# Packed weights are a private copy, which pays only in a small model.
_MAX_PACKED_BYTES = 128 << 20
_MAX_THREADS = 4
_STAND_IN = ".onnx_mend.float32"  # stand_ins.SUFFIX


class _Sessions:
    def __init__(self, memory: int) -> None:
        _limit_resources(memory)
        import onnxruntime as ort

        ort.set_default_logger_severity(4)
        # One arena serves all sessions: malloc would fault every large value in anew.
        arena = ort.OrtMemoryInfo(
            "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
        )
        ort.create_and_register_allocator(arena, ort.OrtArenaCfg({"arena_extend_strategy": 1}))
        self._ort, self._memory = ort, memory
        self._models: dict[int, tuple[bytes, str | None, int, Sequence[str], bool]] = {}
        self._open: dict[tuple[int, bool], Any] = {}

    def add(
        self,
        key: int,
        content: bytes,
        folder: str | None,
        weight_bytes: int,
        libraries: Sequence[str],
        spares_a_core: bool,
    ) -> None:
        self._models[key] = content, folder, weight_bytes, libraries, spares_a_core

    def drop(self, key: int) -> None:
        self._models.pop(key, None)
        for optimise in (False, True):
            self._open.pop((key, optimise), None)

    def load(self, key: int, optimise: bool) -> None:
        if (key, optimise) in self._open:
            return
        content, folder, weight_bytes, libraries, spares_a_core = self._models[key]
        if weight_bytes + sum(self._models[it][2] for it, _ in self._open) > _MAX_OPEN_BYTES:
            self._open.clear()
        _limit_resources(self._memory + weight_bytes)
        if folder is not None:
            os.chdir(folder)  # a model that comes as bytes has its data looked for here
        options = self._options(optimise, weight_bytes)
        cores = max((os.cpu_count() or 1) - spares_a_core, 1)
        options.intra_op_num_threads = min(cores, _MAX_THREADS)
        for library in libraries:
            options.register_custom_ops_library(library)
        if folder is not None and optimise:  # some fusions read weights, and need a path for that
            entry = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(entry, folder)
        self._open[key, optimise] = self._ort.InferenceSession(
            content, options, ["CPUExecutionProvider"], enable_fallback=False
        )

    def run(self, key: int, optimise: bool, feeds: dict[str, Any]) -> dict[str, Any]:
        self.load(key, optimise)
        session = self._open[key, optimise]
        accepted = (*session.get_inputs(), *session.get_overridable_initializers())
        names = [output.name for output in session.get_outputs()]
        feeds = {
            value.name: _as_type(feeds[name], value)
            for value in accepted
            if (name := value.name.removesuffix(_STAND_IN)) in feeds
        }
        outputs = zip(names, session.run(names, feeds))
        return {name.removesuffix(_STAND_IN): output for name, output in outputs}

    def _options(self, optimise: bool, weight_bytes: int) -> Any:
        options = self._ort.SessionOptions()
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it pays only when sizes repeat
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.use_env_allocators", "1")
        if weight_bytes > _MAX_PACKED_BYTES:
            options.add_session_config_entry("session.disable_prepacking", "1")
        if not optimise:
            options.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Buffers are shared on the word of annotations, which may be stale.
            options.enable_mem_reuse = False
            # Shape nodes then run first, and do not keep the values that they read alive.
            options.execution_order = self._ort.ExecutionOrder.PRIORITY_BASED
        return options


def _as_type(array: Any, value: Any) -> Any:
    """The checks feed arrays alone. A sequence gets its array twice."""
    if value.name.endswith(_STAND_IN):
        return array.astype("float32")
    if "seq(" in value.type and not isinstance(array, list):
        return [array, array]
    return array


def _limit_resources(memory: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # no such limits, or lower ones
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (memory, hard))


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

    def reply(answer: object) -> None:
        text = f"{type(answer).__name__}: {answer}" if isinstance(answer, Exception) else answer
        replies.write(pickle.dumps(text, pickle.HIGHEST_PROTOCOL))
        replies.flush()

    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    try:
        sessions = _Sessions(memory)
        threading.Thread(target=_listen, args=[requests], daemon=True).start()
    except Exception as error:
        return reply(error)
    reply(None)
    while True:
        method, *arguments = requests.get()
        try:
            reply(getattr(sessions, method)(*arguments))
        except Exception as error:
            reply(error)


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    _serve(int(sys.argv[1]))
