"""Reshapes whose -1 was the batch, and takes up what no longer fits the sizes that were baked in.

A simplifier writes that -1 too, in place of the one entry that the tracer left dynamic.
"""

from __future__ import annotations

from collections.abc import Iterator

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.annotations import claimed_dims
from onnx_mend.ir_utils.graph.nodes import optional_input, standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.request import sample_flags
from onnx_mend.passes.rules.dynamic_exports import POURED_ROWS
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE
from onnx_mend.passes.sizes.traced.suspicion import Suspicion


def poured_rows(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each Reshape that gives `batch*h*w // 960` rows. A sequence may be cut into such blocks."""
    seen: set[Dim] = set()
    for node in standard_nodes(analysis.model.graph, ("Reshape",)):
        target = analysis.fact(optional_input(node, 1)).dims or ()
        before, after = (analysis.fact(it[0]).shape or () for it in (node.inputs, node.outputs))
        for rows in (dim for entry, dim in zip(target, after) if entry == -1):
            whole, block = _as_quotient(rows)
            if block == 1 or rows in before or rows in seen:
                continue
            is_area = target[0] == -1 and _cuts_an_area(analysis, whole, block)
            if is_area or _is_declared_a_batch(analysis, rows, whole):
                seen.add(rows)
                flags = sample_flags(dims.symbols_of(rows))
                message = f"its -1 gives {rows} rows (to restore its other sizes, give {flags})"
                yield Suspicion(node, "baked-reshape", POURED_ROWS, message, [rows])


def _as_quotient(rows: Dim) -> tuple[Dim, int]:
    atom = None if isinstance(rows, int) else rows.atom
    if atom is not None and atom.kind == "floordiv" and isinstance(block := atom.args[1], int):
        return atom.args[0], block
    return rows, 1


def _cuts_an_area(analysis: ShapeAnalysis, whole: Dim, block: int) -> bool:
    """Windows would have divided each side, and not their product."""
    is_product = block >= SMALLEST_TELLING_SIZE and len(dims.terms_of(whole)) == 1
    return is_product and len(dims.symbols_of(whole) & read_roles(analysis).sides) > 1


def _is_declared_a_batch(analysis: ShapeAnalysis, rows: Dim, whole: Dim) -> bool:
    for value in analysis.model.graph.outputs:
        shape = analysis.fact(value).shape or ()
        claims = claimed_dims(value, len(shape), analysis.input_symbols)
        batch = claims[0] if shape[:1] == (rows,) else None
        if batch is not None and not isinstance(dims.divide_exactly(whole, batch), int | None):
            return True
    return False
