import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.driver.samples import YOLOS, healthy, leaky, saved, unsettled, zeroed
from tests.support import noise, parse, run


def static():
    return parse("g (float[1,6] x) => (float[1,2,3] y) { y = Reshape(x, to) }", to=[1, 2, 3])


def test_repair_says_what_was_wrong_and_what_forced_the_answer(cli):
    status, out, err = cli("repair", YOLOS, "-o", "fixed.onnx", "-v")
    assert (status, err) == (0, "")
    assert (
        "] /model/vit/embeddings/interpolation/Resize: sizes[2]: 0 -> height//16, "
        "sizes[3]: 0 -> width//16, forced by /model/vit/embeddings/Add\n"
    ) in out
    assert "passed" in out
    assert out.splitlines()[-1].startswith("Wrote fixed.onnx (verified by properties")
    assert "\x1b" not in out


def test_a_refusal_ends_with_the_node_and_writes_nothing(cli):
    status, _, err = cli("repair", saved(unsettled(), "in.onnx"), "-o", "out.onnx")
    assert status == 1
    assert err.splitlines()[-1].startswith("error: in.onnx: Resize_y: ")
    assert "--set" in err
    assert os.listdir() == ["in.onnx"]


def test_force_writes_the_model_and_still_exits_1(cli):
    assert cli("repair", saved(unsettled(), "in.onnx"), "-o", "out.onnx", "--force").status == 1
    assert Path("out.onnx").exists()


def test_set_reaches_a_node_whose_name_has_colons(cli):
    model = unsettled()
    model.graph[0].name = "onnx::Resize:0"
    setting = "onnx::Resize:0:2=max(height,4),3=2*width"
    assert cli("repair", saved(model, "in.onnx"), "-o", "out.onnx", "--set", setting).status == 0
    assert run(onnx.load("out.onnx"), x=noise(1, 2, 3, 5))[0].shape == (1, 2, 4, 10)


def test_input_shape_reaches_an_input_whose_name_has_a_colon(cli):
    model = static()
    model.graph.inputs[0].name = "x:0"
    np.savez("in.npz", **{"x:0": noise(1, 6)})
    flags = ["--input-shape", "x:0:batch,6", "--inputs", "in.npz", "--input-range", "x:0:-1,1"]
    status, out, _ = cli("repair", saved(model, "in.onnx"), "-o", "out.onnx", *flags)
    assert status == 0
    assert "x:0: [1, 6] -> [batch, 6]" in out
    assert run(onnx.load("out.onnx"), **{"x:0": noise(5, 6)})[0].shape == (5, 2, 3)


def test_a_contract_is_checked_repaired_towards_and_written(cli):
    Path("wanted.json").write_text(json.dumps({"version": 1, "inputs": {"x": ["batch", 6]}}))
    assert cli("check", saved(static(), "in.onnx"), "--contract", "wanted.json").status == 1
    assert cli("repair", "in.onnx", "-o", "out.onnx", "--contract", "wanted.json").status == 0
    assert cli("check", "out.onnx", "--contract", "wanted.json").status == 0
    assert cli("inspect", "out.onnx", "--write-contract", "got.json").status == 0
    assert json.loads(Path("got.json").read_text())["inputs"] == {"x": ["batch", 6]}


def test_json_is_versioned_and_alone_on_stdout(cli):
    status, out, _ = cli("repair", saved(zeroed(), "in.onnx"), "-o", "out.onnx", "--json")
    found = json.loads(out)
    assert (status, found["version"], found["ok"], found["output"]) == (0, 1, True, "out.onnx")
    first = found["diagnostics"][0]
    assert (first["node"], first["grade"], first["forced_by"]) == (
        "Resize_grown",
        "forced",
        "Add_y",
    )
    assert found["after"]["outputs"] == {"y": [1, 2, "height", "width"]}
    assert "passed" in {check["status"] for check in found["checks"]}


@pytest.mark.parametrize(
    ("words", "kind"), [(["repair"], "UsageError"), (["inspect", "absent.onnx"], "ModelError")]
)
def test_errors_are_json_too(cli, words, kind):
    status, out, err = cli(*words, "--json")
    error = {"kind": kind, "message": err.removeprefix("error: ").strip()}
    assert (status, json.loads(out)) == (2, {"version": 1, "ok": False, "error": error})


def test_quiet_prints_errors_only(cli):
    assert cli("repair", saved(zeroed(), "a.onnx"), "-o", "o.onnx", "--no-verify", "-q") == (
        0,
        "",
        "",
    )
    status, out, err = cli("repair", saved(unsettled(), "b.onnx"), "-o", "o.onnx", "--quiet")
    assert (status, out, err.count("\n")) == (1, "", 1)


def test_an_unverified_model_is_called_so(cli):
    outcome = cli("repair", saved(healthy(), "in.onnx"), "-o", "out.onnx", "--no-verify")
    assert outcome.out.startswith("Wrote out.onnx (unverified)\n")


def test_check_exits_1_on_a_fault_and_changes_nothing(cli):
    assert cli("check", saved(healthy(), "good.onnx")) == (0, "No fault found.\n", "")
    content = Path(saved(zeroed(), "bad.onnx")).read_bytes()
    status, out, _ = cli("check", "bad.onnx")
    assert status == 1
    assert f"[{onnx_mend.check('bad.onnx').faults[0].code}] Resize_grown: " in out
    assert Path("bad.onnx").read_bytes() == content


def test_inspect_shows_the_interface(cli):
    expected = "Inputs\n  x  FLOAT  [n, 4]\nOutputs\n  y  FLOAT  [n, 4]\n"
    assert cli("inspect", saved(healthy(), "m.onnx")) == (0, expected, "")
    found = json.loads(cli("inspect", "m.onnx", "--json").out)
    assert found["version"] == 1
    assert found["inputs"] == [{"name": "x", "dtype": "FLOAT", "shape": ["n", 4]}]


def test_verify_names_the_divergence_and_the_seed(cli):
    saved(leaky(0.2), "b.onnx")
    assert cli("verify", saved(leaky(0.1), "a.onnx"), "a.onnx").status == 0
    status, out, _ = cli("verify", "a.onnx", "b.onnx", "--seed", "5")
    assert status == 1
    assert "First value that differs: a\n" in out
    assert "Seed: 5 " in out


def test_opt_runs_chosen_passes_with_instruments(cli):
    flags = ["--print-ir-after", "annotate", "--verify-each", "--timing", "--statistics"]
    model = saved(zeroed(), "in.onnx")
    status, out, err = cli("opt", model, "-o", "out.onnx", "--passes", "repair,annotate", *flags)
    assert status == 0
    assert err.count("// IR after") == err.count("// IR after annotate") == 1
    assert {"Timing", "Statistics"} <= set(out.splitlines())
    assert onnx_mend.check("out.onnx").ok


def test_opt_lists_every_pass_with_a_summary(cli):
    listed = json.loads(cli("opt", "--list", "--json").out)
    summaries = {entry["name"]: entry["summary"] for entry in listed["passes"]}
    assert set(onnx_mend.parse_pipeline("default,iree").names()) <= set(summaries)
    assert all(summaries.values())
    assert summaries["annotate"] in cli("opt", "--list").out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND. See `onnx-mend --help`"),
        ("repair m.onnx", "required: -o/--output"),
        ("repair m.onnx -o o.onnx --seed -1", "--seed"),
        ("repair m.onnx -o o.onnx --time-limit nan", "not a positive number"),
        ("repair m.onnx -o o.onnx --input-shape z:1,4", "Did you mean 'x'?"),
        ("repair m.onnx -o o.onnx --skip-pass nothing", "no pass 'nothing'"),
        ("repair m.onnx -o o.onnx --print-ir-after nothing", "no pass 'nothing'"),
        ("repair m.onnx -o o.onnx --inputs absent.npz", "absent.npz"),
        ("repair m.onnx -o o.onnx --contract absent.json", "absent.json"),
        ("repair m.onnx -o o.onnx --report m.onnx", "would overwrite the model"),
        ("repair m.onnx -o o.onnx --report ./o.onnx", "would overwrite the report"),
        ("repair m.onnx -o c.json --contract c.json", "would overwrite the contract"),
        ("repair absent.onnx -o absent/o.onnx", "its folder does not exist"),
        ("repair absent.onnx -o .", "it is a folder"),
        ("repair m.onnx -o new/", "a folder's name"),
        ("opt m.onnx -o o.onnx --passes cleanup --input-shape x:1,4", "no pass here reads"),
        ("inspect m.onnx --write-contract ./m.onnx", "would overwrite the model"),
        ("inspect m.onnx --write-manifest m.onnx", "would overwrite the model"),
        ("verify m.onnx", "verify needs two models"),
        ("repair m.onnx -o o.onnx --rename x", "Write it as OLD=NEW"),
        ("repair m.onnx n.onnx -o o.onnx", "unrecognized arguments: n.onnx"),
        ("check m.onnx m.onnx --jobs 0", "from 1 up"),
        ("opt m.onnx -o o.onnx", "--passes"),
        ("opt m.onnx -o o.onnx --passes annotate{", "cannot read the pipeline at column 10"),
    ],
)
def test_bad_usage_exits_2_with_one_line_and_touches_nothing(cli, command, message):
    content = Path(saved(healthy(), "m.onnx")).read_bytes()
    status, out, err = cli(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert (os.listdir(), Path("m.onnx").read_bytes()) == (["m.onnx"], content)


@pytest.mark.parametrize(
    "command", ["repair m.onnx -o o.onnx --report", "inspect m.onnx --write-contract"]
)
def test_the_models_external_data_is_never_overwritten(cli, command):
    model = parse("g (float[n,512] x) => (float[n,512] y) { y = Add(x, w) }", w=noise(512))
    proto = onnx_mend.run_passes(model, "").to_proto()
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="weights")
    status, _, err = cli(*command.split(), "weights")
    assert (status, Path("weights").read_bytes()) == (2, noise(512).tobytes())
    assert "would overwrite" in err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "error: interrupted"),
        (MemoryError(), 1, "error: m.onnx: out of memory"),
        (RecursionError("deep\nand wide"), 1, "RecursionError: deep and wide. This is a bug"),
        (onnx_mend.PassError("fold", "no"), 1, "pass fold failed: no (--skip-pass fold"),
    ],
)
def test_nothing_ends_in_a_traceback(cli, monkeypatch, error, status, message):
    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr("onnx_mend.repairing.repair", fail)
    outcome = cli("repair", "m.onnx", "-o", "o.onnx")
    assert (outcome.status, outcome.err.count("\n")) == (status, 1)
    assert message in outcome.err


@pytest.mark.parametrize("command", ["verify m.onnx", "repair m.onnx -o o.onnx --target iree"])
def test_the_iree_backend_compiles_and_compares(cli, command):
    pytest.importorskip("iree.compiler")
    saved(leaky(0.1), "m.onnx")
    status, out, _ = cli(*command.split(), "--backend", "iree", "--json")
    statuses = {check["name"]: check["status"] for check in json.loads(out)["checks"]}
    assert (status, statuses["iree-equals-onnxruntime"]) == (0, "passed")
