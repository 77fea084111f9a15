"""Merges two exports of a published decoder under an If, converts that to float16, and repairs it.

    python benchmarks/merged_decoder.py openai/whisper-tiny google-t5/t5-small

It needs torch and transformers. The repair is compared with the float32 model on both branches.
"""

from __future__ import annotations

import io
import sys
import warnings
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
import transformers
from onnxruntime.transformers.float16 import convert_float_to_float16

import onnx_mend


class Decoder(torch.nn.Module):
    def __init__(self, decoder: Any) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, ids: torch.Tensor, encoded: torch.Tensor, *past: torch.Tensor) -> Any:
        own = transformers.DynamicCache()
        for layer, pair in enumerate(zip(past[::2], past[1::2])):
            own.update(*pair, layer)
        cache = transformers.EncoderDecoderCache(own, transformers.DynamicCache())
        given = {"encoder_hidden_states": encoded, "past_key_values": cache, "use_cache": True}
        hidden = self.decoder(input_ids=ids, **given)[0]
        return hidden, *(it for layer in own.layers for it in (layer.keys, layer.values))


def export(module: Decoder, inputs: dict[str, torch.Tensor], count: int) -> onnx.ModelProto:
    outputs = ["hidden", *(f"present.{at}" for at in range(count))]
    axes = {"ids": {1: "new"}, "encoded": {1: "frames"}, "hidden": {1: "new"}}
    axes |= {it: {2: it.partition(".")[0]} for it in (*inputs, *outputs) if "." in it}
    options = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": axes}
    file = io.BytesIO()
    torch.onnx.export(module, (*inputs.values(),), file, dynamo=False, opset_version=14, **options)
    return onnx.load_from_string(file.getvalue())


def merged(first: onnx.ModelProto, later: onnx.ModelProto) -> onnx.ModelProto:
    """The branches keep their names, and share the weights."""
    helper, weights, branches = onnx.helper, {}, []
    for graph in (first.graph, later.graph):
        names = {}
        for tensor in graph.initializer:
            key = (*tensor.dims, tensor.raw_data)
            names[tensor.name] = weights[key].name if key in weights else f"weight.{len(weights)}"
            tensor.name = names[tensor.name]
            weights.setdefault(key, tensor)
        for node in graph.node:
            node.input[:] = [names.get(it, it) for it in node.input]
        branches.append(helper.make_graph(graph.node, "branch", [], graph.output))
    results = [it.name for it in later.graph.output]
    choice = helper.make_node(
        "If", ["cached"], results, "If", else_branch=branches[0], then_branch=branches[1]
    )
    inputs = [
        *later.graph.input,
        helper.make_tensor_value_info("cached", onnx.TensorProto.BOOL, [1]),
    ]
    graph = helper.make_graph(
        [choice], "merged", inputs, later.graph.output, list(weights.values())
    )
    return helper.make_model(graph, opset_imports=later.opset_import, ir_version=later.ir_version)


def hidden_of(model: onnx.ModelProto, runs: list[dict[str, Any]]) -> list[np.ndarray]:
    session = ort.InferenceSession(model.SerializeToString())
    halves = {it.name for it in session.get_inputs() if it.type == "tensor(float16)"}
    typed = (
        {k: it.astype(np.float16) if k in halves else it for k, it in run.items()} for run in runs
    )
    return [session.run(["hidden"], it)[0].astype(np.float32) for it in typed]


def trial(name: str) -> None:
    source = transformers.AutoModel.from_pretrained(name, attn_implementation="eager").eval()
    module, ids = Decoder(source.decoder), torch.arange(100, 105)[None]
    encoder_input = torch.randn(1, 80, 3000) if "whisper" in name else torch.arange(200, 220)[None]
    with torch.no_grad():
        inputs = {"ids": ids, "encoded": source.encoder(encoder_input)[0][:, :20]}
        past = {f"past.{at}": it for at, it in enumerate(module(*inputs.values())[1:])}
        step = inputs | {"ids": ids[:, :2]} | past
        model = merged(export(module, inputs, len(past)), export(module, step, len(past)))
    runs = [
        {**{k: it.numpy() for k, it in (past | given).items()}, "cached": np.array([given is step])}
        for given in (inputs, step)
    ]
    wanted = hidden_of(model, runs)
    for keeps in (True, False):
        half = convert_float_to_float16(
            onnx.ModelProto.FromString(model.SerializeToString()), keep_io_types=keeps
        )
        try:
            hidden_of(half, runs)
            before = "runs"
        except Exception:
            before = "does not load"
        result = onnx_mend.repair(half, force=True)
        pairs = zip(hidden_of(result.to_proto(), runs), wanted)
        errors = [f"{abs(found - true).max() / abs(true).max():.1e}" for found, true in pairs]
        print(name, f"keep_io_types={keeps}: {before}; repaired: {result.ok}; errors", *errors)
        for found in (*{it.code: it for it in result.diagnostics}.values(), *result.failed_checks):
            print(f"    {found!s:.200}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ort.set_default_logger_severity(4)
    torch.manual_seed(0)
    for argument in sys.argv[1:]:
        trial(argument)
