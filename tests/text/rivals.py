"""Tests a rule against its rival: another source that leaves the same file.

    # RIVAL: rule: x[n,4] at 6, 4, 5, 9, 14 -> x[2:6]

The first size is the sample's. The command is run without its --assume and --strict: as it is,
with --strict, and with an example of the rival below the sample and one above. Each result must
be refused, or at each size be right or fail loudly.
"""

import re

import numpy as np
import onnx

from tests.support import run

_FORM = re.compile(r"[\w-]+: (.*) at ([\d, ]+) -> (.*)")


def true_runs(text, true_run):
    """The rival's inputs and output at each size, the sample's first."""
    shapes, sizes, expression = _FORM.fullmatch(text).groups()

    def at(n):
        listed = re.sub(r"\[(.*?)\]", lambda it: str(list(eval(f"[{it[1]}]", {"n": n}))), shapes)
        return true_run(f"{listed.replace(', ', ',')} -> {expression}")

    return {int(n): at(int(n)) for n in sizes.split(",")}


def hold_against(runs, folder, output_name, repair):
    """`repair` runs the command with further words, and gives its exit status and output."""
    (sample, (feeds, truth)), *_ = runs.items()
    _assert_gives(run(onnx.load(folder / "model.onnx"), **feeds)[0], truth, "it is no rival")
    below = [n for n in runs if n < sample][:1]
    trials = [[], ["--strict"]]
    for n in [*below, min(n for n in runs if n > sample)]:
        np.savez(folder / f"rival{n}.npz", **runs[n][0], **{output_name: runs[n][1]})
        trials.append(["--example", str(folder / f"rival{n}.npz")])
    for words in trials:
        status, printed = repair(words)
        assert status in (0, 1) and "pass restore-sizes failed" not in printed, printed
        for feeds, truth in runs.values() if status == 0 else ():
            try:
                got = run(onnx.load(folder / "result.onnx"), **feeds)[0]
            except Exception as error:
                assert "ONNXRuntimeError" in str(error)
                assert "Limits" in printed, printed
            else:
                _assert_gives(got, truth, f"with {words}:\n{printed}")


def _assert_gives(got, truth, message):
    np.testing.assert_allclose(got, truth, rtol=1e-4, atol=1e-5, strict=True, err_msg=message)
