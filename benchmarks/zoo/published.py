"""Trained models: their publishers' own exports, or their weights exported by PyTorch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import onnx
import onnxruntime as ort
from architecture import MASK, TOKENS, Architecture, Feeds, Signature, images, sequences, text
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from torch import nn
from torch_source import Keywords, TorchSource
from transformers import AutoModel, AutoModelForImageClassification


class PublishedSource:
    exporters: Sequence[str] = ("publisher",)

    def __init__(self, path: str) -> None:
        self.path = path
        self.session = ort.InferenceSession(self.path)

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        return list(self.session.run(None, feeds))

    def export(self, exporter: str, signature: Signature, dynamic: bool) -> onnx.ModelProto:
        if not dynamic:
            raise ValueError("only a dynamic export is published")
        return onnx.load(self.path)


def load(architecture: Architecture[str | nn.Module]) -> PublishedSource | TorchSource:
    model = architecture.build()
    if isinstance(model, str):
        return PublishedSource(model)
    return TorchSource(model, architecture.script_opset)


def pretrained(
    repository: str, auto_class: Any, signature: Signature, **options: object
) -> Architecture[nn.Module]:
    def build() -> nn.Module:
        return Keywords(auto_class.from_pretrained(repository), list(signature.inputs), **options)

    return Architecture(repository.partition("/")[2], build, signature)


BERT_INPUTS = {
    "input_ids": replace(TOKENS, range=(1000, 30000)),
    "attention_mask": MASK,
    "token_type_ids": replace(TOKENS, range=(0, 1)),
}

ARCHITECTURES: list[Architecture[Any]] = [
    Architecture[str](
        "minilm",
        partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        sequences(BERT_INPUTS, 1, seq=128),
    ),
    pretrained("distilbert/distilgpt2", AutoModel, text(1, 32), use_cache=False),
    pretrained("microsoft/resnet-50", AutoModelForImageClassification, images(1, 224, 224, 32)),
    pretrained("facebook/dinov2-small", AutoModel, images(1, 224, 224, 14).batch_only()),
]
