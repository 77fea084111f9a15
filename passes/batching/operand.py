"""A value of the original graph as the batched graph holds it."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.shapes.facts import Fact


class NoBatchedForm(Exception):
    """The node cannot take all rows at once, so a Loop has to give it one at a time."""


@dataclass(frozen=True)
class Layout:
    """Where the batch is in a tensor that holds all rows.

    With an `axis`, the rank is a row's, and that axis is `outer * batch * inner` long where a
    row's is `outer * inner`. Most often both are 1. With none, the batch is a new first axis.
    """

    axis: int | None
    outer: int = 1

    def at(self, axis: int) -> Layout:
        """The same layout after its axis has moved."""
        return Layout(axis, self.outer)


STACKED = Layout(None)
FIRST_AXIS = Layout(0)


@dataclass(frozen=True)
class Operand:
    """`fact` describes one row. With no layout, all rows share the value, which is not batched."""

    value: ir.Value
    fact: Fact
    layout: Layout | None = None

    @property
    def is_batched(self) -> bool:
        """Whether the value holds each row's own data."""
        return self.layout is not None

    @property
    def axis(self) -> int | None:
        """The row's axis into which the batch is merged."""
        return None if self.layout is None else self.layout.axis

    @property
    def shape(self) -> tuple[Dim, ...]:
        """The dims of one row."""
        return shape_of(self.fact)

    @property
    def rank(self) -> int:
        """The rank of one row."""
        return len(self.shape)

    @property
    def has_own_axis(self) -> bool:
        """Whether the batch stands in an axis that was 1, as in a dynamic export."""
        return self.axis is not None and self.shape[self.axis] == 1

    @property
    def blocks(self) -> Dim:
        """Into how many runs each row is cut in memory. Layouts that agree in it need no copy."""
        assert self.layout is not None
        return blocks_of(self.shape, self.layout)


def shape_of(fact: Fact) -> tuple[Dim, ...]:
    """The dims of a tensor. No rule can do without its rank."""
    if fact.shape is None:
        raise NoBatchedForm("the rank of an operand is unknown")
    return fact.shape


def blocks_of(shape: tuple[Dim, ...], layout: Layout) -> Dim:
    """The product of all that comes before the batch."""
    return dims.product(shape[: layout.axis or 0]) * layout.outer


def leading_layout(fact: Fact) -> Layout:
    """The batch in front: in the first axis if that is 1, and else in a new one."""
    return FIRST_AXIS if fact.shape and fact.shape[0] == 1 else STACKED


def layout_within(shape: tuple[Dim, ...], axis: int, blocks: Dim) -> Layout | None:
    """The layout on this axis that cuts each row into so many runs, if there is one."""
    before = dims.product(shape[:axis])
    outer = None if before == 0 else dims.divide_exactly(blocks, before)
    if not isinstance(outer, int) or outer < 1 or dims.divide_exactly(shape[axis], outer) is None:
        return None
    return Layout(axis, outer)
