"""`export`: from a module to a dynamic model that is tested against it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.files import ModelSource
from onnx_mend.repairing import repair
from onnx_mend.results import Result
from onnx_mend.sources.calling import Arguments, arrays_in, can_bind, with_arrays
from onnx_mend.sources.loading import as_source
from onnx_mend.sources.source import NotTaken, Source
from onnx_mend.verification.results import Feeds


def export(
    module: Callable[..., Any],
    args: Any = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    exporter: Callable[..., ModelSource] | None = None,
    **options: Any,
) -> Result:
    """Exports a torch.nn.Module, or any function that comes with an `exporter` of static models.

    The other keywords are those of `repair`. Raises RepairError if no export equals the module.
    """
    source = as_source(module, exporter)
    if not source.can_export:
        raise UsageError("export takes a torch.nn.Module, or a function together with exporter=")
    arguments: Arguments = (args if isinstance(args, tuple) else (args,), dict(kwargs or {}))
    if isinstance(args, list) and not can_bind(source.entry, arguments):
        arguments = tuple(args), arguments[1]
    arrays = [source.as_array(array) for _, array in arrays_in(arguments)]
    names = _names(input_names, _parameter_names(source, arguments), "input")
    source.given = dict(zip(names, arrays))
    source.convention = lambda feeds: with_arrays(arguments, (feeds[name] for name in names))
    try:
        results = list(arrays_in(source.call(source.given)))
        defaults = [".".join(path) for path, _ in results]
        defaults = [it if it[:1].isalpha() else f"output_{it}" for it in defaults]
        outputs = _names(
            output_names, ["output"] if defaults == ["output_"] else defaults, "output"
        )
        if clashes := set(names).intersection(outputs):
            raise UsageError(f"{clashes.pop()!r} names an input and an output; give output_names")
        source.keys_bind = False
        source.bind(source.given, outputs)
    except NotTaken as error:
        raise UsageError(f"the module does not take its own arguments: {error}") from error
    if options.get("input_values"):
        raise UsageError("export takes no input_values: pass a Python number as the argument")
    model = _interface(source.given, source.run(source.given))
    return repair(model, source=source, dynamic_axes=dynamic_axes, **options)


def _parameter_names(source: Source, arguments: Arguments) -> list[str]:
    """Each array's parameter, with the keys that lead to it there."""
    try:
        bound = dict(inspect.signature(source.entry).bind(*arguments[0], **arguments[1]).arguments)
    except (TypeError, ValueError):
        bound = {}
    paths = {id(array): ".".join(path) for path, array in arrays_in(bound)}
    found = [paths.get(id(array), "input") for _, array in arrays_in(arguments)]
    return [f"{it}_{index}" if found.count(it) > 1 else it for index, it in enumerate(found)]


def _names(given: Sequence[str] | None, defaults: list[str], role: str) -> list[str]:
    listed = [given] if isinstance(given, str) else list(given or ())
    if not defaults or len(listed) > len(defaults):
        raise UsageError(f"the module has {len(defaults)} {role} tensors, and {len(listed)} names")
    names = [*listed, *defaults[len(listed) :]]
    if len(set(names)) < len(names) or not all(isinstance(it, str) and it for it in names):
        raise UsageError(f"each {role} needs a name of its own, and these are {names}")
    return names


def _interface(inputs: Feeds, outputs: Feeds) -> ir.Model:
    """A model with the module's inputs and outputs, and one node that stands for the module."""
    taken, made = (
        [_value(name, it) for name, it in arrays.items()] for arrays in (inputs, outputs)
    )
    node = ir.Node("onnx_mend", "Module", taken, outputs=made, name="module")
    graph = ir.Graph(
        taken, made, nodes=[node], opset_imports={"": 18, "onnx_mend": 1}, name="module"
    )
    return ir.Model(graph, ir_version=8)


def _value(name: str, array: Any) -> ir.Value:
    dtype = ir.DataType.from_numpy(array.dtype)
    if dtype in (ir.DataType.COMPLEX64, ir.DataType.COMPLEX128):
        raise UsageError(f"{name!r} is complex; pass its two parts along a last axis instead")
    return ir.val(name, dtype, ir.Shape(array.shape))
