"""Takes many small models through torch-mlir, once each, in a worker that may abort.

Nine tenths of a small model's time is the start of the first pipeline. So models go through that
together, as the functions of one module, and the three dialects share what comes out.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import pickle
import re
from pathlib import Path

import onnx
from torch_mlir import ir, passmanager

from benchmarks.operator_sweep.runs import Miss, in_a_worker, key_of
from onnx_mend.verification.backends import torch_mlir_stages as stages

_context = functools.cache(stages.new_context)


class Programs:
    """A folder of the outputs that one dialect gave, keyed by the model and its inputs."""

    version = importlib.metadata.version("torch-mlir")

    def __init__(self, folder, dialect):
        self._folder, self._dialect = Path(folder), dialect
        self._shared = self._folder.parent.with_name(f"torch-{self.version}")
        for it in (self._folder, self._shared):
            it.mkdir(parents=True, exist_ok=True)

    def compile(self, models):
        """Takes those through the first pipeline that have not been there."""
        files = {self._torch_file(model): model for model in models}
        pending = [it for it in files.items() if not it[0].exists() and not self._runs_of(it[0])]
        _to_torch_in_halves(pending)

    def run(self, model, all_feeds):
        """The outputs for each of the feeds. Raises Miss."""
        defaults = {it.name for it in model.graph.initializer}
        names = [it.name for it in model.graph.input if it.name not in defaults]
        inputs = [[feeds[name] for name in names] for feeds in all_feeds]
        given = [(it.shape, it.tobytes()) for arrays in inputs for it in arrays]
        digest = hashlib.sha256(repr(given if inputs else None).encode()).hexdigest()[:8]
        torch = self._torch_file(model)
        file = self._folder / f"{torch.stem}-{digest}"
        if not file.exists():
            try:
                outcome = in_a_worker(_outcome, model, torch, self._dialect, inputs)
            except ChildProcessError as error:
                outcome = "compile", str(error)
            file.write_bytes(pickle.dumps(outcome))
        stage, result = pickle.loads(file.read_bytes())
        if stage is not None:
            raise Miss(stage, result)
        return result

    def is_lowered(self, model, opset=None):
        """Whether the dialect takes the model, or the front end its nodes as of another opset."""
        try:
            if opset is not None:
                return in_a_worker(_is_converted, model, opset)
            if earlier := self._runs_of(self._torch_file(model)):
                return pickle.loads(earlier[0].read_bytes())[0] is None
            self.run(model, [])
        except (Miss, ChildProcessError):
            return False
        return True

    def _torch_file(self, model):
        return self._shared / f"{key_of(model)}.mlir"

    def _runs_of(self, torch_file):
        return list(self._folder.glob(f"{torch_file.stem}-*"))


def _to_torch_in_halves(pending):
    """A model that fails is left, for `run` to say why."""
    if len(pending) > 1:
        try:
            left = in_a_worker(_to_torch_together, pending)
        except ChildProcessError:
            left = None
        if left is None:
            _to_torch_in_halves(pending[::2])
            _to_torch_in_halves(pending[1::2])
        elif left:
            _to_torch_in_halves([it for it in pending if it[0] in left])


def _to_torch_together(pending):
    """Returns the files that are still to do, or None if it is not known which model failed."""
    with _context(), ir.Location.unknown():
        joint, files = ir.Module.create(), []
        for file, model in pending:
            with contextlib.suppress(Exception):  # the importer raises errors of many kinds
                module = _imported(model, file.stem)
                (function,) = module.body.operations  # or else it has functions of its own
                _move(function, joint, f"m{file.stem}")
                files.append(file)
        try:
            stages.to_torch(joint)
        except ir.MLIRError as error:
            others = [file for file in files if file.stem not in str(error)]
            return others if others != files else None
        for file in files:
            alone = ir.Module.create()
            _move(ir.SymbolTable(joint.operation)[f"m{file.stem}"], alone, stages.FUNCTION)
            file.write_text(alone.operation.get_asm(enable_debug_info=True))
    return []


def _outcome(model, torch, dialect, inputs):
    """The stage that failed and why, or None and the outputs."""
    stage = "import"
    try:
        with _context():
            module = ir.Module.parse(torch.read_text()) if torch.exists() else _imported(model)
            stage = "compile"
            if not torch.exists():
                stages.to_torch(module)
                torch.write_text(module.operation.get_asm(enable_debug_info=True))
            program = stages.JitFunction(module, stages.lower(module, dialect))
            stage = "run"
            return None, [program(arrays) for arrays in inputs]
    except Exception as error:  # the importer raises errors of many kinds
        message, name = stages.complaint_of(error)
        return stage, f'"onnx.{name.split()[0]}" {message}' if name else message


def _is_converted(model, opset):
    with _context():
        text = re.sub(r"(onnx_meta.opset_version = )\d+", rf"\g<1>{opset}", str(_imported(model)))
        module, pipeline = ir.Module.parse(text), "func.func(convert-torch-onnx-to-torch)"
        with contextlib.suppress(ir.MLIRError):
            passmanager.PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
        return '"onnx.' not in str(module)  # it leaves what it lacks


def _imported(model, mark=""):
    """Each node is named so that an error's location tells its operator and its model."""
    onnx.checker.check_model(model)
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for node in model.graph.node:
        node.name = f"{node.op_type} {mark}"
    return stages.imported(model)


def _move(function, module, name):
    function.attributes["sym_name"] = ir.StringAttr.get(name)
    module.body.append(function)
