"""Repairs the zoo's cases, and counts the results that are right, refused and wrong.

    python -m benchmarks.score_zoo FOLDER... [--only PATTERN] [--example] [--strict] [--assume RULE]

docs/benchmarks.md defines the verdicts. Exits 1 if any result is wrong.
"""

from __future__ import annotations

import argparse
import functools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

import onnx_mend
from benchmarks.processes import print_header, print_row
from benchmarks.zoo.architecture import Binding, Feeds, Input, Signature

VERDICTS = ("right", "refused", "wrong")


class Case:
    """A folder that the zoo wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.keys: dict[str, Any] = json.loads((folder / "case.json").read_bytes())
        inputs = {name: Input(**spec) for name, spec in self.keys["inputs"].items()}
        self.signature = Signature(inputs, self.keys["bindings"], self.keys.get("beyond", ()))

    def true_runs(self) -> Iterator[tuple[Binding, Feeds, Feeds]]:
        """Each size with its inputs and the source's outputs, the sample first."""
        for index, sizes in enumerate([*self.signature.bindings, *self.signature.beyond]):
            feeds, prefix = self.signature.feeds(sizes), f"{index}:"
            if "truth" in self.keys:
                saved = np.load(self.folder / self.keys["truth"])
                keys = (key for key in saved if key.startswith(prefix))
                yield sizes, feeds, {key.removeprefix(prefix): saved[key] for key in keys}
            else:
                yield sizes, feeds, outputs(load(self.folder / self.keys["reference"]), feeds)

    def repair(self, **options: Any) -> onnx_mend.Result:
        """With the request that a user would make."""
        return onnx_mend.repair(
            self.folder / self.keys.get("model", "model.onnx"),
            input_shapes={name: self.signature.inputs[name].shape for name in self.keys["dynamic"]},
            sample=self.keys.get("sample"),
            **options,
        )


def load(model: Path | bytes) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(model, options)


def outputs(session: ort.InferenceSession, feeds: Feeds) -> Feeds:
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds)))


def is_close(got: Any, truth: Any, slack: float) -> bool:
    if (got.shape, got.dtype) != (truth.shape, truth.dtype):
        return False
    margin = slack * (1e-3 * abs(truth) + 2e-4 * abs(truth).max(initial=0.005))
    return bool((abs(got - truth) <= margin if truth.dtype.kind == "f" else got == truth).all())


def judge(folder: Path, with_example: bool, **options: Any) -> tuple[str, str]:
    """The verdict, and why."""
    case = Case(folder)
    runs = list(case.true_runs())
    missed = "right" if case.keys["expect"] == "report" else "refused"
    try:
        result = case.repair(examples=[runs[1][1:]] if with_example else None, **options)
    except onnx_mend.RepairError as refusal:
        return missed, str(refusal)
    proto = result.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    session, verdict = load(proto.SerializeToString()), ("right", "")
    for sizes, feeds, truth in runs:
        try:
            got = outputs(session, feeds)
        except Exception:  # onnxruntime's errors have no common base
            if sizes in case.signature.beyond:
                continue
            if all(limit.holds(sizes) for limit in result.limits):
                return "wrong", f"it fails within its limits, at {sizes}"
            verdict = missed, f"its limits leave out {sizes}"
            continue
        if not all(is_close(got[name], truth[name], case.keys.get("slack", 1)) for name in truth):
            return "wrong", f"other results at {sizes}"
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("roots", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--only", default="*", help="a pattern for the end of the case's path")
    parser.add_argument("--example", action="store_true", help="give the second size's true run")
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--assume", action="append", default=[], metavar="RULE")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    found = sorted(path.parent for root in arguments.roots for path in root.rglob("case.json"))
    folders = [folder for folder in found if folder.match(arguments.only)]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    options = {"strict": arguments.strict, "assume": arguments.assume}
    work = functools.partial(judge, with_example=arguments.example, **options)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for folder, (verdict, reason) in zip(folders, pool.map(work, folders)):
            counts[folder.name][verdict] += 1
            if verdict != "right":
                print(f"{folder.parent.name}/{folder.name}: {verdict}: {reason:.300}", flush=True)
    total = sum(counts.values(), Counter[str]())
    print_header("Kind", *VERDICTS)
    for kind, count in [*sorted(counts.items()), ("all", total)]:
        print_row(kind, *(count[verdict] for verdict in VERDICTS))
    return int(total["wrong"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
