"""What only a process of its own can show: imports, pipes, encodings and terminals."""

import json
import os
import re
import subprocess
import sys
import types

import pytest

from onnx_mend.cli.installation import overwritten_runtime
from tests.driver.samples import healthy, saved, zeroed

PROGRAM = [sys.executable, "-m", "onnx_mend"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs pipes and terminals of POSIX")


def python(code, *words):
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def packages_imported_by(*words):
    code = "import sys, onnx_mend.cli as cli; assert cli.main() == 0; print(*sys.modules)"
    return {name.partition(".")[0] for name in python(code, *words).splitlines()[-1].split()}


def test_help_imports_nothing_heavy():
    assert not packages_imported_by("repair", "--help") & {"numpy", "onnx", "onnx_ir"}


def test_repair_without_verification_imports_only_what_it_needs(tmp_path):
    model = saved(zeroed(), tmp_path / "m.onnx")
    imported = packages_imported_by("repair", model, "-o", model, "--no-verify")
    assert "onnx_ir" in imported
    assert not imported & {"sympy", "onnxruntime", "onnxscript", "hypothesis"}


def test_deferred_sympy_works_when_onnx_ir_needs_it():
    code = """
from onnx_mend.cli import process
process.prepare_work()
import onnx_ir
print((onnx_ir.SymbolicDim("max(n, 2)") * 3).evaluate({"n": 5}))
import sympy
print(sympy.Symbol("n") * 2, type(sympy).__name__)
"""
    assert python(code).split() == ["15", "2*n", "module"]


def test_the_program_gives_its_output_and_its_status(tmp_path):
    words = ["check", saved(zeroed(), tmp_path / "m.onnx"), "--json"]
    done = subprocess.run([*PROGRAM, *words], capture_output=True)
    assert done.returncode == 1 and json.loads(done.stdout)["ok"] is False
    assert subprocess.check_output([*PROGRAM, "--version"]).startswith(b"onnx-mend ")


def test_the_library_leaves_the_interpreter_alone(tmp_path):
    code = """
import gc, signal, sys
def state():
    return gc.isenabled(), gc.get_threshold(), signal.getsignal(signal.SIGTERM)
before = state()
import onnx_mend
onnx_mend.repair(sys.argv[1], verify=False)
print(state() == before)
"""
    assert python(code, saved(healthy(), tmp_path / "m.onnx")) == "True\n"


def test_names_survive_a_terminal_that_cannot_encode_them(tmp_path):
    model = healthy()
    model.graph.inputs[0].name = "图\x1b[2J\n"
    done = subprocess.run(
        [*PROGRAM, "inspect", saved(model, tmp_path / "m.onnx")],
        capture_output=True,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u56fe\x1b[2J\n" in done.stdout


@posix_only
def test_a_closed_pipe_is_no_error(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    words = ["repair", saved(zeroed(), tmp_path / "m.onnx"), "-o", tmp_path / "o.onnx"]
    done = subprocess.run([*PROGRAM, *words, "--no-verify"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert (tmp_path / "o.onnx").exists()


@pytest.fixture
def terminal(monkeypatch):
    """A stream that is a terminal, and a function that waits for what was written to it."""
    screen, device = os.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(device, "w") as stream:
        yield stream, lambda: os.read(screen, 4096).decode()
    os.close(screen)


@posix_only
@pytest.mark.parametrize(("no_color", "expected"), [("", "\x1b[31merror: "), ("1", "error: ")])
def test_colour_is_for_terminals_without_no_color(terminal, monkeypatch, no_color, expected):
    from onnx_mend.cli.console import Console

    stream, read = terminal
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr(sys, "stderr", stream)
    Console().error("broken")
    assert read().startswith(expected)


@posix_only
def test_progress_shows_on_a_terminal_and_is_erased(terminal, monkeypatch):
    from onnx_mend.cli.console import Console

    stream, read = terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with Console() as console:
        console.progress("fold\nconstants")
        shown = read()
    stream.write("end\n")
    while "end" not in shown:
        shown += read()
    assert r"s  fold\nconstants" in shown
    assert shown.rstrip().endswith("\r\x1b[Kend")


def test_progress_reaches_a_log_as_plain_lines(monkeypatch):
    from onnx_mend.cli.console import Console

    reader, writer = os.pipe()
    monkeypatch.setattr("onnx_mend.cli.console._SECONDS_BETWEEN_LOG_LINES", 0.01)
    with open(reader) as log, open(writer, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        with Console() as console:
            console.progress("verify")
            assert re.fullmatch(r" *[0-9.]+ s  verify\n", log.readline())


@pytest.mark.parametrize(
    ("installed", "warns"),
    [
        (["onnxruntime", "onnxruntime_gpu"], True),
        (["onnxruntime_gpu"], False),
        (["onnxruntime", "onnxruntime_genai"], False),
    ],
)
def test_two_builds_of_onnxruntime_in_one_folder_are_noticed(
    installed, warns, tmp_path, monkeypatch
):
    for name in installed:
        (tmp_path / f"{name}-1.20.0.dist-info").mkdir()
    spec = types.SimpleNamespace(origin=str(tmp_path / "onnxruntime" / "__init__.py"))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: spec)
    assert ("pip install onnxruntime-gpu" in (overwritten_runtime() or "")) == warns
