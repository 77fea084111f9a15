"""The amounts of a Pad."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard, upstream_values
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.sizes.analyses.kernels import PADS_AS_INPUT, pads_of_kernels, written_pads
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.analyses.windows import Windows
from onnx_mend.passes.sizes.constants.contents import context_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing, text_of
from onnx_mend.passes.sizes.engine.equations import Hole
from onnx_mend.passes.sizes.engine.walk import Site, Walk
from onnx_mend.passes.sizes.idiom import idioms_of
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.cuts import known_entries
from onnx_mend.passes.sizes.sites.ends import (
    behind_amounts,
    computes_only_backs,
    decide_front,
    doubts_of_a_fill,
    front_fills,
    or_a_spare_window,
    unlisted_axes,
)
from onnx_mend.passes.sizes.sites.upstream import (
    LAST_RESORT,
    follow_upstream,
    margin,
    out_of_reach,
    require_order,
    same_origin,
    stay,
)

_COMMON_MULTIPLES = (2, 4, 8, 16, 32, 64, 128)
_LEAST_MULTIPLE = 8  # every other size is a multiple of less by chance
_LARGEST_MULTIPLE = 256
_TO_MULTIPLES = (rules.PAD_TO_WINDOW, rules.FIXED_WINDOW, rules.FIXED_GRID)


def _pad(walk: Walk, op: Operation) -> Sequence[Fact] | None:
    node, shape = op.node, list(op.shape(0))
    if not (walk.is_suspect(*shape) or walk.decide.is_set(node)):
        return None
    written, listed = known_entries(op, "pads", 1), op.int_list("axes", 3)
    if listed is None:
        return None
    axes = [axis % len(shape) for axis in listed or range(len(shape))]
    answers = (idiom.pads(walk, op, written, axes) for idiom in idioms_of(walk))
    pads = next(filter(None, answers), None)
    if pads is None and op.version < PADS_AS_INPUT:
        return None  # an attribute cannot follow a size, so the sweep weighs it as it stands
    pads = pads or _decide_each(walk, op, written, axes)
    if pads != written:
        walk.plan.edit(node, lambda edit: edit.set_entries(node, 1, pads), PADS_AS_INPUT)
    for place, (amount, literal) in enumerate(zip(pads, written)):
        if (amount != literal or walk.is_frozen(amount)) and walk.sample.at(amount) >= 0:
            length = shape[axes[place % len(axes)]]
            require_order(walk, node, length, length + amount)
    for axis, front, back in zip(axes, pads, pads[len(axes) :]):
        shape[axis] = shape[axis] if front + back == 0 else shape[axis] + front + back
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _decide_each(walk: Walk, op: Operation, written: list[Dim], axes: Sequence[int]) -> list[Dim]:
    pads, count = list(written), len(axes)
    is_filling = not any(written[:count])  # then a 0 at the back may have been computed too
    is_traced, unlisted = _is_traced(walk, op.node), unlisted_axes(walk, op.node)
    for index, axis in enumerate(axes):
        front, back = pads[index], pads[count + index]
        if axis < unlisted and not walk.decide.is_set(op.node, axis):
            continue
        if not is_traced and (both := _decide_centred(walk, op, axis, front, back)):
            pads[index], pads[count + index] = both
            continue
        # The side that fills up to a length is the back, unless only the front is padded.
        side = index if pads[index] and not pads[count + index] else count + index
        length, literal = op.shape(0)[axis], pads[side]
        other = pads[index] + pads[count + index] - literal
        if (
            other
            and walk.is_frozen(length)
            and {other, other + literal} & pads_of_kernels(walk, op.node)
        ):
            front_slot = Slot(op.node, "baked-pad", f"pads[{index}]", other)
            walk.decide.keep(front_slot, rules.LAYER_SETTING)
        less = functools.partial(_less, length + other)
        slot = Slot(op.node, "baked-pad", f"pads[{side}]", literal, axis, less, [length])
        is_open = isinstance(literal, int) and walk.is_suspect(length) and not is_traced
        is_open = is_open and (slot.literal > 0 or (is_filling and not walk.sample.is_unit(length)))
        candidates = functools.partial(pad_candidates, walk, slot, other, side < count)
        if not is_open:
            pads[side] = walk.decide.as_set(slot)
        elif literal == 0 and _is_flattened(length):
            # Behind a hole, the Reshape that takes the axes apart would seem to cut windows.
            pads[side] = walk.decide.pick_size(slot, candidates(()))
        else:
            pads[side] = walk.decide.size(slot, candidates)
        if side >= count and pads[side] != literal and not computes_only_backs(walk, op.node):
            total = other + pads[side]
            first = Slot(op.node, "baked-pad", f"pads[{index}]", other)
            pads[index] = decide_front(walk, first, total)
            pads[side] = total - pads[index]
        if not isinstance(pads[index], int):
            walk.shared(front_fills)[length + pads[index] + pads[count + index]] = pads[index]
    return pads


def _is_flattened(length: Dim) -> bool:
    return sum(not isinstance(it, int) for it in layout.factors_of(length)) > 1


def _decide_centred(
    walk: Walk, op: Operation, axis: int, front: Dim, back: Dim
) -> tuple[Dim, Dim] | None:
    """Two halves that fill an image up to a multiple, if they are not to stay."""
    node, length = op.node, op.shape(0)[axis]
    is_centred = isinstance(front, int) and isinstance(back, int) and back - front in (0, 1)
    if not is_centred or not front or walk.decide.is_set(node):
        return None
    fills = _telling_fills(walk, node, length, front + back)
    rivals: list[Candidate[tuple[Dim, Dim] | None]] = [
        Candidate(
            halves,
            rules.PAD_TO_WINDOW,
            Standing.UNSEEN,
            label=text_of(halves),
            sizes=halves,
            doubts=or_a_spare_window(walk, node, sum(halves)),
        )
        for halves in ((fill // 2, fill - fill // 2) for fill in fills)
    ]
    kept = Candidate(None, rules.LITERAL_STAYS, sizes=(front, back))
    slot = Slot(node, "baked-pad", f"pads of axis {axis}", [front, back], depends_on=[length])
    return walk.decide.pick(slot, [kept, *rivals]) if rivals else None


def _telling_fills(walk: Walk, node: ir.Node, length: Dim, amount: Dim) -> list[Dim]:
    """Each `(-side) % multiple` that gave this amount, unless a kernel explains it as well."""
    is_side = walk.is_frozen(length) and walk.shared(context_of).is_image(length)
    if not is_side or amount in (0, 1, 2) or amount in pads_of_kernels(walk, node):
        return []
    fills = (-length % multiple for multiple in _COMMON_MULTIPLES if multiple >= _LEAST_MULTIPLE)
    return [fill for fill in fills if walk.sample.at(fill) == amount]


def _is_traced(walk: Walk, node: ir.Node) -> bool:
    """Whether the pads are computed from a dynamic shape: then one that is always 0 is meant so."""
    measured = (it.inputs[0] for it in behind_amounts(node) if is_standard(it, "Shape"))
    return any(walk.is_suspect(*walk.fact(value).shape or ()) for value in measured)


def _less(taken: Dim, size: Dim) -> Dim:
    return size - taken


def pad_candidates(
    walk: Walk, slot: Slot, other: Dim, is_in_front: bool, equal: Sequence[Hole]
) -> list[Candidate[Dim]]:
    """The readings of one side's amount. The slot depends on the length that is padded."""
    return [
        replace(it, doubts=(*it.doubts, *or_a_spare_window(walk, slot.node, it.value)))
        if it.rule in _TO_MULTIPLES
        else it
        for it in _amounts(walk, slot, other, is_in_front, equal)
    ]


def _amounts(
    walk: Walk, slot: Slot, other: Dim, is_in_front: bool, equal: Sequence[Hole]
) -> list[Candidate[Dim]]:
    node, literal, axis = slot.node, slot.literal, slot.axis or 0
    length = walk.equations.resolve(slot.depends_on[0])
    if walk.sample.is_unit(length):
        return []  # a dim that was 1 is padded up to something, never by a fixed amount
    if not walk.is_frozen(length):
        return [out_of_reach(literal)]
    if other == 0 and (fill := _traced_fill(walk, node, length, literal)) is not None:
        return [Candidate(fill, rules.PAD_TO_WINDOW, doubts=doubts_of_a_fill(walk, node, fill))]
    kept = _kept(walk, slot, other, is_in_front)
    # Even pads are a convolution's; uneven ones may have been computed from the size.
    if literal and literal == other:
        return [kept]
    window = walk.shared(Windows).of_hole.get(equal[0].symbol, 0) if equal else 0
    if window and other == 0 and -walk.sample.at(length) % window == literal:
        # A fixed pad leaves whole windows only where it equals this one.
        fill = -length % window
        doubts = doubts_of_a_fill(walk, node, fill)
        is_open = equal[0].symbol in walk.shared(Windows).rival_of_hole
        if is_open and walk.sample.at(length) + literal == window * window:
            doubts += (Doubt(rules.EQUAL_COUNT),)  # both readings have this fill
        filled = Candidate(fill, rules.PAD_TO_WINDOW, doubts=doubts, refuted=(rules.FIXED_PAD,))
        others = _fills_for_a_fixed_count(walk, equal[0], length, window, literal)
        return [filled, *others, *_greater_fills(walk, length, window, literal), kept]
    stride = _stride_after(node, axis)
    if literal == other == 0 and stride > 1 and walk.sample.at(length) % stride == 0:
        # A Pad that does nothing before a stride is a sign that it pads at other sizes.
        filled = Candidate(-length % stride, rules.PAD_TO_WINDOW, Standing.SIGNED, LAST_RESORT + 1)
        return [stay(literal), filled]
    total = walk.sample.at(length + other) + literal
    fills = [] if other or is_in_front else _telling_fills(walk, node, length, literal)
    found = [
        Candidate(fill, rules.PAD_TO_WINDOW, Standing.SIGNED, LAST_RESORT - 1) for fill in fills
    ]
    multiples = dict.fromkeys([*_COMMON_MULTIPLES, *range(2, min(total, _LARGEST_MULTIPLE) + 1)])
    found += [
        # One odd multiple that is the whole padded axis is likelier a fixed size.
        Candidate(
            -(length + other) % multiple,
            rules.PAD_TO_WINDOW,
            Standing.UNSEEN,
            multiple == total and total not in _COMMON_MULTIPLES,
            doubts=_or_a_power(length + other, total) if multiple == total > 2 * literal else (),
        )
        for multiple in multiples
        if literal < multiple and total % multiple == 0
    ]
    if literal and other == 0:
        earlier = follow_upstream(walk, node, total, lambda dim, *_: same_origin(dim, length))
        # A pad in front shifts a sequence, and seldom fills it up.
        earlier = [replace(it, standing=Standing.UNSEEN) if is_in_front else it for it in earlier]
        found += [replace(it, value=it.value - length) for it in earlier]
    if literal == other == 0 and (whole := _with_remainder(walk, length)):
        # A Pad that does nothing, on an axis that has lost a remainder, puts that back.
        found.append(Candidate(whole - length, rules.FOLLOW_UPSTREAM))
    if literal:
        # A fixed margin at the back is seldom longer than what it pads.
        is_long = literal > walk.sample.at(length) and not is_in_front
        standing = Standing.SIGNED if is_long else Standing.UNSEEN
        found.append(Candidate(total - length - other, rules.PAD_TO_SIZE, standing))
    return [*found, kept]


def _or_a_power(length: Dim, total: int) -> tuple[Doubt, ...]:
    """An FFT's input is padded to a power of 2, which its first two multiples are as well."""
    within = (Limit(length, ">=", total // 2 + 1), Limit(length, "<=", 2 * total))
    return () if total & (total - 1) else (Doubt(rules.POWER_OF_TWO, within),)


def _fills_for_a_fixed_count(
    walk: Walk, hole: Hole, length: Dim, window: int, literal: int
) -> Iterator[Candidate[Dim]]:
    """Behind a fill the cut is exact and shows no choice, so its rivals are weighed at the Pad."""
    if (rule := walk.shared(Windows).rival_of_hole.get(hole.symbol)) is None:
        return
    total = walk.sample.at(length) + literal
    if literal < (count := total // window) and count not in (1, window):
        fill = -length % count
        yield Candidate(fill, rule, rank=1, idle_within=(Limit(length + fill, "==", total),))
    if literal:
        yield Candidate(total - length, rules.PAD_TO_SIZE, Standing.UNSEEN)


def _greater_fills(walk: Walk, length: Dim, window: int, literal: int) -> list[Candidate[Dim]]:
    """An image is often padded to a round multiple, which is more than its first windows need."""
    context = walk.shared(context_of)
    if length not in context.input_dims or not context.is_image(length):
        return []
    fills = (-length % it for it in _COMMON_MULTIPLES if it > window and it % window == 0)
    fitting = (it for it in fills if walk.sample.at(it) == literal)
    return [Candidate(it, rules.PAD_TO_WINDOW, Standing.UNSEEN) for it in fitting]


def _traced_fill(walk: Walk, node: ir.Node, length: Dim, literal: int) -> Dim | None:
    """TorchScript folds the size in `(m - size % m) % m` or `-size % m`, and keeps the rest."""
    if length in walk.batch_dims:
        return None  # the batch may equal that size by chance
    remainders = [it for it in behind_amounts(node) if is_standard(it, "Mod")]
    results = {it.outputs[0] for it in remainders}
    operands = (
        [walk.fact(value).ints for value in it.inputs]
        for it in remainders
        if results.isdisjoint(upstream_values(it))  # the outer one divides `m`, which is no size
    )
    size = walk.sample.at(length)
    moduli = (it[0] for own, it in operands if own in ((size,), (-size,)) and it)
    fills = {-length % modulus for modulus in moduli if modulus > 1}
    fitting = [fill for fill in fills if walk.sample.at(fill) == literal]
    return fitting[0] if len(fitting) == 1 else None


def _with_remainder(walk: Walk, length: Dim) -> Dim | None:
    sides = map(dims.symbol, dims.symbols_of(length) & walk.problem.frozen)
    return next(
        (
            it
            for it in sides
            if it != length and walk.sample.agree(it, length) and dims.is_at_most(length, it)
        ),
        None,
    )


def _kept(walk: Walk, slot: Slot, other: Dim, is_in_front: bool) -> Candidate[Dim]:
    """The pad as it is. Unless something explains its amount, a size may have."""
    node, literal = slot.node, int(slot.literal)
    if literal + other in pads_of_kernels(walk, node):
        return Candidate(literal, rules.LAYER_SETTING, rank=LAST_RESORT)
    is_one_step = literal == 1 and (other == 1 or is_in_front)
    if is_one_step or not (literal or _may_fill(walk, node)):
        return margin(literal)
    if literal != other:
        return stay(literal)
    # It pads alike on both sides, or by nothing, and no other reading stands for that.
    return replace(
        stay(literal), doubts=(Doubt(rules.ROUNDED_FORMULA if literal else rules.ANY_FORMULA),)
    )


def _may_fill(walk: Walk, node: ir.Node) -> bool:
    """Whether a 0 may have been computed: the Pad does nothing, or pads a dynamic axis."""
    shape, pads = walk.fact(node.inputs[0]).shape or (), written_pads(walk, node)
    padded = [shape[place % len(shape)] for place, amount in enumerate(pads) if amount]
    return not padded or len(pads) != 2 * len(shape) or walk.is_frozen(*padded)


def _stride_after(node: ir.Node, axis: int) -> int:
    strides = (attribute(user, "strides", ()) for user in readers_of(node))
    return max((steps[axis - 2] for steps in strides if 0 <= axis - 2 < len(steps)), default=1)


SITES: dict[str, Site] = {"Pad": _pad}
