"""What a family fits: a tensor's entries at the sample, and what is known of its dims."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.generators.terms import Array, Index, SizeOf
from onnx_mend.passes.sizes.origins import layout

MASK_FILL = 9_000  # exporters fill masks with -10,000 or less
_PRECISIONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
SINGLE_PRECISION = 2.0**-23


@dataclass(frozen=True)
class Window:
    """How a pool slides along one axis of its input, which has `length` before it is padded."""

    length: Dim
    kernel: int
    stride: int
    pad_before: Dim


@dataclass(frozen=True)
class Context:
    """What the graph around a tensor tells of the dims."""

    at: SizeOf
    """A dim's size at the sample."""
    agree: Callable[[Dim, Dim], bool] = operator.eq
    """Whether two dims are equal at all sizes that divide as the sample's do."""
    image_dims: Collection[str] = ()
    input_dims: Collection[Dim] = ()
    """The input dims that were static at export."""
    cache_lengths: Collection[Dim] = ()
    new_steps: Dim = 0
    """How many steps a cache grows by."""
    relative_lengths: Collection[Dim] = ()
    """Lengths of tables of relative positions, which are centred on the distance 0."""
    step_counts: Collection[Dim] = ()
    """Lengths that the data itself has, so that a table of such a length starts at position 0."""
    windows: Mapping[int, Window] = field(default_factory=dict)
    """By axis from the back, the pool whose result the tensor scales."""
    is_source: bool = False
    """Whether the graph still computes the folded tensor from this one."""
    axes: Collection[tuple[Dim, ...]] = ()
    """For a tensor of integers, the factors of each axis before it that was static at export."""
    batches: Collection[Dim] = ()
    """The input dims that count rows."""
    rounding: float = 0
    """How far quantisation may have moved an entry."""
    padded: Callable[[Dim], Dim] = lambda side: side
    """An input's side, with what it is padded by before any node reads it."""

    def caches_before(self, *lengths: Dim) -> list[Dim]:
        """The lengths after which such axes may start. A 0 is a sign only for the new steps."""
        return [past for past in self.cache_lengths if self.at(past) or self.new_steps in lengths]

    def is_step(self, queries: Dim, keys: Dim) -> bool:
        """Whether these are the new steps, or the last of them alone, and all keys up to them."""
        new = self.new_steps
        if queries == 1 and not isinstance(new, int) and self.at(new) == 1:
            return dims.symbols_of(new) <= dims.symbols_of(keys) and keys != new
        return queries == new and any(self.at(keys) == self.at(p + new) for p in self.cache_lengths)

    def is_image(self, dim: Dim) -> bool:
        """Whether the dim follows a side of an image."""
        return not dims.symbols_of(dim).isdisjoint(self.image_dims)

    def is_sequence(self, dim: Dim) -> bool:
        """Whether the dim counts steps, and not the cells of an image or a flattened grid."""
        parts = layout.parts_of(dim)
        return not self.is_image(dim) and all(len(layout.factors_of(part)) <= 1 for part in parts)

    def may_follow_another(self, dim: Dim) -> bool:
        """Whether it is a sequence, and the model has other steps or cells to put before it."""
        others = (it for it in self.input_dims if it not in self.batches and self.at(it) > 1)
        return self.is_sequence(dim) and not dims.symbols_of(*others) <= dims.symbols_of(dim)

    def same_remainders(self, dim: Dim) -> tuple[Limit, ...]:
        """Limits under which each stride in the dim leaves over what it left at the sample."""
        atoms = (atom for monomial, _ in dims.terms_of(dim) for atom in monomial)
        limits = []
        for numerator, stride in (atom.args for atom in atoms if atom.kind == "floordiv"):
            size = self.padded(dims.from_terms(it for it in dims.terms_of(numerator) if it[0]))
            limits.append(Limit(size % stride, "==", self.at(size % stride)))
        return tuple(limits)


@dataclass(frozen=True)
class Content:
    """A tensor at the sample, and the shape that it must have."""

    array: Array
    shape: tuple[Dim, ...]
    context: Context

    @functools.cached_property
    def lengths(self) -> dict[int, Dim]:
        """The dynamic dims, by axis."""
        return {axis: dim for axis, dim in enumerate(self.shape) if not isinstance(dim, int)}

    @functools.cached_property
    def values(self) -> Array:
        """The entries as float64."""
        return self.array.astype(np.float64)

    @property
    def dtype(self) -> ir.DataType:
        """The element type."""
        return ir.DataType.from_numpy(self.array.dtype)

    @property
    def is_real(self) -> bool:
        """Whether the entries are floating-point numbers."""
        return self.dtype.is_floating_point()

    @property
    def is_over_image(self) -> bool:
        """Whether every dynamic axis follows a side of an image."""
        return all(map(self.context.is_image, self.lengths.values()))

    @property
    def is_pairwise(self) -> bool:
        """Whether two axes count the same things, as the queries and the keys of attention do."""
        pairs = itertools.combinations(self.lengths.values(), 2)
        return any(dims.symbols_of(one) == dims.symbols_of(other) for one, other in pairs)

    @property
    def is_by_distance(self) -> bool:
        """Whether it is over two axes, and alike along each of their diagonals."""
        if len(self.lengths) != 2 or self.array.dtype.kind in "OSUc":
            return False
        pairs = np.moveaxis(self.array, list(self.lengths), (0, 1))
        return min(pairs.shape[:2]) > 1 and is_close(pairs[1:, 1:], pairs[:-1, :-1])

    def index(self, axis: int) -> Index:
        """The coordinate along an axis."""
        return Index(self.shape[axis], len(self.shape) - 1 - axis)


def precision(array: Array) -> float:
    """The relative size of one rounding. Doubles count as singles, in which programs compute."""
    return _PRECISIONS.get(array.dtype.name, SINGLE_PRECISION)


def first_slice(array: Array, axes: Iterable[int]) -> Array:
    """The array with these axes cut to their first entry."""
    chosen = set(axes)
    return np.asarray(array[tuple(slice(1 if a in chosen else None) for a in range(array.ndim))])


def is_uniform(array: Array, axis: int) -> bool:
    """Whether the array is the same everywhere along the axis."""
    first = first_slice(array, [axis])
    if array.shape[axis] > 1 and not is_close(array.take([-1], axis), first, array):
        return False
    return is_close(array, first, array)


def is_close(array: Array, other: Array, scale: Array | None = None, error: float = 0) -> bool:
    """Equal, but for a few roundings relative to the largest ordinary entry of `scale`."""
    is_equal = array == other
    if is_equal.all() or not ir.DataType.from_numpy(array.dtype).is_floating_point():
        return bool(is_equal.all())
    values, sizes = array.astype(np.float64), abs(array if scale is None else scale)
    # A mask's huge fill value must not drown the bias that it was added to.
    largest = float(sizes[sizes < MASK_FILL].max(initial=0))
    roundings = 8 if precision(array) == SINGLE_PRECISION else 1
    with np.errstate(invalid="ignore"):
        allowed = error + roundings * precision(array) * np.maximum(abs(values), largest)
        is_near = np.isfinite(values) & (abs(values - other.astype(np.float64)) <= allowed)
    return bool((is_equal | is_near).all())


def with_axis(shape: Sequence[Dim], axis: int, *sizes: Dim) -> tuple[Dim, ...]:
    """The shape with these dims in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
