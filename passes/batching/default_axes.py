"""Chooses the axes for `--dynamic-batch`."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.batching.axis_roles import AxisRole, roles_of
from onnx_mend.passes.batching.findings import listed_axes
from onnx_mend.passes.batching.held import is_batch_name, is_extent_name
from onnx_mend.passes.batching.regions import reads
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.inputs.interface import Axis
from onnx_mend.passes.request import SizeRequest

_SHARED = None
Options = list[int | None]
"""The axes of an input that may be the batch. None means that all rows may share the input."""


def with_batch_axes(model: ir.Model, context: PassContext) -> SizeRequest:
    """The request with a batch axis for each input that the user has not given a shape."""
    request, graph = context.request, model.graph
    wanted = interface.wanted_axes(graph, request)
    asked = {value: str(new) for (value, _), new in wanted.items() if is_batch_name(str(new))}
    fed = [value for value in graph.inputs if value.const_value is None and _dims(value)]
    left = [v for v in fed if v.name not in request.input_shapes and v not in asked]
    analysis = context.analysis(model)
    roles = roles_of(analysis, ((value, axis) for value in left for axis in _open_axes(value)))
    options = {value: _options(value, roles, is_alone=len(fed) == 1) for value in left}
    if not asked and all(found == [_SHARED] for found in options.values()):
        options = _first_axes(analysis, left)
    axes = {value: found[0] for value, found in options.items() if found[0] is not None}
    declared = (str(_dims(value)[axis]) for value, axis in axes.items())
    name = next(filter(is_batch_name, (*asked.values(), *declared)), "batch")
    if not _are_clear(context, options, name, bool(axes or asked)):
        return request
    shared = [value for value in left if value not in axes]
    if states := _handed_back(analysis, shared, [*axes, *asked]):
        for value, output in states.items():
            _ask_about_state(context, value, output, name)
        return request
    if any(_dims(value)[axis] != 1 for value, axis in axes.items()):  # else add-batch tells them
        message = f"{name} is {listed_axes({value.name or '': a for value, a in axes.items()})}"
        context.report(Diagnostic(code="batch-axes", severity=Severity.NOTE, message=message))
    labels = {value.name or "": {axis: name} for value, axis in axes.items()}
    for (value, axis), new in wanted.items():
        if value in axes:
            labels[value.name or ""].setdefault(axis, str(new))
    return dataclasses.replace(request, dynamic_axes={**request.dynamic_axes, **labels})


def _dims(value: ir.Value) -> list[int | str]:
    return [dim if isinstance(dim, int) else str(dim) for dim in value.shape or ()]


def _open_axes(value: ir.Value) -> list[int]:
    """The axes of size 1, and a first axis whose name does not say what it is."""
    first, *_ = shape = _dims(value)
    is_open = isinstance(first, str) and (
        interface.is_generated(first) or not is_extent_name(first)
    )
    return [axis for axis, dim in enumerate(shape) if dim == 1 or (axis == 0 and is_open)]


def _options(value: ir.Value, roles: Mapping[Axis, AxisRole], is_alone: bool) -> Options:
    shape, axes = _dims(value), _open_axes(value)
    named = [axis for axis, dim in enumerate(shape) if is_batch_name(str(dim))]
    if taken := named or [axis for axis in axes if roles[value, axis] is AxisRole.BATCH]:
        return [taken[0]]
    axes = [axis for axis in axes if roles[value, axis] is AxisRole.UNKNOWN]
    if 0 not in axes:
        return [*axes, _SHARED]
    if len(shape) == 1 and not is_alone:  # a time step for each row, or one position for all
        return [0, _SHARED]
    return [0, 1] if len(shape) == 3 and 1 in axes else [0]  # a sequence of one may come first


def _first_axes(analysis: ShapeAnalysis, inputs: Sequence[ir.Value]) -> dict[ir.Value, Options]:
    """An export at a larger batch has it first, if all inputs agree in that axis."""
    roles = set(roles_of(analysis, ((value, 0) for value in inputs)).values())
    if len({_dims(value)[0] for value in inputs}) != 1 or AxisRole.OTHER in roles:
        return {}
    return {value: [0] if AxisRole.BATCH in roles else [0, _SHARED] for value in inputs}


def _are_clear(
    context: PassContext, options: Mapping[ir.Value, Options], name: str, has_batch: bool
) -> bool:
    """Asks about each input that has several options."""
    unclear = {value: found for value, found in options.items() if len(found) > 1}
    for value, found in unclear.items():
        if len(options) == 1 and not context.request.input_shapes:
            found = [axis for axis in found if axis is not _SHARED]  # some input must have it
        ways = ["in none, if all rows share it" if a is None else f"in axis {a}" for a in found]
        message = f"input {value.name!r} {value.shape} may have the batch {' or '.join(ways)}"
        flags = " or ".join(_flag(value, axis, name) for axis in found)
        context.refuse("batch-ambiguous", None, message, f"say so with {flags}")
    if not has_batch:
        hint = "name it in the input's --input-shape"
        context.refuse("batch-ambiguous", None, "no input has an axis that can be the batch", hint)
    return has_batch and not unclear


def _handed_back(
    analysis: ShapeAnalysis, shared: Sequence[ir.Value], batched: Sequence[ir.Value]
) -> dict[ir.Value, ir.Value]:
    """The shared inputs that look like a state, each with the output that would outgrow it."""
    graph, found = analysis.model.graph, {}
    grown = _reached(graph, batched) if shared else set()
    for value in shared:
        fact = analysis.fact(value)
        facts = ((it, analysis.fact(it)) for it in graph.outputs if it in grown)
        alike = [it for it, own in facts if (own.dtype, own.shape) == (fact.dtype, fact.shape)]
        reached = _reached(graph, [value]) if alike else set()
        if output := next((it for it in alike if it in reached), None):
            found[value] = output
    return found


def _reached(graph: ir.Graph, starts: Sequence[ir.Value]) -> set[ir.Value]:
    reached = set(starts)
    for node in graph:
        if not reached.isdisjoint(reads(node)):
            reached.update(node.outputs)
    return reached


def _ask_about_state(context: PassContext, value: ir.Value, output: ir.Value, name: str) -> None:
    message = (
        f"input {value.name!r} {value.shape} shows no batch axis, and may be a state:"
        f" output {output.name!r} has its shape, and gets the batch"
    )
    ways = [_flag(value, axis, name) for axis in _open_axes(value)]
    own = f"name its batch with {' or '.join(ways)}" if ways else "export it with an axis of size 1"
    hint = f"{own}, or let all rows share it with {_flag(value, _SHARED, name)}"
    context.refuse("batch-ambiguous", None, message, hint)


def _flag(value: ir.Value, axis: int | None, name: str) -> str:
    shape = [name if other == axis else "_" for other in range(len(_dims(value)))]
    return "--input-shape " + shlex.quote(f"{value.name}:{','.join(shape)}")
