"""Compiles models with IREE, and times their calls."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from onnx_mend.verification.backends.iree import IreeModule, runtime_tool


def compiled(model, scratch):
    """The model after import and compile, in a new folder under `scratch`."""
    module = IreeModule(model, Path(tempfile.mkdtemp(dir=scratch)), 7200)
    module.import_model()
    module.compile()
    return module


def fastest_calls(modules, feeds, rounds):
    """Each module's least processor time for a call, in ms. Other work disturbs that least."""
    all_flags = [[*it.flags(feeds), f"--function={it.function}"] for it in modules]
    # Taking turns spreads any drift of the machine over all modules.
    times = [[_milliseconds(flags) for flags in all_flags] for _ in range(rounds)]
    return [min(column) for column in zip(*times)]


def _milliseconds(flags):
    options = ["--benchmark_format=json", "--benchmark_min_time=10x"]
    command = [runtime_tool("iree-benchmark-module"), *flags, *options]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return float(report["benchmarks"][0]["cpu_time"])


def token_feeds(batch, length, seed=0):
    """Inputs for a BERT-like encoder. Each row has one token more of padding than the last."""
    ids = np.random.default_rng(seed).integers(1000, 20000, (batch, length))
    mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
