"""IREE rejects some standard operators in some forms, and gives wrong values for others."""

from __future__ import annotations

from dataclasses import dataclass

from onnx_mend.passes.iree.decomposition import Decompose
from onnx_mend.passes.iree.loops import scans
from onnx_mend.passes.iree.operators import (
    elementwise,
    fourier,
    generators,
    halves,
    indexing,
    lone_windows,
    losses,
    pools,
    products,
    reductions,
    single_taps,
    suppression,
    unsigned,
)
from onnx_mend.passes.iree.sampling import by_gather

# The first match counts, so float16 and uint8 are widened before the others see the node.
_FAMILIES = (
    *(halves, unsigned, elementwise, by_gather, fourier, generators, indexing, losses),
    *(pools, lone_windows, single_taps, products, reductions, scans, suppression),
)


@dataclass
class DecomposeOperators(Decompose):
    """Write the operators that IREE fails on with simpler ones (IREE 3.14)."""

    name = "iree-decompose-operators"
    needed_by = "3.14"
    code = "iree-operator"
    tables = tuple(family.TABLE for family in _FAMILIES)
