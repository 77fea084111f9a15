"""Finds the key/value caches of a decoder."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.nodes import is_standard
from onnx_mend.passes.sizes.engine.walk import Walk


def cache_lengths(walk: Walk) -> list[Dim]:
    """An input that is extended and given back is a cache, and positions count on from it."""
    lengths: list[Dim] = []
    for past in walk.model.graph.inputs:
        shape = walk.fact(past).shape or ()
        for node, index in past.uses() if shape else ():
            if is_standard(node, "Concat") and index == 0 and _is_given_back(node.outputs[0]):
                lengths.append(shape[node.attributes.get_int("axis", 0) % len(shape)])
    return [length for length in dict.fromkeys(lengths) if walk.is_frozen(length)]


def _is_given_back(value: ir.Value) -> bool:
    copies = (user.outputs[0] for user in value.consumers() if is_standard(user, "Identity"))
    return any(it.is_graph_output() for it in (value, *copies))
