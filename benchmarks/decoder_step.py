"""Exports trained decoders as static steps, restores them with --decoder, and decodes greedily.

    python benchmarks/decoder_step.py export OUT    # needs zoo/requirements.txt
    python benchmarks/decoder_step.py compare OUT   # needs onnx-mend

A restored step starts from an empty cache. It reads its prompt at once if it takes several tokens,
and otherwise one by one. Its tokens must equal PyTorch's.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

Arrays = dict[str, Any]

_ONE_TOKEN = [("float32", ()), ("float32", ("--assume", "causal-mask"))]
_NO_WINDOW = ("--assume", "continue-tables")  # it has no sliding window and no rotary scaling
REPAIRS: dict[str, Sequence[tuple[str, Sequence[str]]]] = {
    "smollm2": [("float32", _NO_WINDOW), ("float16", _NO_WINDOW)],
    "distilgpt2": _ONE_TOKEN,
    "t5-small": _ONE_TOKEN,
    "whisper-tiny": _ONE_TOKEN,
}


def restored(static: Path, flags: Sequence[str]) -> ort.InferenceSession:
    result, started = static.with_name("restored.onnx"), time.perf_counter()
    command = [sys.executable, "-m", "onnx_mend", "repair", str(static), "-o", str(result)]
    subprocess.run([*command, "--quiet", *flags], check=True)
    seconds = time.perf_counter() - started
    print(f"{static.parent.name}/{static.name} {' '.join(flags)}: verified in {seconds:.0f} s")
    return ort.InferenceSession(result)


def encoded(folder: Path) -> Arrays:
    """The inputs that every step gets: the encoder's keys and values, and their mask."""
    given = dict(np.load(folder / "given.npz")) if (folder / "given.npz").exists() else {}
    if (folder / "encoder.onnx").exists():
        encoder = restored(folder / "encoder.onnx", ["--input-shape", "*:batch,seq"])
        given |= zip((value.name for value in encoder.get_outputs()), encoder.run(None, given))
    return given


def greedy(step: ort.InferenceSession, given: Arrays, prompt: list[int], count: int) -> Any:
    """The logits from which each of `count` tokens is picked."""
    shapes = {value.name: value.shape for value in step.get_inputs()}
    caches = {name: shape for name, shape in shapes.items() if ".decoder." in name}
    past = [np.zeros((1, shape[1], 0, shape[3]), np.float32) for shape in caches.values()]
    tokens, picked = list(prompt), list[Any]()
    while len(picked) < count:
        seen = past[0].shape[2]
        total = seen + 1 if shapes["input_ids"][1] == 1 else len(tokens)
        feeds = given | dict(zip(caches, past))
        feeds["input_ids"] = np.array([tokens[seen:total]], np.int64)
        feeds["attention_mask"] = np.ones((1, total), np.int64)
        feeds["position_ids"] = np.arange(seen, total, dtype=np.int64)[None]
        logits, *past = step.run(None, {name: feeds[name] for name in shapes})
        if total == len(tokens):
            picked.append(logits[0, -1])
            tokens.append(int(picked[-1].argmax()))
    return np.array(picked)


def compare(folder: Path) -> bool:
    truth, given, is_same = np.load(folder / "truth.npz"), encoded(folder), True
    prompt, wanted = truth["prompt"].tolist(), truth["logits"]
    for precision, flags in REPAIRS[folder.name]:
        step = restored(folder / f"{precision}.onnx", ["--decoder", *flags])
        logits = greedy(step, given, prompt, len(wanted))
        equal = int(np.cumprod(logits.argmax(1) == wanted.argmax(1)).sum())
        error = abs(logits - wanted)[: equal + 1].max()
        print(
            f"  after a prompt of {len(prompt)}, the first {equal} of {len(wanted)} tokens "
            f"equal PyTorch's, and the logits differ by up to {error:.1g}"
        )
        is_same &= equal == len(wanted)
    return is_same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=("export", "compare"))
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--only", choices=REPAIRS, action="append", help="can be repeated")
    args = parser.parse_args()
    models = args.only or list(REPAIRS)
    if args.stage == "compare":
        return int(False in [compare(args.out / name) for name in models])
    from decoder_exports import export_all

    export_all(args.out, models)
    return 0


if __name__ == "__main__":
    sys.exit(main())
