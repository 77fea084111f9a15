"""Values that add their own nodes, so that a rewrite reads like the formula that it builds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy.typing as npt
import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.runnable.drafting import Drafter, require

Size: TypeAlias = "int | Tensor"
"""A number, or integers that are computed."""
Operand: TypeAlias = "Tensor | float | Sequence[Size] | None"
"""A number takes the type of the tensor beside it. A list is an int64 vector."""

END = 2**63 - 1
_HALVES = (DataType.FLOAT16, DataType.BFLOAT16)


def _binary(op_type: str, is_reflected: bool = False) -> Callable[[Tensor, Tensor | float], Tensor]:
    def apply(tensor: Tensor, other: Tensor | float) -> Tensor:
        return tensor.like(other).op(op_type, tensor) if is_reflected else tensor.op(op_type, other)

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value with its drafter. Its sizes are read at run time: a static one may yet be freed."""

    value: ir.Value
    drafter: Drafter

    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __lt__, __gt__, __matmul__ = _binary("Less"), _binary("Greater"), _binary("MatMul")
    __and__, __or__, equals = _binary("And"), _binary("Or"), _binary("Equal")

    def __neg__(self) -> Tensor:
        return self.op("Neg")

    def __invert__(self) -> Tensor:
        return self.op("Not")

    def __abs__(self) -> Tensor:
        return self.op("Abs")

    @classmethod
    def constant(
        cls, drafter: Drafter, content: npt.ArrayLike, dtype: DataType = DataType.INT64
    ) -> Tensor:
        """A constant of this type."""
        return cls(drafter.constant(content, dtype.numpy()), drafter)

    @classmethod
    def vector(cls, drafter: Drafter, entries: Sequence[Size]) -> Tensor:
        """The entries, which may be vectors themselves, as one int64 vector."""
        if len(numbers := [it for it in entries if isinstance(it, int)]) == len(entries):
            return cls.constant(drafter, numbers)
        tensors = (it if isinstance(it, Tensor) else cls.constant(drafter, [it]) for it in entries)
        first, *rest = (it.to(DataType.INT64).with_rank(1) for it in tensors)
        return first.op("Concat", *rest, axis=0) if rest else first

    # What is known. Each declines the rewrite if it is not.

    @property
    def fact(self) -> Fact:
        return self.drafter.fact(self.value)

    @property
    def dtype(self) -> DataType:
        return self.drafter.dtype(self.value)

    @property
    def rank(self) -> int:
        return self.drafter.rank(self.value)

    def axis(self, axis: int) -> int:
        """The axis, counted from the front."""
        if axis < 0 or self.fact.rank is not None:
            require(-self.rank <= axis < self.rank, f"{self.value.name!r} has no axis {axis}")
        return axis + self.rank if axis < 0 else axis

    def static_size(self, axis: int) -> int:
        size = self.fact.shape[self.axis(axis)] if self.fact.shape else None
        if not isinstance(size, int):
            raise CannotRewrite(f"the size of axis {axis} of {self.value.name!r} is not known")
        return size

    # New values

    def ops(self, op_type: str, count: int, *others: Operand, **attributes: Any) -> list[Tensor]:
        """The outputs of a node that has this tensor as its first input."""
        inputs = [None if it is None else self._operand(it).value for it in (self, *others)]
        while inputs[-1] is None:
            inputs.pop()
        node = self.drafter.make_node(op_type, inputs, op_type, count, **attributes)
        return [Tensor(it, self.drafter) for it in self.drafter.insert(node).outputs]

    def op(self, op_type: str, *others: Operand, **attributes: Any) -> Tensor:
        return self.ops(op_type, 1, *others, **attributes)[0]

    def _operand(self, given: Tensor | float | Sequence[Size]) -> Tensor:
        return (
            Tensor.vector(self.drafter, given) if isinstance(given, Sequence) else self.like(given)
        )

    def like(self, number: Tensor | float) -> Tensor:
        """A number as a scalar of this tensor's type. A tensor stays as it is."""
        if isinstance(number, Tensor):
            return number
        dtype = self.dtype
        is_whole = not dtype.is_integer() or (number % 1 == 0 and dtype.min <= number <= dtype.max)
        require(is_whole, f"{number} is no {dtype}")
        return Tensor.constant(self.drafter, number, dtype)

    def scaled(self, factor: float) -> Tensor:
        """The product, with no node for a factor of 1."""
        return self if factor == 1 else self * factor

    def to(self, dtype: DataType) -> Tensor:
        return Tensor(self.drafter.cast(self.value, dtype), self.drafter)

    def precise(self) -> Tensor:
        """In float32, if it is in half precision, where sums and squares overflow."""
        return self.to(DataType.FLOAT) if self.dtype in _HALVES else self

    def choose(self, then: Tensor | float, otherwise: Tensor | float) -> Tensor:
        """Where this condition holds, and where not. One of the two must be a tensor."""
        typed = next(it for it in (then, otherwise) if isinstance(it, Tensor))
        return self.op("Where", typed.like(then), typed.like(otherwise))

    def sizes(self, start: int = 0, end: int | None = None) -> Tensor:
        """`shape[start:end]`."""
        shape = self.op("Shape")
        return shape if (start, end) == (0, None) else shape.cut(0, start, end)

    def size(self, axis: int) -> Tensor:
        """`shape[axis]`, as a scalar."""
        return self.op("Shape").pick(0, self.axis(axis))

    def positions(self) -> Tensor:
        """0, 1, ... up to this scalar."""
        return self.like(0).op("Range", self, 1)

    def pick(self, axis: int, index: Size) -> Tensor:
        """Gathers along one axis."""
        indices = index if isinstance(index, Tensor) else Tensor.constant(self.drafter, index)
        return self.op("Gather", indices, axis=self.axis(axis))

    def cut(self, axis: int, start: Size, end: Size | None = None, step: Size = 1) -> Tensor:
        """`[start:end:step]` along one axis."""
        steps = None if step == 1 else [step]
        return self.op("Slice", [start], [END if end is None else end], [self.axis(axis)], steps)

    def flip(self, axis: int) -> Tensor:
        return self.cut(axis, -1, -END, -1)

    def reshape(self, *entries: Size) -> Tensor:
        """A size of 0 is 0, from the opset on that can say so."""
        exact = {"allowzero": 1} if self.drafter.opset >= 14 else {}
        return self.op("Reshape", entries, **exact)

    def expand(self, *entries: Size) -> Tensor:
        return self.op("Expand", entries)

    def unsqueeze(self, *axes: int) -> Tensor:
        return Tensor(self.drafter.unsqueeze(self.value, *axes), self.drafter)

    def squeeze(self, *axes: int) -> Tensor:
        return Tensor(self.drafter.squeeze(self.value, *axes), self.drafter)

    def with_rank(self, rank: int) -> Tensor:
        """With axes of 1 in front, up to this rank."""
        return self.unsqueeze(*range(rank - self.rank))

    def along(self, axis: int, rank: int) -> Tensor:
        """A vector that broadcasts along this axis of a tensor of this rank."""
        return self.unsqueeze(*range(1, rank - axis))

    def permute(self, *order: int) -> Tensor:
        return self if list(order) == sorted(order) else self.op("Transpose", perm=list(order))

    def move(self, source: int, destination: int) -> Tensor:
        """With one axis in another place."""
        order = [it for it in range(self.rank) if it != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.permute(*order)

    def reduce(self, op_type: str, axes: Sequence[int] | None = None, keep: bool = False) -> Tensor:
        """Without axes, over all of them."""
        if not axes:
            return self.op(op_type, keepdims=int(keep))
        axes = [self.axis(it) for it in axes]
        reduced = self.drafter.add_with_axes(op_type, self.value, axes, keepdims=int(keep))
        return Tensor(reduced, self.drafter)

    def softmax(self, axis: int, op_type: str = "Softmax") -> Tensor:
        if axis != -1 and self.axis(axis) != self.rank - 1:
            self.drafter.needs(13)
        return self.op(op_type, axis=axis)
