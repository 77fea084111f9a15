"""The common operators in numpy. A kernel raises where a runtime fails or may differ."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

Array: TypeAlias = npt.NDArray[Any]


@dataclass(frozen=True, slots=True)
class KernelCall:
    """One node with the arrays of its inputs."""

    node: ir.Node
    inputs: Sequence[Array | None]
    opset: int

    def __getitem__(self, index: int) -> Array:
        array = self.inputs[index]
        if array is None:
            raise ValueError(f"input {index} is missing")
        return array

    def optional(self, index: int) -> Array | None:
        """An input that may be left out."""
        return self.inputs[index] if index < len(self.inputs) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        """The value of an attribute."""
        attribute = self.node.attributes.get(name)
        return default if attribute is None else attribute.value

    def ints(self, index: int, name: str = "") -> Any:
        """A list of integers, from an input or from the attribute that it once was; or None."""
        array = self.optional(index)
        if array is None:
            found = self.attribute(name)
            return None if found is None else list(found)
        self.require(array.dtype.kind == "i" and array.ndim <= 1)
        return array.ravel().tolist()

    def operands(self, start: int = 0) -> list[Array]:
        """The inputs from `start` on, which must have one type."""
        arrays = [self[index] for index in range(start, len(self.inputs))]
        self.require(len({array.dtype for array in arrays}) == 1)
        return arrays

    def require(self, condition: bool | np.bool_) -> None:
        """Declines the node unless the condition holds."""
        if not condition:
            raise ValueError(f"{self.node.op_type} is not defined for these inputs")


Kernel: TypeAlias = Callable[[KernelCall], Any]


def _elementwise(function: Callable[..., Any], kinds: str = "iuf") -> Kernel:
    def kernel(call: KernelCall) -> Any:
        arrays = call.operands()
        call.require(arrays[0].dtype.kind in kinds)
        return function(*arrays)

    return kernel


def _variadic(function: Callable[[Any, Any], Any]) -> Kernel:
    return _elementwise(lambda *arrays: functools.reduce(function, arrays))


def _reduction(function: Callable[..., Any]) -> Kernel:
    def kernel(call: KernelCall) -> Any:
        data, axes = call[0], call.ints(1, "axes")
        if not axes and call.attribute("noop_with_empty_axes"):
            return data
        call.require(data.size > 0)
        keep = bool(call.attribute("keepdims", 1))
        return function(data, axis=tuple(axes) if axes else None, keepdims=keep).astype(data.dtype)

    return kernel


def _division_operands(call: KernelCall) -> list[Array]:
    left, right = call.operands()
    if left.dtype.kind != "f":
        call.require(np.all(right != 0))
    if left.dtype.kind == "i":
        call.require(not np.any((left == np.iinfo(left.dtype).min) & (right == -1)))
    return [left, right]


def _div(call: KernelCall) -> Any:
    left, right = _division_operands(call)
    # Integer division truncates, where numpy's floors.
    return left / right if left.dtype.kind == "f" else (left - np.fmod(left, right)) // right


def _mod(call: KernelCall) -> Any:
    left, right = _division_operands(call)
    if call.attribute("fmod"):
        return np.fmod(left, right)
    call.require(left.dtype.kind != "f")
    return np.mod(left, right)


def _pow(call: KernelCall) -> Any:
    base, exponent = call[0], call[1]
    return _convert(call, np.power(base.astype(np.float64), exponent), base.dtype, 2**53)


def _convert(
    call: KernelCall, array: Array, dtype: np.dtype[Any], exact_below: int = 2**64
) -> Array:
    call.require(dtype.kind in "biuf" and dtype.isbuiltin != 2)
    if array.dtype.kind == "f" and dtype.kind in "iu" and array.size:
        # Out of range, and for NaN, the result depends on the processor.
        bounds = np.iinfo(dtype)
        call.require(max(bounds.min, -exact_below) <= float(array.min()))
        call.require(float(array.max()) <= min(bounds.max, exact_below))
    return array.astype(dtype)


def _clip(call: KernelCall) -> Any:
    data = call[0]
    for index, name, bound in ((1, "min", np.maximum), (2, "max", np.minimum)):
        limit = call.attribute(name, call.optional(index))
        if limit is None and data.dtype.kind == "f":  # an absent bound still makes inf finite
            limit = getattr(np.finfo(data.dtype), name)
        if limit is not None:
            data = bound(data, np.asarray(limit, call[0].dtype).reshape(()))
    return data


def _shape_input(call: KernelCall, index: int) -> Any:
    call.require(call[index].dtype == np.int64 and call[index].ndim == 1)
    return call[index].tolist()


def _reshape(call: KernelCall) -> Array:
    data, target = call[0], _shape_input(call, 1)
    call.require(all(size >= -1 for size in target))
    if not call.attribute("allowzero"):
        target = [size or data.shape[axis] for axis, size in enumerate(target)]
    return data.reshape(target)


def _flatten(call: KernelCall) -> Array:
    data, axis = call[0], call.attribute("axis", 1)
    call.require(abs(axis) <= data.ndim)
    return data.reshape(math.prod(data.shape[:axis]), math.prod(data.shape[axis:]))


def _squeeze(call: KernelCall) -> Array:
    axes = call.ints(1, "axes")
    call.require(axes != [])  # runtimes disagree on whether that means every axis or none
    return np.squeeze(call[0], None if axes is None else tuple(axes))


def _expand(call: KernelCall) -> Array:
    return np.broadcast_to(call[0], np.broadcast_shapes(call[0].shape, _shape_input(call, 1)))


def _tile(call: KernelCall) -> Array:
    repeats = _shape_input(call, 1)
    call.require(len(repeats) == call[0].ndim)
    return np.tile(call[0], repeats)


def _slice(call: KernelCall) -> Any:
    data, starts, ends = call[0], call.ints(1, "starts"), call.ints(2, "ends")
    axes = call.ints(3, "axes") or range(len(starts))
    steps = call.ints(4) or [1] * len(starts)
    window = [slice(None)] * data.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        call.require(window[axis] == slice(None))
        if step < 0:
            # onnxruntime reads the largest integers as "to the far end"; the standard does not.
            call.require(end not in (2**31 - 1, 2**63 - 1))
            start = max(start, -data.shape[axis])
        window[axis] = slice(start, end, step)
    return data[tuple(window)]


def _split(call: KernelCall) -> list[Array]:
    data, axis, count = call[0], call.attribute("axis", 0), len(call.node.outputs)
    length, sizes = data.shape[axis], call.ints(1, "split")
    if not sizes:
        part = -(-length // count)
        call.require(length % count == 0 or (call.opset >= 18 and part * (count - 1) < length))
        sizes = [part] * (count - 1) + [length - part * (count - 1)]
    call.require(sum(sizes) == length and min(sizes) >= 0)
    return np.split(data, np.cumsum(sizes[:-1], dtype=int), axis)


def _gather(call: KernelCall) -> Any:
    call.require(call[1].dtype.kind == "i" and call[0].ndim > 0)
    return np.take(call[0], call[1], call.attribute("axis", 0))


def _constant_of_shape(call: KernelCall) -> Array:
    tensor = call.attribute("value")
    fill = np.zeros((), np.float32) if tensor is None else tensor.numpy().reshape(())
    return np.full(_shape_input(call, 0), fill, fill.dtype)


def _range(call: KernelCall) -> Any:
    start, limit, delta = (array.reshape(()) for array in call.operands())
    if start.dtype.kind != "f":
        return np.arange(int(start), int(limit), int(delta), dtype=start.dtype)
    count = max(math.ceil((float(limit) - float(start)) / float(delta)), 0)
    return start + np.arange(count, dtype=start.dtype) * delta


def _shape(call: KernelCall) -> Array:
    return np.array(call[0].shape[call.attribute("start") : call.attribute("end")], np.int64)


def _erf(array: Array) -> Any:
    return np.vectorize(math.erf, otypes=[array.dtype])(array)


_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "Atan": np.arctan,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Erf": _erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Relu": lambda x: np.maximum(x, 0),
    "Sign": np.sign,
    "Sub": np.subtract,
}
_ON_BOOLEANS: dict[str, Callable[..., Any]] = {
    "And": np.logical_and,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}

KERNELS: dict[str, Kernel] = {
    **{name: _elementwise(function, "f") for name, function in _ON_FLOATS.items()},
    **{name: _elementwise(function) for name, function in _ON_NUMBERS.items()},
    **{name: _elementwise(function, "b") for name, function in _ON_BOOLEANS.items()},
    "Cast": lambda call: _convert(call, call[0], ir.DataType(call.attribute("to")).numpy()),
    "CastLike": lambda call: _convert(call, call[0], call[1].dtype),
    "Clip": _clip,
    "Concat": lambda call: np.concatenate(call.operands(), int(call.attribute("axis"))),
    "ConstantOfShape": _constant_of_shape,
    "Div": _div,
    "Equal": _elementwise(np.equal, "biuf"),
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "Identity": lambda call: call[0],
    "Max": _variadic(np.maximum),
    "Min": _variadic(np.minimum),
    "Mod": _mod,
    "NonZero": lambda call: np.array(np.nonzero(call[0]), np.int64),
    "Pow": _pow,
    "Range": _range,
    "ReduceMax": _reduction(np.max),
    "ReduceMean": _reduction(np.mean),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda call: np.array(call[0].size, np.int64),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Sum": _variadic(np.add),
    "Tile": _tile,
    "Transpose": lambda call: np.transpose(call[0], call.attribute("perm")),
    "Unsqueeze": lambda call: np.expand_dims(call[0], tuple(call.ints(1, "axes"))),
    "Where": lambda call: np.where(call[0], *call.operands(1)),
}
