"""Drives torch-mlir to linalg, TOSA or StableHLO, with each stage in a child process."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import onnx_ir as ir

from onnx_mend.ir_utils.files import write_scratch
from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.verification.backends.module import (
    BackendError,
    CompiledModule,
    node_in_checker_message,
)

_STAGES = Path(__file__).with_name("torch_mlir_stages.py")


class DialectModule(CompiledModule):
    """One model on its way through torch-mlir."""

    compiler, import_detail = "torch-mlir", "with torch-mlir's importer"

    def __init__(self, dialect: str, model: ir.Model, folder: Path, time_limit: float) -> None:
        super().__init__(model, folder, time_limit)
        self._dialect, self.compile_detail = dialect, f"to {dialect}, and from there to plain loops"

    def import_model(self) -> None:
        self._stage("import", str(write_scratch(self._model, self._folder)))

    def compile(self) -> None:
        self._stage("compile", self._dialect)

    def _execute(self, inputs: list[Path], outputs: list[Path]) -> None:
        self._stage("run", *(json.dumps([*map(str, files)]) for files in (inputs, outputs)))

    def _stage(self, *arguments: str) -> None:
        if (text := self._call([sys.executable, "-P", str(_STAGES), *arguments])) is None:
            return
        try:
            message, name = json.loads(text.splitlines()[-1])
        except ValueError:  # it ended before it could say more
            raise BackendError(text) from None
        node = next((it for it in all_nodes(self._model.graph) if name and it.name == name), None)
        if node is None:
            raise BackendError(message, node_in_checker_message(message))
        raise BackendError(f"{node.op_type}: {message}", name)
