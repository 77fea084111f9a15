"""Checks that a decoder's cache comes out in a shape in which it can be fed back."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.verification.caches import MAX_SHAPE_PAIRS, namesakes
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.results import CheckResult, Sizes

NAME = "cache-shapes"

_Shape = tuple[Dim, ...]
_CACHE_WORD = re.compile("past|present|cache", re.IGNORECASE)
_CACHE_RANK = 3


def misshapen_cache(session: RepairSession) -> CheckResult | None:
    """A failure if an axis of a cache fits its input at the sample alone, or for one token."""
    for name, output, axes in _pairs(session):
        before, after = session.space.shapes[name], session.result.output_shape(output)
        for run, axis in itertools.product(session.runs, axes):
            if _is_spoilt(session, before, after[axis], axis, run.sizes):
                taken, given = (", ".join(map(str, it)) for it in (before, after))
                detail = f"{output} is [{given}], and cannot be fed back as {name} [{taken}]"
                node = session.result.producer_of(output)
                return CheckResult(NAME, "failed", detail, run.sizes, node)
    return None


def _pairs(session: RepairSession) -> Iterator[tuple[str, str, list[int]]]:
    """Each input with the output that continues it, and the axes that no step may change."""
    result, batches = session.result, session.space.row_dims[:1]
    inputs = {name: it for name, it in session.space.shapes.items() if len(it) >= _CACHE_RANK}
    outputs = {name: result.output_shape(name) for name in result.output_names}
    named = {
        name: output
        for name, output in namesakes(inputs, outputs).items()
        if _CACHE_WORD.search(name + output) and len(inputs[name]) == len(outputs[output])
    }
    for name, output in named.items():
        shape = enumerate(inputs[name])
        yield name, output, [a for a, dim in shape if isinstance(dim, int) or str(dim) in batches]
    # Without names, only growth tells a cache, and only its first axis is beyond doubt.
    shapes = {shape: name for name, shape in inputs.items() if name not in named}
    others = {shape: name for name, shape in outputs.items()}
    for before, name in shapes.items() if len(shapes) * len(others) <= MAX_SHAPE_PAIRS else ():
        grown = [after for after in others if _has_grown(before[1:], after[1:])]
        if grown and all(after[0] != before[0] for after in grown):
            yield name, others[grown[0]], [0]


def _has_grown(before: _Shape, after: _Shape) -> bool:
    """Whether one dynamic axis is longer by something that does not depend on it."""
    changed = [(old, new) for old, new in zip(before, after) if old != new]
    if len(before) != len(after) or len(changed) != 1:
        return False
    ((old, new),) = changed
    name = dims.symbol_name(old)
    return name is not None and name not in dims.symbols_of(new - old)


def _is_spoilt(session: RepairSession, before: _Shape, dim: Dim, axis: int, sizes: Sizes) -> bool:
    foreign = dims.symbols_of(dim) - dims.symbols_of(*before)
    if not foreign or not dims.symbols_of(dim, *before) <= sizes.keys():
        return False
    at_sample = {**sizes, **{name: session.space.sample.get(name, 1) for name in foreign}}
    try:
        gaps = [dims.evaluate(dim - before[axis], it) for it in (at_sample, sizes)]
    except ZeroDivisionError:
        return False
    return gaps[0] == 0 != gaps[1]
