"""Operators that read or write at indices which the data gives."""

from __future__ import annotations

from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.foreign.aten.types import promoted
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()
_INT64 = DataType.INT64


@TABLE.row()
def select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return x.pick(dim, index)


@TABLE.row()
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return x.pick(dim, index.with_rank(1))


@TABLE.row()
def take(x: Tensor, index: Tensor) -> Tensor:
    return x.reshape(-1).pick(0, index)


@TABLE.row()
def gather(x: Tensor, dim: int, index: Tensor, _sparse_grad: bool = False) -> Tensor:
    return x.op("GatherElements", index, axis=x.axis(dim))


@TABLE.row()
def embedding(
    weight: Tensor,
    indices: Tensor,
    _padding_idx: int = -1,
    _scale_grad_by_freq: bool = False,
    _sparse: bool = False,
) -> Tensor:
    return weight.pick(0, indices)


@TABLE.row()
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _scale_grad_by_freq: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
) -> Tensor:
    """Mode 0 is the sum and 1 the mean."""
    require(mode in (0, 1), "it takes the largest of each bag")
    bounds = offsets.to(_INT64)
    bounds = bounds if include_last_offset else bounds.op("Concat", indices.sizes(), axis=0)
    rows, counts = weight.pick(0, indices), bounds.cut(0, 1) - bounds.cut(0, 0, -1)
    rows = rows * per_sample_weights.unsqueeze(1) if per_sample_weights else rows
    owners = _owners(counts)
    empty = weight.like(0).expand(counts.sizes(), weight.size(1))
    sums = index_add(empty, 0, owners, rows.cut(0, 0, owners.size(0)))
    return sums / counts.op("Max", 1).to(weight.dtype).unsqueeze(1) if mode else sums


def _owners(counts: Tensor) -> Tensor:
    """Each position of the vector, as many times as its count says."""
    ends, total = counts.op("CumSum", 0), counts.reduce("ReduceSum")
    marks = scatter_add(counts.like(0).expand(total + 1), 0, ends, counts.like(1))
    return marks.op("CumSum", 0).cut(0, 0, -1)


@TABLE.row()
def repeat_interleave(x: Tensor, repeats: Tensor, dim: int | None, _output_size: object) -> Tensor:
    x, dim = (x.reshape(-1), 0) if dim is None else (x, dim)
    repeats = repeats.to(_INT64)
    if repeats.rank == 0:
        return x.pick(dim, (x.size(dim) * repeats).positions() / repeats.op("Max", 1))
    return x.pick(dim, _owners(repeats.expand(x.size(dim))))


def _scattered(x: Tensor, dim: int, index: Tensor, source: Tensor, reduction: str | None) -> Tensor:
    """The source may be a number, or larger than the indices."""
    source, sizes = source.to(x.dtype), index.sizes()
    source = source.op("Slice", [0] * index.rank, sizes) if source.rank else source.expand(sizes)
    return x.op("ScatterElements", index, source, axis=x.axis(dim), reduction=reduction)


@TABLE.row(value="src")
def scatter(x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str | None) -> Tensor:
    require(reduce in (None, "add", "multiply"), f"it reduces by {reduce!r}")
    return _scattered(x, dim, index, src, reduce and reduce[:3])


@TABLE.row()
def scatter_add(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _scattered(x, dim, index, src, "add")


def _for_each_element(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """A vector of indices along one axis, repeated along the others."""
    axis, index = x.axis(dim), index.with_rank(1)
    return index.along(axis, x.rank).expand(x.sizes(0, axis), index.sizes(), x.sizes(axis + 1))


@TABLE.row("index_copy", "index_fill", value="source")
def _index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _scattered(x, dim, _for_each_element(x, dim, index), source, None)


@TABLE.row()
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    return _scattered(x, dim, _for_each_element(x, dim, index), source.scaled(alpha), "add")


def _coordinates(indices: list[Tensor]) -> Tensor:
    """The indices of the leading axes, broadcast and side by side. A mask gives its true places."""
    columns: list[Tensor] = []
    for it in indices:
        if it.dtype in (DataType.BOOL, DataType.UINT8):
            places = it.op("NonZero")
            columns += [places.pick(0, axis) for axis in range(it.rank)]
        else:
            columns.append(it.to(_INT64))
    common = columns[0].op("Max", *columns[1:])
    first, *rest = (it.expand(common.sizes()).unsqueeze(common.rank) for it in columns)
    return first.op("Concat", *rest, axis=common.rank)


@TABLE.row("index")
def _index(x: Tensor, indices: list[Tensor]) -> Tensor:
    return x.op("GatherND", _coordinates(indices))


@TABLE.row()
def index_put(x: Tensor, indices: list[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """ScatterND may add to one place from two threads at once, so the places become rows."""
    places = _coordinates(indices)
    count = places.static_size(-1)
    total = x.sizes(0, count).reduce("ReduceProd")
    rows = total.positions().reshape(x.sizes(0, count)).op("GatherND", places)
    values = values.expand(rows.sizes(), x.sizes(count))
    rows, width = rows.reshape(rows.op("Size")), x.sizes(count).reduce("ReduceProd")
    table, values = x.reshape(total, width), values.reshape(rows.sizes(), width)
    written = (index_add if accumulate else _index_copy)(table, 0, rows, values)
    return written.reshape(x.sizes())


@TABLE.row()
def nonzero(x: Tensor) -> Tensor:
    return x.to(DataType.BOOL).op("NonZero").permute(1, 0)


@TABLE.row()
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    chosen = mask.to(DataType.BOOL).expand(x.sizes()).reshape(-1)
    return x.expand(mask.sizes()).op("Compress", chosen)


@TABLE.row()
def one_hot(x: Tensor, num_classes: int = -1) -> Tensor:
    count = x.reduce("ReduceMax") + 1 if num_classes < 0 else x.like(num_classes)
    return x.op("OneHot", count, [0, 1])


@TABLE.row()
def bucketize(
    x: Tensor, boundaries: Tensor, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Counts the boundaries that are not above, so that a NaN comes after them all."""
    x, boundaries = promoted(x, boundaries)
    is_above = boundaries.op("Greater" if right else "GreaterOrEqual", x.unsqueeze(x.rank))
    return (~is_above).to(DataType.INT32 if out_int32 else _INT64).reduce("ReduceSum", [-1])
