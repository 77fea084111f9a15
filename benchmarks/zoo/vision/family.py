"""One family of a library at a toy size, and the sizes at which a repair of it is judged."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from architecture import Architecture, Input, Signature
from torch import Tensor, nn

IMAGE = Input(("batch", 3, "height", "width"))
EXPORTERS = ("script", "dynamo", "onnxsim")


@dataclass(frozen=True)
class Family:
    name: str
    library: str
    build: Callable[[], nn.Module]
    side: int
    """The height and width of the export."""
    step: int
    """Sides must be served at multiples of this. With 0, the weights fit one image size."""
    inputs: Mapping[str, Input] = field(default_factory=lambda: {"images": IMAGE})
    smallest: int = 0
    """Below this side the source computes something else, such as a smaller window."""

    @property
    def exporter(self) -> str:
        return EXPORTERS[zlib.crc32(self.name.encode()) // 3 % len(EXPORTERS)]

    def architecture(self) -> Architecture[nn.Module]:
        side, step = self.side, self.step
        half = -(-side // 2 // step) * step if step else side
        sides = [
            (1, side, side),
            (2, side - step, side - 2 * step),
            (2, side + step, side + 2 * step),
            (1, half, 2 * side),
            (1, 2 * side, side),
        ]
        served = [sizes for sizes in sides if min(sizes[1:]) >= max(self.smallest, step, 1)]
        bindings = [dict(zip(("batch", "height", "width"), sizes)) for sizes in served]
        off_stride = {"batch": 2, "height": side + 13, "width": side + 7}
        signature = Signature(dict(self.inputs), bindings, (off_stride,))
        return Architecture(self.name, self.build, signature)


class Call(nn.Module):
    """Calls a module in a given way, and keeps the first few tensors of whatever it returns."""

    def __init__(self, module: nn.Module, call: Callable[..., Any] | None = None) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.call(self.module, *inputs) if self.call else self.module(*inputs)
        return tuple(_tensors(result))[:3]


def _tensors(result: Any) -> Iterator[Tensor]:
    if isinstance(result, Tensor):
        yield result
    elif isinstance(result, Mapping | list | tuple):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from _tensors(part)
