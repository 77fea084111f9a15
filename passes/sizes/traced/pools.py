"""Adaptive pools and `avg_pool2d(x, x.shape[2:])`, whose kernel a tracer took for a fixed one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.graph.nodes import (
    attribute,
    is_standard,
    is_used,
    optional_input,
    standard_nodes,
)
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.request import assume_flag, sample_flags
from onnx_mend.passes.rules.sizes import FIXED_KERNEL, WHOLE_MAP
from onnx_mend.passes.sizes.analyses.precision import leads_to
from onnx_mend.passes.sizes.evidence.dim_roles import read_roles
from onnx_mend.passes.sizes.evidence.exporters import is_pool_module, was_adaptive
from onnx_mend.passes.sizes.thresholds import LARGEST_HALVING_KERNEL, SMALLEST_TELLING_SIZE
from onnx_mend.passes.sizes.traced.suspicion import Suspicion

_STEPS_TO_A_RESIZE = 5


def adaptive_kernels(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each adaptive pool over a dynamic side. It got the kernel that fitted the traced size."""
    for node in standard_nodes(analysis.model.graph, ("AveragePool", "MaxPool")):
        sides = (analysis.fact(node.inputs[0]).shape or ())[2:]
        sides = tuple(it for it in sides if not isinstance(it, int) and analysis.is_resolved(it))
        if sides and is_used(node.outputs[0]) and was_adaptive(analysis.model, node):
            flags = sample_flags(dims.symbols_of(*sides))
            message = (
                f"it was adaptive, and has the kernel of one size (to restore it, give {flags})"
            )
            yield Suspicion(
                node, "baked-pool", FIXED_KERNEL, message, sides, is_solved_with_a_sample=True
            )


def baked_kernels(analysis: ShapeAnalysis) -> Iterator[Suspicion]:
    """Each pool whose readers need it to give one cell, and each of a pyramid with odd kernels.

    The first gives one cell until the map is twice its kernel, and leaves the rest of the map out.
    """
    for node in standard_nodes(analysis.model.graph, ("AveragePool", "LpPool", "MaxPool")):
        is_known = is_pool_module(node) or was_adaptive(analysis.model, node)
        if node in analysis.malformed or is_known or any(attribute(node, "pads", ())):
            continue
        before, after = (analysis.fact(it[0]).shape or () for it in (node.inputs, node.outputs))
        windows = zip(attribute(node, "kernel_shape", ()), attribute(node, "strides", ()))
        cells: dict[Dim, Dim] = {
            length: count
            for (kernel, stride), length, count in zip(windows, before[2:], after[2:])
            if kernel == stride > LARGEST_HALVING_KERNEL and not isinstance(count, int)
            if analysis.is_resolved(length)
        }
        flags = sample_flags(dims.symbols_of(*before[2:]))
        if cells and (_must_be_one(analysis, cells) or _is_squeezed(analysis, node, cells)):
            flags = f"{flags} {assume_flag(WHOLE_MAP.id)}"
            message = f"it must give one cell, and has a fixed kernel (to pool all, give {flags})"
        elif cells and is_a_level_of_a_pyramid(node):
            message = f"its kernel may be a share of the map (to restore that, give {flags})"
        else:
            continue
        yield Suspicion(
            node, "baked-pool", FIXED_KERNEL, message, list(cells), is_solved_with_a_sample=True
        )


def is_a_level_of_a_pyramid(pool: ir.Node) -> bool:
    """An average that a Resize enlarges again, with a kernel that is no square power of 2."""
    kernel = attribute(pool, "kernel_shape")
    if any(attribute(pool, "pads", ())) or attribute(pool, "strides") != kernel:
        return False
    is_uneven = len(set(kernel)) > 1 and min(kernel) > 1
    is_odd = max(kernel) >= SMALLEST_TELLING_SIZE and max(kernel).bit_count() > 1
    is_telling = pool.op_type == "AveragePool" and (is_uneven or is_odd)
    return is_telling and leads_to(pool, "Resize", _STEPS_TO_A_RESIZE)


def _must_be_one(analysis: ShapeAnalysis, cells: Mapping[Dim, Dim]) -> bool:
    """Whether the cells meet a layer's weights, or broadcast against their own map."""
    count = dims.product(cells.values())
    for need in analysis.constraints:
        for first, second in ((need.left, need.right), (need.right, need.left)):
            if cells.get(first) == second or (second == 1 and first in cells.values()):
                return True
            rest = dims.divide_exactly(first, count)
            # With a batch that was baked too, nothing tells how many cells there are.
            is_baked = isinstance(rest, Expr) and isinstance(second, int)
            if rest == second or (
                is_baked and dims.symbols_of(rest or 0) <= read_roles(analysis).batches
            ):
                return True
    return False


def _is_squeezed(analysis: ShapeAnalysis, pool: ir.Node, cells: Mapping[Dim, Dim]) -> bool:
    """By `squeeze()`, by `view(-1, channels)`, or by the test and the If of `squeeze(axis)`."""
    channels = (analysis.fact(pool.outputs[0]).shape or ())[1]
    for reader in pool.outputs[0].consumers():
        is_bare = len(reader.inputs) == 1 and "axes" not in reader.attributes
        if is_standard(reader, "Squeeze") and is_bare:
            return True
        target = analysis.fact(optional_input(reader, 1)).dims
        if is_standard(reader, "Reshape") and target == (-1, channels):
            return True
    tests = standard_nodes(analysis.model.graph, ("Equal",))
    compared = {tuple(analysis.fact(it).dims for it in test.inputs) for test in tests}
    return any(((count,), (1,)) in compared for count in cells.values())
