"""Takes onnxruntime-genai's int4 SmolLM2-135M through IREE, and compares the greedy tokens.

pip install -e '.[iree]' onnxruntime-genai torch transformers
python -m benchmarks.iree_decoder [--tokens N]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

import onnx_mend
from benchmarks.iree_timing import compiled

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n"
_HEAD_SIZE = 64


def main() -> int:
    """Prints both continuations. The status is 1 if they differ."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tokens", type=int, default=32, metavar="N", help="how many to generate")
    parser.add_argument("--folder", type=Path, default=Path("build/smollm2-int4"))
    options = parser.parse_args()
    path = _built(options.folder)
    tokenizer = Tokenizer.from_file(str(options.folder / "tokenizer.json"))
    prompt, session = tokenizer.encode(PROMPT).ids, onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]

    def in_onnxruntime(feeds):
        return dict(zip(names, session.run(None, feeds)))

    expected = _generate(in_onnxruntime, session.get_inputs(), prompt, options.tokens)
    print(f"onnxruntime: {expected} {tokenizer.decode(expected)!r}", flush=True)
    ready = onnx_mend.repair(path, target="iree", verify=False).model
    with tempfile.TemporaryDirectory() as scratch:
        start, module = time.monotonic(), compiled(ready, scratch)
        print(f"compiled {len(ready.graph)} nodes in {time.monotonic() - start:.0f} s", flush=True)
        actual = _generate(module.run, session.get_inputs(), prompt, options.tokens)
    print(f"IREE:        {actual} {tokenizer.decode(actual)!r}")
    return int(actual != expected)


def _built(folder):
    """The builder's plain int4 model for the CPU."""
    if not (folder / "model.onnx").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SOURCE]
        flags = ["-p", "int4", "-e", "cpu", "-o", folder, "-c", folder / "download"]
        subprocess.run([*builder, *flags, "--extra_options", "hf_token=false"], check=True)
    return folder / "model.onnx"


def _generate(run, inputs, prompt, count):
    """The prompt in one step, and then one token in each, with the cache that the last one gave."""
    pasts = [it for it in inputs if it.name.startswith("past_key_values")]
    cache = {it.name: np.zeros((1, it.shape[1], 0, _HEAD_SIZE), np.float32) for it in pasts}
    tokens, new = [], prompt
    while len(tokens) < count:
        mask = np.ones((1, len(prompt) + len(tokens)), np.int64)
        outputs = run({"input_ids": np.int64([new]), "attention_mask": mask, **cache})
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        new = [int(outputs["logits"][0, -1].argmax())]
        tokens += new
    return tokens


if __name__ == "__main__":
    sys.exit(main())
