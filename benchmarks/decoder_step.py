"""Exports a trained language model as a static step, restores it, and compares greedy tokens.

    python benchmarks/decoder_step.py export OUT    # needs zoo/requirements.txt
    python benchmarks/decoder_step.py compare OUT   # needs onnx-mend

The step is exported for 4 new tokens after a cache of 12. The restored model reads a longer prompt
at once, from an empty cache, and then decodes token by token.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEQ, PAST, NEW_TOKENS = 4, 12, 40
QUESTION = "Explain in a few sentences why the sky is blue by day and red at sunset."
SHAPES = (
    "input_ids:batch,seq",
    "position_ids:batch,seq",
    "attention_mask:batch,past+seq",
    "past_key_values.*:batch,_,past,_",
)


def export(out: Path) -> None:
    import torch
    import transformers
    from onnxruntime.transformers.onnx_model import OnnxModel

    model: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL)
    chat = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    tokens = model.generate(**prompt, max_new_tokens=NEW_TOKENS, do_sample=False)[0].tolist()
    count = prompt["input_ids"].shape[1]
    (out / "truth.json").write_text(json.dumps({"prompt": tokens[:count], "next": tokens[count:]}))

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
            cache: Any = transformers.DynamicCache()
            for layer, (keys, values) in enumerate(zip(past[::2], past[1::2])):
                cache.update(keys, values, layer)
            logits = self.model(ids, mask, positions, cache).logits
            return logits, *(held for layer in cache.layers for held in (layer.keys, layer.values))

    config = model.config
    names = [f"{i}.{kind}" for i in range(config.num_hidden_layers) for kind in ("key", "value")]
    ids, mask = (torch.ones(1, length, dtype=torch.int64) for length in (SEQ, PAST + SEQ))
    past = [torch.zeros(1, config.num_key_value_heads, PAST, config.head_dim) for _ in names]
    inputs = ["input_ids", "attention_mask", "position_ids"]
    torch.onnx.export(
        Step().eval(),
        (ids, mask, torch.arange(PAST, PAST + SEQ)[None], *past),
        out / "float32.onnx",
        input_names=[*inputs, *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        opset_version=17,
        dynamo=False,
    )
    half = OnnxModel(onnx.load(out / "float32.onnx"))
    # The squares in this model's norms overflow float16.
    norms = [node.name for node in half.nodes() if "norm/" in node.name]
    half.convert_float_to_float16(False, keep_io_types=True, node_block_list=norms)
    half.topological_sort()
    onnx.save(half.model, out / "float16.onnx")


def compare(out: Path) -> bool:
    truth, is_same = json.loads((out / "truth.json").read_text()), True
    flags = [word for shape in SHAPES for word in ("--input-shape", shape)]
    flags += ["--assume", "continue-tables"]  # it has no sliding window and no rotary scaling
    for precision in ("float32", "float16"):
        static, restored = out / f"{precision}.onnx", out / f"{precision}-restored.onnx"
        started = time.perf_counter()
        command = [sys.executable, "-m", "onnx_mend", "repair", str(static), "-o", str(restored)]
        subprocess.run([*command, *flags], check=True)
        seconds = time.perf_counter() - started
        tokens = greedy(restored, truth["prompt"], len(truth["next"]))
        equal = sum(np.cumprod(np.equal(tokens, truth["next"])))
        print(
            f"{precision}: repaired and verified in {seconds:.0f} s; after a prompt of "
            f"{len(truth['prompt'])}, the first {equal} of {len(tokens)} tokens equal PyTorch's"
        )
        is_same &= tokens == truth["next"]
    return is_same


def greedy(model: Path, prompt: list[int], count: int) -> list[int]:
    session = ort.InferenceSession(model)
    caches = [value for value in session.get_inputs() if value.name.startswith("past_key_values")]
    past = [np.zeros((1, value.shape[1], 0, value.shape[3]), np.float32) for value in caches]
    tokens = list(prompt)
    for _ in range(count):
        seen = past[0].shape[2]
        feeds = {
            "input_ids": np.array([tokens[seen:]], np.int64),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(seen, len(tokens), dtype=np.int64)[None],
        }
        logits, *past = session.run(None, feeds | {v.name: it for v, it in zip(caches, past)})
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=("export", "compare"))
    parser.add_argument("out", type=Path, metavar="OUT")
    args = parser.parse_args()
    if args.stage == "compare":
        return int(not compare(args.out))
    args.out.mkdir(parents=True, exist_ok=True)
    export(args.out)
    return 0


if __name__ == "__main__":
    sys.exit(main())
