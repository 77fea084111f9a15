"""Drives IREE's importer, compiler and runtime as a user does, each in a child process."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import onnx_ir as ir

from onnx_mend.ir_utils.files import write_scratch
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.targets.narrowed_doubles import KEEP_FLOAT64, first_narrowed
from onnx_mend.verification.backends.module import (
    BackendError,
    CompiledModule,
    node_in_checker_message,
)
from onnx_mend.verification.results import Feeds

COMPILE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)

_MLIR = "model.mlir"
_COMPILE_ERROR = re.compile(rf"^(?:{_MLIR}:(\d+):\d+|.*?): error: (.*)", re.MULTILINE)
_OPERATION = re.compile(r'torch\.operator "onnx\.(?!Constant")|\bcall @')


def compile_flags(model: ir.Model) -> tuple[str, ...]:
    """IREE narrows float64 by default. Where that matters, `--target iree` asks for the flag."""
    interface = (*model.graph.inputs, *model.graph.outputs)
    is_kept = any(value.dtype == ir.DataType.DOUBLE for value in interface)
    is_kept = is_kept or first_narrowed(ShapeAnalysis(model).run()) is not None
    return (*COMPILE_FLAGS, KEEP_FLOAT64) if is_kept else COMPILE_FLAGS


class IreeModule(CompiledModule):
    """One model on its way through IREE."""

    compiler, import_detail = "IREE", "with iree-import-onnx"
    compile_detail = "for this CPU, with llvm-cpu"

    @property
    def function(self) -> str:
        """The name of the compiled function."""
        return self._model.graph.name or ""

    def import_model(self) -> None:
        """Runs iree-import-onnx."""
        source = write_scratch(self._model, self._folder)
        importer = [sys.executable, "-P", "-m", "iree.compiler.tools.import_onnx"]
        if (text := self._call([*importer, str(source), "-o", _MLIR])) is not None:
            # The message follows the indented lines of the traceback.
            message = re.split(r"\n  File .*(?:\n    .*)*\n", text)[-1]
            raise BackendError(message, node_in_checker_message(text))

    def compile(self) -> None:
        """Runs iree-compile for this machine's CPU."""
        from iree.compiler.tools.binaries import find_tool

        flags = compile_flags(self._model)
        if KEEP_FLOAT64 in flags:
            self.compile_detail += f" and {KEEP_FLOAT64}"
        command = [find_tool("iree-compile"), _MLIR, *flags, "-o", "model.vmfb"]
        if (text := self._call(command)) is None:
            return
        if (error := _COMPILE_ERROR.search(text)) is None:
            raise BackendError(text)
        node = self._node_at(int(error[1])) if error[1] else None
        message = error[2].partition(": %")[0]
        raise (
            BackendError(f"{node.op_type}: {message}", node.name) if node else BackendError(message)
        )

    def _execute(self, inputs: list[Path], outputs: list[Path]) -> None:
        command = [runtime_tool("iree-run-module"), *self._loading(inputs)]
        if (text := self._call(command + [f"--output=@{file}" for file in outputs])) is not None:
            raise BackendError(re.sub(r"^\S+:\d+: |; (while |\s*\[).*", "", text, flags=re.DOTALL))

    def flags(self, feeds: Feeds) -> list[str]:
        """Writes the inputs, and returns the flags that make a runtime tool load them."""
        return self._loading(self._saved(feeds))

    def _loading(self, inputs: list[Path]) -> list[str]:
        module = f"--module={self._folder / 'model.vmfb'}"
        return [module, "--device=local-sync", *(f"--input=@{file}" for file in inputs)]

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


def _in_import_order(graph: ir.Graph) -> Iterator[ir.Node]:
    for node in graph:
        if not is_standard(node, "Constant"):
            yield node
        for _, attribute in sorted(node.attributes.items()):
            if attribute.type is ir.AttributeType.GRAPH:
                yield from _in_import_order(attribute.as_graph())
