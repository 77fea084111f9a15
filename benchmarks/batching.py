"""Times models with an added batch against their native dynamic exports, in onnxruntime.

    python -m benchmarks.batching [FOLDER ...] [--minilm] [--python PYTHON] [--batch 8]
                                  [--disable OPTIMIZER]

Each FOLDER is searched for cases, as benchmarks/zoo writes them, that are static exports at batch 1
and have a reference model. --minilm adds all-MiniLM-L6-v2, which onnxsim freezes at 1x128; PYTHON
has benchmarks/requirements.txt. Exits 1 if a result without a Loop takes over 1.1 times as long.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

import onnx_mend
from benchmarks.processes import MODELS, describe_machine, download, print_header, print_row

TARGET = 1.1
SECONDS, LEAST_ROUNDS = 0.5, 15


@dataclass
class Pair:
    name: str
    static: onnx.ModelProto
    native: onnx.ModelProto
    feeds: dict[str, Any]


def case_pairs(root: Path, batch: int) -> Iterator[Pair]:
    for path in sorted(root.rglob("case.json")):
        case = json.loads(path.read_text(encoding="utf-8"))
        sample, reference = (
            case["bindings"][0],
            path.parent / case.get("reference", "reference.onnx"),
        )
        is_static = case.get("dynamic") and case["expect"] == "repair"
        if is_static and sample.get("batch") == 1 and reference.exists():
            sizes = sample | {"batch": batch}
            feeds = {name: _feed(spec, sizes) for name, spec in case["inputs"].items()}
            static = onnx.load(path.parent / case.get("model", "model.onnx"))
            yield Pair(
                path.parent.relative_to(root).as_posix(), static, onnx.load(reference), feeds
            )


def minilm_pair(python: str, batch: int) -> Pair:
    native, ones = download(python, *MODELS["minilm"]), np.ones((batch, 128), np.int64)
    feeds = {"input_ids": ones * 2000, "attention_mask": ones, "token_type_ids": ones * 0}
    with tempfile.TemporaryDirectory() as folder:
        frozen, shapes = Path(folder) / "frozen.onnx", [f"{name}:1,128" for name in feeds]
        command = [python, "-m", "onnxsim", native, frozen, "--overwrite-input-shape", *shapes]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return Pair("minilm", onnx.load(frozen), onnx.load(native), feeds)


def _feed(spec: dict[str, Any], sizes: dict[str, int]) -> Any:
    shape = [sizes.get(dim, dim) for dim in spec["shape"]]
    if "range" in spec:
        return np.full(shape, spec["range"][1], spec["dtype"])
    return np.random.default_rng(0).standard_normal(shape).astype(spec["dtype"])


def median_times(
    models: list[onnx.ModelProto], feeds: dict[str, Any], disabled: list[str]
) -> list[float]:
    """With all other optimisations, on one thread. Taking turns, a busy spell slows both."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    sessions = [
        ort.InferenceSession(model.SerializeToString(), options, disabled_optimizers=disabled)
        for model in models
    ]
    times: list[list[float]] = [[] for _ in sessions]
    while len(times[0]) < LEAST_ROUNDS or sum(times[0]) < SECONDS:
        for session, own in zip(sessions, times):
            start = time.thread_time()
            session.run(None, feeds)
            own.append(time.thread_time() - start)
    return list(map(statistics.median, times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--minilm", action="store_true")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--disable", action="append", default=[], metavar="OPTIMIZER")
    arguments = parser.parse_args()
    pairs = [pair for root in arguments.folders for pair in case_pairs(root, arguments.batch)]
    pairs += [minilm_pair(arguments.python, arguments.batch)] if arguments.minilm else []
    if not pairs:
        parser.error("there is no static export at batch 1 to time")
    print(describe_machine())
    print_header("Model", "Native, ms", "Added batch, ms", "Ratio", "Loops")
    ratios = []
    for pair in pairs:
        result = onnx_mend.repair(pair.static, dynamic_batch=True, strict=True, verify=False)
        loops = sum(found.code == "batch-loop" for found in result.diagnostics)
        models = [pair.native, ir.to_proto(result.model)]
        native, ours = median_times(models, pair.feeds, arguments.disable)
        ratios += [] if loops else [ours / native]
        figures = (1e3 * native, 1e3 * ours, ours / native)
        print_row(pair.name, *(f"{it:.2f}" for it in figures), loops)
    mean, worst = statistics.geometric_mean(ratios), max(ratios)
    print(f"\n{len(ratios)} without a Loop: geometric mean {mean:.2f}, worst {worst:.2f}")
    return int(worst > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
