"""Gives inputs and outputs other names."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping

import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.graph.nodes import all_graphs
from onnx_mend.ir_utils.rewriting.editing import free_name, names_in
from onnx_mend.passes.request import SizeRequest

_KEYED_BY_VALUE = ("input_shapes", "output_shapes", "input_values", "dynamic_axes")


def check_renames(graph: ir.Graph, renames: Mapping[str, str]) -> None:
    """Raises UsageError unless each old name is in the interface, and all names stay distinct."""
    names = _interface(graph)
    for old, new in renames.items():
        if old not in names:
            advice = suggest(str(old), names)
            raise UsageError(f"--rename: the model has no input or output {old!r}. {advice}")
        if not isinstance(new, str) or not new or not new.isprintable():
            raise UsageError(f"--rename: {new!r} is no name for {old!r}")
    counts = collections.Counter(renames.get(name, name) for name in names)
    for name in (it for it, count in counts.items() if count > 1):
        raise UsageError(f"--rename: two inputs or outputs would be named {name!r}")


def in_old_names(request: SizeRequest, graph: ir.Graph, renames: Mapping[str, str]) -> SizeRequest:
    """A request may use a new name. One that the model already has means that value."""
    names = _interface(graph)
    old = {new: name for name, new in renames.items() if new not in names}
    changes = {
        field: {old.get(name, name): wanted for name, wanted in given.items()}
        for field in _KEYED_BY_VALUE
        if old and isinstance(given := getattr(request, field), Mapping)
    }
    return dataclasses.replace(request, **changes)  # type: ignore[arg-type]


def rename(graph: ir.Graph, renames: Mapping[str, str]) -> None:
    """Renames all at once. An inner value that has one of the new names gets another."""
    wanted = set(renames.values())
    renamed = {value: renames[name] for name, value in _interface(graph).items() if name in renames}
    taken = names_in(graph) | wanted
    for each in all_graphs(graph):
        computed = (value for node in each for value in node.outputs)
        for value in [*each.inputs, *each.initializers.values(), *computed]:
            if value.name in wanted:
                value.name = free_name(value.name, taken)
                taken.add(value.name)
    for value, name in renamed.items():
        value.name = name


def _interface(graph: ir.Graph) -> dict[str, ir.Value]:
    return {value.name or "": value for value in (*graph.inputs, *graph.outputs)}
