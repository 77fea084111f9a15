"""Recognises a decoder's cache: inputs that come back as outputs, longer by the new tokens."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.nodes import required_inputs
from onnx_mend.ir_utils.relations import Relation
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

MAX_SHAPE_PAIRS = 1024
"""With more pairs of an input's and an output's shape, a cache is found by its names alone."""

_Shape = tuple[Dim, ...]
_TENSE = re.compile(r"past(_key_values)?|present|prev|next|new|updated|input|output|in|out")


@dataclass(frozen=True)
class Cache:
    """How one step's outputs become the next step's inputs."""

    past: str
    """The dim of the cache's length."""
    new: Dim
    """What it grows by: a dim, or a number."""
    outputs: dict[str, str]
    """The output that continues each input. States of a fixed size are among them."""


def find_cache(analysis: ShapeAnalysis, relations: Iterable[Relation]) -> Cache | None:
    """The model's cache. The relations tell what a dim such as `total` stands for."""
    meanings = {
        name: other
        for it in relations
        for side, other in ((it.left, it.right), (it.right, it.left))
        if it.relation == "=="
        and (name := dims.symbol_name(side))
        and not dims.symbol_name(other)
        and name not in dims.symbols_of(other)
    }
    graph = analysis.model.graph
    inputs, outputs = (
        {
            value.name or "": tuple(
                dims.substitute(dim, meanings) for dim in analysis.fact(value).shape or ()
            )
            for value in values
        }
        for values in (required_inputs(analysis.model), graph.outputs)
    )
    lengths = {dim for shape in inputs.values() for dim in shape if dims.symbol_name(dim)}
    by_name = namesakes(inputs, outputs)
    shapes = dict.fromkeys(shape for shape in inputs.values() if len(shape) > 2)
    grown = dict.fromkeys(it for it in outputs.values() if len(it) > 2 and it not in shapes)
    pairs = [(inputs[name], outputs[twin]) for name, twin in by_name.items()]
    if len(shapes) * len(grown) <= MAX_SHAPE_PAIRS:
        pairs += [(before, after) for before in shapes for after in grown]
    for before, after in pairs:
        if (growth := _growth(before, after, lengths)) is not None:
            continued = _continued(growth, inputs, outputs, by_name, lengths)
            return Cache(*growth, continued)
    return None


def namesakes(inputs: Iterable[str], outputs: Iterable[str]) -> dict[str, str]:
    """Pairs inputs with outputs of the same name in another tense: `past_key`, `present_key`."""
    stems = {_stem(name): name for name in outputs}
    return {name: stems[_stem(name)] for name in inputs if _stem(name) in stems}


def _growth(before: _Shape, after: _Shape, lengths: set[Dim]) -> tuple[str, Dim] | None:
    changed = [(first, second) for first, second in zip(before, after) if first != second]
    if len(before) != len(after) or len(before) < 3 or len(changed) != 1:
        return None
    name, step = dims.symbol_name(changed[0][0]), changed[0][1] - changed[0][0]
    is_count = step > 0 if isinstance(step, int) else step in lengths and step != changed[0][0]
    return (name, step) if name and is_count else None


def _continued(
    growth: tuple[str, Dim],
    inputs: dict[str, _Shape],
    outputs: dict[str, _Shape],
    by_name: dict[str, str],
    lengths: set[Dim],
) -> dict[str, str]:
    """Pairs by name, as `past_key` with `present_key`, and the rest of one shape in their order."""
    past, new = growth
    named = {
        name: twin
        for name, twin in by_name.items()
        if _growth(inputs[name], outputs[twin], lengths) == growth
        or (inputs[name] == outputs[twin] and (isinstance(new, int) or new not in inputs[name]))
    }
    waiting: dict[_Shape, list[str]] = defaultdict(list)
    for name in (name for name in outputs if name not in named.values()):
        waiting[outputs[name]].append(name)
    for name, shape in inputs.items():
        longer = tuple(dim + new if dims.symbol_name(dim) == past else dim for dim in shape)
        if name not in named and longer != shape and waiting[longer]:
            named[name] = waiting[longer].pop(0)
    return named


def _stem(name: str) -> tuple[str, ...]:
    words = re.findall(r"past_key_values|[a-z]+|\d+", name.lower())
    return tuple(word for word in words if not _TENSE.fullmatch(word))
