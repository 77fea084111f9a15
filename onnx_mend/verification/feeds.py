"""Generates valid inputs for a model at given sizes."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.stand_ins import has_stand_in
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import Array, Feeds, Sizes
from onnx_mend.verification.roles import Role, role_of

SPANS = ((0.0, 255.0), (0.0, 1.0), (-30.0, 30.0), (300.0, 1000.0), (-1e4, 1e4), (-0.01, 0.01))
"""Ranges to try, in turn, where normal noise makes an output NaN, empty or constant."""

_SETTING_SIZE = 4  # a float input this small is a speed, a scale or a temperature
_NUMPY_TYPES = "biufO"


class _Draw(NamedTuple):
    shape: tuple[int, ...]
    sizes: Sizes
    live: int | None
    rng: np.random.Generator


class FeedMaker:
    """Makes inputs from the user's arrays and ranges, or else from each input's role."""

    def __init__(self, analysis: ShapeAnalysis, options: VerifyOptions) -> None:
        graph_inputs = {value.name or "": value for value in analysis.model.graph.inputs}
        for name in (*options.inputs, *options.input_ranges):
            if name not in graph_inputs:
                raise UsageError(f"the model has no input {name!r}. {suggest(name, graph_inputs)}")
        self._options, self._opset = options, analysis.model.opset_imports.get("", 0)
        self._values = {
            name: value
            for name, value in graph_inputs.items()
            if value.const_value is None or name in options.inputs or name in options.input_ranges
        }
        self.shapes = {name: _shape(analysis.fact(it)) for name, it in self._values.items()}
        self.roles = {name: role_of(value, analysis) for name, value in self._values.items()}
        self.span: tuple[float, float] | None = None
        """The range of the `spanned` inputs, if not their role's own."""
        self.spanned = {
            name
            for name, role in self.roles.items()
            if role.kind in ("data", "positive")
            and not role.rows
            and self._is_numeric(name)
            and name not in options.inputs
            and name not in options.input_ranges
        }
        self._data_dims = {
            dim
            for name, it in self.shapes.items()
            if self.roles[name].kind != "mask"
            for dim in it or ()
        }
        self._places: dict[str, dict[str, list[int]]] = {}
        for name, shape in self.shapes.items():
            for axis, symbol in enumerate(map(dims.symbol_name, shape or ())):
                self._places.setdefault(symbol or "", {}).setdefault(name, []).append(axis)
        self.given_sizes: dict[str, int] = {}
        """The sizes that the user's own inputs have."""
        self._given = {name: self._accept(name, array) for name, array in options.inputs.items()}
        for name, (low, high) in options.input_ranges.items():
            whole = self._dtype(name) not in (np.float16, np.float32, np.float64)
            if not math.isfinite(high - low) or (math.ceil(low) if whole else low) > high:
                raise UsageError(f"the range {low:g}..{high:g} holds no value for {name!r}")

    @property
    def obstacle(self) -> str | None:
        """Why no inputs can be made, if none can."""
        for name, value in self._values.items():
            if self._dtype(name) is None:
                return f"no values can be made for {name!r}, of type {value.type}"
            if self.shapes[name] is None and name not in self._given:
                return f"the rank of {name!r} is unknown: pass an example with --inputs"
        return None

    @property
    def masks(self) -> dict[str, str]:
        """Each mask that pads another input along a dynamic dim, with that dim."""
        padded = {name: self._padded_dim(name) for name in self._values}
        return {name: str(dim) for name, dim in padded.items() if dims.symbol_name(dim)}

    def holds_data(self, name: str) -> bool:
        """Whether an input gets other values for another seed, as no mask or length does."""
        is_data = name in self.roles and self.roles[name].kind in ("data", "positive")
        return is_data and name not in self._given

    def make(self, sizes: Sizes, seed: int = 0, live: int | None = None) -> Feeds:
        """Inputs whose rows all differ. Masks keep at most `live` positions, if that is given."""
        feeds = {}
        for index, name in enumerate(self._values):
            rng = np.random.default_rng([abs(self._options.seed or 0), seed, index])
            shape = tuple(_size(dim, sizes) for dim in self.shapes[name] or ())
            draw = _Draw(shape, sizes, live, rng)
            array = self._from_user(name, draw)
            if array is None and self._dtype(name) == np.bool_ and math.prod(shape) == 1:
                array = np.full(shape, seed % 2 == 0)  # a switch: each run takes the other branch
            if array is None:
                array = self._from_role(name, draw)
            feeds[name] = np.asarray(array).astype(self._dtype(name), order="C")
        return feeds

    def axes_of(self, name: str, dim: str) -> list[int]:
        """The axes of an input that have this dim."""
        return self._places.get(dim, {}).get(name, [])

    def take(self, feeds: Feeds, dim: str, indices: Collection[int]) -> Feeds:
        """The feeds with only these indices along a dim."""
        taken = dict(feeds)
        for name in feeds:
            for axis in self.axes_of(name, dim):
                taken[name] = np.take(taken[name], list(indices), axis)
        return taken

    def _from_user(self, name: str, draw: _Draw) -> Array | None:
        shape, sizes, live, rng = draw
        given = self._given.get(name)
        as_given = live is None and self.given_sizes.items() <= sizes.items()
        if given is not None and (as_given or self.shapes[name] is None):
            return given
        # Masks, lengths and positions mean something only at the sizes that they were made for.
        follows_sizes = self.roles[name].kind in ("mask", "lengths", "positions")
        if given is not None and given.size and not follows_sizes:
            return refit(given, shape)
        span = self.span if name in self.spanned else self._options.input_ranges.get(name)
        if span is None:
            return None
        low, high = span
        if self.roles[name].kind == "mask" and (low, high) == (0, 1):
            return None
        if self._is_float(name):
            return rng.uniform(low, high, shape)
        return rng.integers(
            max(math.ceil(low), -(2**63)), min(int(high // 1), 2**63 - 1), shape, endpoint=True
        )

    def _from_role(self, name: str, draw: _Draw) -> Array:
        shape, sizes, live, rng = draw
        role, dtype = self.roles[name], self._dtype(name)
        assert dtype is not None
        rows = max(min((_size(dim, sizes) for dim in role.rows), default=2**31), 1)
        if dtype.kind in "iu":
            rows = min(rows, int(np.iinfo(dtype.name).max))
        if role.kind == "mask":
            # A mask over a cache and the new tokens cannot end in padding.
            pads = self._padded_dim(name) is not None
            lengths = _lengths(shape[:-1], min(shape[-1], live or shape[-1]))[..., None]
            keep = np.arange(shape[-1]) < (lengths if pads else shape[-1])
            return np.broadcast_to(np.where(keep, role.live, role.padded), shape)
        if role.kind == "lengths":
            return _lengths(shape, self._longest(role, sizes))
        if role.kind == "positions" and shape:
            starts = np.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1) % 5
            return (starts + np.arange(shape[-1])) % rows
        if dtype.kind == "O":
            return np.asarray(rng.choice(["alpha", "beta", "gamma", "delta"], shape))
        if role.rows:
            # The first few tokens are special, and a model may take one of them for padding.
            return rng.integers(4 if rows > 16 else 0, rows, shape)
        if dtype.kind != "f":
            spans = {"size": (2, 5), "positive": (1, 5)}
            pixels = dtype.itemsize == 1 and dtype.kind != "b"
            return rng.integers(
                *spans.get(role.kind, (0, min(rows + 1, 256) if pixels else 2)), shape
            )
        static = all(isinstance(dim, int) for dim in self.shapes[name] or ())
        if role.kind == "positive" or (static and len(shape) <= 1 and sum(shape) <= _SETTING_SIZE):
            return rng.uniform(0.8, 1.25, shape)
        # A static vector beside dynamic inputs is an embedding, and those have small entries.
        is_embedding = static and len(shape) <= 2 and bool(sizes)
        return rng.standard_normal(shape, np.float32) * (0.125 if is_embedding else 1)

    def _padded_dim(self, name: str) -> Dim | None:
        shape = self.shapes[name]
        if self.roles[name].kind != "mask" or not shape:
            return None
        return shape[-1] if shape[-1] in self._data_dims else None

    def _longest(self, role: Role, sizes: Sizes) -> int:
        """The largest valid length: along the dim that it counts, or the last dynamic one."""
        extents = [dim for shape in self.shapes.values() for dim in (shape or ())[1:]]
        dynamic = [dim for dim in extents if not isinstance(dim, int)]
        for dim in (role.extent, *dynamic[-1:], *extents[:1]):
            if dim is not None and dims.symbols_of(dim) <= sizes.keys():
                return dims.evaluate(dim, sizes)
        return 2

    def _accept(self, name: str, given: Array) -> Array:
        """Checks one of the user's arrays against its input, and notes its sizes."""
        array, shape, dtype = np.asarray(given), self.shapes[name], self._dtype(name)
        if shape is not None:
            wanted = [
                dim if isinstance(dim, int) else self.given_sizes.setdefault(str(dim), size)
                for dim, size in zip(shape, array.shape)
            ]
            if len(shape) != array.ndim or wanted != list(array.shape):
                raise UsageError(
                    f"the array for {name!r} has shape {list(array.shape)}, which does not fit "
                    f"[{', '.join(map(str, shape))}] and the other inputs"
                )
        if dtype is not None and not np.can_cast(array.dtype, dtype, "same_kind"):
            raise UsageError(f"the array for {name!r} is {array.dtype}, and the input is {dtype}")
        return array

    def _dtype(self, name: str) -> np.dtype[np.generic] | None:
        kind = self._values[name].type
        kind = kind.elem_type if isinstance(kind, ir.OptionalType) else kind
        kind = kind.elem_type if isinstance(kind, ir.SequenceType) else kind
        if not isinstance(kind, ir.TensorType) or kind.dtype == ir.DataType.UNDEFINED:
            return None
        if kind is self._values[name].type and has_stand_in(kind.dtype, self._opset):
            return np.dtype(np.float32)
        dtype = kind.dtype.numpy()
        return dtype if dtype.kind in _NUMPY_TYPES and dtype.isbuiltin == 1 else None

    @property
    def stand_ins(self) -> list[str]:
        """The inputs whose arrays only our onnxruntime process turns into what the model takes."""
        return [
            name
            for name, value in self._values.items()
            if isinstance(value.type, ir.SequenceType)
            or has_stand_in(value.dtype or 0, self._opset)
        ]

    def is_integer(self, name: str) -> bool:
        """Whether an input takes whole numbers."""
        dtype = self._dtype(name)
        return dtype is not None and dtype.kind in "iu"

    def _is_numeric(self, name: str) -> bool:
        """Whether an input holds measurements: floats, or whole numbers in a large array."""
        is_array = len(self.shapes[name] or ()) > 1
        return self._is_float(name) or (self.is_integer(name) and is_array)

    def _is_float(self, name: str) -> bool:
        dtype = self._dtype(name)
        return dtype is not None and dtype.kind == "f"


def _shape(fact: Fact) -> tuple[Dim, ...] | None:
    """Of a sequence or an optional, that of the tensors in it."""
    return fact.shape if fact.item is None else _shape(fact.item)


def _lengths(shape: tuple[int, ...], longest: int) -> Array:
    """The first row is full, and each next one is shorter, down to half."""
    return longest - np.arange(math.prod(shape)).reshape(shape) % (longest // 2 + 1)


def _size(dim: Dim, sizes: Sizes) -> int:
    return dims.evaluate(dim, sizes) if dims.symbols_of(dim) <= sizes.keys() else 2


def refit(array: Array, shape: tuple[int, ...]) -> Array:
    """Cuts or repeats an array. Each repetition is rolled, so that rows still differ."""
    for axis, size in enumerate(shape):
        copies = [np.roll(array, copy, -1) for copy in range(size // array.shape[axis] + 1)]
        array = np.take(np.concatenate(copies, axis), range(size), axis)
    return array
