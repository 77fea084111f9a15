"""Constants: telling equal ones apart cheaply, and bounding what folding adds."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Hashable, Iterable

import onnx_ir as ir

from onnx_mend.ir_utils.evaluation.kernels import Array
from onnx_mend.ir_utils.graph.nodes import standard_graphs
from onnx_mend.ir_utils.graph.tensor_headers import byte_count, bytes_of, header_of
from onnx_mend.ir_utils.rewriting.editing import NAME_PREFIX
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter

SMALL_BYTES = 256
"""About what a node and its annotation take in the file."""
MAX_READ_BYTES = 64 * 2**20
"""The most that one rewrite reads; larger weights stay as they are, and on disk."""
MAX_COMPUTED_BYTES = 256 * 2**20
"""The most that all computed constants of a model hold, since they live in memory."""

_COMPUTED = f"{NAME_PREFIX}/folded"
_GROWN = f"{_COMPUTED}_grown"


def content_key(tensor: ir.TensorProtocol) -> Hashable:
    """Equal for two tensors exactly when their types, shapes and bits are. Reads the tensor."""
    dtype, dims = header_of(tensor)
    if dtype == ir.DataType.STRING:
        return dtype, dims, tuple(tensor.numpy().flat)
    data = bytes_of(tensor)
    if len(data) <= SMALL_BYTES:
        return dtype, dims, data
    return dtype, dims, hashlib.sha256(data).digest()


def is_small(tensor: ir.TensorProtocol) -> bool:
    """Whether reading the tensor costs next to nothing."""
    return byte_count(tensor) <= SMALL_BYTES


def new_initializer(graph: ir.Graph, name: str | None, tensor: ir.TensorProtocol) -> ir.Value:
    """Adds an annotated initializer to the graph."""
    dtype, dims = header_of(tensor)
    value = ir.Value(name=name, shape=ir.Shape(dims), type=ir.TensorType(dtype), const_value=tensor)
    graph.register_initializer(value)
    return value


class ComputedConstants:
    """Adds computed tensors to a model, and counts their bytes.

    Their names mark them, so the limits hold for the model and not for one run: a second run does
    not get a second allowance.
    """

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter

    @functools.cached_property
    def _bytes(self) -> dict[str, int]:
        graphs = standard_graphs(self._rewriter.graph)
        values = [value for graph in graphs for value in graph.initializers.values()]
        return {mark: _marked_bytes(values, mark) for mark in (_COMPUTED, _GROWN)}

    def has_room(self, size: int, freed: Iterable[ir.Value]) -> bool:
        """Whether memory allows `size` more bytes in place of the freed constants."""
        return size <= SMALL_BYTES or self._after(_COMPUTED, size, freed) <= MAX_COMPUTED_BYTES

    def growth_after(self, size: int, freed: Iterable[ir.Value]) -> int:
        """The bytes of all constants that made the file grow, with one more of this size."""
        return self._after(_GROWN, size, freed)

    def add(self, array: Array, freed: Iterable[ir.Value] = (), grown: bool = False) -> ir.Value:
        """An initializer with this content, in place of the freed constants."""
        for mark in (_COMPUTED, _GROWN):
            if released := _marked_bytes(freed, mark):
                self._bytes[mark] -= released
        if array.nbytes <= SMALL_BYTES:
            return self._rewriter.constant(array.copy())
        self._bytes[_COMPUTED] += array.nbytes
        self._bytes[_GROWN] += array.nbytes if grown else 0
        name = self._rewriter.unique_name(_GROWN if grown else _COMPUTED)
        # A view would keep the whole of its base in memory.
        tensor = ir.tensor(array if array.base is None else array.copy(), name=name)
        return new_initializer(self._rewriter.graph, name, tensor)

    def _after(self, mark: str, size: int, freed: Iterable[ir.Value]) -> int:
        return self._bytes[mark] - _marked_bytes(freed, mark) + size


def is_grown(value: ir.Value) -> bool:
    """Whether the constant came from folding that made the file grow."""
    return (value.name or "").startswith(_GROWN)


def _marked_bytes(values: Iterable[ir.Value], mark: str) -> int:
    marked = (value.const_value for value in values if (value.name or "").startswith(mark))
    return sum(tensor.nbytes for tensor in marked if tensor is not None)
