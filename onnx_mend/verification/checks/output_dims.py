"""Checks that each restored dim reaches the outputs as a dim of its kind does."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.results import CheckResult

NAME = "output-dims"
_IMAGE_RANK = 4
_Shape = tuple[Dim, ...]


def check_output_dims(session: RepairSession) -> CheckResult:
    """Fails for a batch inside another axis, and for an image that lost one of its sides."""
    space, result = session.space, session.result
    batches = [name for name in space.row_dims[:1] if session.is_frozen_at_one(name)]
    sides = list(dict.fromkeys(_restored_sides(session)))
    if not batches and not sides:
        return CheckResult(NAME, "skipped", "no batch of 1 and no image size was restored")
    shapes = {name: result.output_shape(name) for name in result.output_names}
    for name, shape in shapes.items():
        faults = itertools.chain(
            *(_poured(shape, batch) for batch in batches),
            *(_lost_side(session, shape, *pair) for pair in sides),
        )
        if (fault := next(faults, None)) is not None:
            detail = f"{name} is [{', '.join(map(str, shape))}]: {fault}"
            return CheckResult(NAME, "failed", detail, node=result.producer_of(name))
    if not any(it and all(map(result.analysis.is_resolved, it)) for it in shapes.values()):
        return CheckResult(NAME, "skipped", "only a run can tell the dims of the outputs")
    names = ", ".join(dict.fromkeys([*batches, *itertools.chain(*sides)]))
    return CheckResult(NAME, "passed", f"no output has lost or misplaced {names}")


def _restored_sides(session: RepairSession) -> Iterator[tuple[str, str]]:
    """Neighbouring axes of an image, such as height and width, that were both baked."""
    known = (session.baked & session.space.sample.keys()) - set(session.space.row_dims)
    for shape in session.space.shapes.values():
        names = [dims.symbol_name(dim) or "" for dim in shape[1:]]
        if len(shape) >= _IMAGE_RANK:
            pairs = itertools.pairwise(names)
            yield from (it for it in pairs if it[0] != it[1] and known.issuperset(it))


def _poured(shape: _Shape, batch: str) -> Iterator[str]:
    """The export's leading 1 has stayed, and the batch is in a later axis."""
    for axis, dim in enumerate(shape):
        if (
            batch in dims.symbols_of(dim)
            and shape[0] == 1
            and dims.substitute(dim, {batch: 1}) != 1
        ):
            yield f"{batch} was poured into axis {axis}"


def _lost_side(session: RepairSession, shape: _Shape, first: str, second: str) -> Iterator[str]:
    """One side follows its dim, and its neighbour is what the other would give at the sample."""
    sample, present = session.space.sample, dims.symbols_of(*shape)
    if len(shape) < _IMAGE_RANK or (first in present) == (second in present):
        return
    kept, lost = (first, second) if first in present else (second, first)
    for pair in itertools.pairwise(shape[1:]):
        own, neighbour = pair if kept == first else reversed(pair)
        if dims.symbols_of(own) == {kept} and dims.symbols_of(neighbour) <= {kept}:
            wanted = dims.evaluate(own, {kept: sample[lost]})
            if wanted > 1 and dims.evaluate(neighbour, sample) == wanted:
                yield f"it follows {kept}, and has lost {lost}"
