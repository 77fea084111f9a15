"""Takes a model through torch-mlir to a dialect, and runs that as plain loops in the wheel's JIT.

torch-mlir aborts as often as it complains, so this file runs as a script, once for each stage, in
the folder of the stage's files. It imports nothing of ours, which keeps its start short.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from torch_mlir import execution_engine, ir, passmanager, runtime
from torch_mlir._mlir_libs import _stablehlo, _torchMlir

_TO_DIALECT = {"linalg": "linalg-on-tensors", "tosa": "tosa", "stablehlo": "stablehlo"}
_TO_LINALG = {
    "linalg": (),
    "tosa": (
        "func.func(tosa-to-scf,tosa-to-linalg-named,canonicalize,tosa-to-linalg)",
        "func.func(tosa-to-arith{include-apply-rescale=true},tosa-to-tensor)",
    ),
    "stablehlo": (
        "func.func(stablehlo-aggressive-simplification)",
        "stablehlo-legalize-to-linalg",
        "stablehlo-convert-to-signless",
        "func.func(remove-shape-constraints)",
        "convert-shape-to-std",
    ),
}
_TO_BUFFERS = (
    "canonicalize",
    "convert-elementwise-to-linalg",
    "func.func(refback-generalize-tensor-concat,tm-tensor-bufferize)",
    "one-shot-bufferize{bufferize-function-boundaries copy-before-write"
    " function-boundary-type-conversion=identity-layout-map}",
)
_TO_LLVM = (
    "func.func(refback-munge-memref-copy,tm-tensor-to-loops,convert-linalg-to-loops)",
    *("convert-bufferization-to-memref", "expand-strided-metadata", "lower-affine"),
    *("canonicalize", "cse", "func.func(arith-expand,llvm-request-c-wrappers)"),
    *("convert-scf-to-cf", "func.func(convert-math-to-llvm)", "convert-math-to-libm"),
    *("convert-to-llvm", "reconcile-unrealized-casts"),
)
FUNCTION = "main"
_MLIR_FILE = Path("model.mlirbc")
_RESULTS_FILE = Path("results.json")


def new_context() -> Any:
    """A context with the dialects that the stages pass through."""
    context = ir.Context()
    context.enable_multithreading(False)
    _torchMlir.register_dialect(context)
    _stablehlo.register_dialect(context)
    return context


def imported(model: Any) -> Any:
    """What torch-mlir-import-onnx makes of a ModelProto that has been through shape inference."""
    from torch_mlir.extras import onnx_importer

    model.graph.name = FUNCTION
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=ir.Context.current)
    onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
    module.operation.verify()
    return module


def to_torch(module: Any) -> None:
    """Takes an imported module to the operators from which all three dialects start."""
    _apply(module, "torch-onnx-to-torch-backend-pipeline")


def lower(module: Any, dialect: str) -> list[tuple[int, str]]:
    """Goes on through the dialect to LLVM. Returns the rank and the element type of each result."""
    _apply(module, f"torch-backend-to-{_TO_DIALECT[dialect]}-backend-pipeline")
    results = ir.SymbolTable(module.operation)[FUNCTION].attributes["function_type"].value.results
    signature = [(result.rank, _numpy_name(str(result.element_type))) for result in results]
    _apply(module, *_TO_LINALG[dialect], *_TO_BUFFERS, *_TO_LLVM)
    return signature


def _apply(module: Any, *passes: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({','.join(passes)})").run(module.operation)


def _numpy_name(element: str) -> str:
    kind, bits = element.removeprefix("s")[0], int(re.sub(r"\D", "", element))
    return "?" if bits == 1 else f"{kind}{bits // 8}"


class JitFunction:
    """A lowered module in the JIT. It checks no shape."""

    def __init__(self, module: Any, signature: Sequence[tuple[int, str]]) -> None:
        self._engine = execution_engine.ExecutionEngine(module, opt_level=0)
        self._signature = signature

    def __call__(self, inputs: Sequence[npt.NDArray[Any]]) -> list[npt.NDArray[Any]]:
        blanks = [np.empty([0] * rank, dtype) for rank, dtype in self._signature]
        kinds = [type(runtime.get_ranked_memref_descriptor(blank)) for blank in blanks]
        fields = [(f"result{index}", kind) for index, kind in enumerate(kinds)]
        results = type("Results", (ctypes.Structure,), {"_fields_": fields})()
        arrays = [array.copy("C") for array in inputs]
        memrefs = [results, *map(runtime.get_ranked_memref_descriptor, arrays)]
        self._engine.invoke(FUNCTION, *(ctypes.pointer(ctypes.pointer(it)) for it in memrefs))
        return [_read(getattr(results, name), it.dtype) for (name, _), it in zip(fields, blanks)]


def _read(memref: Any, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    array = np.empty(tuple(getattr(memref, "shape", ())), dtype)
    start = ctypes.cast(memref.aligned, ctypes.c_void_p).value or 0
    ctypes.memmove(array.ctypes.data, start + memref.offset * dtype.itemsize, array.nbytes)
    return array


def complaint_of(error: Exception) -> tuple[str, str | None]:
    """An error's message, and the ONNX node after which the importer named its location."""
    for found in getattr(error, "error_diagnostics", ()):
        # A constant that is left over is only the operand of what was not converted.
        is_telling = "legalize operation 'torch.constant." not in found.message
        node = re.search(r'"((?:[^"\\]|\\.)*)"', str(found.location))
        return found.message.partition(": %")[0], node[1] if node and is_telling else None
    return str(error), None


def _import_stage(source: str) -> None:
    import onnx

    onnx.checker.check_model(source)
    onnx.shape_inference.infer_shapes_path(source, f"{source}.inferred", data_prop=True)
    _save(imported(onnx.load(f"{source}.inferred", format="protobuf")))


def _compile_stage(dialect: str) -> None:
    module = ir.Module.parse(_MLIR_FILE.read_bytes())
    to_torch(module)
    _RESULTS_FILE.write_text(json.dumps(lower(module, dialect)))
    _save(module)


def _run_stage(inputs: str, outputs: str) -> None:
    module = ir.Module.parse(_MLIR_FILE.read_bytes())
    program = JitFunction(module, json.loads(_RESULTS_FILE.read_text()))
    for file, output in zip(json.loads(outputs), program([*map(np.load, json.loads(inputs))])):
        np.save(file, output)


def _save(module: Any) -> None:
    with _MLIR_FILE.open("wb") as file:
        module.operation.write_bytecode(file)


def _main(stage: str, *arguments: str) -> str | None:
    """Runs one stage. A failure is a line of JSON, after whatever torch-mlir printed itself."""
    stages: dict[str, Any] = {"import": _import_stage, "compile": _compile_stage, "run": _run_stage}
    os.dup2(2, 1)  # a failed assertion of the model is printed to stdout
    try:
        with new_context():
            stages[stage](*arguments)
    except Exception as error:  # the importer raises errors of many kinds
        return "\n" + json.dumps(complaint_of(error))
    return None


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
