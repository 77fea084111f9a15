"""One model of a research library at a toy size, and the sizes at which a repair is judged."""

import importlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from architecture import TOKENS, Architecture, Input, Signature
from torch import nn
from vision.family import Family

WAVE = Input(("batch", 1, "seq"))


@dataclass(frozen=True)
class LibraryFamily(Family):
    """`side` is the export's length too. Any size that the source takes must be served."""

    @property
    def exporter(self) -> str:
        return ("script", "dynamo")[zlib.crc32(self.name.encode()) // 3 % 2]

    def architecture(self) -> Architecture[nn.Module]:
        n, step = self.side, self.step
        if any("height" in spec.shape for spec in self.inputs.values()):
            names = ["batch", "height", "width"]
            sizes = [(1, n, n), (2, n - 7, n + 5), (1, n + 8, n - 8), (1, n + 3, n - 10)]
            sizes += [(1, n // 2, 2 * n)]
        else:
            names = ["batch", "seq"]
            sizes = [(1, n), (2, n + n // 3 + 1), (3, n // 2), (1, 2 * n), (1, n - n // 4 - 1)]
        rounded = (
            (rows, *(n + (it - n) // step * step + step * (n < it < n + step) for it in rest))
            for rows, *rest in sizes
        )
        bindings = [dict(zip(names, it)) for it in dict.fromkeys(rounded)]
        signature = Signature(dict(self.inputs), bindings)
        return Architecture(self.name, self.build, signature, script_opset=18)


def built(path: str, *arguments: Any, **options: Any) -> Callable[[], nn.Module]:
    """Imports the class only when the family is exported."""
    module, _, name = path.rpartition(".")
    return lambda: getattr(importlib.import_module(module), name)(*arguments, **options)


def image(name: str, path: str, side: int = 32, step: int = 1, **options: Any) -> Family:
    return LibraryFamily(name, path.partition(".")[0], built(path, **options), side, step)


def audio(name: str, path: str, **options: Any) -> Family:
    library = path.partition(".")[0]
    return LibraryFamily(name, library, built(path, **options), 640, 1, {"wave": WAVE})


def x_transformer(name: str, layers: str, wrapper: dict[str, Any], **options: Any) -> Family:
    def build() -> nn.Module:
        sizes = {"dim": 32, "depth": 1, "heads": 2, "attn_dim_head": 32}
        stack = built(f"x_transformers.{layers}", **sizes, **options)()
        whole = {"num_tokens": 50, "max_seq_len": 128, "attn_layers": stack}
        return built("x_transformers.TransformerWrapper", **whole, **wrapper)()

    return LibraryFamily(name, "x_transformers", build, 24, 1, {"tokens": TOKENS})
