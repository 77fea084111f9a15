"""What the generator needs to know about an architecture: its inputs and the sizes to try."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Binding = dict[str, int]
Feeds = dict[str, NDArray[Any]]
Model = TypeVar("Model")

VOCABULARY = 50


@dataclass(frozen=True)
class Input:
    shape: tuple[int | str, ...]
    dtype: str = "float32"
    range: tuple[int, int] | None = None
    mask: bool = False

    @property
    def axes(self) -> dict[int, str]:
        return {axis: dim for axis, dim in enumerate(self.shape) if isinstance(dim, str)}

    def fixed(self, sizes: Binding) -> "Input":
        shape = (sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in self.shape)
        return replace(self, shape=tuple(shape))

    def draw(self, binding: Binding, rng: np.random.Generator) -> NDArray[Any]:
        shape = [int(dim) for dim in self.fixed(binding).shape]
        if self.mask:
            lengths = rng.integers((shape[-1] + 1) // 2, shape[-1] + 1, [*shape[:-1], 1])
            return (np.arange(shape[-1]) < lengths).astype(self.dtype)
        if self.range:
            return rng.integers(*self.range, shape, endpoint=True).astype(self.dtype)
        return rng.standard_normal(shape).astype(self.dtype)


@dataclass(frozen=True)
class Signature:
    inputs: dict[str, Input]
    bindings: list[Binding]
    """The sample first, then the other sizes that a repaired model must serve."""
    beyond: tuple[Binding, ...] = ()
    """Lengths past the sample, where a folded table may end."""

    @property
    def sample(self) -> Binding:
        return self.bindings[0]

    def feeds(self, binding: Binding, seed: int = 0) -> Feeds:
        rng = np.random.default_rng(seed)
        return {name: spec.draw(binding, rng) for name, spec in self.inputs.items()}

    def batch_only(self) -> "Signature":
        """The same inputs with every other dim held at the sample."""
        held = {dim: size for dim, size in self.sample.items() if dim != "batch"}
        batches = dict.fromkeys(binding["batch"] for binding in self.bindings)
        inputs = {name: spec.fixed(held) for name, spec in self.inputs.items()}
        return Signature(inputs, [{"batch": batch} for batch in batches])


@dataclass(frozen=True)
class Architecture(Generic[Model]):
    name: str
    build: Callable[[], Model]
    signature: Signature
    fixed_grid: bool = False
    """Its weights fit one image size, so only the batch can vary."""
    resizes_table: bool = False
    """It interpolates a position table: an export that folds that Resize loses the grid."""
    zeroable: bool = False
    """The rest of the graph determines the sizes of every Resize."""
    script_opset: int = 17
    """The opset of a TorchScript export."""


TOKENS = Input(("batch", "seq"), "int64", (3, VOCABULARY - 1))
MASK = Input(("batch", "seq"), "int64", (0, 1), mask=True)


def sequences(inputs: dict[str, Input], batch: int, **lengths: int) -> Signature:
    """Sizes for a model sampled at `lengths`: three shorter ones, and a longer one beyond."""

    def scaled(rows: int, factor: float) -> Binding:
        return {"batch": rows} | {dim: max(2, int(n * factor)) for dim, n in lengths.items()}

    bindings = [scaled(batch, 1), scaled(3, 0.85), scaled(2, 0.4), scaled(1, 0.6)]
    return Signature(inputs, bindings, (scaled(2, 1.45),))


def text(batch: int, seq: int) -> Signature:
    return sequences({"input_ids": TOKENS, "attention_mask": MASK}, batch, seq=seq)


def images(batch: int, height: int, width: int, step: int, *, nhwc: bool = False) -> Signature:
    """Sizes for an image model whose sides may move in multiples of `step`."""
    shape = ("batch", "height", "width", 3) if nhwc else ("batch", 3, "height", "width")
    moves = [(batch, 0, 0), (3, 1, -1), (2, -1, 2), (1, 2, 3)]
    bindings = [
        {"batch": rows, "height": height + down * step, "width": width + across * step}
        for rows, down, across in moves
    ]
    return Signature({"pixel_values": Input(shape)}, bindings)
