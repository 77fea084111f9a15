"""Give values that onnx-ir tells apart names that a file tells apart too."""

from __future__ import annotations

import itertools
from contextlib import ExitStack

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import subgraphs


def separate_value_names(model: ir.Model, undo: ExitStack | None = None) -> None:
    """Rename each value whose name is taken in its graph or in one around it.

    The model's inputs and outputs claim their names first. With ``undo``, the old names come back
    when it closes.
    """
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        clashing: list[ir.Value] = []
        taken: set[str | None] = set()
        _find_clashes(root, (), clashing, taken)
        numbers = itertools.count(1)
        for value in clashing:
            if undo is not None:
                undo.callback(setattr, value, "name", value.name)
            while (name := f"{value.name or 'value'}_{next(numbers)}") in taken:
                pass
            value.name = name


def _find_clashes(
    graph: ir.Graph,
    outer: tuple[dict[str, ir.Value], ...],
    clashing: list[ir.Value],
    taken: set[str | None],
) -> None:
    own_outputs = [value for value in graph.outputs if value.producer() is not None]
    values = [*graph.inputs, *own_outputs, *graph.initializers.values()]
    nested: list[ir.Graph] = []
    for node in graph:
        values += node.outputs
        nested += subgraphs(node)
    scope: dict[str, ir.Value] = {}
    for value in dict.fromkeys(values):
        name = value.name
        if name and name not in scope and not (outer and any(name in names for names in outer)):
            scope[name] = value
        elif name or value.uses():
            clashing.append(value)
    taken.update(scope)
    for subgraph in nested:
        _find_clashes(subgraph, (*outer, scope), clashing, taken)
