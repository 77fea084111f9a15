"""The pad of an input up to a multiple, and the crop of the output back to the input's size.

An export at a multiple needs neither, and exporters drop both. A walk without the pad shows which
multiple the graph needs, and leads the search to walks that begin with it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.ir_utils.rewriting.editing import route_through_identity
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules import padding as rules
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.rules.sizes import CUT_TO_THE_END
from onnx_mend.passes.sizes.analyses.rounding import whole_multiple
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, text_of
from onnx_mend.passes.sizes.engine.limits import period_of
from onnx_mend.passes.sizes.engine.state import Picks, Premise
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom

_LARGEST_MULTIPLE = 256
_OPSET = 11  # from which a Pad's amounts are an input


@dataclass(frozen=True)
class _Fill:
    rule: Rule
    mode: str

    @property
    def mirrors(self) -> bool:
        return self.mode in ("reflect", "symmetric")

    def depth(self, amount: Dim) -> Dim:
        """How far inside the last entry is copied from. Two fills agree where this does."""
        depths = {"reflect": amount, "symmetric": dims.maximum(amount - 1, 0), "edge": 0}
        return depths.get(self.mode, -amount)


# The commonest first.
_FILLS = (
    _Fill(rules.PAD_REFLECT, "reflect"),
    _Fill(rules.PAD_ZEROS, "constant"),
    _Fill(rules.PAD_EDGE, "edge"),
    _Fill(rules.PAD_SYMMETRIC, "symmetric"),
)


@dataclass(frozen=True)
class _Padding:
    fill: _Fill
    multiple: int
    sides: Sequence[Dim]

    def amount(self, dim: Dim) -> Dim:
        return -dim % self.multiple if dim in self.sides else 0


# Without the pad


def _lead_to_padding(walk: Walk) -> None:
    """Where an example or the user calls for a pad, has the search try each fill."""
    sides = _sides(walk)
    if not sides or _needs(walk):
        return
    needed = {side: _needed_multiple(walk, side) for side in sides}
    sides = [side for side in sides if needed[side] > 1] or sides
    multiples = _multiples(walk, sides, math.lcm(*needed.values()))
    has_reason = max(needed.values()) > 1 or _has_idle_ends(walk, sides)
    evidence, reader = walk.problem.evidence, _readers(walk, sides)[0]
    is_assumed = any(evidence.request.assumes(it.rule.id, reader.name) for it in _FILLS)
    if not multiples or not (is_assumed or (has_reason and _gives_whole_multiples(walk, sides))):
        return
    seen = [run.at(side) or 0 for run in evidence.observations for side in sides]
    least = next((it for it in multiples if any(size % it for size in seen)), None)
    premises: Picks = {Premise(str(side)): least or multiples[0] for side in sides}
    fills = _fills(walk, sides, least or multiples[0])
    if is_assumed:
        walk.state.leads = [premises]
        message = f"no pad of {text_of(sides)} up to a multiple of {multiples[0]} fits the graph"
        walk.plan.refuse(reader, "size-conflict", message, *sides)
    elif least:
        walk.state.leads = [{**premises, fill.rule: 0} for fill in fills]
    else:
        flag, names = assume_flag(fills[0].rule.id), dims.symbols_of(*sides)
        walk.plan.limits[:] = (
            replace(it, lifted_by=flag) if it.symbols <= names and _period(it) else it
            for it in walk.plan.limits
        )


def _sides(walk: Walk) -> list[Dim]:
    """The restored dims, other than batches, that are whole axes of real inputs alone."""
    if walk.opset < _OPSET:
        return []
    sides = {dims.symbol(name) for name in walk.problem.frozen} - set(walk.batch_dims)
    graph = walk.model.graph
    for value in graph.inputs:
        fact = walk.fact(value)
        is_real = fact.dtype is not None and fact.dtype.is_floating_point()
        readers = value.consumers()
        is_read = any(it in walk.problem.live for it in readers) and not value.is_graph_output()
        if not (is_real and is_read and all(it.graph is graph for it in readers)):
            sides -= set(fact.shape or ())
    return sorted((side for side in sides if walk.sample.at(side) > 1), key=str)


def _needed_multiple(walk: Walk, side: Dim) -> int:
    """Of which the side must be a multiple, to meet the limits and to lose no remainder."""
    names = dims.symbols_of(side)
    periods = [_period(it) for it in walk.plan.limits if it.symbols == names]
    periods += [period_of(dim) for dim in _output_dims(walk) if whole_multiple(walk, dim, side)]
    return math.lcm(*filter(None, periods))


def _period(limit: Limit) -> int:
    return period_of(limit.left - limit.right) if limit.relation == "==" else 0


def _output_dims(walk: Walk) -> Iterator[Dim]:
    return (dim for value in walk.model.graph.outputs for dim in walk.fact(value).shape or ())


def _gives_whole_multiples(walk: Walk, sides: Sequence[Dim]) -> bool:
    return all(any(whole_multiple(walk, dim, it) for dim in _output_dims(walk)) for it in sides)


def _has_idle_ends(walk: Walk, sides: Sequence[Dim]) -> bool:
    """Whether the exporter has kept the pad, or the crop."""
    chosen = (it.choice.chosen.rule for it in walk.plan.decisions if it.choice)
    return CUT_TO_THE_END in chosen or any(_is_idle(walk, it) for it in _readers(walk, sides))


def _multiples(walk: Walk, sides: Sequence[Dim], least: int) -> list[int]:
    """The least and its doubles, as far as the sample needed no pad for them."""
    common = math.gcd(*map(walk.sample.at, sides))
    doubles = (least << power for power in range(_LARGEST_MULTIPLE.bit_length()))
    return [it for it in doubles if 1 < it <= max(least, _LARGEST_MULTIPLE) and common % it == 0]


def _fills(walk: Walk, sides: Sequence[Dim], multiple: int) -> list[_Fill]:
    """A Pad that is left of the source's tells its fill."""
    left = [attribute(it, "mode", "constant") for it in _readers(walk, sides) if _is_idle(walk, it)]
    distinct = _FILLS if multiple > 2 else _FILLS[:-1]  # one flipped entry is the edge
    return [fill for fill in distinct if fill.mode in left] or list(distinct)


def _is_idle(walk: Walk, node: ir.Node) -> bool:
    amounts = walk.problem.as_written.fact(node.inputs[1]).ints if is_standard(node, "Pad") else ()
    return bool(amounts) and not any(amounts or ())


def _inputs(walk: Walk, sides: Sequence[Dim]) -> list[ir.Value]:
    shapes = ((it, walk.declared_fact(it).shape or ()) for it in walk.model.graph.inputs)
    return [value for value, shape in shapes if any(side in shape for side in sides)]


def _readers(walk: Walk, sides: Sequence[Dim]) -> list[ir.Node]:
    readers = {node for value in _inputs(walk, sides) for node in value.consumers()}
    return [node for node in walk.problem.live if node in readers]


# With the pad


def _needs(walk: Walk) -> Mapping[Dim, int]:
    """The least multiple for each side, in a walk that is to pad them."""
    picks = walk.state.picks.items()
    return {dims.symbol(key.name): size for key, size in picks if isinstance(key, Premise)}


def _chosen(_: Walk) -> list[_Padding]:
    return []


def _pad_inputs(walk: Walk, node: ir.Node) -> None:
    needs = _needs(walk)
    sides = [side for side in needs if walk.is_frozen(side)]
    if not sides or node is not _readers(walk, sides)[0]:
        return
    candidates = [
        _candidate(_Padding(fill, multiple, sides))
        for multiple in _multiples(walk, sides, needs[sides[0]])
        for fill in _fills(walk, sides, multiple)
    ]
    padding = walk.decide.pick(Slot(node, "baked-pad", "input", sides), candidates)
    if padding is None:
        return
    walk.shared(_chosen).append(padding)
    for value in _inputs(walk, sides):
        fact = walk.fact(value)
        shape = fact.shape or ()
        walk.record(value, Fact(fact.dtype, tuple(dim + padding.amount(dim) for dim in shape)))
        walk.plan.edit(node, functools.partial(_pad, value, value.uses(), shape, padding))
    for side in sides:
        walk.equations.origins.remember_padding(side, padding.multiple)
        if padding.fill.mirrors:
            walk.plan.guard(Limit(side, ">=", padding.multiple // 2 + 1, node.name))


def _candidate(padding: _Padding) -> Candidate[_Padding]:
    amounts = [padding.amount(side) for side in padding.sides]
    label = f"padded to a multiple of {padding.multiple}"
    sizes = (*amounts, *map(padding.fill.depth, amounts))
    return Candidate(padding, padding.fill.rule, label=label, sizes=sizes)


def _keep_idle_pad(
    walk: Walk, op: Operation, written: Sequence[Dim], axes: Sequence[int]
) -> list[Dim] | None:
    """The source's own Pad has nothing left to fill."""
    is_of_input = any(op.node in _readers(walk, it.sides) for it in walk.shared(_chosen))
    return list(written) if is_of_input and _is_idle(walk, op.node) else None


def _crop_outputs(walk: Walk) -> None:
    sides = [side for padding in walk.shared(_chosen) for side in padding.sides]
    for index, value in enumerate(walk.model.graph.outputs if sides else ()):
        fact, node = walk.fact(value), value.producer()
        shape = fact.shape or ()
        cropped = tuple(
            next(filter(None, (whole_multiple(walk, dim, it) for it in sides)), dim)
            for dim in shape
        )
        if node is not None and cropped != shape:
            slot = Slot(node, "baked-slice", "output", list(shape))
            walk.decide.equate(slot, 0, text_of(cropped))
            walk.plan.edit(node, functools.partial(_crop, index, shape, cropped))
            walk.record(value, Fact(fact.dtype, cropped))


def _pad(
    value: ir.Value,
    readers: Iterable[tuple[ir.Node, int]],
    shape: Sequence[Dim],
    padding: _Padding,
    edit: Rewriter,
) -> None:
    amounts, padded = [padding.amount(dim) for dim in shape], value
    if padding.fill.mode != "symmetric":
        pads = edit.builder.shape([*[0] * len(shape), *amounts])
        padded = edit.add("Pad", value, pads, mode=padding.fill.mode)
    else:
        for axis, (dim, amount) in enumerate(zip(shape, amounts)):
            if amount != 0:
                flipped = edit.add("Sub", edit.builder.scalar(dim - 1), edit.arange(amount))
                rows = edit.add("Concat", edit.arange(dim), flipped, axis=0)
                padded = edit.add("Gather", padded, rows, axis=axis)
    for reader, index in readers:
        edit.set_input(reader, index, padded)


def _crop(index: int, shape: Sequence[Dim], cropped: Sequence[Dim], edit: Rewriter) -> None:
    last = route_through_identity(edit.graph, index)
    whole = last.inputs[0]
    assert whole is not None
    axes = [axis for axis, (old, new) in enumerate(zip(shape, cropped)) if old != new]
    ends = [cropped[axis] for axis in axes]
    edit.replace_node(last, edit.before(last).slice_axes(whole, axes, [0] * len(axes), ends))


class InputPadding(Idiom):
    """The pad and the crop around a whole model."""

    enter = staticmethod(_pad_inputs)
    pads = staticmethod(_keep_idle_pad)
    leave = staticmethod(_crop_outputs)
    close = staticmethod(_lead_to_padding)
