"""Outputs whose dims are not what their author declared, in ways that tell no size at export."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.annotations import claimed_dims, is_made_up
from onnx_mend.ir_utils.graph.nodes import is_standard, nodes_above, optional_input, reads_data
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.rules.dynamic_exports import STATIC_OUTPUT
from onnx_mend.passes.rules.padding import ROUNDED_OUTPUT
from onnx_mend.passes.sizes.engine.limits import is_periodic
from onnx_mend.passes.sizes.evidence.declared_outputs import most
from onnx_mend.passes.sizes.operand_roles import COMPARISONS
from onnx_mend.passes.sizes.traced.suspicion import Suspicion


def false_outputs(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """For each axis of an output that is not as declared, the node that makes it so."""
    for value in analysis.model.graph.outputs:
        shape, declared = analysis.fact(value).shape or (), value.shape or ()
        claims = claimed_dims(value, len(shape), analysis.input_symbols)
        for axis, (dim, name, claim) in enumerate(zip(shape, declared, claims)):
            found: Iterator[Suspicion] = iter(())
            if claim is None and isinstance(name, ir.SymbolicDim):
                if isinstance(dim, int) and dim > 1 and not is_made_up(name.value or ""):
                    found = itertools.chain(
                        _resized(analysis, value, shape, axis), _counted(analysis, value, dim)
                    )
            elif claim is not None and is_periodic(claim - dim) and dims.is_at_most(dim, claim):
                found = _cropped(analysis, value, dim, claim)
            yield from itertools.islice(found, 1)


def _resized(
    analysis: ShapeAnalysis, output: ir.Value, shape: Sequence[Dim], axis: int
) -> Iterator[Suspicion]:
    """A Resize gives one size to an axis that has a name of its own, such as `rows`."""
    for node in (it for it in nodes_above(output) if is_standard(it, "Resize")):
        before, after = (analysis.fact(it[0]).shape or () for it in (node.inputs, node.outputs))
        is_alike = len(before) == len(after) == len(shape)
        if is_alike and not most(before[axis]) and after[axis] == shape[axis]:
            message = (
                f"it holds axis {axis} of {output.name} at {shape[axis]}, which is declared "
                f"{output.shape} (--output-shape says what it is to be)"
            )
            yield Suspicion(node, "baked-resize", STATIC_OUTPUT, message, [before[axis]])


def _counted(analysis: ShapeAnalysis, output: ir.Value, size: int) -> Iterator[Suspicion]:
    """`arange(int(lengths.max())) < lengths` cuts every result to the traced one's length."""
    for node in (it for it in nodes_above(output) if is_standard(it, *COMPARISONS)):
        for steps, lengths in itertools.permutations(filter(None, node.inputs), 2):
            is_count = size in (analysis.fact(steps).shape or ()) and not reads_data(steps)
            is_spread = size not in (analysis.fact(lengths).shape or ())
            if is_count and is_spread and reads_data(lengths):
                message = (
                    f"it compares lengths from the data with {size} steps, and {output.name} is "
                    f"declared {output.shape} (export it again with a tensor as that count)"
                )
                yield Suspicion(node, "baked-count", STATIC_OUTPUT, message)


def _cropped(analysis: ShapeAnalysis, output: ir.Value, dim: Dim, end: Dim) -> Iterator[Suspicion]:
    """A crop that never crops is what a tracer keeps of `pad(y) if len(y) < n else y[:n]`."""
    message = "it crops an output to its declared length, and nothing pads a shorter one"
    for node in (it for it in nodes_above(output) if is_standard(it, "Slice")):
        ends = analysis.fact(optional_input(node, 2)).elements or ()
        if end in ends and dim in (analysis.fact(node.inputs[0]).shape or ()):
            whole = Limit(dim, "==", end, node.name)
            yield Suspicion(node, "short-output", ROUNDED_OUTPUT, message, [end], whole)
