"""Sizes in the operators that lengthen an axis: Concat and Pad."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import is_standard
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation, replaced
from onnx_mend.passes.sizes.emitter import Emitter
from onnx_mend.passes.sizes.engine.decisions import Answer
from onnx_mend.passes.sizes.engine.equations import Guess, Hole
from onnx_mend.passes.sizes.engine.walk import Site, Trial
from onnx_mend.passes.sizes.origins import layout
from onnx_mend.passes.sizes.sites.cuts import known_entries
from onnx_mend.passes.sizes.sites.upstream import STAYS, follow_upstream, same_origin, stay

TO_A_MULTIPLE = "a pad up to a whole number of windows stays so"


def _concat(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    outputs = trial.general(op)
    shape = outputs[0].shape if outputs else None
    if shape is None or any(fact.shape is None for fact in op.inputs):
        return outputs
    axis = op.axis(len(shape))
    if isinstance(shape[axis], int):
        return outputs
    origins = trial.equations.origins
    pieces = [origins.recall(op.shape(index)[axis]) for index in range(len(op.inputs))]
    _note_cache(trial, op.node, pieces[0])
    return [Fact(outputs[0].dtype, replaced(shape, axis, origins.remember(layout.join(pieces))))]


def _note_cache(trial: Trial, node: ir.Node, length: Dim) -> None:
    """An input that is extended and given back is a cache, and positions count on from it."""
    past, present = node.inputs[0], node.outputs[0]
    results = [present, *(u.outputs[0] for u in present.consumers() if is_standard(u, "Identity"))]
    is_cache = (
        past is not None and past.is_graph_input() and any(r.is_graph_output() for r in results)
    )
    if is_cache and trial.is_frozen(length) and length not in trial.progress.cache_lengths:
        trial.progress.cache_lengths.append(length)


def _pad(trial: Trial, op: Operation) -> Sequence[Fact] | None:
    node, shape = op.node, list(op.shape(0))
    if op.version < 11 or not (trial.is_suspect(*shape) or node in trial.problem.overrides):
        return None
    written, axes = known_entries(op, "pads", 1), op.int_list("axes", 3)
    if axes is None:
        return None
    pads, changes = list(written), []
    count = len(pads) // 2
    is_filling = not any(written[:count])  # then a 0 at the back may have been computed too
    for index, axis in enumerate(axis % len(shape) for axis in axes or range(len(shape))):
        # The side that fills up to a length is the back, unless only the front is padded.
        side = index if pads[index] and not pads[count + index] else count + index
        literal, other = pads[side], pads[index] + pads[count + index] - pads[side]
        answer = trial.override(node, axis)
        if answer is not None:
            answer = Answer(answer.dim - shape[axis] - other)
        elif isinstance(literal, int) and trial.is_suspect(shape[axis]):
            is_open = literal > 0 or (is_filling and not trial.sample.is_unit(shape[axis]))
            guesses = functools.partial(_guess_pad, trial, node, axis, literal, other)
            answer = trial.hole(node, "pad", axis, literal, guesses) if is_open else None
        # Even pads are a convolution's; uneven ones may have been computed from the size.
        is_doubtful = (
            answer and answer.rule == STAYS and literal != other and trial.is_frozen(shape[axis])
        )
        if answer is not None and (answer.dim != literal or is_doubtful):
            changes.append((f"pads[{side}]", literal, answer))
            pads[side] = answer.dim
        growth = pads[index] + pads[count + index]
        shape[axis] = shape[axis] if growth == 0 else shape[axis] + growth
    if changes:
        apply = functools.partial(Emitter.set_entries, node=node, index=1, entries=pads)
        trial.repair(node, "baked-pad", changes, apply if pads != written else None)
    return [Fact(op.inputs[0].dtype, tuple(shape))]


def _guess_pad(
    trial: Trial, node: ir.Node, axis: int, literal: int, other: Dim, equal: Sequence[Hole]
) -> list[Guess]:
    length = (trial.fact(node.inputs[0]).shape or ())[axis]
    if trial.sample.is_unit(length):
        return []  # a batch is padded up to something, never by a fixed amount
    window = trial.equations.multiples.get(str(equal[0].symbol), 0)
    if literal < window and other == 0 and trial.is_frozen(length):
        return [Guess(-length % window, TO_A_MULTIPLE), *stay(literal)]
    if not literal or other != 0:
        return stay(literal)
    total = trial.sample.at(length) + literal
    earlier = follow_upstream(trial, node, total, lambda dim, *_: same_origin(dim, length))
    return [*(Guess(guess.dim - length, guess.rule) for guess in earlier), *stay(literal)]


SITES: dict[str, Site] = {"Concat": _concat, "Pad": _pad}
