"""Text detection and recognition networks in Paddle, exported by paddle2onnx."""

import tempfile
from collections.abc import Sequence
from typing import Any

import onnx
import paddle
import paddle2onnx
from architecture import Architecture, Feeds, Input, Signature, images, sequences
from numpy.typing import NDArray
from paddle import nn


class PaddleSource:
    exporters: Sequence[str] = ("paddle",)

    def __init__(self, architecture: Architecture[Any]) -> None:
        paddle.seed(0)
        self.build = architecture.build
        self.layer = self.build()
        self.layer.eval()

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        return [self.layer(*map(paddle.to_tensor, feeds.values())).numpy()]

    def export(self, exporter: str, signature: Signature, dynamic: bool) -> onnx.ModelProto:
        ((name, spec),) = signature.inputs.items()
        dims = spec.shape if dynamic else spec.fixed(signature.sample).shape
        shape = [None if isinstance(dim, str) else dim for dim in dims]
        layer = self.build()  # saving converts a layer in place
        layer.set_state_dict(self.layer.state_dict())
        layer.eval()
        with tempfile.TemporaryDirectory() as folder:
            stem = f"{folder}/model"
            paddle.jit.save(layer, stem, [paddle.static.InputSpec(shape, spec.dtype, name)])
            paddle2onnx.export(
                f"{stem}.json", f"{stem}.pdiparams", f"{stem}.onnx", 17, optimize_tool="None"
            )
            model = onnx.load(f"{stem}.onnx")
        return model


def conv(inputs: int, outputs: int, stride: int) -> Any:
    return nn.Sequential(nn.Conv2D(inputs, outputs, 3, stride, 1), nn.Hardswish())


class Detector(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = conv(3, 8, 2), conv(8, 8, 2)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(8, 8, 1), nn.Hardsigmoid())
        self.head = nn.Conv2DTranspose(8, 1, 2, 2)

    def forward(self, image: Any) -> Any:
        fine = self.fine(image)
        x = fine + nn.functional.interpolate(self.coarse(fine), scale_factor=2)
        return self.head(x * self.gate(x))


class Recogniser(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(3, 8, 2), conv(8, 16, 2), nn.AvgPool2D((2, 1)))
        self.attention, self.lstm = nn.MultiHeadAttention(16, 2), nn.LSTM(16, 8)

    def forward(self, image: Any) -> Any:
        x = self.stem(image).flatten(2).transpose((0, 2, 1))
        return self.lstm(x + self.attention(x))[0]


LINE = {"line": Input(("batch", 3, 8, "width"))}

ARCHITECTURES = [
    Architecture[Any]("paddle-detector", Detector, images(1, 16, 16, 4)),
    Architecture[Any]("paddle-recogniser", Recogniser, sequences(LINE, 1, width=32)),
]
