"""Takes many small models through torch-mlir, once each.

Each goes through in a fork, which spares the start of Python and survives an abort.
"""

import hashlib
import importlib.metadata
import os
import pickle
import re
import resource
import subprocess
import tempfile
from pathlib import Path

import onnx
from torch_mlir import _mlir_libs
from torch_mlir.extras import onnx_importer  # noqa: F401  (so that no fork has to import it)

from benchmarks.operator_sweep.runs import Miss, key_of
from onnx_mend.verification.backends import torch_mlir_stages as stages

_CPU_SECONDS = 20
_OPT = Path(_mlir_libs.__file__).with_name("torch-mlir-opt")


class Programs:
    """A folder of the outputs that one dialect gave, keyed by the model and its inputs."""

    version = importlib.metadata.version("torch-mlir")

    def __init__(self, folder, dialect):
        self._folder, self._dialect = Path(folder), dialect
        self._folder.mkdir(parents=True, exist_ok=True)
        self._context = stages.new_context()

    def compile(self, models):
        """Nothing is gained by lowering models together."""

    def run(self, model, all_feeds):
        """The outputs for each of the feeds. Raises Miss."""
        defaults = {it.name for it in model.graph.initializer}
        names = [it.name for it in model.graph.input if it.name not in defaults]
        inputs = [[feeds[name] for name in names] for feeds in all_feeds]
        given = [(it.shape, it.tobytes()) for arrays in inputs for it in arrays]
        content = repr(given if inputs else None)
        file = self._folder / f"{key_of(model)}-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
        if not file.exists():
            self._run_in_a_fork(model, inputs, file)
        stage, result = pickle.loads(file.read_bytes())
        if stage is not None:
            raise Miss(stage, result)
        return result

    def is_lowered(self, model, opset=None):
        """Whether the dialect takes the model, or the front end its nodes as of another opset."""
        if opset is not None:
            return self._in_front_end(model, opset)
        try:
            self.run(model, [])
        except Miss:
            return False
        return True

    def _in_front_end(self, model, opset):
        with self._context:
            module = stages.imported(onnx.shape_inference.infer_shapes(model, data_prop=True))
            text = re.sub(r"(onnx_meta.opset_version = )\d+", rf"\g<1>{opset}", str(module))
        command = [_OPT, "--convert-torch-onnx-to-torch"]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        return not done.returncode and '"onnx.' not in done.stdout  # it leaves what it lacks

    def _run_in_a_fork(self, model, inputs, file):
        with tempfile.TemporaryFile() as log:
            if not (child := os.fork()):
                try:
                    os.dup2(log.fileno(), 1)
                    os.dup2(log.fileno(), 2)
                    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
                    file.write_bytes(pickle.dumps(self._outcome(model, inputs)))
                finally:
                    os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if status:
                log.seek(0)
                last_words = log.read().decode(errors="replace")[-150:]
                file.write_bytes(pickle.dumps(("compile", f"signal {-status}: {last_words}")))

    def _outcome(self, model, inputs):
        stage = "import"
        try:
            with self._context:
                onnx.checker.check_model(model)
                module = stages.imported(onnx.shape_inference.infer_shapes(model, data_prop=True))
                stage = "compile"
                program = stages.Program(module, stages.lower(module, self._dialect))
                stage = "run"
                return None, [program(arrays) for arrays in inputs]
        except Exception as error:  # the importer raises errors of many kinds
            message, name = stages.complaint_of(error)
            blamed = (f'"onnx.{it.op_type}" ' for it in model.graph.node if it.name == name)
            return stage, next(blamed, "") + message
