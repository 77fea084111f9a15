"""Times MiniLM in IREE with dynamic dims and pinned to one size, and what the workarounds cost.

pip install -e '.[iree]' huggingface_hub
python -m benchmarks.iree_speed [--length N] [--rounds N]
"""

import argparse
import tempfile

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import onnx_mend
from benchmarks.iree_timing import compiled, fastest_calls, token_feeds
from benchmarks.processes import MODELS, describe_machine, print_header, print_row


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    path, feeds = hf_hub_download(*MODELS["minilm"]), token_feeds(1, options.length)
    (expected,) = onnxruntime.InferenceSession(path).run(None, feeds)
    variants = {
        "Pinned": {"target": "iree", "input_shapes": dict.fromkeys(feeds, (1, options.length))},
        "Dynamic": {"target": "iree"},
        # IREE rejects the export's opset 11, and needs nothing else for this model.
        "Dynamic, without workarounds": {"opset": 17},
    }
    with tempfile.TemporaryDirectory() as scratch:
        modules = []
        for arguments in variants.values():
            result = onnx_mend.repair(path, verify=False, **arguments)
            modules.append(compiled(result.model, scratch))
            (actual,) = modules[-1].run(feeds).values()
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
        fastest = fastest_calls(modules, feeds, options.rounds)
    print(describe_machine())
    print_header("MiniLM", "Time of a call", "Ratio")
    for label, best in zip(variants, fastest):
        print_row(label, f"{best:.1f} ms", f"{best / fastest[0]:.2f}")


if __name__ == "__main__":
    main()
