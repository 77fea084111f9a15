"""Checks that a decoder's cache comes out in a shape in which it can be fed back."""

from __future__ import annotations

import itertools

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.verification.caches import fixed_axes
from onnx_mend.verification.checks.repair_session import RepairSession
from onnx_mend.verification.results import CheckResult, Sizes

NAME = "cache-shapes"

_Shape = tuple[Dim, ...]


def misshapen_cache(session: RepairSession) -> CheckResult | None:
    """A failure if an axis of a cache fits its input at the sample alone, or for one token."""
    inputs, batches = session.space.shapes, session.space.row_dims[:1]
    outputs = {name: session.result.output_shape(name) for name in session.result.output_names}
    for name, output, axes in fixed_axes(inputs, outputs, batches):
        before, after = inputs[name], outputs[output]
        for run, axis in itertools.product(session.runs, axes):
            if _is_spoilt(session, before, after[axis], axis, run.sizes):
                taken, given = (", ".join(map(str, it)) for it in (before, after))
                detail = f"{output} is [{given}], and cannot be fed back as {name} [{taken}]"
                node = session.result.producer_of(output)
                return CheckResult(NAME, "failed", detail, run.sizes, node)
    return None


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
