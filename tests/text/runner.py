"""Runs a text test: commands, a graph, and the lines that they must print.

    # RUN: repair --input-shape x:n,4     starts a command on the graph below; it must exit 0
    # EXIT: 1                             unless this says otherwise
    # CHECK: text                         the output has this, after the text of the last CHECK
    # CHECK-NOT: text                     and nowhere has this
    # GIVES: x[3,4] -> np.tile(x, 2)      the result's first output, for noise of these shapes
    # FAILS: x[9,4]                       the result fails loudly there
    # EXAMPLE: x[5,4] -> x[:-2]           a true run, which the command gets as --example
    # RIVAL: rule: x[n] at 6, 4, 9 -> x[:6]   another source of this file: see rivals.py
    # TRACED: Neg_y: %neg = neg(%alias)   the call that dynamo recorded at a node
    # -----                               another graph follows, with commands of its own

Every flag that a refusal offers is pasted into the command, and must then work.
"""

import contextlib
import io
import re
import shlex
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from onnx_mend.cli import main
from tests.support import noise, parse, run
from tests.text import oracles, rivals

_DIRECTIVE = re.compile(
    r"^# (RUN|EXIT|CHECK|CHECK-NOT|GIVES|FAILS|EXAMPLE|RIVAL): (.*)$", re.MULTILINE
)
_TRACED = re.compile(r"^# TRACED: (\w+): (.*)$", re.MULTILINE)
OFFERED_FLAGS = re.compile(r": ((?:--(?:assume|input-shape|output-shape) (?:'[^']*'|[^\s;]+) ?)+)")


@dataclass
class Command:
    words: list
    expected: list = field(default_factory=list)

    def all(self, directive):
        return [text for name, text in self.expected if name == directive]


def run_file(path, folder):
    """Raises AssertionError at the first expectation that is not met."""
    for section in re.split(r"^# -----\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE):
        graph = "\n".join(line for line in section.splitlines() if not line.startswith("#"))
        model = parse(graph)
        for name, call in _TRACED.findall(section):
            model.graph.node(name).metadata_props["pkg.torch.onnx.fx_node"] = call
        onnx.save(ir.to_proto(model), folder / "model.onnx")
        commands = []
        for name, text in _DIRECTIVE.findall(section):
            if name == "RUN":
                commands.append(Command(shlex.split(text)))
            else:
                commands[-1].expected.append((name, text))
        assert commands, "a section has no RUN line"
        for command in commands:
            _run(command, folder, model.graph.outputs[0].name)


def _run(command, folder, output_name):
    assert command.expected, "a RUN line expects nothing"
    words = list(command.words)
    for count, text in enumerate(command.all("EXAMPLE")):
        feeds, truth = _true_run(text)
        np.savez(folder / f"example{count}.npz", **feeds, **{output_name: truth})
        words += ["--example", str(folder / f"example{count}.npz")]
    status, printed = _call(words, folder)
    assert status == int(next(iter(command.all("EXIT")), 0)), printed
    position = 0
    for text in command.all("CHECK"):
        position = printed.find(text, position)
        assert position >= 0, f"{text!r} is missing, or out of order, in:\n{printed}"
        position += len(text)
    for text in command.all("CHECK-NOT"):
        assert text not in printed, printed
    for text in command.all("GIVES"):
        feeds, truth = _true_run(text)
        got = run(onnx.load(folder / "result.onnx"), **feeds)[0]
        np.testing.assert_allclose(got, truth, rtol=1e-4, atol=1e-5, strict=True)
    for text in command.all("FAILS"):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(onnx.load(folder / "result.onnx"), **_feeds(text))
    for flags in dict.fromkeys(OFFERED_FLAGS.findall(printed)) if status == 1 else ():
        kept = _without(words, "--input-shape") if "--input-shape" in flags else words
        status, printed = _call([*kept, *shlex.split(flags)], folder)
        assert status == 0, f"the hint {flags} does not work:\n{printed}"
    plain = [it for it in _without(command.words, "--assume") if it != "--strict"]
    for text in command.all("RIVAL"):
        runs = rivals.true_runs(text, _true_run)
        rivals.hold_against(runs, folder, output_name, lambda more: _call([*plain, *more], folder))


def _call(words, folder):
    writing = ["-o", str(folder / "result.onnx"), "--no-verify"] if words[0] == "repair" else []
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = main([words[0], str(folder / "model.onnx"), *words[1:], *writing, "--verbose"])
    return status, printed.getvalue().replace(f"{folder}/", "")


def _without(words, flag):
    return [word for before, word in zip(["", *words], words) if flag not in (before, word)]


def _feeds(text):
    shapes = re.findall(r"(\w+)\[([\d,]*)\]", text)
    return {
        name: noise(*map(int, filter(None, sizes.split(","))), seed=seed)
        for seed, (name, sizes) in enumerate(shapes)
    }


def _true_run(text):
    inputs, _, expression = text.partition("->")
    feeds = _feeds(inputs)
    truth = np.asarray(eval(expression, {**vars(oracles), **feeds}))
    return feeds, truth.astype(np.float32) if truth.dtype.kind == "f" else truth
