"""The least size of a dim, where a cut of a fixed length must come out whole."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.sizes.evidence.export_sizes import live_constraints

_FAR = 2**20
_CHECKED_SIZES = 64


def least_sizes(analysis: ShapeAnalysis, sample: Mapping[str, int]) -> Iterator[Limit]:
    """`x[:16]` before a dense layer fails below 16, where its source may pad under an `if`."""
    clamped = [
        it
        for it in analysis.constraints
        if it.kind == "equal" and it.node.graph is analysis.model.graph
        if any(atom.kind == "min" for m, _ in dims.terms_of(it.left - it.right) for atom in m)
    ]
    for constraint in live_constraints(analysis, clamped):
        need = Limit(constraint.left, "==", constraint.right, constraint.node.name)
        far = dict.fromkeys(need.symbols, _FAR)
        if need.symbols <= sample.keys() and need.holds(sample) and need.holds(far):
            for name in sorted(need.symbols):
                if (least := _least(need, far, name, sample[name])) > 1:
                    yield Limit(dims.symbol(name), ">=", least, need.node)


def _least(need: Limit, others: Mapping[str, int], name: str, size: int) -> int:
    """0 if another dim sets the bound, or if the sizes below it do not all fail."""

    def holds(tried: int) -> bool:
        return need.holds({**others, name: tried})

    least = bisect.bisect_left(range(size), True, lo=1, key=holds)
    is_bound = holds(least) and not any(map(holds, range(1, least)[-_CHECKED_SIZES:]))
    return least if is_bound else 0
