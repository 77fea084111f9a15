"""A length that was 1 at export, along which the file can show nothing."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard, standard_nodes
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sequences import UNIT_LENGTH
from onnx_mend.passes.rules.sizes import DROPPED_TRANSPOSE
from onnx_mend.passes.sizes.analyses.caches import caches
from onnx_mend.passes.sizes.analyses.precision import quantises, source_of
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Slot
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.operand_roles import ELEMENTWISE
from onnx_mend.passes.sizes.origins import layout

_ACTIVATING = (*ELEMENTWISE, "HardSigmoid", "Softplus")


def _decide_unit_lengths(walk: Walk) -> None:
    """Behind a cache, the old steps show the positions and the mask, and other idioms read them."""
    stepped = dims.symbols_of(*(dim for it in walk.shared(caches) for dim in (it.past, it.new)))
    for name in sorted(walk.problem.frozen - stepped):
        length = dims.symbol(name)
        if length in walk.batch_dims or not walk.sample.is_unit(length):
            continue
        inputs = (it for it in walk.model.graph.inputs if length in (walk.fact(it).shape or ()))
        readers = (node for it in inputs for node in it.consumers() if node in walk.problem.live)
        if (node := next(readers, None)) is not None:
            _decide(walk, node, length)
    _decide_strided_lengths(walk)
    _decide_gates(walk)


def _decide_strided_lengths(walk: Walk) -> None:
    """Strides may leave one step of many. One cell of an image is usual before a classifier."""
    is_image, first = walk.shared(context_of).is_image, dict[Dim, ir.Node]()
    for value, shape in zip(walk.facts, walk.shapes(walk.facts)):
        for dim in shape:
            if (node := value.producer()) and _is_one_cell(walk, dim) and not is_image(dim):
                first.setdefault(dim, node)
    for length, node in first.items():
        if node.op_type != "Reshape":  # that one counts blocks, and has rivals of its own
            _decide(walk, node, length)


def _decide_gates(walk: Walk) -> None:
    """A simplifier deletes the mean over one cell, and so makes a gate for the map a local one."""
    for node in standard_nodes(walk.model.graph, ("Mul", "Sub")):
        operands = [it for it in node.inputs if it is not None and not walk.is_constant(it)]
        if len(operands) != 2 or node not in walk.problem.live:
            continue
        first, second = walk.shapes(operands)
        cell = next((it for it in first if it in second and _is_one_cell(walk, it)), None)
        if cell is not None and _may_have_lost_a_mean(node, *operands):
            _decide(walk, node, cell)


def _may_have_lost_a_mean(node: ir.Node, first: ir.Value, second: ir.Value) -> bool:
    """True of `x - x`, and of a product that is no activation function."""
    if node.op_type == "Sub":
        return source_of(first) is source_of(second)
    return _before_activation(first) is not _before_activation(second)


def _before_activation(value: ir.Value) -> ir.Value:
    """Both factors of `x * sigmoid(x)` give `x`."""
    while (node := value.producer()) and (quantises(node) or is_standard(node, *_ACTIVATING)):
        computed = (it for it in node.inputs if it is not None and constant_tensor(it) is None)
        if (earlier := next(computed, None)) is None:
            break
        value = earlier
    return value


def _decide(walk: Walk, node: ir.Node, length: Dim) -> None:
    slot = Slot(node, "baked-count", f"along {length}", "all", depends_on=[length])
    walk.decide.keep(slot, UNIT_LENGTH)


def may_misplace_a_cell(
    walk: Walk, source: tuple[Dim, ...], target: Sequence[Dim], shape: tuple[Dim, ...]
) -> bool:
    """Whether a Reshape's target leaves open where a side goes that strides have reduced to 1.

    It does not if such axes stay as they are, or if they go to the only axis that can take them.
    """
    cells = {it for dim in source for it in layout.factors_of(dim) if _is_one_cell(walk, it)}
    sizes = [walk.sample.at(it) for it in shape]
    for axis, dim in enumerate(shape):
        if cells.isdisjoint(layout.factors_of(dim)) or not isinstance(target[axis], int):
            continue
        rest = len(shape) - axis
        if source[: axis + 1] == shape[: axis + 1] or source[-rest:] == shape[-rest:]:
            continue
        beside = (*sizes[max(axis - 1, 1) : axis], *sizes[axis + 1 : axis + 2])
        if not axis or target[0] == -1 or target[axis] not in (-1, 1) or 1 in beside:
            return True
    return False


def doubts_of_joined_cells(walk: Walk, source: Sequence[Dim], shape: Sequence[Dim]) -> list[Doubt]:
    """A detector's head moves the channels last, which on one cell does nothing, and flattens."""
    joined = (layout.factors_of(dim) for dim in shape if dim not in source)
    with_others = (it for it in joined if not all(map(walk.sample.is_unit, it)))
    cells = dict.fromkeys(dim for it in with_others for dim in it if _is_one_cell(walk, dim))
    within = tuple(Limit(cell, "<=", 1) for cell in cells)
    return [Doubt(DROPPED_TRANSPOSE, within)] if within else []


def _is_one_cell(walk: Walk, dim: Dim) -> bool:
    """Whether it is a whole axis that was 1, though no input dim in it was."""
    if not walk.is_frozen(dim) or not walk.sample.covers(dim) or not walk.sample.is_unit(dim):
        return False
    is_strided = all(walk.problem.sample.get(name) != 1 for name in dims.symbols_of(dim))
    return is_strided and not walk.equations.origins.counts_windows(dim)


class UnitLengths(Idiom):
    """One step's position is a bias, its mask is empty, and any order of it is the same."""

    close = staticmethod(_decide_unit_lengths)
