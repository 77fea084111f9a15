"""Times models in onnxruntime before and after a plain repair, on one CPU thread.

    pip install -r benchmarks/requirements.txt
    python benchmarks/result_speed.py [--trained FOLDER]

FOLDER is where trained.py has put the detector. Exits 1 if a result takes over 1.03 times as long.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from processes import MODELS, describe_machine, download, print_header, print_row

import onnx_mend

TARGET = 1.03
SESSIONS = 5  # two sessions of one file differ by up to 0.01
Feeds = dict[str, Any]


def cases(python: str, trained: Path | None) -> Iterator[tuple[str, Path, Feeds]]:
    rng, ones = np.random.default_rng(0), np.ones((1, 128), np.int64)
    tokens = {"input_ids": ones * 2000, "attention_mask": ones, "token_type_ids": ones * 0}
    yield "MiniLM", download(python, *MODELS["minilm"]), tokens
    yield "MiniLM, int8", download(python, MODELS["minilm"][0], "onnx/model_quantized.onnx"), tokens
    phonemes = {
        "input": rng.integers(1, 100, (1, 20)),
        "input_lengths": np.array([20]),
        "scales": np.array([0, 1, 0], np.float32),  # no noise, so that each run is as long
    }
    yield "Piper", download(python, *MODELS["piper"]), phonemes
    if trained is not None:
        image = rng.standard_normal((1, 3, 480, 640), np.float32)
        yield "DETR", trained / "detr.onnx", {"pixel_values": image}


def times(models: list[bytes], feeds: Feeds, runs: int, seconds: float) -> list[list[float]]:
    """Each model's CPU times. They take turns, so a busy spell slows them all."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    sessions = [onnxruntime.InferenceSession(model, options) for model in models]
    taken: list[list[float]] = [[] for _ in sessions]
    for session in sessions:
        session.run(None, feeds)
    while len(taken[0]) < runs and sum(taken[0]) < seconds:
        for session, own in zip(sessions, taken):
            start = time.thread_time()
            session.run(None, feeds)
            own.append(time.thread_time() - start)
    return taken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--python", default=sys.executable, help="an interpreter that has huggingface_hub")
    add("--trained", type=Path, metavar="FOLDER")
    add("--runs", type=int, default=200, help="the most runs of each model")
    add("--seconds", type=float, default=20, help="the most CPU time for the runs of each model")
    arguments = parser.parse_args()
    print(f"{describe_machine()}, onnxruntime {onnxruntime.__version__}")
    print_header("model", "runs", "original, ms", "repaired, ms", "median ratio of a pair of runs")
    ratios = []
    for name, path, feeds in cases(arguments.python, arguments.trained):
        repaired = onnx_mend.repair(path, verify=False).to_proto().SerializeToString()
        old, new, share = [], [], (arguments.runs // SESSIONS, arguments.seconds / SESSIONS)
        for _ in range(SESSIONS):
            before, after = times([path.read_bytes(), repaired], feeds, *share)
            old, new = old + before, new + after
        ratios.append(statistics.median(second / first for first, second in zip(old, new)))
        medians = (f"{statistics.median(it) * 1e3:.1f}" for it in (old, new))
        print_row(name, len(old), *medians, f"{ratios[-1]:.3f}")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
