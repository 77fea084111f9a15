"""Repeats a tensor along dims that it lacks."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriter import Rewriter
from onnx_mend.passes.sizes.origins import layout


def repeat(edit: Rewriter, value: ir.Value, narrow: Sequence[Dim], wide: Sequence[Dim]) -> ir.Value:
    """Repeats a value along the factors that `wide` has and its own shape, `narrow`, lacks."""
    apart: list[Dim] = []
    full: list[Dim] = []
    for own, wanted in zip(narrow, wide):
        factors = [wanted] if own in (1, wanted) else layout.factors_of(wanted)
        kept = dims.symbols_of(own)
        full += factors
        apart += [f if dims.symbols_of(f) <= kept else 1 for f in factors]
    counts = [1 if own == wanted else wanted for own, wanted in zip(apart, full)]
    if len(full) == len(wide):
        return edit.builder.expand(value, counts)
    repeated = edit.builder.expand(edit.builder.reshape(value, apart), counts)
    return edit.builder.reshape(repeated, wide)
