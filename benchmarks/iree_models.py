"""Compiles published models once with IREE, and compares them with onnxruntime on the originals.

pip install -e '.[iree]' huggingface_hub && pip install --no-deps silero-vad==6.2.3
python -m benchmarks.iree_models [NAME ...]
"""

import argparse
import importlib.metadata
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import onnx_mend
from benchmarks.iree_timing import compiled, token_feeds
from benchmarks.processes import MODELS, print_header, print_row

TOLERANCE = 1e-3
"""For the largest difference, as a share of the output's largest value."""


@dataclass
class Published:
    """A model, and inputs of several sizes."""

    path: Callable
    all_feeds: list
    unquantised: Callable | None = None
    """In a quantised model, one rounding that falls the other way moves the whole output.

    So only most inputs must be within the tolerance: short ones, which have few roundings. The
    others must be nearer to onnxruntime's result than that is to the unquantised model's.
    """


def _phonemes(count):
    """The first and the last of `scales` multiply the noise, so 0 holds it at its mean."""
    ids = np.random.default_rng(count).integers(1, 100, (1, count))
    return {"input": ids, "input_lengths": np.int64([count]), "scales": np.float32([0, 1, 0])}


def _audio(batch, samples, rate):
    random = np.random.default_rng(batch)
    return {
        "input": random.standard_normal((batch, samples), np.float32) / 4,
        "state": random.standard_normal((2, batch, 128), np.float32) / 4,
        "sr": np.array(rate, np.int64),
    }


def _silero_vad():
    """Importing the package would need torch."""
    package = importlib.metadata.distribution("silero-vad")
    return str(package.locate_file("silero_vad/data/silero_vad.onnx"))


PUBLISHED = {
    "piper": Published(lambda: hf_hub_download(*MODELS["piper"]), [*map(_phonemes, (9, 40, 75))]),
    "minilm-int8": Published(
        lambda: hf_hub_download(MODELS["minilm"][0], "onnx/model_quantized.onnx"),
        [token_feeds(*size) for size in ((1, 8), (1, 128), (3, 21))]
        + [token_feeds(1, 2, seed) for seed in range(12)],
        unquantised=lambda: hf_hub_download(*MODELS["minilm"]),
    ),
    "silero-vad": Published(
        _silero_vad, [_audio(1, 576, 16000), _audio(3, 576, 16000), _audio(2, 288, 8000)]
    ),
}


def main() -> int:
    """Prints a Markdown table. The status is 1 if a model differs."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PUBLISHED))
    names = parser.parse_args().names or list(PUBLISHED)
    if unknown := set(names) - PUBLISHED.keys():
        parser.error(f"no model is called {unknown.pop()}")
    print_header(
        "Model", "Inputs within 0.001", "Largest difference", "Quantisation's own", "Equal"
    )
    verdicts = [_compare(name, PUBLISHED[name]) for name in names]
    return int(not all(verdicts))


def _compare(name, published):
    path = published.path()
    ready = onnx_mend.repair(path, target="iree", verify=False).model
    plain = _session(path)
    precise = _session(published.unquantised()) if published.unquantised else plain
    with tempfile.TemporaryDirectory() as scratch:
        module, gaps, noises = compiled(ready, scratch), [], []
        for feeds in published.all_feeds:
            expected = plain.run(None, feeds)
            gaps.append(np.max([*map(_gap, module.run(feeds).values(), expected)]))
            noises.append(np.max([*map(_gap, precise.run(None, feeds), expected)]))
    close = sum(gap <= TOLERANCE for gap in gaps)
    is_equal = 2 * close > len(gaps) and all(np.less_equal(gaps, np.maximum(noises, TOLERANCE)))
    figures = (f"{np.max(it):.1e}" for it in (gaps, noises))
    print_row(name, f"{close} of {len(gaps)}", *figures, "yes" if is_equal else "no")
    return is_equal


def _session(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def _gap(actual, expected):
    if actual.shape != expected.shape:
        return np.inf
    return np.abs(actual - expected).max() / np.abs(expected).max()


if __name__ == "__main__":
    sys.exit(main())
