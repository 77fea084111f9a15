"""A backend's failure names its node, and `--reproducer` writes the smallest model that has it."""

import numpy as np
import onnx_ir as ir
import pytest

import onnx_mend
from onnx_mend.cli import main
from onnx_mend.verification.backends.module import BackendError, CompiledModule
from tests.support import parse, run
from tests.targets.helpers import needs_torch_mlir

CHAIN = """g (float[n, 3] x) => (float[n, 3] y) {
    a = Tanh(x) b = Exp(a) c = Neg(b) d = Sin(c) e = Add(d, a) y = Mul(e, e) }"""


class Faulty(CompiledModule):
    """A compiler that takes Sin for Cos. Its subclasses have other faults."""

    compiler, import_detail, compile_detail = "Faulty", "", ""

    def import_model(self):
        self.compiled = self._model.clone()

    def compile(self):
        for node in filter(self.is_wrong, self.compiled.graph):
            node.op_type = "Cos"

    def is_wrong(self, node):
        return node.op_type == "Sin"

    def _execute(self, inputs, outputs):
        feeds = {it.name: np.load(file) for it, file in zip(self.compiled.graph.inputs, inputs)}
        for file, array in zip(outputs, run(self.compiled, **feeds)):
            np.save(file, array)


class BadAtFusing(Faulty):
    def is_wrong(self, node):
        return node.op_type == "Sin" and node.inputs[0].producer() is not None


class Crashing(Faulty):
    def compile(self):
        if any(map(self.is_wrong, self.compiled.graph)):
            raise BackendError("it crashed")


def failure(monkeypatch, backend, **keywords):
    for module in ("choosing", "comparing"):
        name = f"onnx_mend.verification.backends.{module}.backend_named"
        monkeypatch.setattr(name, lambda _: backend)
    checks = onnx_mend.verify(parse(CHAIN), backend="linalg", **keywords).checks
    (failed,) = (check for check in checks if check.status == "failed")
    return failed


@pytest.mark.parametrize("backend", [Faulty, BadAtFusing, Crashing])
def test_the_node_is_found_where_the_compiler_names_none(monkeypatch, backend):
    assert failure(monkeypatch, backend).node == "Sin_d"


@pytest.mark.parametrize(
    ("backend", "kept"), [(Faulty, ["Sin"]), (BadAtFusing, ["Neg", "Sin"]), (Crashing, ["Sin"])]
)
def test_the_reproducer_has_only_the_nodes_that_it_takes(monkeypatch, tmp_path, backend, kept):
    path = tmp_path / "small.onnx"
    assert str(path) in failure(monkeypatch, backend, reproducer=path).detail
    assert [node.op_type for node in ir.load(path).graph] == kept
    assert (tmp_path / "small.onnx.npz").exists() == (backend is not Crashing)


def test_the_reproducers_inputs_are_those_that_the_node_got(monkeypatch, tmp_path):
    failure(monkeypatch, Faulty, reproducer=tmp_path / "small.onnx")
    given = np.load(tmp_path / "small.onnx.npz")["c"]
    assert ((-np.e <= given) & (given <= -1 / np.e)).all()


def test_a_reproducer_needs_a_compiler():
    with pytest.raises(onnx_mend.UsageError, match="--backend"):
        onnx_mend.repair(parse(CHAIN), reproducer="small.onnx")


@needs_torch_mlir
@pytest.mark.parametrize("command", ["verify m.onnx", "repair m.onnx -o small.onnx"])
def test_a_reproducer_replaces_neither_the_model_nor_the_output(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ir.save(parse(CHAIN), "m.onnx")
    assert main([*command.split(), "--backend", "tosa", "--reproducer", command.split()[-1]]) == 2


@needs_torch_mlir
def test_what_torch_mlir_fails_to_legalize_is_named_and_fails_alone(tmp_path):
    model = parse(CHAIN.replace("n, 3", "2, 3").replace("Sin(c)", "Asinh(c)"))
    failed = onnx_mend.verify(model, backend="tosa", reproducer=tmp_path / "small.onnx").checks[1]
    assert (failed.status, failed.node) == ("failed", "Asinh_d")
    assert "failed to legalize" in failed.detail
    assert [node.op_type for node in ir.load(tmp_path / "small.onnx").graph] == ["Asinh"]
