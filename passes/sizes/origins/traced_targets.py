"""What the entries that the graph computes for a Reshape's target show of its readings.

A tracer folds some sizes and keeps others. So in `h // 2`, the 2 may be a folded count of windows,
and such a quotient does not rule out the readings that it disagrees with.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.passes.sizes.analyses.windows import Windows
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.origins.readings import Reading, fits, shape_as_written

_NEARBY_VALUES = 200


class TracedTarget:
    """One Reshape's target. The entries at the axes `by_hand` are the user's."""

    def __init__(
        self,
        walk: Walk,
        node: ir.Node,
        source: Sequence[Dim],
        target: Sequence[Dim],
        by_hand: Collection[int],
    ) -> None:
        self._walk, self._node, self._source, self._target = walk, node, source, target
        is_stale = not walk.shared(_overruled).isdisjoint(target)
        self.kept = None if is_stale else shape_as_written(walk, source, target)
        """The output's shape if the target stays, provided that works at other sizes."""
        self._is_exact = self.kept is not None and dims.product(self.kept) == dims.product(source)
        is_open = not self._is_exact and walk.is_frozen(*source)
        scaled = {it for it in target if is_open and it not in source and walk.times_a_batch(it)}
        self._scales_rows = bool(scaled)
        quotients = () if self._is_exact else scaled | _quotients(walk, node)
        self._computed = [
            a for a, it in enumerate(target) if a in by_hand or not isinstance(it, int)
        ]
        self._pinned = [a for a in self._computed if a in by_hand or target[a] not in quotients]

    def fitting(self, readings: Sequence[Reading]) -> list[Reading]:
        """Those that agree with every computed entry, and then those that overrule a quotient."""
        first = [it for it in readings if self._fits(it, self._computed)]
        others = [it for it in readings if self._fits(it, self._pinned) and it not in first]
        # A hole fits anything, but only by changing a literal that another reading lets be.
        first = [it for it in first if self._agrees(it)] or first
        if others and self.kept is not None and not first:  # it gives way only to a pad's windows
            gives_way = self._scales_rows or self._cuts_padded_dim()
            others = [it for it in others if it.is_exact and gives_way]
        return first + others

    def shape_under(self, reading: Reading, is_kept: bool) -> tuple[Dim, ...]:
        """The chosen reading's shape. It states what the entries require of it."""
        walk, shape = self._walk, list(reading.shape)
        for axis in self._computed:
            if axis in self._pinned:
                shape[axis] = walk.require_equal(shape[axis], self._target[axis], self._node)
            elif not self._fits(reading, [axis]):
                walk.shared(_overruled).add(self._target[axis])
        # A grouping brings the limits of its own windows.
        if is_kept and not (self._is_exact or reading.grouping) and walk.is_frozen(*self._source):
            walk.note_condition(dims.product(self._source), dims.product(shape), self._node)
        return tuple(shape)

    def _fits(self, reading: Reading, axes: Sequence[int]) -> bool:
        return all(fits(self._walk, reading.shape[axis], self._target[axis]) for axis in axes)

    def _agrees(self, reading: Reading) -> bool:
        agree = self._walk.sample.agree
        return all(agree(reading.shape[axis], self._target[axis]) for axis in self._computed)

    def _cuts_padded_dim(self) -> bool:
        walk = self._walk
        for value in itertools.islice(upstream_values(self._node), _NEARBY_VALUES):
            if (pad := value.producer()) is not None and is_standard(pad, "Pad"):
                before, after = (set(walk.fact(it).shape or ()) for it in (pad.inputs[0], value))
                if walk.is_frozen(*(after - before).intersection(self._source)):
                    return True
        return False


def _overruled(_: Walk) -> set[Dim]:
    """The quotients that a Reshape's reading has replaced. No later target may keep one."""
    return set()


def _quotients(walk: Walk, node: ir.Node) -> set[Dim]:
    """The entries that are a frozen dim over a literal, unless that is an earlier window."""
    found: set[Dim] = set()
    windows, pending = walk.shared(Windows).sizes, list(node.inputs[1:])
    while pending:
        value = pending.pop()
        step = value.producer() if value is not None and not walk.is_constant(value) else None
        if step is not None and is_standard(step, "Cast", "Concat", "Unsqueeze"):
            pending += step.inputs
        elif step is not None and is_standard(step, "Div"):
            is_open = not windows.issuperset(walk.fact(step.inputs[1]).ints or ())
            found.update(it for it in walk.fact(value).dims or () if is_open and walk.is_frozen(it))
    return found
