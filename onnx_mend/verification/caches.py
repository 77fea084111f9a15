"""Recognises a decoder's cache: inputs that come back as outputs, longer by the new tokens."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.relations import Relation
from onnx_mend.ir_utils.graph.nodes import required_inputs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

MAX_SHAPE_PAIRS = 1024
"""With more pairs of an input's and an output's shape, a cache is found by its names alone."""

_Shape = tuple[Dim, ...]
_LEAST_RANK = 3
_CACHE_WORD = re.compile("past|present|cache", re.IGNORECASE)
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
    by_name = _namesakes(inputs, outputs)
    shapes = dict.fromkeys(shape for shape in inputs.values() if len(shape) >= _LEAST_RANK)
    grown = dict.fromkeys(
        it for it in outputs.values() if len(it) >= _LEAST_RANK and it not in shapes
    )
    pairs = [(inputs[name], outputs[twin]) for name, twin in by_name.items()]
    if len(shapes) * len(grown) <= MAX_SHAPE_PAIRS:
        pairs += [(before, after) for before in shapes for after in grown]
    for before, after in pairs:
        if (growth := _growth(before, after, lengths)) is not None:
            continued = _continued(growth, inputs, outputs, by_name, lengths)
            return Cache(*growth, continued)
    return None


def fixed_axes(
    inputs: Mapping[str, _Shape], outputs: Mapping[str, _Shape], batches: Container[str]
) -> Iterator[tuple[str, str, list[int]]]:
    """Each input of a cache, the output that continues it, and the axes that no step may change.

    Unlike `find_cache`, it also finds a cache that comes out in a wrong shape.
    """
    inputs = {name: shape for name, shape in inputs.items() if len(shape) >= _LEAST_RANK}
    named = {
        name: output
        for name, output in _namesakes(inputs, outputs).items()
        if _CACHE_WORD.search(name + output) and len(inputs[name]) == len(outputs[output])
    }
    for name, output in named.items():
        shape = enumerate(inputs[name])
        yield name, output, [a for a, dim in shape if isinstance(dim, int) or str(dim) in batches]
    # Without names, only growth tells a cache, and only its first axis is beyond doubt.
    shapes = {shape: name for name, shape in inputs.items() if name not in named}
    others = {shape: name for name, shape in outputs.items()}
    for before, name in shapes.items() if len(shapes) * len(others) <= MAX_SHAPE_PAIRS else ():
        grown = [after for after in others if _step(before[1:], after[1:])]
        if grown and all(after[0] != before[0] for after in grown):
            yield name, others[grown[0]], [0]


def _namesakes(inputs: Iterable[str], outputs: Iterable[str]) -> dict[str, str]:
    """Pairs inputs with outputs of the same name in another tense: `past_key`, `present_key`."""
    stems = {_stem(name): name for name in outputs}
    return {name: stems[_stem(name)] for name in inputs if _stem(name) in stems}


def _step(before: _Shape, after: _Shape) -> tuple[str, Dim] | None:
    """The one dim that differs, and by how much, if that does not depend on the dim itself."""
    changed = [(old, new) for old, new in zip(before, after) if old != new]
    if len(before) != len(after) or len(changed) != 1:
        return None
    ((old, new),) = changed
    name, step = dims.symbol_name(old), new - old
    return (name, step) if name and name not in dims.symbols_of(step) else None


def _growth(before: _Shape, after: _Shape, lengths: set[Dim]) -> tuple[str, Dim] | None:
    """A step by a count of tokens: a positive number, or another dim of the inputs."""
    if len(before) < _LEAST_RANK or (found := _step(before, after)) is None:
        return None
    _, step = found
    return found if (step > 0 if isinstance(step, int) else step in lengths) else None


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
