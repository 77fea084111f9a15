"""Tells, before anything runs, what verification cannot afford."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.files import weight_bytes
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_standard, optional_input, subgraphs
from onnx_mend.ir_utils.rewriting.inlining import inlined_size
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.results import Sizes

MAX_NODES = 50_000
MAX_WEIGHT_BYTES = 16 << 30
MAX_VALUE_BYTES = 1 << 30
MAX_LOOP_TRIPS = 10**6
SLOW_WORK = 5 * 10**9
"""The work of a run that takes about a quarter of a second."""

# In multiply-adds of a matrix product.
_WORK_OF_ELEMENT, _WORK_OF_WEIGHT, _WORK_OF_NODE = 30, 16, 100_000
_PRODUCTS = ("Conv", "MatMul", "Gemm", "Attention", "LSTM", "GRU")


def too_large(model: ir.Model) -> str | None:
    """Why the model is too large to load, if it is."""
    if (count := inlined_size(model)) > MAX_NODES:
        return f"{count:,} nodes are more than the {MAX_NODES:,} that verification affords"
    if (size := weight_bytes(model)) > MAX_WEIGHT_BYTES:
        return f"the weights take {_gib(size)}; verification affords {_gib(MAX_WEIGHT_BYTES)}"
    return None


class RunCost:
    """The size of each computed value, and the trips of each loop, as the analysis knows them."""

    def __init__(self, analysis: ShapeAnalysis) -> None:
        self._values: dict[tuple[tuple[Dim, ...], int], ir.Value] = {}
        self._counts: Counter[tuple[tuple[Dim, ...], int]] = Counter()
        self._analysis = analysis
        self._learned: dict[str, int] = {}
        self._loops: list[tuple[Dim, ir.Node]] = []
        for value, fact in analysis.facts.items():
            if fact.shape is not None and value.const_value is None:
                sized = fact.dtype not in (None, ir.DataType.STRING, ir.DataType.UNDEFINED)
                key = (fact.shape, math.ceil(fact.dtype.itemsize) if fact.dtype and sized else 4)
                self._values.setdefault(key, value)
                self._counts[key] += 1
        for node in all_nodes(analysis.model.graph):
            if is_standard(node, "Loop") and _never_breaks(node, analysis):
                limit = optional_input(node, 0)
                trips = analysis.fact(limit).dims if limit else (2**63 - 1,)
                self._loops += [(count, node) for count in trips or ()]

    def too_costly(self, sizes: Sizes) -> str | None:
        """Why a run at these sizes is out of reach, if it is."""
        for trips, node in self._loops:
            if (count := _size(trips, sizes)) > MAX_LOOP_TRIPS:
                return f"{node.name} makes {count:,} trips; verification affords {MAX_LOOP_TRIPS:,}"
        for key, value in self._values.items():
            if (size := _bytes(*key, sizes)) > MAX_VALUE_BYTES:
                return (
                    f"{value.name} takes {_gib(size)}; "
                    f"verification affords {_gib(MAX_VALUE_BYTES)} for one value"
                )
        return None

    def learn(self, shapes: Mapping[ir.Value, tuple[int, ...]]) -> None:
        """Takes the dims that only a run can tell from the first run that tells them."""
        for value, shape in shapes.items():
            for dim, size in zip(self._analysis.fact(value).shape or (), shape):
                if name := dims.symbol_name(dim):
                    self._learned.setdefault(name, size)

    def work(self, sizes: Sizes) -> int:
        """About how many multiply-adds a run costs. Unlike a time, it never varies."""
        known = {**self._learned, **sizes}
        return sum(factor * _bytes(shape, 1, known) for shape, factor in self._work.items())

    def is_slow(self, sizes: Sizes) -> bool:
        """Whether runs at these sizes are to be spared."""
        return self.work(sizes) > SLOW_WORK

    @functools.cached_property
    def _work(self) -> Counter[tuple[Dim, ...]]:
        """The work for each element of each shape."""
        work: Counter[tuple[Dim, ...]] = Counter()
        for node in all_nodes(self._analysis.model.graph):
            shape = self._analysis.fact(node.outputs[0]).shape or () if node.outputs else ()
            work[()] += _WORK_OF_NODE
            work[shape] += _WORK_OF_ELEMENT
            if any(word in node.op_type for word in _PRODUCTS):
                shapes = (self._analysis.fact(it).static_shape or () for it in node.inputs[1:])
                weight = max(shapes, key=math.prod, default=())
                channels = (
                    weight[0] if "Conv" in node.op_type and weight else shape[-1:] and shape[-1]
                )
                work[()] += _WORK_OF_WEIGHT * math.prod(weight)
                work[shape] += (
                    math.prod(weight) // (channels or 1) if isinstance(channels, int) else 0
                )
        return work

    def total_bytes(self, sizes: Sizes) -> int:
        """The bytes of all computed values together."""
        return sum(count * _bytes(*key, sizes) for key, count in self._counts.items())


def _never_breaks(loop: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether only the trip count ends a loop. A while loop often has a huge one."""
    start, body = optional_input(loop, 1), next(iter(subgraphs(loop)), None)
    if body is None or len(body.inputs) < 2 or not body.outputs:
        return False
    if start is None:
        return True
    condition: ir.Value | None = body.outputs[0]
    while condition and (producer := condition.producer()) and is_standard(producer, "Identity"):
        condition = optional_input(producer, 0)
    stays_true = condition is body.inputs[1] or analysis.fact(condition).ints == (1,)
    return stays_true and analysis.fact(start).ints == (1,)


def _bytes(shape: tuple[Dim, ...], item_size: int, sizes: Sizes) -> int:
    return item_size * math.prod(_size(dim, sizes) for dim in shape)


def _size(dim: Dim, sizes: Sizes) -> int:
    try:
        return max(dims.evaluate(dim, sizes), 0)
    except (KeyError, ZeroDivisionError):
        return 1  # known only at run time, when the child's own limits take over


def _gib(size: int) -> str:
    return f"{size / (1 << 30):,.1f} GiB"
