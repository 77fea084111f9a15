import shlex

import numpy as np
import pytest

from onnx_mend import Diagnosis, Diagnostic, Grade, Severity
from onnx_mend.cli.outcome import diagnosis_lines
from onnx_mend.report.screen import HEIGHT
from onnx_mend.report.text import printable
from tests.driver.samples import saved
from tests.support import FIXTURES, noise, parse

UPSAMPLE = [FIXTURES / "frozen" / "upsample.onnxtxt", "--input-shape", "image:1,3,height,width"]


def mended(node, message, **fields):
    return Diagnostic(code="baked", severity=Severity.REPAIR, node=node, message=message, **fields)


def shown(diagnostics, verbose=False, width=120):
    lines = diagnosis_lines(Diagnosis(diagnostics), verbose, width)
    return ["".join(getattr(part, "text", part) for part in line) for line in lines][1:]


def test_the_layers_of_a_model_take_one_line():
    layers = [
        mended(
            f"/layer.{n}/Reshape", "shape[0]: 1 -> batch", grade=Grade.FORCED, forced_by=f"Add_{n}"
        )
        for n in range(24)
    ]
    assert shown(layers) == [
        "  [baked] /layer.0/Reshape: shape[0]: 1 -> batch, forced by Add_0 (and 23 like it)"
    ]
    assert len(shown(layers, verbose=True)) == 24


def test_different_answers_are_not_merged():
    assert len(shown([mended("a", "0 -> h//16"), mended("b", "0 -> h//32")] * 9)) == 2


def test_a_long_list_is_cut_but_hides_no_assumption():
    many = [mended(f"n{n}", f"{n} -> {n}*seq", grade=Grade.FORCED) for n in range(100)]
    lines = shown([*many, mended("last", "8 -> seq", grade=Grade.ASSUMED, rule="nearest-dim")])
    assert lines[1] == "  [baked] last: 8 -> seq, assumed: nearest-dim"
    assert lines[HEIGHT - 2 :] == ["  ... and 83 more; -v lists all"]


@pytest.mark.parametrize("formula", ["+".join(["h//2"] * 200), " + ".join(["h//2"] * 200)])
def test_a_long_formula_loses_its_middle_and_verbose_has_it_whole(formula):
    finding = mended("pool", f"8 -> {formula}", grade=Grade.FORCED)
    lines = shown([finding], width=60)
    assert lines[0].startswith("  [baked] pool: 8 ->") and lines[-1].endswith(" forced")
    assert len(lines) <= 2 and max(map(len, lines)) <= 60
    assert formula in shown([finding], verbose=True, width=60)[0]


@pytest.mark.parametrize("columns", [60, 100])
def test_many_inputs_fit_the_screen(cli, monkeypatch, columns):
    """Thirty are alike, as a decoder's caches are, and thirty all differ."""
    widths = {f"past_{n}_key": 4 for n in range(30)} | {f"x{n}": 5 + n for n in range(30)}
    inputs = ", ".join(f"float[1,{width}] {name}" for name, width in widths.items())
    outputs = ", ".join(f"float[1,{width}] {name}_out" for name, width in widths.items())
    nodes = " ".join(f"{name}_out = Relu({name})" for name in widths)
    model = saved(parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}"), "in.onnx")
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = cli("repair", model, "-o", "o.onnx", "--dynamic-batch", "--no-verify").out.splitlines()
    assert len(lines) == HEIGHT and max(map(len, lines)) <= columns
    assert lines[:3] == [
        "Wrote o.onnx (unverified)",
        "Inputs",
        "  past_*_key (30 values): [1, 4] -> [batch, 4]",
    ]
    assert {"Outputs", "Repairs: 1 batch-added"} <= set(lines)


def test_a_narrow_terminal_leaves_the_next_command_whole(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    _, out, err = cli("repair", *UPSAMPLE, "-o", "o.onnx", "--no-verify")
    *text, command = out.splitlines()
    assert max(map(len, text)) <= 50
    assert cli(*shlex.split(command)[1:]).status == 0
    assert err.startswith(f"error: {UPSAMPLE[0]}: grow: ") and err.count("; ") == 1


def test_an_output_that_nothing_judged_is_named(cli):
    model = parse("g (float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Sub(x, x) }")
    assert "not judged: z" in cli("repair", saved(model, "in.onnx"), "-o", "o.onnx").out


def test_an_explanation_is_shown_without_verbose(cli):
    flags = ["--no-verify", "--assume", "whole-factor", "--explain", "grow"]
    assert "[explanation] grow: " in cli("repair", *UPSAMPLE, "-o", "o.onnx", *flags).out


def test_a_refusal_does_not_ask_for_the_example_that_it_was_given(cli):
    model = parse(
        "g (float[10] x) => (float[7] y) { y = Slice(x, start, end) }", start=[0], end=[7]
    )
    np.savez("e.npz", x=noise(14), y=noise(11) + 1)
    words = ["repair", saved(model, "in.onnx"), "-o", "o.onnx", "--input-shape", "x:n"]
    assert "a true example" in cli(*words).out
    status, out, err = cli(*words, "--example", "e.npz")
    assert status == 1 and "check the example" in out
    assert "--example" not in out.rpartition("onnx-mend repair")[0] + err


def test_only_what_cannot_be_shown_is_escaped():
    assert printable("größe 图\x1b\r\u202e\udc80") == r"größe 图\x1b\r\u202e\udc80"
