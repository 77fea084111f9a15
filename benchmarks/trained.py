"""Exports trained models at one size, for restoring.py and result_speed.py.

python benchmarks/trained.py OUT    # needs zoo/requirements.txt and timm
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers


class Called(torch.nn.Module):
    """Calls a model with named inputs, and keeps the named outputs."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str], **options: Any) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs, self.options = model, inputs, outputs, options

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, tensors)), **self.options)
        return tuple(result[name] for name in self.outputs)


def export(
    path: Path, model: Any, inputs: dict[str, torch.Tensor], outputs: list[str], **options: Any
) -> None:
    torch.onnx.export(
        Called(model, list(inputs), outputs, **options).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        opset_version=17,
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    detr = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    image = {"pixel_values": torch.randn(1, 3, 480, 640)}
    export(out / "detr.onnx", detr, image, ["logits", "pred_boxes"])
    whisper: Any = transformers.AutoModel.from_pretrained("openai/whisper-tiny")
    tokens = {
        "input_ids": torch.ones(1, 20, dtype=torch.int64),
        "encoder_hidden_states": torch.randn(1, 1500, whisper.config.d_model),
    }
    export(out / "whisper.onnx", whisper.decoder, tokens, ["last_hidden_state"])


if __name__ == "__main__":
    main()
