"""Runs a function of Flax layers, and exports it by jax2onnx."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax2onnx
import numpy as np
import onnx
from architecture import Architecture, Feeds, Signature
from flax import linen
from numpy.typing import NDArray


class _Module(linen.Module):
    function: Callable[[Any], Any]

    @linen.compact
    def __call__(self, x: Any) -> Any:
        return self.function(x)


class JaxSource:
    exporters: Sequence[str] = ("jax2onnx",)

    def __init__(self, architecture: Architecture[Any]) -> None:
        module, signature = _Module(architecture.build()), architecture.signature
        shapes = jax.eval_shape(
            module.init, jax.random.key(0), *signature.feeds(signature.sample).values()
        )
        rng = np.random.default_rng(0)
        weights = jax.tree.map(lambda it: rng.normal(0, 0.3, it.shape).astype(it.dtype), shapes)
        self.function = lambda x: module.apply(weights, x)

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        return [np.asarray(jax.jit(self.function)(*feeds.values()))]

    def export(self, exporter: str, signature: Signature, dynamic: bool) -> onnx.ModelProto:
        ((name, spec),) = signature.inputs.items()
        shape = spec.shape if dynamic else spec.fixed(signature.sample).shape
        model: onnx.ModelProto = jax2onnx.to_onnx(
            lambda x: self.function(x),  # a new function, so that no cached trace is taken
            [jax.ShapeDtypeStruct(shape, spec.dtype)],
            input_names=[name],
            output_names=["output"],
        )
        return model
