"""Runs `onnx-mend repair` on a folder of stress inputs, and judges what happens to each.

    python -m benchmarks.stress FOLDER [--only PATTERN] [--in-place] [-- REPAIR_FLAGS]

FOLDER/manifest.json maps `GROUP/NAME` to a model file under FOLDER/GROUP/NAME/. Each model
takes a float `x` of shape [batch, 8]. docs/conformance.md says what each group must do.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.processes import (
    ONNX_MEND,
    Cost,
    describe_machine,
    in_child,
    measure,
    print_header,
    print_row,
)

CLEAN = "ordinary/clean"
TEXT_SUFFIXES = (".onnxtxt", ".textproto", ".json")
ADDRESS_SPACE_BYTES = 8 * 10**9
HEAVY_SECONDS = 90
REFUSAL_SECONDS = 10
GROWTH = 1.1
# A model with more bytes than this is repaired once more, without verification.
LARGE_BYTES = 2**31
UNVERIFIED_MEGABYTES = 500
_CAPPED = f'ulimit -v {ADDRESS_SPACE_BYTES // 1024}; log=$1; shift; exec "$@" >"$log" 2>&1'


@dataclass(frozen=True)
class Trial:
    """One run of the command, whose output has a folder to itself unless it is the input."""

    source: Path
    output: Path
    cost: Cost
    text: str

    @classmethod
    def run(cls, source: Path, output: Path, flags: Sequence[str]) -> Trial:
        with tempfile.NamedTemporaryFile() as log:
            repair = [*ONNX_MEND, "repair", source, "-o", output, *flags]
            cost = measure(["sh", "-c", _CAPPED, "sh", log.name, *repair])
            return cls(source, output, cost, log.read().decode(errors="replace").strip())

    @property
    def last_line(self) -> str:
        return self.text.rpartition("\n")[2]


def bad_faults(trial: Trial) -> Iterator[str]:
    if trial.cost.error != "exit 2: ":
        yield f"{trial.cost.error or 'exit 0: '}not 2"
    if len(trial.text.splitlines()) != 1 or ". " not in trial.text:
        yield "not one message with a cause and a next step"
    if any(trial.output.parent.iterdir()):
        yield "left a file"
    if trial.cost.seconds > REFUSAL_SECONDS:
        yield "slow"


def heavy_faults(trial: Trial, flags: Sequence[str]) -> Iterator[str]:
    if trial.cost.seconds > HEAVY_SECONDS:
        yield "slow"
    if bytes_in(trial.output.parent) > GROWTH * bytes_in(trial.source.parent):
        yield f"grew to {bytes_in(trial.output.parent):,} bytes"
    if "--no-verify" in flags and trial.cost.megabytes > UNVERIFIED_MEGABYTES:
        yield "too much memory"


def ordinary_faults(trial: Trial, original: Path, clean: Path) -> list[str]:
    """Reads both models with onnx and onnxruntime alone, so call it in a child."""
    import numpy as np

    before, after = read(original), read(trial.output)
    faults = [f"lost {text}" for text in sorted(marked_strings(before) - marked_strings(after))]
    if interface(before) != interface(after):
        faults.append("the inputs or outputs changed")
    if plugin_nodes(before) != plugin_nodes(after):
        faults.append("a custom operator changed")
    try:
        results = first_outputs(trial.output)
    except Exception as error:
        if not plugin_nodes(before) and not has_newest_opset(before):
            return [*faults, f"the result does not run: {error}"]
        if "unverified" not in trial.last_line:
            faults.append("does not say that it is unverified")
        results = reference_outputs(after)
    for actual, expected in zip(results, first_outputs(clean)):
        if actual.shape != expected.shape or not np.allclose(actual, expected, 1e-4, 1e-4):
            faults.append("the result differs from the clean file's")
    return faults


def read(path: Path) -> Any:
    import onnx

    with warnings.catch_warnings(action="ignore"):
        return onnx.load(path, load_external_data=False)


def marked_strings(model: Any) -> set[str]:
    return set(re.findall(r'"(keep-\w+)"', str(model)))


def interface(model: Any) -> tuple[list[str], list[str]]:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value.name for value in model.graph.input if value.name not in constants]
    return inputs, [value.name for value in model.graph.output]


def plugin_nodes(model: Any) -> list[tuple[str, str, list[Any]]]:
    """The nodes that no runtime implements."""
    known = {"", "ai.onnx", "ai.onnx.ml", "com.microsoft", *(f.domain for f in model.functions)}
    nodes = [node for node in model.graph.node if node.domain not in known]
    return [(node.domain, node.op_type, list(node.attribute)) for node in nodes]


def has_newest_opset(model: Any) -> bool:
    """onnxruntime lags behind onnx."""
    import onnx

    return any(item.version == onnx.defs.onnx_opset_version() for item in model.opset_import)


def feeds() -> list[dict[str, Any]]:
    import numpy as np

    rng = np.random.default_rng(0)
    return [{"x": rng.standard_normal((rows, 8), np.float32)} for rows in (1, 5)]


def reference_outputs(model: Any) -> list[Any]:
    """The first output by onnx's own evaluator, without the nodes that only others need."""
    from onnx.reference import ReferenceEvaluator
    from onnx.utils import Extractor

    inputs, outputs = interface(model)
    evaluator = ReferenceEvaluator(Extractor(model).extract_model(inputs, outputs[:1]))
    return [evaluator.run(None, feed)[0] for feed in feeds()]


def first_outputs(path: Path) -> list[Any]:
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    is_text = path.suffix in TEXT_SUFFIXES
    session = ort.InferenceSession(read(path).SerializeToString() if is_text else path)
    return [session.run(None, feed)[0] for feed in feeds()]


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def judge(name: str, files: dict[str, Path], flags: Sequence[str], in_place: bool) -> bool:
    """Runs one case and prints its row."""
    source, group = files[name], name.partition("/")[0]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "out.onnx")
        if in_place and group == "ordinary":
            case = next(folder for folder in source.parents if folder.match(name))
            shutil.copytree(case, scratch, symlinks=True, dirs_exist_ok=True)
            source = output = scratch / source.relative_to(case)
        trial = Trial.run(source, output, flags)
        if group == "ordinary" and "--no-verify skips the run" in trial.last_line:
            trial = Trial.run(source, output, [*flags, "--no-verify"])  # as for a plugin's operator
        if group == "bad":
            faults = list(bad_faults(trial))
        elif trial.cost.error:
            faults = [trial.cost.error + trial.last_line]
        elif group == "heavy":
            faults = list(heavy_faults(trial, flags))
        else:
            faults = in_child(ordinary_faults, trial, files[name], files[CLEAN])
    verdict = "FAILED: " + "; ".join(faults) if faults else "ok"
    cost, said = trial.cost, trial.last_line.replace(str(output), "OUT").replace(str(source), "IN")
    figures = f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:.0f}"
    print_row(" ".join([name, *flags]), verdict, *figures, said)
    return not faults


def main() -> int:
    """Prints a Markdown table. The status is 1 if a case failed."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="as in 'heavy/*'")
    parser.add_argument("--in-place", action="store_true", help="write onto a copy of the input")
    parser.add_argument("flags", nargs="*", help="for repair, after --")
    options = parser.parse_intermixed_args()
    manifest = json.loads((options.folder / "manifest.json").read_bytes())
    files = {name: options.folder / path for name, path in manifest.items()}
    names = fnmatch.filter(files, options.only)
    if not names:
        parser.error(f"no case matches {options.only}")
    print(describe_machine())
    print_header("Case", "Verdict", "Seconds", "CPU seconds", "Peak MB", "Last line")
    passed = 0
    for name in names:
        is_large = bytes_in(files[name].parent) > LARGE_BYTES
        runs = [options.flags, [*options.flags, "--no-verify"]][: 1 + is_large]
        verdicts = [judge(name, files, flags, options.in_place) for flags in runs]
        passed += all(verdicts)
    print(f"\n{passed} of {len(names)} cases behave as they must")
    return int(passed < len(names))


if __name__ == "__main__":
    sys.exit(main())
