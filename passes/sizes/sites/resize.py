"""Sizes of Resize: literal zeros, which are impossible, and literals that may be baked."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, upstream_values
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.equations import Hole
from onnx_mend.passes.sizes.engine.rivals import shared_aspect
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax, is_from_tensorflow
from onnx_mend.passes.sizes.generators.numbers import is_short
from onnx_mend.passes.sizes.sites.upstream import (
    derived_from,
    derived_upstream,
    follow_upstream,
    is_simple_ratio,
    or_stay,
    out_of_reach,
    same_origin,
    stay,
    upstream_dims,
)

_SCALES, _SIZES = 2, 3
_STRIDES = (4, 8, 14, 16, 32, 64)


def _resize(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, source = op.node, op.shape(0)
    axes = [axis % len(source) for axis in op.attribute("axes", range(len(source)))]
    has_sizes = op.has_input(_SIZES) and op.input(_SIZES).static_shape != (0,)
    written = op.entries(_SIZES) if has_sizes else _sizes_from_scales(walk, op, axes)
    if written is None or len(written) != len(axes):
        return None
    if op.attribute("keep_aspect_ratio_policy", "stretch") != "stretch" and 0 not in written:
        return None  # the sizes are a box to fit into, which no exporter computes
    spatial = _spatial_axes(source, dict(zip(axes, written)))
    code = "resize-zero-size" if 0 in written else "baked-resize"
    entries = [
        _decide(
            walk, Slot(node, code, f"sizes[{index}]", entry, axis), source[axis], axis in spatial
        )
        for index, (axis, entry) in enumerate(zip(axes, written))
    ]
    if entries != list(written) or not has_sizes:
        walk.plan.edit(node, functools.partial(_rewrite, node, entries))
    shape = list(source)
    for axis, entry in zip(axes, entries):
        shape[axis] = op.or_fresh(entry)
    if is_from_jax(walk.model):
        _decide_antialias(walk, op, shape)
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _sizes_from_scales(walk: Walk, op: Operation, axes: Sequence[int]) -> Sequence[Dim] | None:
    """Some exporters divide the wanted sizes by the input's. The search may take that view."""
    source, scales = op.shape(0), op.input(_SCALES).floats
    is_known = walk.sample.covers(*(source[a] for a, it in zip(axes, scales or ()) if it != 1))
    if op.version < 11 or not scales or not walk.problem.frozen or not is_known:
        return None
    sizes = [1 if it == 1 else walk.sample.at(source[a]) * it for a, it in zip(axes, scales)]
    if not np.allclose(sizes, np.round(sizes), rtol=1e-6):
        scaled = [(source[a], it) for a, it in zip(axes, scales) if walk.is_frozen(source[a])]
        # `(size + 0.1) / side` gives that size, whichever way the product is rounded.
        if odd := [side for side, it in scaled if it > 0 and not _is_typed(it)]:
            slot = Slot(op.node, "baked-resize", "scales", [*scales], depends_on=odd)
            walk.decide.keep(slot, rules.RESIZE_BY_SCALE, Doubt(rules.ANY_FORMULA))
        return None
    # People scale by whole factors. Other scales that give whole sizes may have come from those.
    is_whole = all(np.isclose(it, round(it)) for it in (max(s, 1 / s) for s in scales if s))
    doubts = () if is_whole else (Doubt(rules.COMPUTED_SCALE),)
    as_sizes = [source[a] if s == 1 else round(n) for a, s, n in zip(axes, scales, sizes)]
    candidates: list[Candidate[Sequence[Dim] | None]] = [
        Candidate(None, rules.RESIZE_BY_SCALE, doubts=doubts),
        Candidate(as_sizes, rules.SCALE_FROM_SIZES, label="sizes"),
    ]
    if is_from_tensorflow(walk.model):  # TensorFlow has sizes alone, so the scales tell nothing
        candidates = candidates[1:]
    slot = Slot(op.node, "baked-resize", "scales", [*scales], depends_on=source)
    if walk.decide.is_set(op.node):
        walk.decide.equate(slot, 0, label="sizes")
        return as_sizes
    return walk.decide.pick(slot, candidates, ("scales", scales))


def _is_typed(scale: float) -> bool:
    """A decimal such as 0.85, a fraction such as 2/3, or the root of one."""
    forms = (it for base in (scale, scale**2) for it in (base, 1 / base, 3 * base))
    return any(is_short(it, 3) for it in forms)


def _decide(walk: Walk, slot: Slot, own: Dim, is_spatial: bool) -> Dim | None:
    entry, axis, decide = slot.literal, slot.axis, walk.decide
    assert axis is not None
    if not isinstance(entry, int) or entry == own == 0:
        return decide.as_set(slot)
    if entry == 0 and not is_spatial:
        return decide.pick_size(slot, [Candidate(own, rules.RESIZE_KEEPS_CHANNELS)])
    if entry == 0:
        candidates = functools.partial(_for_a_zero, walk, slot.node, axis)
        return decide.size(replace(slot, is_impossible=True), candidates)
    if walk.sample.at(own) == entry and walk.is_suspect(own) and not is_spatial:
        return decide.equate(slot, own)
    if walk.sample.at(own) == entry == 1 and walk.is_suspect(own):
        return decide.pick_size(slot, [Candidate(own, rules.FOLLOW_UPSTREAM), stay(1)])
    if entry == 1 or not walk.problem.sample or (own == entry and not is_spatial):
        return decide.as_set(slot)
    return decide_resized_side(walk, slot, own)


def decide_resized_side(walk: Walk, slot: Slot, own: Dim) -> Dim:
    """The size that an axis of the node's first input is resized to."""
    candidates = functools.partial(_like_the_other_side, walk, slot)
    return walk.decide.size(replace(slot, depends_on=[own]), candidates)


def _like_the_other_side(walk: Walk, slot: Slot, _: Sequence[Hole]) -> list[Candidate[Dim]]:
    """One call sizes all sides. An example that shows how one follows the input shows it of all."""
    own, ways = _for_a_literal(walk, slot), set()
    runs = walk.problem.evidence.observations
    for hole in _other_sides(walk, slot) if runs and not shared_aspect(walk, runs) else ():
        offered = [it for it in _for_a_literal(walk, hole.slot) if not isinstance(it.value, int)]
        fitting = {it.rule for it in offered if walk.decide.fits_examples(hole, it.value)}
        if not fitting.isdisjoint(it.rule for it in own):
            ways |= {it.rule.id for it in offered if it.rule not in fitting}
    left = {it.rule.id for it in own} - ways

    def judged(candidate: Candidate[Dim]) -> Candidate[Dim]:
        if candidate.rule.id in ways:
            return replace(candidate, standing=Standing.UNSEEN)
        rivals = (
            it for it in candidate.rule.rivals if ways & {*it.rules} and not left & {*it.rules}
        )
        return replace(candidate, refuted=(*candidate.refuted, *rivals))

    return list(map(judged, own))


def _other_sides(walk: Walk, slot: Slot) -> list[Hole]:
    """The holes of the node's other axes, or of the Gathers next to it that resize them."""
    nodes = [slot.node]
    if slot.node.op_type == "Gather":
        nodes += [*slot.node.predecessors(), *slot.node.successors()]
    resized = (it for it in walk.equations.holes.values() if it.slot.code == "baked-resize")
    return [it for it in resized if it.slot.node in nodes and it.slot.axis != slot.axis]


def _decide_antialias(walk: Walk, op: Operation, shape: Sequence[Dim]) -> None:
    """JAX antialiases by default, and jax2onnx writes that only if the sample shrank."""
    sides = list(zip(op.shape(0), shape))
    is_smooth = op.attribute("mode", "nearest") != "nearest" and not op.attribute("antialias")
    if not is_smooth or any(walk.sample.at(own) > walk.sample.at(size) for own, size in sides):
        return
    free = [(own, size) for own, size in sides if walk.is_frozen(own) and isinstance(size, int)]
    if not free:
        return
    readings = [
        Candidate(None, rules.NO_ANTIALIAS, sizes=tuple(own for own, _ in free)),
        Candidate(True, rules.ANTIALIAS, label="1", sizes=tuple(dims.minimum(*it) for it in free)),
    ]

    def apply(_: Rewriter) -> None:
        for name in ("antialias", "exclude_outside"):
            op.node.attributes[name] = ir.AttrInt64(name, 1)

    if walk.decide.pick(Slot(op.node, "baked-resize", "antialias", 0), readings):
        walk.plan.edit(op.node, apply, opset=18)


def _spatial_axes(source: Sequence[Dim], written: dict[int, Dim | None]) -> range:
    """All but batch and channels. The channels are last if only that axis is plainly kept."""
    rank = len(source)
    if rank < 3 or len(written) < rank:
        return range(rank)

    def is_kept(axis: int) -> bool:
        return isinstance(source[axis], int) and written[axis] == source[axis]

    is_channels_last = is_kept(rank - 1) and not is_kept(1) and rank > 3
    return range(1, rank - 1) if is_channels_last else range(2, rank)


def _own_dim(walk: Walk, node: ir.Node, axis: int) -> tuple[Dim, int]:
    shape = walk.fact(node.inputs[0]).shape or ()
    return shape[axis], len(shape)


def _for_a_literal(walk: Walk, slot: Slot) -> list[Candidate[Dim]]:
    node, axis, literal = slot.node, slot.axis or 0, int(slot.literal)
    own, rank = _own_dim(walk, node, axis)
    if not walk.problem.frozen or own == literal:
        return [out_of_reach(literal)]

    def is_akin(dim: Dim, other_axis: int, other_rank: int) -> bool:
        if isinstance(own, int) or not walk.is_resolved(own):
            return (other_axis, other_rank) == (axis, rank)
        return same_origin(dim, own)

    found, derived = follow_upstream(walk, node, literal, is_akin), derived_from(walk, own, literal)
    size = walk.sample.at(own)
    # A classifier that first resizes its input may well want one size.
    is_preprocessing = not found and _reads_an_input(node) and _gives_no_map(walk, rank)
    if derived and literal % size == 0:
        standing = Standing.SIGNED if is_preprocessing else Standing.POSSIBLE
        derived[0] = replace(derived[0], standing=standing)
    elif derived and not found and _is_plain_share(literal, size, is_preprocessing):
        # Networks halve their maps. Any other ratio, or an input's, is as likely a fixed size.
        is_halved = size == 2 * literal and not _reads_an_input(node)
        derived[0] = replace(
            derived[0], standing=Standing.POSSIBLE if is_halved else Standing.SIGNED
        )
    if isinstance(own, int) and not found and literal != 2 * own:  # a map that was pooled to a size
        derived += derived_upstream(walk, node, literal)
    if literal == size and walk.is_frozen(own) and _reads_an_input(node):
        derived += _to_multiples(own, size)
    if walk.is_frozen(own) and literal > size > 2 and (literal - 1) % (size - 1) == 0:
        steps = (literal - 1) // (size - 1) * (own - 1)
        derived.append(Candidate(steps + 1, rules.BETWEEN_CORNERS, Standing.UNSEEN))
    return or_stay([*found, *derived], literal)


def _to_multiples(own: Dim, size: int) -> list[Candidate[Dim]]:
    """A Resize that did nothing at the sample does something at other sizes."""
    return [
        Candidate(count * stride, rules.RESIZE_TO_MULTIPLE, Standing.UNSEEN)
        for stride in _STRIDES
        if size % stride == 0
        for count in (own // stride, dims.ceildiv(own, stride), (own + stride // 2) // stride)
    ]


def _is_plain_share(literal: int, size: int, is_preprocessing: bool) -> bool:
    return size % literal == 0 or (is_simple_ratio(literal, size) and not is_preprocessing)


def _reads_an_input(node: ir.Node) -> bool:
    """Whether it is preprocessing: no convolution, pool or product comes before it."""
    producers = (value.producer() for value in upstream_values(node))
    return not any(
        is_standard(it, "Conv", "MatMul", "Gemm", "MaxPool", "AveragePool") for it in producers
    )


def _gives_no_map(walk: Walk, rank: int) -> bool:
    facts = map(walk.problem.as_written.fact, walk.model.graph.outputs)
    return all(fact.rank is not None and fact.rank < rank for fact in facts)


def _for_a_zero(
    walk: Walk, node: ir.Node, axis: int, equal: Sequence[Hole]
) -> list[Candidate[Dim]]:
    """A Resize's own input size is no evidence. That of a sibling with another size is."""
    siblings = [hole.slot for hole in equal if hole.slot.node.op_type == "Resize"]
    sizes = {_own_dim(walk, slot.node, slot.axis or 0)[0] for slot in siblings}
    largest = max(sizes, key=walk.sample.at)
    is_comparable = all(same_origin(size, largest) for size in sizes) and walk.is_resolved(largest)
    if len(sizes) > 1 and is_comparable and not isinstance(largest, int):
        return [Candidate(largest, rules.LARGEST_SIBLING)]
    # An equation such as (u + 1)//2 == n leaves a few sizes, and the engine sorts out the rest.
    names, equations = {str(hole.symbol) for hole in equal}, walk.equations
    resolved = ([equations.resolve(e.left), equations.resolve(e.right)] for e in equations.pending)
    sides = [pair for pair in resolved if len(equations.holes_in(*pair)) == 1]
    is_narrowed = any(names & dims.symbols_of(*pair) for pair in sides)
    standing = Standing.POSSIBLE if is_narrowed else Standing.UNSEEN
    nearby = dict.fromkeys(dim for dim, _, _ in upstream_dims(walk, node))
    return [Candidate(dim, rules.NEAREST_FIT, standing, rank) for rank, dim in enumerate(nearby)]


def _rewrite(node: ir.Node, entries: Sequence[Dim | None], edit: Rewriter) -> None:
    edit.set_entries(node, _SIZES, entries)
    edit.set_input(node, _SCALES, None if edit.opset >= 13 else edit.constant([], np.float32))


SITES: dict[str, Site] = {"Resize": _resize}
