"""Times models with an added batch against their native dynamic exports, in onnxruntime.

    python benchmarks/batching.py [FOLDER ...] [--minilm MODEL] [--batch 8]

Each FOLDER is searched for cases, as benchmarks/zoo writes them, that are static exports at batch 1
and have a reference model. --minilm takes onnx/model.onnx of Xenova/all-MiniLM-L6-v2, and freezes
it at 1x128 with onnxruntime's constant folding. Exits 1 if a result without a Loop takes more than
1.1 times the native time.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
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

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.repair.freezing import frozen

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


def minilm_pair(path: Path, batch: int) -> Pair:
    native = onnx.load(path)
    ones = np.ones((batch, 128), np.int64)
    feeds = {"input_ids": ones * 2000, "attention_mask": ones, "token_type_ids": ones * 0}
    return Pair("minilm", frozen(native, {"batch_size": 1, "sequence_length": 128}), native, feeds)


def _feed(spec: dict[str, Any], sizes: dict[str, int]) -> Any:
    shape = [sizes.get(dim, dim) for dim in spec["shape"]]
    if "range" in spec:
        return np.full(shape, spec["range"][1], spec["dtype"])
    return np.random.default_rng(0).standard_normal(shape).astype(spec["dtype"])


def median_times(models: list[onnx.ModelProto], feeds: dict[str, Any]) -> list[float]:
    """With all optimisations, on one thread. The models take turns, so a busy spell slows both."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    sessions = [ort.InferenceSession(model.SerializeToString(), options) for model in models]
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
    parser.add_argument("--minilm", type=Path)
    parser.add_argument("--batch", type=int, default=8)
    arguments = parser.parse_args()
    pairs = [pair for root in arguments.folders for pair in case_pairs(root, arguments.batch)]
    pairs += [minilm_pair(arguments.minilm, arguments.batch)] if arguments.minilm else []
    if not pairs:
        parser.error("there is no static export at batch 1 to time")
    print("| Model | Native, ms | Added batch, ms | Ratio | Loops |\n|---|---|---|---|---|")
    ratios = []
    for pair in pairs:
        result = onnx_mend.repair(pair.static, dynamic_batch=True, strict=True, verify=False)
        loops = sum(found.code == "batch-loop" for found in result.diagnostics)
        native, ours = median_times([pair.native, ir.to_proto(result.model)], pair.feeds)
        ratios += [] if loops else [ours / native]
        cells = f"{1e3 * native:.2f} | {1e3 * ours:.2f} | {ours / native:.2f} | {loops}"
        print(f"| {pair.name} | {cells} |", flush=True)
    mean, worst = statistics.geometric_mean(ratios), max(ratios)
    print(f"\n{len(ratios)} without a Loop: geometric mean {mean:.2f}, worst {worst:.2f}")
    return int(worst > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
