"""TensorFlow's operators that tf2onnx has no handler for, and leaves under their own names."""

from __future__ import annotations

from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.foreign.aten.pointwise import expm1, log1p
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import Tensor

TABLE = ForeignTable()
TABLE.row("Expm1")(expm1)
TABLE.row("Log1p")(log1p)


@TABLE.row("Erfc")
def _complementary_error(x: Tensor) -> Tensor:
    return 1 - x.op("Erf")


@TABLE.row("Inv")
def _inverse(x: Tensor) -> Tensor:
    return x.op("Reciprocal")


@TABLE.row("Snapshot")
def _snapshot(x: Tensor) -> Tensor:
    return x.op("Identity")


@TABLE.row("TruncateMod")
def _truncated_remainder(x: Tensor, y: Tensor) -> Tensor:
    return x.op("Mod", y, fmod=1)


@TABLE.row("MulNoNan")
def _product_unless_zero(x: Tensor, y: Tensor) -> Tensor:
    return y.equals(0).choose(0, x * y)


@TABLE.row("Xdivy")
def _quotient_unless_zero(x: Tensor, y: Tensor) -> Tensor:
    return x.equals(0).choose(0, x / y)


@TABLE.row("Xlogy")
def _times_log(x: Tensor, y: Tensor) -> Tensor:
    return x.equals(0).choose(0, x * y.op("Log"))


@TABLE.row("Xlog1py")
def _times_log1p(x: Tensor, y: Tensor) -> Tensor:
    return x.equals(0).choose(0, x * log1p(y))


@TABLE.row("L2Loss")
def _half_of_the_squares(x: Tensor) -> Tensor:
    return (x.precise().reduce("ReduceSumSquare") / 2).to(x.dtype)


@TABLE.row("EuclideanNorm", Tidx="index_type")
def _euclidean_norm(
    x: Tensor, axes: list[int], *, keep_dims: bool = False, _index_type: int = DataType.INT32
) -> Tensor:
    require(axes, "it has no axes")
    return x.precise().reduce("ReduceL2", axes, keep_dims).to(x.dtype)


@TABLE.row("ShapeN", N="count")
def _shapes(
    tensors: list[Tensor], *, out_type: int = DataType.INT32, _count: int = 0
) -> list[Tensor]:
    require(out_type in (DataType.INT32, DataType.INT64), f"its out_type is {out_type}")
    return [it.sizes().to(DataType(out_type)) for it in tensors]
