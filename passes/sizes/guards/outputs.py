"""Signs in the outputs' dims that a consistent graph is still not the one that was meant."""

from __future__ import annotations

import math
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.padding import DROPPED_PAD, ROUNDED_OUTPUT
from onnx_mend.passes.sizes.analyses.rounding import whole_multiple
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.limits import period_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.sites.upstream import upstream_dims
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_OUTPUT

_ROUNDING = (
    rules.COVERED_BY_BLOCKS,
    rules.CROP_TO_BLOCKS,
    rules.PAD_TO_WINDOW,
    rules.RESIZE_TO_MULTIPLE,
)


def check_output(walk: Walk, output: ir.Value) -> None:
    """Adds the conflicts and assumptions that an output's shape shows."""
    node, shape = output.producer(), walk.fact(output).shape or ()
    units = [
        dims.symbol(name) for name in sorted(walk.problem.frozen) if walk.problem.sample[name] == 1
    ]
    if node is not None and units and shape[:1] == (1,) and walk.is_constant(output):
        _keep(walk, node, f"{output.name}, axis 0", 1, units)
    for source in walk.model.graph.inputs:
        own = walk.fact(source).shape or ()
        stuck = {
            axis: dim
            for axis, (dim, size) in enumerate(zip(own, shape))
            if len(own) == len(shape) and walk.is_frozen(dim) and dim not in shape
            if size == walk.sample.at(dim) >= SMALLEST_TELLING_OUTPUT
        }
        if node is not None and len(stuck) > 1 and not walk.problem.evidence.sizes:
            names = " and ".join(map(str, stuck.values()))
            message = f"output {output.name!r} keeps the export's {names}, and nothing shows why"
            hint = "if that is meant, set the size by hand on the node that gives it"
            walk.plan.refuse(node, "size-unresolved", message, *stuck.values(), hint=hint)
            return
        if node is not None and len(stuck) == 1:
            ((axis, dim),) = stuck.items()
            _keep(walk, node, f"{output.name}, axis {axis}", shape[axis], [dim])
            return


def decide_rounded_outputs(walk: Walk) -> None:
    """A model that gives 96 pixels for 97 is as often one that has lost its pad or its crop."""
    rounding = (
        it for it in walk.plan.decisions if it.choice and it.choice.chosen.rule in _ROUNDING
    )
    explained = frozenset().union(*(it.names for it in rounding))
    sides = [dims.symbol(name) for name in sorted(walk.problem.frozen - explained)]
    for output in walk.model.graph.outputs:
        node, shape = output.producer(), walk.fact(output).shape or ()
        told = walk.problem.evidence.output_dims
        strided = (d for a, d in enumerate(shape) if period_of(d) > 1 and (output, a) not in told)
        wholes = ((dim, _unrounded(walk, output, dim, side)) for dim in strided for side in sides)
        within = tuple(Limit(dim, "==", whole) for dim, whole in wholes if whole is not None)
        if node is not None and within:
            slot = Slot(node, "baked-pad", f"output {output.name}", list(shape), depends_on=shape)
            doubts = (Doubt(DROPPED_PAD, within),)
            walk.decide.keep(slot, ROUNDED_OUTPUT, *doubts)


def _unrounded(walk: Walk, output: ir.Value, dim: Dim, side: Dim) -> Dim | None:
    """The multiple of the side, or else the frames of a sequence, that the dim is rounded from."""
    whole, node = whole_multiple(walk, dim, side), output.producer()
    is_sequence = (
        dims.symbols_of(dim) == dims.symbols_of(side) and str(side) not in walk.problem.roles.sides
    )
    is_upsampled = math.gcd(*(factor for _, factor in dims.terms_of(dim))) > 1
    if whole is not None or node is None or not (is_sequence and is_upsampled):
        return whole
    finer = (it for it, *_ in upstream_dims(walk, node) if 0 < period_of(it) < period_of(dim))
    return next((it for it in finer if walk.sample.agree(it, dim)), None)


def _keep(walk: Walk, node: ir.Node, place: str, size: Dim, lost: Sequence[Dim]) -> None:
    slot = Slot(node, "baked-count", place, size, depends_on=lost)
    walk.decide.keep(slot, rules.OUTPUT_BY_CHANCE)
