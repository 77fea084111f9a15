import json
import os
from pathlib import Path

from onnx_mend.cli.pool import each_file
from tests.driver.samples import healthy, saved, zeroed


def test_a_folder_gets_a_result_for_each_model_and_the_worst_status(cli):
    for folder in ("models/deep", "models/.venv"):
        os.makedirs(folder)
    saved(zeroed(), "models/deep/b.onnx")
    Path("models/a.ONNX").write_text("<html>")
    for ignored in ("models/.venv/c.onnx", "models/notes.txt"):
        Path(ignored).touch()
    good = saved(healthy(), "good.onnx")
    status, out, err = cli("check", "models", "--no-verify", good, "--json", good, "--jobs", 1)
    found = json.loads(out)
    assert (status, found["version"], found["ok"]) == (2, 1, False)
    unread, faulty, ok = found["results"]
    assert (Path(unread["model"]).name, unread["error"]["kind"]) == ("a.ONNX", "ModelError")
    assert (faulty["status"], faulty["diagnostics"][0]["code"]) == (1, "resize-zero-size")
    assert ok == {"model": good, "status": 0, "ok": True, "diagnostics": []}
    assert err.startswith(f"error: {unread['model']}: ") and err.count("\n") == 1


def test_good_models_exit_0_with_a_line_each(cli):
    files = [saved(healthy(), name) for name in ("b.onnx", "a.onnx")]
    expected = "ok      b.onnx\nok      a.onnx\n2 models: 2 ok\n"
    assert cli("check", *files, "--no-verify") == (0, expected, "")


def test_a_folder_without_models_is_no_success(cli):
    assert cli("check", ".") == (2, "", "error: there is no .onnx or .onnxtxt file in .\n")


def shout_or_die(word):
    return os._exit(9) if word == "die" else word.upper()


def test_a_process_that_dies_costs_one_answer():
    assert list(each_file(shout_or_die, ["a", "die", "b"], jobs=1)) == ["A", None, "B"]
