"""Times all-MiniLM-L6-v2 in onnxruntime, before and after a repair, on one CPU thread.

pip install -r benchmarks/requirements.txt
python benchmarks/result_speed.py
"""

from __future__ import annotations

import statistics
import time

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from processes import MODELS, describe_machine, print_header, print_row

import onnx_mend

FILES = {"float32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
TOKENS, RUNS = (1, 128), 100


def session(model: str | bytes, disabled: list[str]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        model, options, ["CPUExecutionProvider"], disabled_optimizers=disabled
    )


def repaired(path: str, *skipped: str) -> bytes:
    return onnx_mend.repair(path, verify=False, skip_passes=skipped).to_proto().SerializeToString()


def median_seconds(sessions: list[onnxruntime.InferenceSession]) -> list[float]:
    """The sessions take turns, so a busy spell slows them all."""
    feeds = {value.name: np.ones(TOKENS, np.int64) for value in sessions[0].get_inputs()}
    seconds: list[list[float]] = [[] for _ in sessions]
    for _ in range(RUNS):
        for one, taken in zip(sessions, seconds):
            start = time.process_time()
            one.run(None, feeds)
            taken.append(time.process_time() - start)
    return [statistics.median(taken) for taken in seconds]


def main() -> None:
    print(f"{describe_machine()}, onnxruntime {onnxruntime.__version__}")
    print_header("model", "original", "repaired", "without the fusion", "without annotate")
    for name, file in FILES.items():
        path = hf_hub_download(MODELS["minilm"][0], file)
        models = [path, repaired(path), repaired(path), repaired(path, "annotate")]
        disabled = [[], [], ["SkipLayerNormFusion"], []]
        original, *others = median_seconds(list(map(session, models, disabled)))
        print_row(name, f"{original * 1e3:.1f} ms", *(f"{it / original:.2f}" for it in others))


if __name__ == "__main__":
    main()
