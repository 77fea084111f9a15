"""Compiles many small models with IREE, once each, and runs them.

Three quarters of a small compile is the compiler's start, so models are compiled together, as the
functions of one module. A model that fails after the front end is compiled again, alone.
"""

import importlib.metadata
import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from iree.compiler import ir as mlir
from iree.compiler.extras import onnx_importer
from iree.compiler.tools.binaries import find_tool

from benchmarks.operator_sweep.runs import Miss, key_of
from onnx_mend.verification.backends.iree import compile_flags, runtime_tool

_COMPILE_SECONDS, _RUN_SECONDS = 60, 10
_ERROR = re.compile(r"^(?:<stdin>:(\d+):\d+|.*?): error: (.*)", re.MULTILINE)
_FUNCTION = re.compile(r"func\.func @m_(\w+)")


class Modules:
    """A folder of compiled models, keyed by their hashes."""

    version = importlib.metadata.version("iree-base-compiler")

    def __init__(self, folder, _target):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)

    def compile(self, models):
        """Compiles those that are not in the folder."""
        pending = {key_of(model): model for model in models}
        pending = {key: model for key, model in pending.items() if not self._entry(key).exists()}
        for flags in set(map(_flags, pending.values())):
            self._compile_together({k: m for k, m in pending.items() if _flags(m) == flags})

    def run(self, model, all_feeds):
        """The outputs for each of the feeds. Raises Miss."""
        self.compile([model])
        return [self._run(model, feeds) for feeds in all_feeds]

    @staticmethod
    def is_lowered(model, opset=None):
        """Whether IREE's front end takes the model's nodes, if need be as of another opset."""
        try:
            text = _imported({"0": model})
        except Exception:  # the importer raises errors of many kinds
            return False
        if opset:
            text = re.sub(r"(onnx_meta.opset_version = )\d+", rf"\g<1>{opset}", text)
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "lowered.mlir")
            command = [find_tool("iree-opt"), "-", "--convert-torch-onnx-to-torch", "-o", output]
            complaint = _call(command, _COMPILE_SECONDS, text)
            return (
                complaint is None and b"onnx." not in output.read_bytes()
            )  # it leaves what it lacks

    def _run(self, model, feeds):
        key = key_of(model)
        entry = json.loads(self._entry(key).read_text())
        if "miss" in entry:
            raise Miss(*entry["miss"])
        command = [runtime_tool("iree-run-module"), "--device=local-sync", f"--function=m_{key}"]
        command.append(f"--module={self._folder / entry['module']}")
        with tempfile.TemporaryDirectory() as scratch:
            for index, value in enumerate(model.graph.input):
                np.save(f"{scratch}/in{index}.npy", feeds[value.name].copy("C"))
                command.append(f"--input=@{scratch}/in{index}.npy")
            files = [f"{scratch}/out{index}.npy" for index in range(len(model.graph.output))]
            complaint = _call([*command, *(f"--output=@{file}" for file in files)], _RUN_SECONDS)
            if complaint is not None:
                raise Miss("run", re.sub(r"^\S+:\d+: ", "", complaint))
            return [np.load(file) for file in files]

    def _compile_together(self, models):
        name = f"{next(iter(models))}_{len(models)}.vmfb"
        try:
            text = _imported(models)
        except Exception as error:  # the importer raises errors of many kinds
            self._isolate(models, None, Miss("import", error))
            return
        flags = _flags(next(iter(models.values())))
        command = [find_tool("iree-compile"), "-", *flags, "-o", str(self._folder / name)]
        complaint = _call(command, _COMPILE_SECONDS * len(models), text)
        if complaint is None:
            for key in models:
                self._entry(key).write_text(json.dumps({"module": name}))
            return
        error = _ERROR.search(complaint)
        above = text.splitlines()[: int(error[1])] if error and error[1] else []
        suspects = _FUNCTION.findall("\n".join(above))
        miss = Miss(
            "compile",
            re.sub(r"'torch.operator' that.*?name = ", "", error[2]) if error else complaint,
        )
        if suspects and '"onnx.' in miss.args[1]:  # the front end sees one function at a time
            self._entry(suspects[-1]).write_text(json.dumps({"miss": miss.args}))
            self.compile(models.values())
        else:
            self._isolate(models, suspects[-1] if suspects else None, miss)

    def _isolate(self, models, suspect, miss):
        """Compiles the suspect apart from the rest, or else the two halves."""
        keys = list(models)
        if len(keys) == 1:
            self._entry(keys[0]).write_text(json.dumps({"miss": miss.args}))
            return
        first = [suspect] if suspect in models else keys[: len(keys) // 2]
        for part in (first, [key for key in keys if key not in first]):
            self._compile_together({key: models[key] for key in part})

    def _entry(self, key):
        return self._folder / f"{key}.json"


def _flags(model):
    return compile_flags(ir.from_proto(model))


def _imported(models):
    """What iree-import-onnx does, with a function for each model."""
    module = None
    for key, model in models.items():
        onnx.checker.check_model(model)
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        model.graph.name = f"m_{key}"
        info = onnx_importer.ModelInfo(model)
        if module is None:
            module = info.create_module(context=mlir.Context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    module.verify()
    return module.get_asm(assume_verified=True)


def _call(command, seconds, text=""):
    """Runs a tool, and returns its complaint if it fails."""
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, text=True, errors="replace", timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {seconds} s"
    if done.returncode < 0:
        return f"crashed with signal {-done.returncode}"
    return done.stderr if done.returncode else None
