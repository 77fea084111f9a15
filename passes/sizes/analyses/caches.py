"""Finds the caches of a decoder: inputs that a step extends, and gives back or attends to.

It reads the nodes, since frozen shapes do not show the growth. Verification reads only the shapes
of the result, so that it does not share this file's mistakes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard, optional_input
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.sizes.analyses.precision import forms_of, producer_of, uses_of
from onnx_mend.passes.sizes.engine.walk import Walk

_MOVING = ("Expand", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")
_ATTENDING = ("Attention", "Einsum", "MatMul", "MultiHeadAttention", "QLinearMatMul")
_PAST_INPUTS = {
    ("", "Attention"): (4, 5),
    ("com.microsoft", "GroupQueryAttention"): (3, 4),
    ("com.microsoft", "MultiHeadAttention"): (6, 7),
}
_RANK_WITH_HEADS = 4


@dataclass(frozen=True)
class CacheSpan:
    """Positions count on from `past`, for `new` steps."""

    past: Dim
    new: Dim


@dataclass(frozen=True)
class Append:
    """`count` steps are put after `old`, along an axis that is counted from the back."""

    old: ir.Value
    axis: int
    count: Dim
    joined: ir.Value


def caches(walk: Walk) -> list[CacheSpan]:
    """The caches whose length is dynamic, or grows by a dynamic number of steps."""
    found = (cache for value in walk.model.graph.inputs for cache in _extensions(walk, value))
    return [cache for cache in dict.fromkeys(found) if walk.is_frozen(cache.past, cache.new)]


def cache_lengths(walk: Walk) -> list[Dim]:
    """The lengths of caches that were static at export."""
    lengths = dict.fromkeys(cache.past for cache in walk.shared(caches))
    return [length for length in lengths if walk.is_frozen(length)]


def single_step(walk: Walk) -> CacheSpan | None:
    """The cache that grew by one step at export, and is to grow by any number."""
    return next((cache for cache in walk.shared(caches) if walk.sample.is_unit(cache.new)), None)


def key_dims(walk: Walk) -> frozenset[str]:
    """The dims of a decoder's keys and values, which have four axes and are no images."""
    inputs, written = walk.model.graph.inputs, walk.problem.as_written.fact
    joined = {value: [it.joined for it in appends_to(value, written)] for value in inputs}
    keys = [it for it in inputs if any(map(_is_attended, (it, *joined[it])))]
    if not any(joined[value] for value in keys):
        return frozenset()
    steps = (cache.new for cache in walk.shared(caches))
    return dims.symbols_of(*steps, *(dim for it in keys for dim in walk.fact(it).shape or ()))


def appends_to(cache: ir.Value, fact_of: Callable[[ir.Value | None], Fact]) -> Iterator[Append]:
    """Each place at which a step extends this input."""
    for value in _moved(cache):
        shape = fact_of(value).shape or ()
        for node, index in uses_of(value) if shape else ():
            if index in _PAST_INPUTS.get((node.domain, node.op_type), ()) and len(shape) > 2:
                axis, new = -2, fact_of(node.inputs[0]).shape
            elif _is_first_part(node, index) and _is_kept(node.outputs[0], len(shape)):
                axis = node.attributes.get_int("axis", 0) % len(shape) - len(shape)
                new = fact_of(optional_input(node, 1 if node.op_type == "Concat" else 5)).shape
            else:
                continue
            count = new[axis] if new and len(new) >= -axis else 0
            yield Append(value, axis, count, node.outputs[0])


def _extensions(walk: Walk, cache: ir.Value) -> Iterator[CacheSpan]:
    written = walk.problem.as_written.fact
    for append in appends_to(cache, written):
        past = dims.substitute((written(append.old).shape or ())[append.axis], walk.problem.fixed)
        if (length := _as_own_dim(walk, cache, past)) is not None:
            yield CacheSpan(length, _steps(walk, cache, append.count))


def _as_own_dim(walk: Walk, cache: ir.Value, past: Dim) -> Dim | None:
    """A Reshape on the way may hide the length in a literal. A flattened image is no cache."""
    own = walk.fact(cache).shape or ()
    frozen = [it for it in own[1:] if walk.is_frozen(it) and not walk.sample.is_unit(it)]
    if not isinstance(past, int) or not frozen:
        return past
    equal = (it for it in frozen if walk.sample.at(it) == past)
    return next(equal, past if past in own else None)


def _steps(walk: Walk, cache: ir.Value, count: Dim) -> Dim:
    """The count of new steps may be a literal as yet: it is the input dim that equalled it."""
    size = walk.sample.at(count) if walk.sample.covers(count) else 0
    own = walk.fact(cache).shape or ()
    others = (dim for value in walk.model.graph.inputs for dim in walk.fact(value).shape or ())
    found = [d for d in others if d not in own and walk.is_frozen(d) and walk.sample.at(d) == size]
    return count if count in found else next(iter(found), size)


def _is_first_part(node: ir.Node, index: int) -> bool:
    if (node.domain, node.op_type) == ("com.microsoft", "QLinearConcat"):
        return index == 2
    if not is_standard(node, "Concat") or index != 0 or len(node.inputs) < 2:
        return False
    return not is_standard(producer_of(node.inputs[1]), "Constant", "ConstantOfShape")  # a pad


def _is_kept(joined: ir.Value, rank: int) -> bool:
    """Whether the result is given back, or is attended to with heads."""
    is_returned = any(form.is_graph_output() for it in _moved(joined) for form in forms_of(it))
    return is_returned or (rank >= _RANK_WITH_HEADS and _is_attended(joined))


def _is_attended(keys: ir.Value) -> bool:
    readers = (user for value in _moved(keys) for user, index in uses_of(value) if index > 0)
    return any(user.op_type in _ATTENDING for user in readers)


def _moved(value: ir.Value) -> list[ir.Value]:
    """The value, and those that hold its entries in other places."""
    found = [value]
    for known in found:
        for user, index in uses_of(known):
            is_copy = is_standard(user, "Concat") and len(user.inputs) == 1
            found += user.outputs if index == 0 and (is_copy or is_standard(user, *_MOVING)) else ()
    return found
