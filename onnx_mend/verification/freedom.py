"""Checks that the dims which were to become dynamic are free to vary."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping

from onnx_mend.ir_utils import dims
from onnx_mend.passes.request import SizeRequest
from onnx_mend.verification.conditions import Condition
from onnx_mend.verification.results import CheckResult
from onnx_mend.verification.sizes import SizeSpace

NAME = "dynamic-dims"


def requested_dims(request: SizeRequest, space: SizeSpace) -> set[str]:
    """The input dims that the user asked to be dynamic."""
    names = {dim for shape in request.input_shapes.values() for dim in shape}
    for name, axes in request.dynamic_axes.items():
        shape = space.shapes.get(name, ())
        names.update(str(shape[axis]) for axis in axes if -len(shape) <= axis < len(shape))
        names.update(axes.values() if isinstance(axes, Mapping) else ())
    return {name for name in space.names if name in names}


def check_freedom(space: SizeSpace, asked: Collection[str]) -> CheckResult:
    """Fails if the graph holds one of the dims at one size, or two of them equal."""
    names = [name for name in space.names if name in asked]
    if not names:
        return CheckResult(NAME, "skipped", "no dim was to be made dynamic")
    for name in names:
        if (condition := space.pinned_by(name)) is not None:
            return _failure(f"{name} is dynamic in name only", condition)
    for first, second in itertools.combinations(names, 2):
        if _meant_to_differ(space, first, second) and (condition := space.tied_by(first, second)):
            return _failure(f"{first} and {second} cannot differ", condition)
    for batch in (name for name in space.row_dims[:1] if name in names):
        if (condition := _shared_with_batch(space, batch)) is not None:
            return _failure(f"{batch} is mixed with another dim", condition)
    detail = f"no operator holds {', '.join(names)} at one size"
    if steps := dict.fromkeys(filter(None, (_stepped_by(space, name) for name in names))):
        detail += f"; the graph needs {' and '.join(map(str, steps))}"
    return CheckResult(NAME, "passed", detail)


def _meant_to_differ(space: SizeSpace, first: str, second: str) -> bool:
    """Two axes of one input are, and so are two lengths that someone gave different names."""
    pair = {dims.symbol(first), dims.symbol(second)}
    if any(pair <= set(shape) for shape in space.shapes.values()):
        return True
    data = {dim for name, shape in space.shapes.items() if "mask" not in name for dim in shape}
    # Tools number the names that they make up, one for each axis of each input.
    chosen = not re.search(r"\d", first + second) and not {first, second} & set(space.row_dims)
    stated = any(pair == {limit.left, limit.right} for limit in space.limits)
    return chosen and pair <= data and not stated


def _shared_with_batch(space: SizeSpace, batch: str) -> Condition | None:
    """A condition that a batch meets and its rows alone do not, although some lone rows do."""
    if space.near(space.sample, {batch: 1}) is None:
        return None
    return next(filter(None, (space.broken_at(it | {batch: 1}) for it in space.new_sizes())), None)


def _stepped_by(space: SizeSpace, name: str) -> Condition | None:
    """A condition that rules out both neighbours of the sample, as divisibility does."""
    base = space.near(space.sample)
    if base is None or base[name] < 2 or space.allows(base | {name: base[name] - 1}):
        return None
    return space.broken_at(base | {name: base[name] + 1})


def _failure(fault: str, condition: Condition) -> CheckResult:
    detail = f"{fault}: {condition.node or 'the graph'} needs {condition}"
    return CheckResult(NAME, "failed", detail, node=condition.node)
