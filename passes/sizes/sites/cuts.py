"""What a position along a dynamic axis stands for. Slice and Split share it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, upstream_values
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.padding import CROP_BACK
from onnx_mend.passes.rules.sequences import LAST_STEPS
from onnx_mend.passes.sizes.analyses.kernels import CONVOLUTIONS, kernel_of
from onnx_mend.passes.sizes.analyses.precision import producer_of, readers_of, uses_of
from onnx_mend.passes.sizes.analyses.rounding import before_rounding_up
from onnx_mend.passes.sizes.analyses.siblings import sibling_cuts, sibling_spans
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.equations import Hole
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.evidence.exporters import is_from_jax
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.idioms.window_shifts import pieces_of_shift
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.ends import cuts_of_a_fill, or_a_spare_window
from onnx_mend.passes.sizes.sites.fixed_axes import lone_cuts
from onnx_mend.passes.sizes.sites.steps import counts_from_the_front
from onnx_mend.passes.sizes.sites.upstream import (
    LAST_RESORT,
    derived_from,
    follow_upstream,
    is_exact_share,
    is_margin,
    is_simple_ratio,
    margin,
    out_of_reach,
    same_origin,
    signed,
    stay,
    upstream_dims,
)
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE

_LARGEST_BLOCK = 256
_NEARBY_VALUES = 200


def known_entries(op: Operation, name: str, index: int) -> list[Dim]:
    """Ends the site, and leaves the node to its shape rule, if an entry is unknown."""
    entries = op.entries(index) if op.has_input(index) else op.attribute(name, ())
    if None in entries:
        raise Undecided
    return [entry for entry in entries if entry is not None]


def decide_cut(walk: Walk, slot: Slot, axis: int, length: Dim) -> Dim:
    """The position that the slot's literal stands for, along an axis of the node's first input."""
    literal, size = slot.literal, walk.sample.at(length)
    if not isinstance(literal, int) or not walk.sample.covers(length):
        return walk.decide.as_set(slot)
    slot = replace(slot, effect=functools.partial(_clamped, length, literal < 0))
    if -size <= literal < -1 and walk.is_frozen(length):
        return _from_the_end(walk, slot, axis, length)
    if literal == -1 and (known := cuts_by_idioms(walk, slot, length)):
        return walk.decide.pick_size(slot, [*known, stay(literal, Standing.UNSEEN)])
    if not 0 < literal <= size:
        return walk.decide.as_set(slot)
    if walk.is_frozen(length):
        if literal == size > 1 and _takes_the_rest(slot.node):
            return walk.decide.pick_size(slot, [Candidate(length, rules.CUT_TO_THE_END)])
        joint, fixed = joint_at(walk, length, literal), stay(literal, Standing.UNSEEN)
        if isinstance(joint, int):
            return walk.decide.pick_size(slot, _at_a_fixed_joint(length, literal, size))
        found: list[Candidate[Dim]] = (
            [] if joint is None else [Candidate(joint, rules.CUT_AT_JOINT)]
        )
        taken = literal if joint is None else joint
        others = cuts_by_idioms(walk, slot, length) or cuts_of_a_fill(walk, length, literal)
        found += [it for it in others if it.value != taken]
        if joint is not None and (crops := _crops_of_a_grid(walk, slot, length, joint)):
            return walk.decide.size(slot, lambda _: [*signed([*found, *crops]), fixed])
        if found:
            return walk.decide.pick_size(slot, [*(signed(found) if found[1:] else found), fixed])
        if size == 1:
            return walk.decide.pick_size(slot, [Candidate(length, rules.CUT_TO_THE_END), fixed])
    may_be_last = size == 2 and walk.is_frozen(length) and counts_from_the_front(walk, slot.node)
    if (literal == 1 and not may_be_last) or isinstance(length, int):
        return walk.decide.as_set(slot)

    def candidates(_: Sequence[Hole]) -> list[Candidate[Dim]]:
        found = _candidates(walk, slot.node, axis, literal)
        fills = _wrapping_pads(walk, slot.node, axis, literal)
        # A pad is as small as a margin, so beside one no reading rules out its rivals.
        return [*(replace(it, refuted=()) for it in found), *fills] if fills else found

    return walk.decide.size(replace(slot, depends_on=[length]), candidates)


def _at_a_fixed_joint(length: Dim, literal: int, size: int) -> list[Candidate[Dim]]:
    """After a state as long as the new steps, the joint is also where the next state starts."""
    if literal == 1 or 2 * literal != size:
        return [out_of_reach(literal)]
    return [stay(literal), Candidate(length - literal, rules.CUT_FROM_END, Standing.UNSEEN)]


def _crops_of_a_grid(walk: Walk, slot: Slot, length: Dim, joint: Dim) -> list[Candidate[Dim]]:
    """The cells of a grid meet at joints too, and may be cropped to what they were padded from."""
    if isinstance(walk.equations.origins.recall(length), layout.Joined):
        return []
    earlier = follow_upstream(walk, slot.node, slot.literal, lambda it, *_: same_origin(it, length))
    return [it for it in earlier if not walk.sample.agree(it.value, joint)]


def _takes_the_rest(node: ir.Node) -> bool:
    """A roll keeps its length, and a table that was resampled is cut to what reads it."""
    if any(node in pieces_of_shift(reader) for reader in readers_of(node)):
        return True
    above = list(itertools.islice(upstream_values(node), _NEARBY_VALUES))
    return len(above) < _NEARBY_VALUES and not any(value.is_graph_input() for value in above)


def cuts_by_idioms(walk: Walk, slot: Slot, length: Dim) -> list[Candidate[Dim]]:
    """What the idioms take a position along an axis for."""
    return [it for idiom in idioms_of(walk) for it in idiom.cuts(walk, slot, length)]


def _is_explained(walk: Walk, count: int) -> bool:
    return any(idiom.explains(walk, count) for idiom in idioms_of(walk))


def _clamped(length: Dim, is_from_end: bool, bound: Dim) -> Dim:
    """A bound past the axis acts as its end does."""
    return -dims.minimum(length, -bound) if is_from_end else dims.minimum(length, bound)


def _from_the_end(walk: Walk, slot: Slot, axis: int, length: Dim) -> Dim:
    """A negative bound counts steps, as in `mask[:, -n:]`."""
    count = -slot.literal
    if known := [it for it in cuts_by_idioms(walk, slot, length) if it.value != slot.literal]:
        # A fixed count from the end is a window, which is just as usual.
        return walk.decide.pick_size(slot, signed([*known, stay(slot.literal)]))
    if slot.place.startswith("ends") and _chomps(walk, slot.node, count):
        return walk.decide.pick_size(slot, [Candidate(-count, rules.LAYER_SETTING)])
    is_sequence = walk.shared(context_of).is_sequence
    is_shared = sibling_cuts(walk, slot.node, axis).count(slot.literal) > 1
    found = follow_upstream(walk, slot.node, count, lambda dim, *_: is_sequence(dim))
    if is_shared:  # nothing is rolled by the size of the batch
        found = [it for it in found if it.value not in walk.batch_dims]
    if not found and is_shared and 2 * count == walk.sample.at(length):
        # A roll by half, as in fftshift. Its inverse rounds the other way.
        halves = [
            Candidate(-(length // 2), rules.EQUAL_PARTS),
            Candidate(-dims.ceildiv(length, 2), rules.FRACTION_UP),
        ]
        return walk.decide.pick_size(slot, [*signed(halves), stay(slot.literal)])
    if not found or not is_sequence(length):
        return walk.decide.pick_size(slot, _counts(walk, length, count, is_shared))
    is_telling = count >= SMALLEST_TELLING_SIZE or any(it.value == length for it in found)
    rank = 0 if is_telling else LAST_RESORT + 1
    lengths = [replace(it, value=-it.value, rule=LAST_STEPS, rank=it.rank + rank) for it in found]
    return walk.decide.size(slot, lambda _: [*lengths, stay(slot.literal)])


def _counts(walk: Walk, length: Dim, count: int, is_shared: bool) -> list[Candidate[Dim]]:
    """A count from the end may be that of the last tensors joined, or a share of the axis."""
    is_one_window = dims.divide_exactly(length, count) is not None
    is_explained = is_one_window or _is_explained(walk, count)
    refuted = (rules.SHARE_FROM_END,) if is_explained else ()
    size = walk.sample.at(length)
    fixed = Candidate[Dim](-count, rules.COUNT_FROM_END, refuted=refuted)
    joint = 0 if count == size else joint_at(walk, length, size - count)
    if joint is not None and isinstance(length - joint, int):
        return [out_of_reach(-count)]
    if joint is not None and (joint != 0 or count >= SMALLEST_TELLING_SIZE):
        rule = rules.CUT_AT_JOINT if joint else rules.CUT_TO_THE_END
        return [Candidate(joint - length, rule), fixed]
    shares = [replace(it, value=-it.value) for it in derived_from(walk, length, count)[:-1]]
    if 2 * count == size and count >= SMALLEST_TELLING_SIZE and not is_one_window:
        return [*signed([shares[0], fixed]), *shares[1:]]
    if size < 2 * count < 2 * size and not is_explained and len(dims.symbols_of(length)) == 1:
        # As from the front: past the middle, it may as well keep its distance from the other end.
        from_front = Candidate(size - count - length, rules.OFFSET, Standing.UNSEEN)
        return [replace(fixed, doubts=(Doubt(rules.COMPUTED_COUNT),)), from_front, *shares]
    is_part = count >= SMALLEST_TELLING_SIZE and size // (size // count) == count
    is_share = is_simple_ratio(count, size) or is_part or is_exact_share(count, size)
    is_share |= is_shared and count == size // 2  # a roll by half of an odd length
    return [fixed, *shares] if is_share else [fixed]


def _chomps(walk: Walk, node: ir.Node, count: int) -> bool:
    """A causal convolution pads its whole reach at both ends, and the back is then cut off."""
    source = producer_of(node.inputs[0])
    if source is None or not is_standard(source, *CONVOLUTIONS):
        return False
    kernel, pads = kernel_of(walk, source), attribute(source, "pads", ())
    reaches = zip(kernel, attribute(source, "dilations", [1] * len(kernel)), pads)
    return any(count == (size - 1) * gap == pad for size, gap, pad in reaches)


def equal_parts(length: Dim, count: int, part: int, rank: float = 0) -> list[Candidate[Dim]]:
    """Where a part ends. `n//2` rounds down and `chunk` up, so only even lengths are served."""
    down = Candidate(length // count * part, rules.EQUAL_PARTS, rank=rank)
    up = Candidate(dims.ceildiv(length, count) * part, rules.FRACTION_UP, rank=rank)
    return [down] if down.value == up.value else signed([down, up])


def joint_at(walk: Walk, length: Dim, literal: int) -> Dim | None:
    """The place where tensors were joined that this position had at the sample, if any."""
    length = walk.equations.origins.recall(length)
    parts, factors = layout.parts_of(length), layout.factors_of(length)
    if len(parts) == 1 and len(factors) > 1 and isinstance(factors[0], int):
        parts = (layout.merge(factors[1:]),) * factors[0]
    joints = (layout.join(parts[:count]) for count in range(1, len(parts)))
    return next((joint for joint in joints if walk.sample.at(joint) == literal), None)


def shifted_views(walk: Walk, node: ir.Node, axis: int) -> Dim | None:
    """The length of a few overlapping Slices that are each the axis before it was padded."""
    length = (walk.fact(node.inputs[0]).shape or ())[axis]
    size = walk.sample.at(length)
    spans = sorted({(start, min(end, size)) for start, end in sibling_spans(walk, node, axis)})
    widths = {end - start for start, end in spans}
    if len(spans) < 2 or len(widths) > 1 or (spans[0][0], spans[-1][1]) != (0, size):
        return None
    if spans[1][0] >= spans[0][1]:  # these are the parts of the axis
        return None
    unpadded = length - spans[-1][0]
    is_upstream = any(dim == unpadded for dim, _, _ in upstream_dims(walk, node))
    return unpadded if is_upstream else None


def length_between(walk: Walk, length: Dim, begin: Dim, end: Dim, step: int = 1) -> Dim:
    """The length of a piece, which keeps the origin of the parts that it holds."""
    if step > 1:
        return dims.ceildiv(end - begin, step)
    parts = layout.parts_of(walk.equations.origins.recall(length))
    joints = [0, *itertools.accumulate(parts)]
    if begin in joints and end in joints and joints.index(begin) < joints.index(end):
        return layout.join(parts[joints.index(begin) : joints.index(end)])
    return end if begin == 0 else end - begin


def _candidates(walk: Walk, node: ir.Node, axis: int, literal: int) -> list[Candidate[Dim]]:
    length = (walk.fact(node.inputs[0]).shape or ())[axis]
    if not walk.is_frozen(length):
        return lone_cuts(walk, node, axis, literal, length) or [out_of_reach(literal)]
    size = walk.sample.at(length)
    found = follow_upstream(walk, node, literal, lambda dim, *_: same_origin(dim, length))
    is_crop = sibling_spans(walk, node, axis) == [(0, literal)]
    earlier = (dim for dim, _, _ in upstream_dims(walk, node))
    if is_crop and (whole := before_rounding_up(walk, length, literal, earlier)):
        ends = [Candidate(length, rules.CUT_TO_THE_END)] * (literal == size)
        return [Candidate(whole, CROP_BACK), *ends, stay(literal)]
    rule = rules.CUT_FROM_END if literal < size else rules.CUT_TO_THE_END
    if literal == size:  # it is the axis itself, whatever else matched
        refuted = (rules.CAP,) if is_from_jax(walk.model) else ()
        unseen = (replace(it, standing=Standing.UNSEEN) for it in found)
        crops = [] if refuted else _whole_blocks(walk, node, axis, length)
        found = [Candidate(length, rule, refuted=refuted), *unseen, *crops]
    from_end = Candidate(length - (size - literal), rule, rank=LAST_RESORT - 1)
    if size - literal == 1:
        found.append(from_end)
    is_shared = node.op_type == "Split" or sibling_cuts(walk, node, axis).count(literal) > 1
    if 2 * literal == size and is_shared:
        found += equal_parts(length, 2, 1, LAST_RESORT - 1)
    elif literal < size and (count := _equal_siblings(walk, node, axis, size)):
        found += equal_parts(length, count, literal * count // size, LAST_RESORT - 1)
    ratios = derived_from(walk, length, literal)[:-1] if is_simple_ratio(literal, size) else []
    if not found and 2 * literal == size and literal >= SMALLEST_TELLING_SIZE:
        rivals = [*ratios[1:], replace(from_end, standing=Standing.UNSEEN)]
        return [*signed([*ratios[:1], stay(literal)]), *rivals]
    if not found and 2 * literal > size:
        # Past the middle, a count from the front and one from the back are equally likely.
        return [from_end, stay(literal, Standing.SIGNED), *ratios]
    kept = (margin if is_margin(literal, size) or _is_explained(walk, literal) else stay)(literal)
    return [*found, kept, replace(from_end, standing=Standing.UNSEEN), *ratios]


def _equal_siblings(walk: Walk, node: ir.Node, axis: int, size: int) -> int:
    """How many Slices cut the axis into equal parts, as `chunk(3)` does; else 0."""
    spans = sorted({(start, min(end, size)) for start, end in sibling_spans(walk, node, axis)})
    width = size // max(len(spans), 1)
    is_equal = width > 1 and spans == [(it, it + width) for it in range(0, size, width)]
    return len(spans) if is_equal else 0


def _wrapping_pads(walk: Walk, node: ir.Node, axis: int, literal: int) -> list[Candidate[Dim]]:
    """In `cat([x, x[:3]])`, the first steps may fill the axis up to a multiple."""
    length = (walk.fact(node.inputs[0]).shape or ())[axis]
    if not walk.is_frozen(length) or sibling_spans(walk, node, axis) != [(0, literal)]:
        return []
    whole = set(uses_of(node.inputs[0])) if node.inputs[0] else set()
    joins = (it for it, index in uses_of(node.outputs[0]) if index == 1 and (it, 0) in whole)
    if not any(is_standard(it, "Concat") and len(it.inputs) == 2 for it in joins):
        return []
    total = walk.sample.at(length) + literal
    multiples = (it for it in range(literal + 1, _LARGEST_BLOCK + 1) if total % it == 0)
    fills = (-length % it for it in multiples)
    return [
        Candidate(
            it, rules.PAD_TO_WINDOW, Standing.UNSEEN, doubts=or_a_spare_window(walk, node, it)
        )
        for it in fills
    ]


def _whole_blocks(walk: Walk, node: ir.Node, axis: int, length: Dim) -> list[Candidate[Dim]]:
    """A Slice that did nothing at the sample does something at other sizes: `x[: n // 8 * 8]`."""
    size = walk.sample.at(length)
    if node.op_type != "Slice" or sibling_spans(walk, node, axis) != [(0, size)]:
        return []
    blocks = [it for it in range(2, min(size, _LARGEST_BLOCK) + 1) if size % it == 0]
    return [
        Candidate(length // block * block, rules.CROP_TO_BLOCKS, Standing.UNSEEN, LAST_RESORT + 1)
        for block in blocks
    ]
