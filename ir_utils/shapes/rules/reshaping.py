"""Operators that give the same elements another shape or order."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.shapes.facts import Fact, rearranged
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided, normalise_axes
from onnx_mend.ir_utils.shapes.registry import ShapeRules

RULES = ShapeRules()


@RULES.register("Reshape", since=5)
def _reshape(op: Operation) -> Fact:
    source, entries = op.inputs[0].shape, op.entries(1)
    count = None if source is None else op.product(source)
    sizes = [_size_of_entry(op, entries, axis, count) for axis in range(len(entries))]
    if source is None or count is None:
        return Fact(op.inputs[0].dtype, tuple(map(op.or_fresh, sizes)))
    known = [size for size in sizes if size is not None]
    if len(known) == len(sizes) - 1 and 0 not in known:
        gap = sizes.index(None)
        # Beside an empty axis, only a literal -1 is bound to be the quotient.
        if entries[gap] == -1 or all(op.is_nonnegative(size - 1) for size in known):
            sizes[gap] = _quotient(op, source, known)
    shape = tuple(map(op.or_fresh, sizes))
    op.equal(count, op.product(shape))
    return _reshaped(op.inputs[0], shape)


@RULES.register("Flatten")
def _flatten(op: Operation) -> Fact:
    data, axis = op.inputs[0], op.attribute("axis", 1)
    if data.shape is None or abs(axis) > len(data.shape):
        return Fact(data.dtype, op.unknown_dims(2))
    return _reshaped(data, (op.product(data.shape[:axis]), op.product(data.shape[axis:])))


@RULES.register("Squeeze")
def _squeeze(op: Operation) -> Fact:
    shape, axes = op.shape(0), op.int_list("axes", 1)
    if axes is None:
        return Fact(op.inputs[0].dtype, op.unknown_dims(len(shape) - len(op.entries(1))))
    if not axes:
        if any(isinstance(dim, Expr) and not op.is_nonnegative(dim - 2) for dim in shape):
            raise Undecided
        if op.has_input(1) and 1 in shape:  # runtimes disagree on an empty list of axes
            raise Undecided
        axes = tuple(axis for axis, dim in enumerate(shape) if dim == 1)
    dropped = normalise_axes(axes, len(shape))
    for axis in dropped:
        op.equal(shape[axis], 1)
    return _reshaped(op.inputs[0], [dim for axis, dim in enumerate(shape) if axis not in dropped])


@RULES.register("Unsqueeze")
def _unsqueeze(op: Operation) -> Fact:
    shape, axes = list(op.shape(0)), op.int_list("axes", 1)
    if axes is None:
        return Fact(op.inputs[0].dtype, op.unknown_dims(len(shape) + len(op.entries(1))))
    for axis in sorted(normalise_axes(axes, len(shape) + len(axes))):
        shape.insert(axis, 1)
    return _reshaped(op.inputs[0], shape)


@RULES.register("Transpose")
def _transpose(op: Operation) -> Fact:
    order = op.attribute("perm") or range(len(op.shape(0)))[::-1]
    shape = op.shape(0, len(order))
    moved = [shape[axis] for axis in normalise_axes(order, len(shape))]
    return rearranged(op.inputs[0], moved, lambda array: array.transpose(order))


@RULES.register("DepthToSpace")
def _depth_to_space(op: Operation) -> Fact:
    (batch, channels, height, width), block = op.shape(0, 4), op.attribute("blocksize")
    depth = divide_evenly(op, channels, block * block)
    return Fact(op.inputs[0].dtype, (batch, depth, height * block, width * block))


@RULES.register("SpaceToDepth")
def _space_to_depth(op: Operation) -> Fact:
    (batch, channels, *image), block = op.shape(0, 4), op.attribute("blocksize")
    blocks = (divide_evenly(op, dim, block) for dim in image)
    return Fact(op.inputs[0].dtype, (batch, channels * block * block, *blocks))


def divide_evenly(op: Operation, dim: Dim, parts: Dim) -> Dim:
    """The size of each of so many equal parts. States that nothing is left over."""
    size = dim if parts == 1 else dim // parts
    op.equal(dim, size * parts)
    return size


def _size_of_entry(
    op: Operation, entries: Sequence[Dim | None], axis: int, count: Dim | None
) -> Dim | None:
    """The dim that an entry of Reshape's target stands for, if the entry alone tells."""
    entry, source = entries[axis], op.inputs[0].shape
    copied = source[axis] if source is not None and axis < len(source) else None
    if not isinstance(entry, Expr):
        if entry == 0 and not op.attribute("allowzero"):
            return copied
        return entry if entry is not None and entry >= 0 else None
    # A computed size is taken to mean itself even at 0, where it asks for an empty tensor.
    if entry == copied or op.analysis.minimums.is_size(entry):
        return entry
    cofactor = None if count is None else dims.divide_exactly(count, entry)
    if cofactor is not None and op.is_nonnegative(cofactor):
        return entry
    cannot_copy = op.attribute("allowzero") or (source is not None and copied is None)
    if cannot_copy and (-1 in entries or op.is_nonnegative(entry)):
        return entry
    return entry if op.is_nonnegative(entry - 1) else None


def _quotient(op: Operation, source: Sequence[Dim], divisors: Sequence[Dim]) -> Dim:
    """What -1 stands for. Shared dims cancel first, so that a dim that is left stays itself."""
    remaining, unmatched = list(source), []
    for divisor in divisors:
        if divisor in remaining:
            remaining.remove(divisor)
        else:
            unmatched.append(divisor)
    numerator, divisor = op.product(remaining), op.product(unmatched)
    if divisor == 1:
        return numerator
    quotient = numerator // divisor
    if isinstance(divisor, Expr) and dims.divide_exactly(numerator, divisor) is None:
        for factor in unmatched:
            if (smaller := dims.divide_exactly(numerator, factor)) is not None:
                numerator, divisor = smaller, divisor // factor
        quotient = numerator // divisor
    return next((dim for dim in remaining if dim == quotient), quotient)


def _reshaped(data: Fact, shape: Sequence[Dim]) -> Fact:
    result = Fact(data.dtype, tuple(shape))
    if data.elements is None or result.static_shape is None:
        return result
    fits = dims.product(shape) == len(data.elements)
    return Fact(data.dtype, result.shape, data.elements) if fits else result
