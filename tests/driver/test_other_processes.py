"""What the program and its children leave behind, and what they print."""

import json
import os
import signal
import subprocess
import sys

import onnx
import pytest

from onnx_mend.execution.tether import run_tethered
from onnx_mend.execution.workers import Worker
from onnx_mend.ir_utils.files import to_proto
from tests.support import parse

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and named pipes")


def python(code, *words, **options):
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def saved(folder, body="y = Relu(x)", opset=18):
    model = parse(f"g (float[n,1,2,2] x) => (float[n,1,2,2] y) {{ {body} }}", opset)
    onnx.save(to_proto(model), folder / "m.onnx")
    return folder / "m.onnx"


def test_a_tethered_program_tells_how_it_ended(tmp_path):
    assert run_tethered(["sh", "-c", "echo no >&2; exit 3"], tmp_path, 60) == (3, "no\n")
    assert run_tethered(["sh", "-c", "kill -SEGV $$"], tmp_path, 60)[0] == -signal.SIGSEGV
    with pytest.raises(subprocess.TimeoutExpired):
        run_tethered(["sleep", "600"], tmp_path, 0.1)


def test_a_tethered_program_and_its_child_end_with_a_killed_caller(tmp_path):
    os.mkfifo(tmp_path / "alive")
    code = """from onnx_mend.execution.tether import run_tethered
run_tethered(["sh", "-c", "sleep 600 > alive; true"], ".", 600)"""
    with (
        subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as caller,
        open(tmp_path / "alive") as pipe,
    ):
        caller.kill()
        assert pipe.read() == ""  # it ends when no process holds the pipe


@pytest.mark.parametrize(("handler", "status"), [("SIG_DFL", 130), ("SIG_IGN", 0)])
def test_a_hang_up_while_saving_leaves_no_draft(tmp_path, handler, status):
    code = f"""import os, signal
from onnx_mend.cli import main
from onnx_mend.ir_utils.files.write import layout
signal.signal(signal.SIGHUP, signal.{handler})
layout.write_pieces = lambda *_: os.kill(os.getpid(), signal.SIGHUP)
raise SystemExit(main())"""
    done = python(code, "repair", saved(tmp_path), "-o", tmp_path / "o.onnx", "--no-verify")
    assert done.returncode == status and not list(tmp_path.glob(".*"))


def test_json_is_all_that_is_printed(tmp_path):
    path = saved(tmp_path, "y = ImageScaler<scale=2.0, bias=[0.0]>(x)", opset=8)
    done = python("from onnx_mend.cli import main; main()", "check", path, "--json")
    assert "ok" in json.loads(done.stdout)


def test_a_thread_that_outlives_the_main_one_can_repair_and_save(tmp_path):
    code = """import sys, threading
def work():
    threading.main_thread().join()
    result = onnx_mend.repair(sys.argv[1])
    result.save(sys.argv[1])
    print(result.verified)
import onnx_mend
threading.Thread(target=work).start()"""
    assert python(code, saved(tmp_path)).stdout == "True\n"


def test_onnxruntime_starts_without_telemetry(monkeypatch):
    seen = []

    def refuse(command, env, **options):
        seen.append(env.get("ORT_DISABLE_TELEMETRY"))
        raise OSError

    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr(subprocess, "Popen", refuse)
    Worker().close()
    assert seen == ["1"]
