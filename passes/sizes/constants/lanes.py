"""Finds the entries of small constants that go into the x or the y of a GridSample's grid.

On a square sample, only this tells a `width - 1` from a `height - 1`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.evaluation.evaluator import MOVING_OPERATORS, evaluate_node
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.sizes.analyses.precision import quantises
from onnx_mend.passes.sizes.constants.contents import contents_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE

MAX_TRACED_ELEMENTS = 2**23
MOST_NUMBERS = 32
"""A larger constant is no list of sizes, though it may be computed from one."""

Use = tuple[ir.Node, int]
"""A node, and the index of one of its inputs."""

_WIDEST_TRANSFORM = 4
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")
_SCATTERS = ("ScatterND", "ScatterElements")
_MOVES = (*(MOVING_OPERATORS - {"Shape", "Size"}), *_SCATTERS, "GatherND")


class LaneTracer:
    """Goes up from a grid at the sample. Each entry has a bit for each coordinate that it moves."""

    def __init__(self, walk: Walk) -> None:
        self._walk = walk

    def trace(self, sampler: ir.Node) -> dict[Use, Array]:
        """For each use of a constant on the way to the sampler's grid, the bits of its entries."""
        grid = sampler.inputs[1]
        shape = None if grid is None else self._affordable(grid)
        if grid is None or not shape or sampler.graph is None:
            return {}
        pending = {grid: np.broadcast_to(1 << np.arange(shape[-1], dtype=np.uint8), shape)}
        found = {}
        for node in reversed(sampler.graph):
            results = [pending.pop(value, None) for value in node.outputs]
            for index, bits in self._operands(node, results):
                value = node.inputs[index]
                assert value is not None
                if self._walk.is_constant(value):
                    found[node, index] = bits
                if not self._walk.is_constant(value) or bits.size > MOST_NUMBERS:
                    pending[value] = pending.get(value, 0) | bits
        return found

    def _content(self, value: ir.Value | None) -> Array | None:
        return None if value is None else self._walk.shared(contents_of).of(value)

    def _affordable(self, value: ir.Value) -> tuple[int, ...] | None:
        """The value's shape at the sample. A batch that was dynamic then has one row."""
        shape, walk = self._walk.fact(value).shape, self._walk
        known = dict.fromkeys(dims.symbols_of(*walk.batch_dims), 1) | walk.sample.sizes
        if shape is None or not dims.symbols_of(*shape) <= known.keys():
            return None
        sizes = tuple(dims.evaluate(dim, known) for dim in shape)
        return sizes if math.prod(sizes) <= MAX_TRACED_ELEMENTS else None

    def _operands(
        self, node: ir.Node, results: Sequence[Array | None]
    ) -> Iterator[tuple[int, Array]]:
        if all(bits is None for bits in results):
            return
        known = ((i, self._affordable(v)) for i, v in enumerate(node.inputs) if v is not None)
        shapes, bits = {i: shape for i, shape in known if shape is not None}, results[0]
        if is_standard(node, *_RESHAPES) and bits is not None and 0 in shapes:
            yield 0, bits.reshape(shapes[0])
        elif (is_standard(node, "Expand", *ELEMENTWISE) or quantises(node)) and bits is not None:
            data = shapes if node.op_type in ELEMENTWISE else [0]
            yield from ((i, _unbroadcast(bits, shapes[i])) for i in data if i in shapes)
        elif is_standard(node, *_MOVES):
            yield from self._moved(node, results, shapes)
        elif is_standard(node, "Pad", "AffineGrid") or _is_transform(node, shapes):
            every = np.bitwise_or.reduce(np.asarray(bits), axis=None)
            yield from ((i, np.full(shape, every)) for i, shape in shapes.items())

    def _moved(
        self, node: ir.Node, results: Sequence[Array | None], shapes: dict[int, tuple[int, ...]]
    ) -> Iterator[tuple[int, Array]]:
        """Runs the node on the serial numbers of its operands' entries, to see where each lands."""
        data = [0, 2] if node.op_type in _SCATTERS else [0]
        data = list(range(len(node.inputs))) if node.op_type == "Concat" else data
        if not shapes.keys() >= set(data):
            return
        ends = np.cumsum([math.prod(shapes[index]) for index in data])
        serials = dict(zip(data, np.split(np.arange(ends[-1]), ends[:-1])))
        inputs = [
            serials[i].reshape(shapes[i]) if i in data else self._content(value)
            for i, value in enumerate(node.inputs)
        ]
        flat = np.zeros(ends[-1], np.uint8)
        for sources, bits in zip(evaluate_node(node, inputs, self._walk.opset) or (), results):
            if bits is not None and sources.shape == bits.shape:
                np.bitwise_or.at(flat, sources.ravel(), bits.ravel())
        yield from ((index, flat[serials[index]].reshape(shapes[index])) for index in data)


def _is_transform(node: ir.Node, shapes: dict[int, tuple[int, ...]]) -> bool:
    """A product with a matrix for homogeneous coordinates, and not with a layer's weights."""
    sides = [max(shape[-2:], default=0) for shape in shapes.values()]
    return is_standard(node, "MatMul", "Gemm") and min(sides, default=0) <= _WIDEST_TRANSFORM


def _unbroadcast(bits: Array, shape: tuple[int, ...]) -> Array:
    padded = (1,) * (bits.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return np.asarray(np.bitwise_or.reduce(bits, axis=axes)).reshape(shape)
