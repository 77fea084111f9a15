"""Operators that make a tensor from sizes, or arrange the elements of others anew."""

from __future__ import annotations

from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.foreign.aten.types import common_type, promoted, scalar_type
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()


@TABLE.row("size")
def _size(x: Tensor, dim: int | None) -> Tensor:
    return x.sizes() if dim is None else x.size(dim)


@TABLE.row()
def numel(x: Tensor) -> Tensor:
    return x.op("Size")


@TABLE.row("reshape", "view", "_unsafe_view", size="shape")
def _reshape(x: Tensor, shape: Tensor) -> Tensor:
    if 0 in (shape.fact.elements or ()):
        x.drafter.needs(14)
    return x.reshape(shape)


@TABLE.row("view_as", "reshape_as")
def _reshape_as(x: Tensor, other: Tensor) -> Tensor:
    return x.reshape(other.sizes())


@TABLE.row()
def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    start, end = x.axis(start_dim), x.axis(end_dim) + 1
    return x.reshape(x.sizes(0, start), x.sizes(start, end).reduce("ReduceProd"), x.sizes(end))


@TABLE.row()
def unflatten(x: Tensor, dim: int, sizes: Tensor) -> Tensor:
    return x.reshape(x.sizes(0, x.axis(dim)), sizes, x.sizes(x.axis(dim) + 1))


@TABLE.row()
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    return x.unsqueeze(dim if dim >= 0 else dim + x.rank + 1)


@TABLE.row()
def squeeze(x: Tensor, dim: list[int] | None) -> Tensor:
    if dim is None:
        return x.op("Squeeze")
    return x.squeeze(*(x.axis(it) for it in dim if x.static_size(it) == 1))


@TABLE.row()
def permute(x: Tensor, dims: list[int]) -> Tensor:
    return x.permute(*map(x.axis, dims))


@TABLE.row("transpose", "swapaxes", "swapdims")
def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    swapped = {x.axis(dim0): x.axis(dim1), x.axis(dim1): x.axis(dim0)}
    return x.permute(*(swapped.get(it, it) for it in range(x.rank)))


@TABLE.row("t", "numpy_T")
def _reversed_axes(x: Tensor) -> Tensor:
    return x.op("Transpose")


@TABLE.row("mT")
def _matrix_transpose(x: Tensor) -> Tensor:
    return x.move(-1, -2)


@TABLE.row("movedim", "moveaxis")
def _move(x: Tensor, source: int, destination: int) -> Tensor:
    return x.move(source, destination)


@TABLE.row("expand", "broadcast_to")
def _expand(x: Tensor, size: Tensor, _implicit: bool = False) -> Tensor:
    """A -1 keeps the size, as a 1 does in ONNX."""
    return x.expand(abs(size))


@TABLE.row()
def expand_as(x: Tensor, other: Tensor) -> Tensor:
    return x.expand(other.sizes())


@TABLE.row("repeat", "tile", dims="repeats")
def _repeat(x: Tensor, repeats: Tensor) -> Tensor:
    count = repeats.static_size(0)
    return x.with_rank(count).op("Tile", [*[1] * (x.rank - count), repeats])


@TABLE.row("cat", "concat", "concatenate")
def cat(tensors: list[Tensor], dim: int = 0) -> Tensor:
    first, *rest = promoted(*tensors)
    require(len({it.fact.rank for it in tensors} - {None}) < 2, "its operands differ in rank")
    return first.op("Concat", *rest, axis=first.axis(dim))


@TABLE.row()
def stack(tensors: list[Tensor], dim: int = 0) -> Tensor:
    return cat([unsqueeze(it, dim) for it in tensors], dim)


@TABLE.row("slice")
def _slice(x: Tensor, dim: int, start: Tensor | None, end: Tensor | None, step: int = 1) -> Tensor:
    return x.cut(dim, start or 0, end, step)


@TABLE.row()
def narrow(x: Tensor, dim: int, start: Tensor, length: Tensor) -> Tensor:
    return x.pick(dim, start + length.positions())


@TABLE.row()
def flip(x: Tensor, dims: list[int]) -> Tensor:
    for dim in dims:
        x = x.flip(dim)
    return x


@TABLE.row()
def roll(x: Tensor, shifts: Tensor, dims: list[int] | None) -> Tensor:
    if not dims:
        return roll(x.reshape(-1), shifts, [0]).reshape(x.sizes())
    for index, dim in enumerate(dims):
        joint = (-shifts.with_rank(1).pick(0, index)).op("Mod", x.size(dim))
        x = cat([x.cut(dim, joint), x.cut(dim, 0, joint)], dim)
    return x


@TABLE.row()
def triu(x: Tensor, diagonal: Tensor | None) -> Tensor:
    return x.op("Trilu", diagonal, upper=1)


@TABLE.row()
def tril(x: Tensor, diagonal: Tensor | None) -> Tensor:
    return x.op("Trilu", diagonal, upper=0)


@TABLE.row("diagonal")
def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    axes = [x.axis(dim1), x.axis(dim2)]
    planes = x.permute(*(it for it in range(x.rank) if it not in axes), *axes)
    planes = planes.cut(-1 if offset > 0 else -2, abs(offset))
    steps = planes.size(-1).op("Min", planes.size(-2)).positions()
    return flatten(planes, -2).pick(-1, steps * (planes.size(-1) + 1))


@TABLE.row()
def diff(
    x: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    x = cat([it for it in (prepend, x, append) if it], dim) if n else x
    for _ in range(n):
        x = x.cut(dim, 1).op("Xor" if x.dtype == DataType.BOOL else "Sub", x.cut(dim, 0, -1))
    return x


@TABLE.row()
def arange(
    bounds: list[Tensor], dtype: int | None, _layout: object, _device: object, _pin_memory: object
) -> Tensor:
    """The bounds are an end, a start and an end, or those and a step."""
    require(len(bounds) <= 3, "it has more than three bounds")
    wanted = scalar_type(dtype, common_type(*bounds))
    is_whole = not any(it.dtype.is_floating_point() for it in bounds)
    exact = [it.to(DataType.INT64 if is_whole else DataType.DOUBLE) for it in bounds]
    start, end, step, *_ = [*[exact[0].like(0)] * (len(exact) == 1), *exact, exact[0].like(1)]
    return start.op("Range", end, step).to(wanted)


@TABLE.row()
def full(
    size: Tensor,
    fill_value: Tensor,
    dtype: int | None,
    _layout: object = None,
    _device: object = None,
    _pin_memory: object = None,
) -> Tensor:
    return fill_value.to(scalar_type(dtype, common_type(fill_value))).expand(size)


@TABLE.row()
def full_like(
    x: Tensor,
    fill_value: Tensor,
    dtype: int | None,
    _layout: object = None,
    _device: object = None,
    _pin_memory: object = None,
    _memory_format: object = None,
) -> Tensor:
    return fill_value.to(scalar_type(dtype, x.dtype)).expand(x.sizes())


def _add_fills(name: str, number: float) -> None:
    @TABLE.row(name)
    def of_size(
        size: Tensor, dtype: int | None, _layout: object, _device: object, _pin_memory: object
    ) -> Tensor:
        return full(size, Tensor.constant(size.drafter, number, DataType.FLOAT), dtype)

    @TABLE.row(f"new_{name}")
    def of_type(
        x: Tensor,
        size: Tensor,
        dtype: int | None,
        _layout: object,
        _device: object,
        _pin_memory: object,
    ) -> Tensor:
        return x.like(number).to(scalar_type(dtype, x.dtype)).expand(size)

    @TABLE.row(f"{name}_like")
    def like(
        x: Tensor,
        dtype: int | None,
        _layout: object,
        _device: object,
        _pin_memory: object,
        _memory_format: object,
    ) -> Tensor:
        return full_like(x, x.like(number), dtype)


_add_fills("zeros", 0)
_add_fills("ones", 1)
