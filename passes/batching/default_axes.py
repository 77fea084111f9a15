"""Chooses the axes for `--dynamic-batch`."""

from __future__ import annotations

import dataclasses
import shlex

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.batching.axis_roles import Role, role_of
from onnx_mend.passes.batching.held import is_batch_name, is_extent_name
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.request import SizeRequest

_SHARED = None
Options = list[int | None]


def with_batch_axes(model: ir.Model, context: PassContext) -> SizeRequest:
    """The request with a batch axis for each input that the user has not given a shape."""
    request, graph = context.request, model.graph
    wanted = interface.wanted_axes(graph, request)
    asked = {value: new for (value, _), new in wanted.items() if is_batch_name(str(new))}
    fed = [
        v for v in graph.inputs if v.const_value is None and v.shape is not None and len(v.shape)
    ]
    left = [v for v in fed if v.name not in request.input_shapes and v not in asked]
    analysis = context.analysis(model)
    options = {value: _options(analysis, value, len(fed) == 1) for value in left}
    if not asked and all(found == [_SHARED] for found in options.values()):
        options = _without_a_one(analysis, left)
    name = str(next(iter(asked.values()), None) or _name(options))
    if unclear := {value: found for value, found in options.items() if len(found) > 1}:
        _ask(context, unclear, name)
        return dataclasses.replace(request, dynamic_batch=False)
    axes = {value: found[0] for value, found in options.items() if found[0] is not None}
    if not axes and not asked:
        hint = "name the axis with --input-shape NAME:batch,..."
        context.refuse("batch-ambiguous", None, "no input has an axis that can be the batch", hint)
    elif axes:
        _tell(context, axes, name)
    labels = {axis: str(new) for axis, new in wanted.items()} | dict.fromkeys(axes.items(), name)
    dynamic_axes = {
        value.name or "": {a: label for (it, a), label in labels.items() if it is value}
        for value in axes
    }
    return dataclasses.replace(request, dynamic_axes={**request.dynamic_axes, **dynamic_axes})


def _options(analysis: ShapeAnalysis, value: ir.Value, is_alone: bool) -> Options:
    """The axes that may be the batch. None stands for an input that all rows share."""
    shape = list(value.shape or ())
    names = {axis: str(dim) for axis, dim in enumerate(shape) if not isinstance(dim, int)}
    if named := [axis for axis, name in names.items() if is_batch_name(name)]:
        return [named[0]]
    is_open = 0 in names and (interface.is_generated(names[0]) or not is_extent_name(names[0]))
    axes = [axis for axis, dim in enumerate(shape) if dim == 1 or (axis == 0 and is_open)]
    roles = {axis: role_of(analysis, value, axis) for axis in axes}
    if taken := [axis for axis in axes if roles[axis] is Role.BATCH]:
        return [taken[0]]
    axes = [axis for axis in axes if roles[axis] is Role.UNKNOWN]
    if 0 not in axes:
        return [*axes, _SHARED]
    if len(shape) == 1 and not is_alone:  # a time step for each row, or one position for all
        return [0, _SHARED]
    return [0, 1] if len(shape) == 3 and 1 in axes else [0]  # or a sequence of one comes first


def _without_a_one(analysis: ShapeAnalysis, inputs: list[ir.Value]) -> dict[ir.Value, Options]:
    """An export at a larger batch: the first axis, if all inputs agree in it."""
    sizes = {str(value.shape[0]) for value in inputs if value.shape is not None}
    roles = {role_of(analysis, value, 0) for value in inputs}
    if len(sizes) != 1 or Role.OTHER in roles:
        return {}
    return {value: [0] if Role.BATCH in roles else [0, _SHARED] for value in inputs}


def _name(options: dict[ir.Value, Options]) -> str:
    """The file's own name for the batch, if it has one."""
    dims = (v.shape[axes[0]] for v, axes in options.items() if v.shape and axes[0] is not None)
    declared = [str(dim) for dim in dims if not isinstance(dim, int)]
    return next(filter(is_batch_name, declared), "batch")


def _ask(context: PassContext, unclear: dict[ir.Value, Options], name: str) -> None:
    def flag(value: ir.Value, axis: int | None) -> str:
        shape = [name if it == axis else "_" for it in range(len(value.shape or ()))]
        return "--input-shape " + shlex.quote(f"{value.name}:{','.join(shape)}")

    for value, found in unclear.items():
        ways = ["none, if all rows share it" if a is None else f"axis {a}" for a in found]
        message = f"the batch of input {value.name!r} {value.shape} may be {' or '.join(ways)}"
        hint = "add " + " or ".join(flag(value, axis) for axis in found)
        context.refuse("batch-ambiguous", None, message, hint)


def _tell(context: PassContext, axes: dict[ir.Value, int], name: str) -> None:
    """A batch that was 1 is told of once it is added."""
    if all(value.shape and value.shape[axis] == 1 for value, axis in axes.items()):
        return
    listed = ", ".join(f"axis {axis} of {value.name}" for value, axis in axes.items())
    message = f"{name} is {listed}"
    context.report(Diagnostic(code="batch-axes", severity=Severity.NOTE, message=message))
