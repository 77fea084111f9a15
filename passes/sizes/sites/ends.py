"""The end of an axis at which a pad or a crop makes up a difference.

Equations give only the total. How it is shared out shows at the sample only if it is lopsided.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.graph.nodes import (
    constant_tensor,
    is_standard,
    optional_input,
    upstream_values,
)
from onnx_mend.passes.rules import padding as rules
from onnx_mend.passes.rules.doubt import Doubt
from onnx_mend.passes.rules.sizes import CENTRED_CUT, LITERAL_STAYS
from onnx_mend.passes.sizes.analyses.kernels import written_pads
from onnx_mend.passes.sizes.analyses.precision import readers_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing
from onnx_mend.passes.sizes.engine.walk import Walk

_NEARBY_VALUES = 200


def decide_front(walk: Walk, slot: Slot, total: Dim) -> Dim:
    """How much of the total a pad or a crop takes in front. The slot holds the likeliest amount."""
    front: Dim = slot.literal
    if not walk.is_frozen(total) or not walk.sample.covers(total) or walk.decide.is_set(slot.node):
        return front
    is_centred = front == total // 2 and not isinstance(front, int)
    others = [] if is_centred else [it for it in _fronts(walk, slot, total) if it.value != front]
    if not others or _is_filled(walk, total):
        return front
    kept = [Candidate(front, rules.FIXED_FRONT)]
    if walk.problem.evidence.request.assumes(LITERAL_STAYS.id, slot.node.name):
        kept.append(Candidate(front, LITERAL_STAYS))
    return walk.decide.pick_size(replace(slot, depends_on=[total]), [*kept, *others])


def _fronts(walk: Walk, slot: Slot, total: Dim) -> Iterator[Candidate[Dim]]:
    """Each way to share the total out that gave the slot's amount at the sample."""
    at, agree, front = walk.sample.at, walk.sample.agree, slot.literal
    # torchvision's centre crop takes Python's `round`, which goes to the even number.
    rounded = [(total + total // 2 % 2) // 2] if slot.node.op_type == "Slice" else []
    larger = [dims.ceildiv(total, 2)] if at(front) > 0 else []
    for half in dict.fromkeys([total // 2, *rounded, *larger]):
        # A front of 0 is no sign of a centre, unless there is only a remainder to share out.
        if agree(half, front) or at(half) == at(front) > 0:
            yield Candidate(half, CENTRED_CUT)
    if agree(total, at(total)):
        for amount in (at(front), total - at(total - front)):
            yield Candidate(amount, rules.FIXED_FRONT, Standing.UNSEEN)


def _is_filled(walk: Walk, total: Dim) -> bool:
    """A fill up to a multiple has rivals of its own, and the crop after it takes off just that."""
    related = (it for it in walk.plan.decisions if it.names & dims.symbols_of(total))
    chosen = (it.choice.chosen for it in related if it.choice)
    return any(it.rule in rules.FILLS and _follows(walk, total, it.value) for it in chosen)


def _follows(walk: Walk, total: Dim, fill: object) -> bool:
    """Whether the total varies as a whole multiple of the fill. An idiom crops its own fill."""
    if not isinstance(fill, int | Expr):
        return True
    own, other = (it - walk.sample.at(it) for it in (total, walk.equations.resolve(fill)))
    return other != 0 and isinstance(dims.divide_exactly(own, other), int)


def front_fills(_: Walk) -> dict[Dim, Dim]:
    """For each padded length, the amount in front, if that follows a size."""
    return {}


def cuts_of_a_fill(walk: Walk, length: Dim, literal: int) -> list[Candidate[Dim]]:
    """A cut at the end of a fill in front takes that fill off again."""
    fill = walk.shared(front_fills).get(length, 0)
    is_its_end = walk.sample.covers(fill) and walk.sample.at(fill) == literal
    return [Candidate(fill, rules.CROP_BACK)] if is_its_end else []


def or_a_spare_window(walk: Walk, node: ir.Node, fill: Dim) -> tuple[Doubt, ...]:
    """Separators pad by `k - n % k`. A fill of 0 rules that out, and so does a last `% k`."""
    longest = dims.bounds(fill)[1]
    if not walk.sample.at(fill) or not 1 < longest < math.inf:  # for a k of 2, it is `n % 2`
        return ()
    remainders = [it for it in behind_amounts(node) if is_standard(it, "Mod")]
    results = {it.outputs[0] for it in remainders}
    for remainder in remainders:
        is_negated = min(walk.fact(remainder.inputs[0]).ints or (0,)) < 0
        is_last = not any(is_standard(it, "Add", "Mod", "Sub") for it in readers_of(remainder))
        if is_last and (is_negated or not results.isdisjoint(upstream_values(remainder))):
            return ()
    window = int(longest) + 1
    return (Doubt(rules.SPARE_WINDOW, (Limit((window - 1 - fill) % window, "<=", window - 2),)),)


def doubts_of_a_fill(walk: Walk, node: ir.Node, fill: Dim) -> tuple[Doubt, ...]:
    """A fill of 0 shows no end. One of 1 at the back may be the larger of two halves."""
    pads = written_pads(walk, node) or (0,)
    fronts, most = pads[: len(pads) // 2], max(pads[len(pads) // 2 :])
    if most > 1 or any(fronts) or computes_only_backs(walk, node):
        return ()
    return (Doubt(rules.OTHER_ENDS, (Limit(fill, "<=" if most else "==", most),)),)


def computes_only_backs(walk: Walk, pad: ir.Node) -> bool:
    """TorchScript joins single amounts, each front before its back, and then reorders them."""
    for place, join in enumerate(behind_amounts(pad)):
        if is_standard(join, "Concat") and all(
            walk.fact(it).static_shape == (1,) for it in join.inputs
        ):
            is_computed = [constant_tensor(it) is None for it in join.inputs]
            is_in_pairs = place > 0 or len(is_computed) == 2
            return is_in_pairs and any(is_computed) and not any(is_computed[::2])
    return False


def unlisted_axes(walk: Walk, pad: ir.Node) -> int:
    """How many first axes `F.pad` got no amounts for. TorchScript appends zeros for those."""
    behind = list(behind_amounts(pad))
    joins = (it for it in behind if is_standard(it, "Concat"))
    last = next((it.inputs[-1] for it in joins), None)
    fill = last.producer() if last else None
    is_reordered = any(is_standard(it, "Transpose") for it in behind)
    if not is_reordered or not is_standard(fill, "ConstantOfShape"):
        return 0
    return len(walk.fact(last).ints or ()) // 2


def behind_amounts(pad: ir.Node) -> Iterator[ir.Node]:
    """The nodes that compute a Pad's amounts, nearest first."""
    source = amounts.producer() if (amounts := optional_input(pad, 1)) else None
    nearby = itertools.islice(upstream_values(source), _NEARBY_VALUES) if source else ()
    return filter(None, (source, *(value.producer() for value in nearby)))
