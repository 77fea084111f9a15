"""What the entries of a Reshape's target that the graph computes show of its readings.

A tracer folds some sizes and keeps others. So in `h // 2`, the 2 may be a folded count of windows,
and such a quotient does not rule out the readings that it disagrees with.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.passes.sizes.engine.walk import Walk

_NEARBY_VALUES = 200


def traced_quotients(walk: Walk, node: ir.Node) -> set[Dim]:
    """The entries that are a frozen dim over a literal."""
    found: set[Dim] = set()
    pending = list(node.inputs[1:])
    while pending:
        value = pending.pop()
        step = value.producer() if value is not None and not walk.is_constant(value) else None
        if step is not None and is_standard(step, "Cast", "Concat", "Unsqueeze"):
            pending += step.inputs
        elif step is not None and is_standard(step, "Div") and walk.fact(step.inputs[1]).ints:
            found.update(it for it in walk.fact(value).dims or () if walk.is_frozen(it))
    return found


def cuts_padded_dim(walk: Walk, node: ir.Node, source: Sequence[Dim]) -> bool:
    """Whether a Pad made one of these dims, so that its multiple is the window that was meant."""
    for value in itertools.islice(upstream_values(node), _NEARBY_VALUES):
        if (pad := value.producer()) is not None and is_standard(pad, "Pad"):
            before, after = (set(walk.fact(it).shape or ()) for it in (pad.inputs[0], value))
            if any(walk.is_frozen(dim) for dim in (after - before).intersection(source)):
                return True
    return False
