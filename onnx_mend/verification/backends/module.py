"""What the backends share: three steps, each in a child process, under one time limit."""

from __future__ import annotations

import abc
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.tether import run_tethered
from onnx_mend.verification.results import Array, Feeds

_CHECKER_NODE = re.compile(r"Bad node spec for node\. Name: (.*?) OpType:|node name: (.*?)\)")
_LONGEST_MESSAGE = 300


class BackendError(Exception):
    """One of a compiler's tools failed, at the ONNX node `node` if its message tells."""

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(" ".join(message.split())[:_LONGEST_MESSAGE])
        self.node = node


class OutOfTime(BackendError):
    """A tool gave no answer within the time limit."""


class CompiledModule(abc.ABC):
    """One model on its way through a compiler. All steps share a folder and a time limit."""

    compiler: str
    import_detail: str
    compile_detail: str
    """These two say how the steps are done."""

    def __init__(self, model: ir.Model, folder: Path, time_limit: float) -> None:
        self._model, self._folder, self._time_limit = model, folder, time_limit
        self._deadline = time.monotonic() + time_limit

    @property
    def time_left(self) -> float:
        """In seconds."""
        return self._deadline - time.monotonic()

    @abc.abstractmethod
    def import_model(self) -> None:
        """Takes the model to MLIR. Each step raises BackendError."""

    @abc.abstractmethod
    def compile(self) -> None:
        """Takes that to something that runs on this machine."""

    def run(self, feeds: Feeds) -> Feeds:
        """The outputs by name."""
        outputs = self._model.graph.outputs
        files = [self._folder / f"out{index}.npy" for index in range(len(outputs))]
        self._execute(self._saved(feeds), files)
        return {it.name or "": _with_sign(np.load(file), it) for it, file in zip(outputs, files)}

    @abc.abstractmethod
    def _execute(self, inputs: list[Path], outputs: list[Path]) -> None:
        """Runs the compiled model from .npy files to .npy files."""

    def _saved(self, feeds: Feeds) -> list[Path]:
        names = [it.name or "" for it in self._model.graph.inputs if not it.is_initializer()]
        files = [self._folder / f"in{index}.npy" for index in range(len(names))]
        for name, file in zip(names, files):
            np.save(file, feeds[name].copy("C"))
        return files

    def _call(self, command: list[str]) -> str | None:
        """Runs a tool, and returns its complaint if it fails."""
        try:
            status, complaint = run_tethered(command, self._folder, min(self.time_left, 1e6))
        except subprocess.TimeoutExpired:
            raise OutOfTime(
                f"no answer within the time limit of {self._time_limit:g} s; "
                "allow more with --time-limit"
            ) from None
        if status < 0:
            return f"{self.compiler} crashed (signal {-status}). {complaint}"
        return (complaint or f"exit status {status}") if status else None


def node_in_checker_message(text: str) -> str | None:
    """The node that ONNX's checker or its shape inference names."""
    found = _CHECKER_NODE.search(text)
    return (found[1] or found[2]) if found else None


def _with_sign(array: Array, value: ir.Value) -> Array:
    """MLIR's integers have no sign, and they all come back as signed."""
    declared = value.dtype.numpy() if value.dtype else array.dtype
    is_unsigned = declared.kind == "u" and array.dtype == np.dtype(f"i{declared.itemsize}")
    return array.view(declared) if is_unsigned else array
