"""Operators that are told their sizes in one operand. Each is a row of `ROWS`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.rules.windows import slide, windows_of
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.constants.choosing import input_of
from onnx_mend.passes.sizes.constants.folded import open_constant
from onnx_mend.passes.sizes.constants.traced_arithmetic import FACTOR_OF_ROWS
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot
from onnx_mend.passes.sizes.engine.equations import Hole
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.upsampling import without_squares
from onnx_mend.passes.sizes.sites.upstream import (
    LAST_RESORT,
    Kinship,
    derived_from,
    derived_upstream,
    follow_upstream,
    or_stay,
    out_of_reach,
    signed,
    stay,
)
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

SlotReader = Callable[[Walk, Operation, Slot, int], Dim]
"""Decides the entry at a position of the operand."""


@dataclass(frozen=True)
class Row:
    """Where an operator keeps its sizes, and how to read one."""

    code: str
    operand: int
    name: str
    read: SlotReader
    axis: Callable[[Operation, int], int | None] = lambda _, position: position
    """The axis of the output that an entry gives."""


def sizes_of(walk: Walk, op: Operation, row: Row) -> list[Dim | None]:
    """Decides each entry of the operand, and plans to write those that change."""
    written = list(op.entries(row.operand))
    slots = [
        Slot(op.node, row.code, f"{row.name}[{position}]", entry, row.axis(op, position))
        for position, entry in enumerate(written)
    ]
    entries: list[Dim | None] = [
        row.read(walk, op, slot, position)
        if isinstance(slot.literal, int)
        else _computed(walk, op, row, slot, position)
        for position, slot in enumerate(slots)
    ]
    if entries != written:
        walk.plan.edit(op.node, lambda edit: edit.set_entries(op.node, row.operand, entries))
    return entries


def _computed(walk: Walk, op: Operation, row: Row, slot: Slot, position: int) -> Dim | None:
    """An entry that the graph computes stays, but for a literal factor on the batch."""
    times = walk.times_a_batch(slot.literal)
    is_own = op.node.op_type == "Expand" and slot.literal in op.shape(0)
    if not times or is_own or not walk.problem.frozen or walk.decide.is_set(op.node):
        return walk.decide.as_set(slot)
    factor = Slot(op.node, row.code, f"{FACTOR_OF_ROWS} {row.name}[{position}]", times)
    batch: Dim = slot.literal // times
    return batch * count(walk, factor, lambda dim, *_: walk.is_frozen(dim))


def count(walk: Walk, slot: Slot, is_akin: Kinship, least: int = 2) -> Dim:
    """A hole for a literal count. One of 1 stays: a missing dim is put back where it is needed."""

    def candidates(_: Sequence[Hole]) -> list[Candidate[Dim]]:
        if not walk.problem.frozen:
            return [out_of_reach(slot.literal)]
        followed = follow_upstream(walk, slot.node, slot.literal, is_akin)
        derived = [] if followed else derived_upstream(walk, slot.node, slot.literal)
        return or_stay([*followed, *without_squares(walk, slot, derived)], slot.literal)

    is_open = slot.literal >= least and bool(walk.problem.sample)
    return walk.decide.size(slot, candidates) if is_open else walk.decide.as_set(slot)


def _site(row: Row, walk: Walk, op: Operation) -> Sequence[Fact] | None:
    entries = sizes_of(walk, op, row) if op.has_input(row.operand) else None
    if entries is None or entries == list(op.entries(row.operand)):
        return None
    return walk.general(op, {row.operand: Fact(ir.DataType.INT64, (len(entries),), tuple(entries))})


def _not_in(shape: Sequence[Dim | None]) -> Kinship:
    """No tensor has its leading dim, the batch, a second time."""
    batch = dims.symbols_of(*(dim for dim in shape[:1] if dim is not None))
    return lambda dim, axis, _: axis != 0 or batch.isdisjoint(dims.symbols_of(dim))


def _in_its_place(walk: Walk, slot: Slot, position: int, rank: int, fallback: Kinship) -> Kinship:
    """Height and width match alike in a square image, and each keeps its place in the shape."""

    def is_in_place(dim: Dim, axis: int, other_rank: int) -> bool:
        return (axis, other_rank) == (position, rank) and fallback(dim, axis, other_rank)

    def is_akin(dim: Dim, axis: int, other_rank: int) -> bool:
        return (is_in_place if has_twin() else fallback)(dim, axis, other_rank)

    @functools.cache
    def has_twin() -> bool:
        return bool(follow_upstream(walk, slot.node, slot.literal, is_in_place))

    return is_akin


def _expanded(walk: Walk, op: Operation, slot: Slot, position: int) -> Dim:
    source, written = op.shape(0), op.entries(1)
    offset = position - len(written)
    own = source[offset] if -offset <= len(source) else 1
    is_folded = all(map(walk.is_constant, filter(None, op.node.inputs[:1])))
    if is_folded and own == slot.literal > 1 and walk.problem.frozen:
        return walk.decide.size(slot, lambda _: [])  # it is whatever the tensor's axis becomes
    if own == 1:
        is_akin = _not_in([*source, *written])
        return count(walk, slot, _in_its_place(walk, slot, position, len(written), is_akin))
    is_own = slot.literal > 1 and walk.is_suspect(own) and walk.sample.at(own) == slot.literal
    return walk.decide.equate(slot, own) if is_own else walk.decide.as_set(slot)


def _expanded_axis(op: Operation, position: int) -> int:
    return position + max(len(op.shape(0)) - len(op.entries(1)), 0)


def _filled(walk: Walk, op: Operation, slot: Slot, position: int) -> Dim:
    written = op.entries(0)
    return count(walk, slot, _in_its_place(walk, slot, position, len(written), _not_in(written)))


def _repeats(walk: Walk, op: Operation, slot: Slot, position: int) -> Dim:
    source = op.shape(0)
    own = source[position]
    slot = Slot(slot.node, slot.code, slot.place, slot.literal, slot.axis, lambda size: size // own)
    if own != 1:  # a few repeats are a count, and many may pair each row with each other one
        return count(walk, slot, lambda *_: slot.literal >= SMALLEST_TELLING_SIZE)
    is_akin = _in_its_place(walk, slot, position, len(source), _not_in(source))
    return count(walk, slot, is_akin)


def _top(walk: Walk, op: Operation, slot: Slot, _: int) -> Dim:
    length, most = op.shape(0)[_top_axis(op, 0)], slot.literal
    if not walk.is_suspect(length) or most < 2:
        return walk.decide.as_set(slot)
    refuted = () if walk.is_frozen(length) else (rules.GROWING_K,)
    at_most = Candidate(dims.minimum(length, most), rules.TOPK_AT_MOST, refuted=refuted)
    is_sort = walk.is_frozen(length) and most == walk.sample.at(length)
    sorts = [Candidate(length, rules.TOPK_SORTS)] if is_sort else []
    kept = replace(stay(most), doubts=() if refuted else (Doubt(rules.GROWING_K),))
    shares = derived_from(walk, length, most)[:-1]
    return walk.decide.pick_size(
        replace(slot, depends_on=[length]), [*sorts, at_most, kept, *shares]
    )


def _top_axis(op: Operation, _: int) -> int:
    return op.axis(len(op.shape(0)), -1)


def _like_the_input(walk: Walk, op: Operation, slot: Slot, position: int) -> Dim:
    """A shape of which batch and channels are the first input's, and the rest are a map's."""
    own, rank = op.shape(0)[0], len(op.entries(ROWS[op.node.op_type].operand))
    if position == 0 and walk.is_suspect(own):
        return walk.decide.equate(slot, own)
    if position < 2:
        return walk.decide.as_set(slot)
    return count(walk, slot, lambda _, axis, other_rank: (axis, other_rank) == (position, rank))


def _image_side(walk: Walk, op: Operation, slot: Slot, position: int) -> Dim:
    """A side of the image to which blocks add up. Their number leaves only a remainder open."""
    if _blocks_along(walk, op, position) is None:
        place = (position + 2, len(op.entries(1)) + 2)
        return count(walk, slot, lambda _, axis, rank: (axis, rank) == place)
    span, stride, pads = windows_of(op, op.inputs[2].ints or ())[position]

    def candidates(_: Sequence[Hole]) -> list[Candidate[Dim]]:
        blocks = _blocks_along(walk, op, position) or 0
        covered = (blocks - 1) * stride + span - sum(pads)
        if not walk.is_suspect(blocks):
            return [out_of_reach(slot.literal)]

        def gives_blocks(dim: Dim, *_: int) -> bool:
            return walk.sample.agree((dim + sum(pads) - span) // stride + 1, blocks)

        found = follow_upstream(walk, slot.node, slot.literal, gives_blocks)
        rest = slot.literal - walk.sample.at(covered)
        if rest == 0 or not found:
            found.append(Candidate(covered + rest, rules.COVERED_BY_BLOCKS, rank=LAST_RESORT))
        return signed(found)

    return walk.decide.size(slot, candidates)


def _blocks_along(walk: Walk, op: Operation, position: int) -> Dim | None:
    """The number of a Col2Im's blocks along one side, if their total shows it."""
    image, kernel = (fact.ints for fact in op.inputs[1:3])
    total = walk.equations.resolve(op.shape(0, 3)[2])
    if image is None or kernel is None or not walk.is_suspect(total):
        return None
    counts, factors = slide(op, image, kernel), layout.factors_of(total)
    if counts[position] == 1 or [it for it in counts if it != 1] != [*map(walk.sample.at, factors)]:
        return None
    return factors[position - counts[:position].count(1)]


ROWS = {
    "AffineGrid": Row(
        "baked-fill", 1, "size", _like_the_input, lambda _, p: p - 1 if p > 1 else None
    ),
    "Col2Im": Row("baked-fill", 1, "image_shape", _image_side, lambda _, position: position + 2),
    "ConstantOfShape": Row("baked-fill", 0, "shape", _filled),
    "Expand": Row("baked-expand", 1, "shape", _expanded, _expanded_axis),
    "MaxUnpool": Row("baked-fill", 2, "output_shape", _like_the_input),
    "Tile": Row("baked-tile", 1, "repeats", _repeats),
    "TopK": Row("baked-count", 1, "k", _top, _top_axis),
}


def _tile(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """The row, with outputs that remember which factor is the repeat."""
    source = op.shape(0)
    repeats = sizes_of(walk, op, ROWS["Tile"]) if len(op.entries(1)) == len(source) else [None]
    if None in repeats:
        return None
    value = op.node.inputs[0]
    if value is not None and walk.is_constant(value) and walk.problem.frozen:
        axes = [axis for axis, times in enumerate(repeats) if times == 1 != source[axis]]
        opened = open_constant(walk, op.node, 0, value, axes, input_of(op.node, 0))
        source = opened.shape or source
    shape = (layout.merge([op.or_fresh(times), own]) for times, own in zip(repeats, source))
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _one_hot(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """Its depth may be the length of an axis that the indices no longer have, as after ArgMax."""
    node, written, rank = op.node, op.inputs[1], len(op.shape(0)) + 1
    if not written.ints:
        return None
    slot = Slot(node, "baked-fill", "depth", written.ints[0], op.axis(rank, -1))
    is_akin = _not_in(op.shape(0))
    is_open = walk.decide.is_set(node) or follow_upstream(walk, node, slot.literal, is_akin)
    if walk.is_frozen(*op.shape(0)) and not is_open:
        return None  # the sweep doubts a depth that equals no dim
    depth = count(walk, slot, is_akin)
    if depth != slot.literal:
        walk.plan.edit(node, lambda edit: edit.set_input(node, 1, edit.builder.scalar(depth)))
    return walk.general(op, {1: Fact(ir.DataType.INT64, (), (depth,))})


def _range(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """A Range of literals is a folded tensor like any other, unless its length is set by hand."""
    node, dtype = op.node, op.inputs[0].dtype
    if dtype is None or not walk.decide.is_set(node, 0):
        return None
    length = walk.decide.as_set(Slot(node, "baked-fill", "length", "as computed", 0))

    def apply(edit: Rewriter) -> None:
        start, _, step = node.inputs
        span = edit.add("Mul", step, edit.number(length, dtype))
        edit.set_input(node, 1, edit.add("Add", start, span))

    walk.plan.edit(node, apply)
    return [Fact(dtype, (length,))]


def _random(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    """Noise of a literal shape would broadcast, and give every row of a batch the same."""
    node, written = op.node, tuple(op.attribute("shape"))
    if not walk.problem.frozen and not walk.decide.is_set(node):
        return None

    def size(axis: int) -> Dim:
        slot = Slot(node, "baked-fill", f"shape[{axis}]", written[axis], axis)
        return count(walk, slot, lambda _, other, __: other == axis, least=1)

    shape = tuple(map(size, range(len(written))))
    dtype = ir.DataType(op.attribute("dtype", ir.DataType.FLOAT))

    def apply(edit: Rewriter) -> None:
        like = edit.builder.expand(edit.constant(0, dtype.numpy()), shape)
        attributes = {name: value for name, value in node.attributes.items() if name != "shape"}
        edit.replace_node(node, edit.add(f"{node.op_type}Like", like, **attributes))

    if shape != written:
        walk.plan.edit(node, apply, opset=8)
    return [Fact(dtype, shape)]


SITES: dict[str, Site] = {
    **{op_type: functools.partial(_site, row) for op_type, row in ROWS.items()},
    "OneHot": _one_hot,
    "RandomNormal": _random,
    "RandomUniform": _random,
    "Range": _range,
    "Tile": _tile,
}
