"""Drives IREE's importer, compiler and runtime as a user does, each in a child process."""

from __future__ import annotations

import importlib.util
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.tether import run_tethered
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import write_scratch
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.verification.results import Array, Feeds

COMPILE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
KEEP_FLOAT64 = "--iree-input-demote-f64-to-f32=false"

_MLIR = "model.mlir"
_COMPILE_ERROR = re.compile(rf"^(?:{_MLIR}:(\d+):\d+|.*?): error: (.*)", re.MULTILINE)
_OPERATION = re.compile(r'torch\.operator "onnx\.(?!Constant")|\bcall @')
_CHECKER_NODE = re.compile(r"Bad node spec for node\. Name: (.*?) OpType:|node name: (.*?)\)")
_LONGEST_MESSAGE = 300


class IreeError(Exception):
    """One of IREE's tools failed, at the ONNX node `node` if its message tells."""

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(" ".join(message.split())[:_LONGEST_MESSAGE])
        self.node = node


def require_iree() -> None:
    """Raises UsageError unless the compiler and the runtime are installed."""
    modules = ("iree", "iree.compiler", "iree.runtime")
    if not all(importlib.util.find_spec(name) for name in modules):
        raise UsageError(
            "IREE is not installed: it comes with the extra onnx-mend[iree], "
            "or with `pip install iree-base-compiler iree-base-runtime`"
        )


def compile_flags(model: ir.Model) -> tuple[str, ...]:
    """IREE narrows float64 by default, and then fails on the caller's float64 buffers."""
    interface = (*model.graph.inputs, *model.graph.outputs)
    has_float64 = any(value.dtype == ir.DataType.DOUBLE for value in interface)
    return (*COMPILE_FLAGS, KEEP_FLOAT64) if has_float64 else COMPILE_FLAGS


class IreeModule:
    """One model on its way through IREE. All steps share a folder and a time limit."""

    def __init__(self, model: ir.Model, folder: Path, time_limit: float) -> None:
        require_iree()
        self._model, self._folder, self._time_limit = model, folder, time_limit
        self._deadline = time.monotonic() + time_limit

    @property
    def function(self) -> str:
        """The name of the compiled function."""
        return self._model.graph.name or ""

    def import_model(self) -> None:
        """Runs iree-import-onnx."""
        source = write_scratch(self._model, self._folder)
        importer = [sys.executable, "-P", "-m", "iree.compiler.tools.import_onnx"]
        if (text := self._call([*importer, str(source), "-o", _MLIR])) is not None:
            node = _CHECKER_NODE.search(text)
            # The message follows the indented lines of the traceback.
            message = re.split(r"\n  File .*(?:\n    .*)*\n", text)[-1]
            raise IreeError(message, node and (node[1] or node[2]))

    def compile(self) -> None:
        """Runs iree-compile for this machine's CPU."""
        from iree.compiler.tools.binaries import find_tool

        flags = compile_flags(self._model)
        command = [find_tool("iree-compile"), _MLIR, *flags, "-o", "model.vmfb"]
        if (text := self._call(command)) is None:
            return
        if (error := _COMPILE_ERROR.search(text)) is None:
            raise IreeError(text)
        node = self._node_at(int(error[1])) if error[1] else None
        message = error[2].partition(": %")[0]
        raise IreeError(f"{node.op_type}: {message}", node.name) if node else IreeError(message)

    def run(self, feeds: Feeds) -> Feeds:
        """Runs iree-run-module, and returns the outputs by name."""
        command = [runtime_tool("iree-run-module"), *self.flags(feeds)]
        files = [self._folder / f"out{i}.npy" for i in range(len(self._model.graph.outputs))]
        if (text := self._call(command + [f"--output=@{file}" for file in files])) is not None:
            raise IreeError(re.sub(r"^\S+:\d+: |; (while |\s*\[).*", "", text, flags=re.DOTALL))
        outputs = zip(self._model.graph.outputs, files)
        return {value.name or "": _with_sign(np.load(file), value) for value, file in outputs}

    def flags(self, feeds: Feeds) -> list[str]:
        """Writes the inputs, and returns the flags that make a runtime tool load them."""
        flags = [f"--module={self._folder / 'model.vmfb'}", "--device=local-sync"]
        for index, value in enumerate(self._model.graph.inputs):
            if not value.is_initializer():
                np.save(self._folder / f"in{index}.npy", feeds[value.name or ""].copy("C"))
                flags.append(f"--input=@{self._folder / f'in{index}.npy'}")
        return flags

    def _call(self, command: list[str]) -> str | None:
        """Runs a tool, and returns its complaint if it fails."""
        try:
            remaining = min(self._deadline - time.monotonic(), 1e6)
            status, complaint = run_tethered(command, self._folder, remaining)
        except subprocess.TimeoutExpired:
            raise IreeError(
                f"no answer within the time limit of {self._time_limit:g} s; "
                "allow more with --time-limit"
            ) from None
        if status < 0:
            return f"IREE crashed (signal {-status}). {complaint}"
        return (complaint or f"exit status {status}") if status else None

    def _node_at(self, line_number: int) -> ir.Node | None:
        """The importer prints no names, but one operation for each node, in order."""
        nodes = _in_import_order(self._model.graph)
        with (self._folder / _MLIR).open(errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                node = next(nodes, None) if _OPERATION.search(line) else None
                if number == line_number:
                    return node
        return None


def runtime_tool(name: str) -> str:
    """The path of one of the runtime's programs. Its launcher script only costs time."""
    from iree._runtime import libs

    return str(Path(libs.library_path) / name)


def _with_sign(array: Array, value: ir.Value) -> Array:
    """IREE's integers have no sign, and its runner writes them all as signed."""
    declared = value.dtype.numpy() if value.dtype else array.dtype
    is_unsigned = declared.kind == "u" and array.dtype == np.dtype(f"i{declared.itemsize}")
    return array.view(declared) if is_unsigned else array


def _in_import_order(graph: ir.Graph) -> Iterator[ir.Node]:
    for node in graph:
        if not is_standard(node, "Constant"):
            yield node
        for _, attribute in sorted(node.attributes.items()):
            if attribute.type is ir.AttributeType.GRAPH:
                yield from _in_import_order(attribute.as_graph())
