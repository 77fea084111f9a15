"""Trained models as their publishers exported them. The download is the reference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import onnx
import onnxruntime as ort
from architecture import MASK, TOKENS, Architecture, Feeds, Signature, sequences
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray


class PublishedSource:
    exporters: Sequence[str] = ("publisher",)

    def __init__(self, architecture: Architecture[str]) -> None:
        self.path = architecture.build()
        self.session = ort.InferenceSession(self.path)

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        return list(self.session.run(None, feeds))

    def export(self, exporter: str, signature: Signature, dynamic: bool) -> onnx.ModelProto:
        if not dynamic:
            raise ValueError("only a dynamic export is published")
        return onnx.load(self.path)


BERT_INPUTS = {
    "input_ids": replace(TOKENS, range=(1000, 30000)),
    "attention_mask": MASK,
    "token_type_ids": replace(TOKENS, range=(0, 1)),
}

ARCHITECTURES = [
    Architecture[str](
        "minilm",
        partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        sequences(BERT_INPUTS, 1, seq=128),
    )
]
