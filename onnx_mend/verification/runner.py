"""Runs models in a child process, so that a crash or a hang in onnxruntime is only an error."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from onnx_mend.verification.results import Feeds

MAX_MEMORY = 8 << 30

Outputs: TypeAlias = dict[str, Any]
FailureKind: TypeAlias = Literal["error", "unsupported", "memory", "time"]

_UNSUPPORTED = re.compile(
    r"NOT_IMPLEMENTED|is not a registered function/op|No Op registered|Unsupported model IR version"
    r"|official released onnx opset|official support for domain|No corresponding Numpy type"
    r"|Numpy_type \d+ can't be converted|is not currently registered or supported"
)
_OUT_OF_MEMORY = re.compile(r"bad_alloc|bad allocation|MemoryError|Failed to allocate memory")
_NODE = re.compile(r"Name:'(.*?)' Status Message|Node \((.*?)\) Op \(|node with name '(.*?)'")
_OPERATOR = re.compile(r"while running (\w+) node")
_NOISE = re.compile(
    r"^\w+: \[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:"
    r"|Non-zero status code returned while running | Status Message"
    r"|\S+\.(?:cc|h|cpp):\d+ (?:[^()]*\(.*?\)(?: const)?(?: \[with .*?\])? |\w+ )?"
)


class RunError(Exception):
    """A model did not load or run. The message is onnxruntime's, on one line."""

    def __init__(self, text: str, kind: FailureKind | None = None, loading: bool = False) -> None:
        text = " ".join(text.split())
        super().__init__(_NOISE.sub("", text).replace(" node. Name:", " ")[:400])
        node, operator = _NODE.search(text), _OPERATOR.search(text)
        self.node = next(filter(None, node.groups()), None) if node else None
        self.op_type = operator[1] if operator else None
        self.loading = loading
        self.kind: FailureKind = kind or "error"
        if kind is None and _OUT_OF_MEMORY.search(text):
            self.kind = "memory"
        elif kind is None and _UNSUPPORTED.search(text):
            self.kind = "unsupported"


class Runner:
    """A child process with a deadline and a scratch folder. Use it in a `with` statement."""

    def __init__(self, time_limit: float) -> None:
        self.time_limit = time_limit
        self.last_seconds = 0.0
        """How long the last run took, without loading."""
        self._deadline = time.monotonic() + time_limit
        self._scratch = tempfile.TemporaryDirectory(prefix="onnx-mend-", ignore_cleanup_errors=True)
        self._loaded: dict[tuple[Path, bool], RunError | None] = {}
        self._process: subprocess.Popen[bytes] | None = _start()  # it imports while we prepare

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._scratch.cleanup()

    @property
    def remaining(self) -> float:
        """The seconds that are left."""
        return self._deadline - time.monotonic()

    def new_folder(self) -> Path:
        """An empty folder that lasts as long as the runner."""
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def run(self, path: Path, feeds: Feeds, optimise: bool = False) -> Outputs:
        """The outputs by name. Feeds that the model has no input for are left out.

        Raises RunError. After a crash, the next call starts another process.
        """
        key = (path, optimise)
        if key not in self._loaded:
            try:
                self._ask(path, optimise, None)
                self._loaded[key] = None
            except RunError as error:
                self._loaded[key] = error
        if (refusal := self._loaded[key]) is not None:
            raise refusal
        started = time.monotonic()
        outputs = self._ask(path, optimise, feeds)
        self.last_seconds = time.monotonic() - started
        return outputs

    def _ask(self, path: Path, optimise: bool, feeds: Feeds | None) -> Outputs:
        late = RunError(f"the time limit of {self.time_limit:g} s is reached", "time")
        if self.remaining <= 0:
            raise late
        process = self._process = self._process or _start()
        assert process.stdin is not None and process.stdout is not None
        alarm = threading.Timer(min(self.remaining, threading.TIMEOUT_MAX), process.kill)
        alarm.daemon = True
        alarm.start()
        try:
            pickle.dump((str(path), optimise, feeds), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            reply: Outputs | str = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError, MemoryError) as error:
            status = self._stop()
            if self.remaining <= 0:
                raise late from error
            if status == -9:  # the system's answer to a shortage of memory
                raise RunError("onnxruntime ran out of memory", "memory") from error
            raise RunError(f"onnxruntime crashed (status {status})", None, feeds is None) from error
        finally:
            alarm.cancel()
        if isinstance(reply, str):
            raise RunError(reply, loading=feeds is None)
        return reply

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        return process.wait()


def _start() -> subprocess.Popen[bytes]:
    # -P keeps the script's folder off the path, where our modules could hide numpy's imports.
    return subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), str(MAX_MEMORY)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
