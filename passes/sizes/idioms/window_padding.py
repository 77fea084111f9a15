"""The pad up to whole windows and the crop after them, where the sample needed neither.

Exporters drop both, and sources differ in how they pad, so they come back only on request.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.rules import sizes as rules
from onnx_mend.passes.sizes.analyses.precision import producer_of, readers_of
from onnx_mend.passes.sizes.engine.decisions import Candidate, Slot, Standing, text_of
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.idiom import Idiom
from onnx_mend.passes.sizes.idioms.window_shifts import pieces_of_shift
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.origins.readings import Reading, order_after


def _padded(_: Walk) -> dict[Dim, tuple[Dim, bool]]:
    """For each dim that was filled up: what it was, and whether that was before a cyclic shift."""
    return {}


def _pad_to_windows(walk: Walk, node: ir.Node, source: Sequence[Dim], reading: Reading) -> bool:
    grouping, rank = reading.grouping, len(reading.shape)
    cuts = dict(grouping.windows if grouping else ())
    # The sides of a flattened map come apart first.
    flat = [dim for dim in source if len(cuts.keys() & layout.factors_of(dim)) > 1]
    source = [it for dim in source for it in (layout.factors_of(dim) if dim in flat else [dim])]
    windows = {dim: size for dim, size in cuts.items() if dim in source}
    is_open = windows and walk.is_frozen(*windows) and not walk.equations.holes_in(*windows)
    if not is_open or order_after(node, rank) is None or walk.opset < 11:
        return False
    full = [
        dims.ceildiv(dim, windows[dim]) * windows[dim] if dim in windows else dim for dim in source
    ]
    if full == list(source):  # the input was padded
        return False
    label = text_of(full)
    candidates: list[Candidate[str | None]] = [
        Candidate(None, rules.WHOLE_WINDOWS, sizes=tuple(source)),
        Candidate("before", rules.PAD_THEN_SHIFT, Standing.UNSEEN, 0, label, tuple(full)),
        Candidate("after", rules.SHIFT_THEN_PAD, Standing.UNSEEN, 0, label, tuple(full)),
    ]
    slot = Slot(node, "baked-pad", "input", list(source), depends_on=list(windows))
    when = walk.decide.pick(slot, candidates, "pad to windows")
    if when is None:
        return False
    walk.shared(_padded).update(
        (new, (old, when == "before")) for old, new in zip(source, full) if old != new
    )
    extra = [new - old for old, new in zip(source, full)]
    if flat:
        walk.plan.edit(node, functools.partial(_unflatten, node, source))
    walk.plan.edit(node, functools.partial(_pad, node, extra, when == "before"))
    return True


def _crop_windows(walk: Walk, node: ir.Node, shape: Sequence[Dim]) -> Sequence[Dim]:
    """The dims of a Reshape's output without the padding, if it puts padded windows together."""
    padded = walk.shared(_padded)
    if not padded:
        return shape
    apart = [side for dim in shape for side in _sides(dim, padded)]
    if not any(side in padded for side in apart):
        return shape
    kept = [padded[side][0] if side in padded else side for side in apart]
    cropped = [
        layout.merge(padded[side][0] if side in padded else side for side in _sides(dim, padded))
        for dim in shape
    ]
    is_outside = any(padded[side][1] for side in apart if side in padded)
    walk.decide.equate(Slot(node, "baked-slice", "output", list(shape)), 0, text_of(cropped))
    walk.plan.edit(node, functools.partial(_crop, node, apart, kept, cropped, is_outside))
    return [walk.equations.origins.remember(dim) for dim in cropped]


def _sides(dim: Dim, padded: Mapping[Dim, object]) -> list[Dim]:
    """The dim's factors, with each count and its window as one."""
    sides: list[Dim] = []
    for factor in layout.factors_of(dim) or (1,):
        if sides and isinstance(factor, int) and sides[-1] * factor in padded:
            sides[-1] = sides[-1] * factor
        else:
            sides.append(factor)
    return sides


def _shift_after(node: ir.Node) -> ir.Node | None:
    later = (after for user in readers_of(node) for after in readers_of(user))
    return next(filter(pieces_of_shift, later), None)


def _unflatten(node: ir.Node, shape: Sequence[Dim], edit: Rewriter) -> None:
    assert node.inputs[0] is not None
    edit.set_input(node, 0, edit.builder.reshape(node.inputs[0], shape))


def _pad(node: ir.Node, extra: Sequence[Dim], is_before_shift: bool, edit: Rewriter) -> None:
    readers = [node]
    while is_before_shift and (pieces := pieces_of_shift(producer_of(readers[0].inputs[0]))):
        readers = [piece for piece in node.graph or () if piece in pieces]
    edit.before(readers[0])
    padded = edit.add("Pad", readers[0].inputs[0], edit.builder.shape([*[0] * len(extra), *extra]))
    for reader in readers:
        edit.set_input(reader, 0, padded)


def _crop(
    node: ir.Node,
    apart: Sequence[Dim],
    kept: Sequence[Dim],
    shape: Sequence[Dim],
    is_after_shift: bool,
    edit: Rewriter,
) -> None:
    last = node
    while is_after_shift and (shift := _shift_after(last)):
        last = shift
    value, pairs = last.outputs[0], itertools.pairwise(node.graph or ())
    edit.before(next((after for before, after in pairs if before is last), None))
    placeholder = edit.add("Identity", None)
    axes = [axis for axis, (old, new) in enumerate(zip(apart, kept)) if old != new]
    whole = placeholder if len(apart) == len(shape) else edit.builder.reshape(placeholder, apart)
    cut = edit.slice_axes(whole, axes, [0] * len(axes), [kept[axis] for axis in axes])
    edit.replace(value, cut if len(apart) == len(shape) else edit.builder.reshape(cut, shape))
    reader = placeholder.producer()
    assert reader is not None
    reader.replace_input_with(0, value)


class WindowPadding(Idiom):
    """The pad and the crop around windows."""

    padded = staticmethod(_pad_to_windows)
    cropped = staticmethod(_crop_windows)
