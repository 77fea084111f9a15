"""Checks that the dims which were to become dynamic are free to vary."""

from __future__ import annotations

import re
from collections.abc import Mapping

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims.relations import Relation
from onnx_mend.passes.request import SizeRequest
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.results import CheckResult
from onnx_mend.verification.sizes.space import SizeSpace

NAME = "dynamic-dims"
MAX_RELATED_DIMS = 12


def _requested_dims(request: SizeRequest, space: SizeSpace) -> set[str]:
    """The input dims that the user asked to be dynamic."""
    names = {dim for shape in request.input_shapes.values() for dim in shape}
    for name, axes in request.dynamic_axes.items():
        shape = space.shapes.get(name, ())
        names.update(str(shape[axis]) for axis in axes if -len(shape) <= axis < len(shape))
        names.update(axes.values() if isinstance(axes, Mapping) else ())
    return {name for name in space.names if name in names}


def check_dynamic_dims(session: RepairSession, request: SizeRequest) -> CheckResult:
    """Fails if the graph holds one of the dims at one size, or two of them equal."""
    space = session.space
    asked = _requested_dims(request, space) | session.baked
    groups = space.conditions.groups
    names = [it for it in space.names if it in asked and it in groups[it][:MAX_RELATED_DIMS]]
    if not names:
        return CheckResult(NAME, "skipped", "no dim was to be made dynamic")
    for name in names:
        if (condition := space.pinned_by(name)) is not None and not _is_narrowed(space, name):
            return _failure(f"{name} is dynamic in name only", condition)
    related = (
        (name, other)
        for name in names
        for other in groups[name][groups[name].index(name) + 1 : MAX_RELATED_DIMS]
        if other in asked
    )
    for first, second in related:
        if (condition := space.tied_by(first, second)) and _meant_to_differ(space, first, second):
            return _failure(f"{first} and {second} cannot differ", condition)
    for batch in (it for it in space.row_dims[:1] if it in names and _is_a_batch(session, it)):
        if (condition := _shared_with_batch(space, batch)) is not None:
            return _failure(f"{batch} is mixed with another dim", condition)
    detail = f"no operator holds {', '.join(names[:MAX_RELATED_DIMS])} at one size"
    if steps := dict.fromkeys(
        filter(None, (_stepped_by(space, name) for name in names[:MAX_RELATED_DIMS]))
    ):
        detail += f"; the graph needs {' and '.join(map(str, steps))}"
    return CheckResult(NAME, "passed", detail)


def _is_a_batch(session: RepairSession, name: str) -> bool:
    """Whether more than a guess says so. The steps of `[1, m, 8]` may need a least count."""
    space = session.space
    is_first = any(shape[:1] == (dims.symbol(name),) for shape in space.shapes.values())
    return is_first or space.is_called_a_batch(name) or session.is_frozen_at_one(name)


def _is_narrowed(space: SizeSpace, name: str) -> bool:
    """Whether a stated limit is what confines the dim, and leaves it more than one size."""
    base = space.at_sample
    if base is None or not any(name in limit.symbols for limit in space.limits):
        return False
    moved = (space.toward(base, name, base[name] + step) for step in (-1, 1))
    return any(sizes and sizes[name] != base[name] for sizes in moved)


def _meant_to_differ(space: SizeSpace, first: str, second: str) -> bool:
    """Two axes of one input are, and so are two lengths that someone gave different names."""
    pair = {dims.symbol(first), dims.symbol(second)}
    if any(pair == {limit.left, limit.right} for limit in space.limits):
        return False
    if any(pair <= set(shape) for shape in space.shapes.values()):
        return True
    data = {dim for name, shape in space.shapes.items() if "mask" not in name for dim in shape}
    # Tools number the names that they make up, one for each axis of each input.
    chosen = not re.search(r"\d", first + second) and not {first, second} & set(space.row_dims)
    return chosen and pair <= data


def _shared_with_batch(space: SizeSpace, batch: str) -> Relation | None:
    """A condition that a batch meets and its rows alone do not, although some lone rows do."""
    if space.near(space.sample, {batch: 1}) is None:
        return None
    return next(filter(None, (space.broken_at(it | {batch: 1}) for it in space.new_sizes())), None)


def _stepped_by(space: SizeSpace, name: str) -> Relation | None:
    """A condition that rules out both neighbours of the sample, as divisibility does."""
    base = space.at_sample
    if base is None or base[name] < 2 or space.allows({**base, name: base[name] - 1}):
        return None
    return space.broken_at({**base, name: base[name] + 1})


def _failure(fault: str, condition: Relation) -> CheckResult:
    detail = f"{fault}: {condition.node or 'the graph'} needs {condition}"
    return CheckResult(NAME, "failed", detail, node=condition.node)
