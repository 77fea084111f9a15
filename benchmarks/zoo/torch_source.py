"""Runs and exports a PyTorch module, with both of PyTorch's exporters."""

import io
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from architecture import Architecture, Feeds, Signature
from numpy.typing import NDArray
from torch import Tensor, nn

NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
DENSE = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.MultiheadAttention, nn.RNNBase)


class TorchSource:
    exporters: Sequence[str] = ("script", "dynamo")

    def __init__(self, module: nn.Module, script_opset: int) -> None:
        self.module, self.script_opset = module.eval(), script_opset

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        with torch.no_grad():
            result = self.module(*tensors(feeds))
        return [t.numpy() for t in ([result] if isinstance(result, Tensor) else result)]

    def export(self, exporter: str, signature: Signature, dynamic: bool) -> onnx.ModelProto:
        feeds = signature.feeds(signature.sample)
        outputs = ["output", *(f"output_{i}" for i in range(1, len(self.run(feeds))))]
        names: dict[str, Any] = {"input_names": list(feeds), "output_names": outputs}
        axes = {name: spec.axes for name, spec in signature.inputs.items()} if dynamic else None
        if exporter == "script":
            file: Any = io.BytesIO()
            names |= {"opset_version": self.script_opset, "dynamic_axes": axes}
            torch.onnx.export(self.module, tensors(feeds), file, dynamo=False, **names)
            return onnx.load_from_string(file.getvalue())
        if axes:
            # torch.export specialises a dim that is 1 in the example.
            feeds = signature.feeds(next(b for b in signature.bindings if 1 not in b.values()))
            shapes = tuple(axes.values())
            names["dynamic_shapes"] = (shapes,) if isinstance(self.module, Keywords) else shapes
        program = torch.onnx.export(self.module, tensors(feeds), verbose=False, **names)
        assert program is not None
        model: onnx.ModelProto = program.model_proto
        for node in model.graph.node:
            del node.metadata_props[:]  # stack traces, several times the size of the weights
        return model


class Keywords(nn.Module):
    """Calls a transformers model with named inputs, and keeps its first output."""

    def __init__(self, model: nn.Module, names: Sequence[str], **options: object) -> None:
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, *inputs: Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs)), **self.options)[0]


def with_random_weights(architecture: Architecture[nn.Module], rows: int = 16) -> TorchSource:
    torch.manual_seed(0)
    module, signature = architecture.build().eval(), architecture.signature
    randomise(module)
    calibrate(module, signature.feeds(signature.sample | {"batch": rows}))
    return TorchSource(module, architecture.script_opset)


def tensors(feeds: Feeds) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(array) for array in feeds.values())


@torch.no_grad()
def randomise(root: nn.Module) -> None:
    """Default weights are zero or tiny in places, which would hide a wrong position or mask."""
    for module in root.modules():
        for name, weight in module.named_parameters(recurse=False):
            if weight.ndim <= 1:
                weight.normal_(1 if name == "weight" else 0, 0.3)
            else:
                weight.normal_(0, weight[0].numel() ** -0.5 if isinstance(module, DENSE) else 0.7)


@torch.no_grad()
def calibrate(root: nn.Module, feeds: Feeds) -> None:
    """Fits batch norms to real activations; otherwise a deep network forgets its input."""
    for module in root.modules():
        if isinstance(module, NORMS):
            module.train().momentum = 1.0
    root(*tensors(feeds))
    root.eval()
