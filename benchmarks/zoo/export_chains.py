"""Exports random chains of a few layers at one size, each also as some tool would leave it."""

import argparse
import logging
import random
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime as ort
import onnxscript.optimizer
import onnxsim
import torch
from architecture import Input, Signature
from cases import log, require_equal
from chain_layers import CHANNELS, IMAGE_LAYERS, SEQUENCE_LAYERS, Layer
from recording import record_cases
from torch_source import TorchSource, randomise

SIDES = (8, 12, 16, 20, 24, 32)
LENGTHS = (6, 8, 10, 12, 16, 20, 24, 30, 32, 48)
DYNAMO_SHARE = 0.15  # it takes some ten times as long
SUMMARY = "A random chain of layers, exported at one size."


def saved_by_onnxruntime(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(Path(folder, "model.onnx"))
        ort.InferenceSession(model.SerializeToString(), options)
        return onnx.load(options.optimized_model_filepath)


TOOLS: dict[str, Callable[[onnx.ModelProto], onnx.ModelProto]] = {
    "onnxsim": lambda model: onnxsim.simplify(model)[0],
    "onnxscript": onnxscript.optimizer.optimize,
    "onnxruntime": saved_by_onnxruntime,
}


def draw_signature(rng: random.Random, is_image: bool) -> Signature:
    """Sizes at which most layers run, and a few odd ones at which a repair may fail loudly."""
    if is_image:
        height = rng.choice(SIDES)
        sample = {"height": height, "width": rng.choice((height, rng.choice(SIDES)))}
        shape: tuple[int | str, ...] = ("batch", CHANNELS, "height", "width")
        moves = [(8, 16), (-4, 4), (3, 1), (2, -2)]
    else:
        sample, shape = {"seq": rng.choice(LENGTHS)}, ("batch", "seq", CHANNELS)
        moves = [(-4,), (8,), (-1,), (13,)]
    others = [
        {"batch": 1 + index % 3} | {dim: sample[dim] + by for dim, by in zip(sample, move)}
        for index, move in enumerate(moves, 1)
    ]
    bindings = [{"batch": rng.choice((1, 1, 2))} | sample, others[0]]
    return Signature({"x": Input(shape)}, bindings, tuple(others[1:]))


def export_chain(seed: int, out: Path) -> None:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    is_image = rng.random() < 0.6
    layers = IMAGE_LAYERS if is_image else SEQUENCE_LAYERS
    names = rng.choices(list(layers), k=rng.randint(2, 4))
    signature, tool = draw_signature(rng, is_image), rng.choice(list(TOOLS))
    exporter = "dynamo" if rng.random() < DYNAMO_SHARE else "script"
    chain = torch.nn.Sequential(*(Layer(layers[name], is_image) for name in names))
    randomise(chain)
    source = TorchSource(chain, 20)
    model = source.export(exporter, signature, dynamic=False)
    for kind, saved in ((exporter, model), (f"{exporter}-{tool}", TOOLS[tool](model))):
        require_equal(saved, source, signature, [signature.sample])
        record_cases(saved, source, signature, out / f"{seed}-{'+'.join(names)}-{kind}", SUMMARY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 500), metavar=("FIRST", "END"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    ort.set_default_logger_severity(4)
    for seed in range(*args.seeds):
        try:
            export_chain(seed, args.out)
        except Exception as error:  # a chain may not fit its sizes, or not export
            log.warning("%d dropped: %.100s", seed, error)


if __name__ == "__main__":
    main()
