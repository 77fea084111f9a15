"""Where the batch goes in the model's outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.batching.emitter import Emitter
from onnx_mend.passes.batching.held import HeldBatch
from onnx_mend.passes.batching.moves import to_layout
from onnx_mend.passes.batching.operand import FIRST_AXIS, STACKED, Layout, NoBatchedForm, Operand


class UnplacedOutput(NoBatchedForm):
    """An output has no place for the batch."""

    def __init__(self, output: ir.Value, reason: str) -> None:
        super().__init__(reason)
        self.output = output


@dataclass
class Outputs:
    """Chooses the layout of each output."""

    emit: Emitter
    batch: HeldBatch
    inputs: Sequence[Operand]

    def place(self, old: ir.Value, x: Operand) -> Operand:
        """The output in the layout that a user expects."""
        if old.is_graph_input():
            return x
        if x.is_batched and (x.fact.item is not None or (_is_container(old) and x.axis is None)):
            raise UnplacedOutput(old, "it is a sequence")
        if _is_container(old):
            return x
        if x.fact.shape is None and old.shape is not None and x.layout == STACKED:
            unknown = tuple(dims.symbol(f"?{old.name}:{axis}") for axis in range(len(old.shape)))
            x = replace(x, fact=Fact(x.fact.dtype, unknown))
        if x.fact.shape is None:
            return x
        layout = self._layout(old, x)
        if self.batch.is_second and x.is_batched and not replace(x, layout=layout).has_own_axis:
            raise UnplacedOutput(old, "another batch has taken its axis of size 1")
        return x if layout is None else to_layout(self.emit, x, layout)

    def _layout(self, old: ir.Value, x: Operand) -> Layout | None:
        declared = list(old.shape or ()) if len(old.shape or ()) == x.rank else [None] * x.rank
        ones = [
            axis
            for axis, dim in enumerate(x.shape)
            if dims.bounds(dim)[1] == 1
            or (not isinstance(dim, int) and dim.symbols and declared[axis] == 1)
        ]
        named = self.batch.outputs.get(old.name or "")
        if named is not None and named < x.rank and (named in ones or named == x.axis):
            return Layout(named) if named in ones else x.layout
        if x.has_own_axis:
            return x.layout
        # A state that is handed back has the batch where it came in.
        alike = {it.axis for it in self.inputs if it.shape == x.shape}
        if len(alike) == 1:
            return Layout(alike.pop())
        if 0 in ones:
            return FIRST_AXIS
        if x.layout is None or x.axis == 0:
            return x.layout
        if ones and (x.axis is not None or self.batch.cause is not None):
            return Layout(ones[0])
        return x.layout


def _is_container(value: ir.Value) -> bool:
    """A sequence of maps is loaded as an opaque type."""
    return isinstance(value.type, ir.SequenceType | ir.OpaqueType)


def declared_shape(old: ir.Value, x: Operand, name: str) -> ir.Shape | None:
    """The output's annotation with the batch in it."""
    if old.shape is None or x.layout is None:
        return old.shape
    shape: list[int | str | ir.SymbolicDim | None] = list(old.shape)
    denotations = [old.shape.get_denotation(axis) for axis in range(len(shape))]
    if x.axis is None:
        return ir.Shape([name, *shape], denotations=[None, *denotations])
    if len(shape) != x.rank:
        return None
    shape[x.axis] = name if x.has_own_axis or shape[x.axis] == 1 else None
    return ir.Shape(shape, denotations=denotations)
