"""Takes the part of a model between named values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.files.normalise.faults import load_faults
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_used, live_nodes
from onnx_mend.ir_utils.graph.stored_limits import store_limits, stored_limits
from onnx_mend.ir_utils.rewriting.editing import detach, free_name, inherit, names_in
from onnx_mend.ir_utils.rewriting.limit_guard import guard_limits, has_guard, unguarded
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.registry import ShapeRules

_NEAREST = 3


class Boundary(NamedTuple):
    """The values that become inputs, and those that replace the outputs. Either may be empty."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.inputs or self.outputs)


def take_part(model: ir.Model, cut: Boundary, rules: ShapeRules | None = None) -> None:
    """Leaves what the outputs need. An input of the model stays if the part still reads it."""
    graph = model.graph
    for redefinition in load_faults(model).redefinitions[:1]:
        raise UsageError(f"{redefinition.name!r} is defined twice; repair the model, then cut it")
    inputs = values_named(graph, cut.inputs, "--cut-inputs")
    outputs = values_named(graph, cut.outputs, "--outputs")
    analysis, was_guarded = ShapeAnalysis(model, rules).run(), has_guard(graph)
    if outputs:
        return_values(graph, outputs, analysis)
    names: dict[Dim, str] = {}
    fed = [it if it.is_graph_input() else _feed(graph, it, analysis, names) for it in inputs]
    _remove_unneeded(graph)
    for value in (it for it in fed if not it.is_graph_input()):
        raise UsageError(f"--cut-inputs: no output of the part is computed from {value.name!r}")
    _carry_limits(model, dims.symbols_of(*names) if was_guarded else frozenset(), rules)


def values_named(graph: ir.Graph, names: Sequence[str], flag: str) -> list[ir.Value]:
    """The values of the main graph. A name that none has may be a list with commas."""
    computed = (value for node in graph for value in node.outputs)
    known = {
        it.name: it for it in (*graph.inputs, *graph.initializers.values(), *computed) if it.name
    }
    parts = ([name] if name in known else name.strip(", ").split(",") for name in names)
    listed = dict.fromkeys(it if it in known else it.strip() for part in parts for it in part)
    for name in (it for it in listed if it not in known):
        likely = [other for other, value in known.items() if not value.is_initializer()]
        advice = next(_mistaken_for(graph, name), None) or suggest(name, likely, _NEAREST)
        raise UsageError(f"{flag}: the model has no value {name!r} to cut at. {advice}")
    return [known[name] for name in listed]


def return_values(graph: ir.Graph, values: Sequence[ir.Value], analysis: ShapeAnalysis) -> None:
    """Makes these the outputs. The dims of a new one are left to `annotate`.

    The solver takes an output's declared dims for the exporter's word, which ours would not be.
    """
    for value in values:
        if value.producer() is not None and not value.is_graph_output():
            fact = analysis.fact(value)
            value.type = fact.declaration or value.type
            if fact.rank is not None and isinstance(value.type, ir.TensorType):
                value.shape = ir.Shape([None] * fact.rank)
    graph.outputs.clear()
    graph.outputs.extend(values)


def _mistaken_for(graph: ir.Graph, name: str) -> Iterator[str]:
    for node in all_nodes(graph):
        results = [value.name for value in node.outputs if value.name]
        if node.graph is not graph and name in (node.name, *results):
            yield "It is inside a subgraph, and only the main graph can be cut."
        elif name == node.name:
            yield f"That is a node, which gives {', '.join(map(repr, results))}."


def _feed(
    graph: ir.Graph, old: ir.Value, analysis: ShapeAnalysis, names: dict[Dim, str]
) -> ir.Value:
    """A new input in the place of a value. Its node may stay, for the sake of another result."""
    fact, name, new = analysis.fact(old), old.name or "", ir.Value()
    inherit(new, old, name)
    new.type = fact.declaration or old.type
    if new.type is None:
        raise UsageError(f"--cut-inputs: the type of {name!r} is unknown; declare it in the model")
    if fact.shape is not None and isinstance(new.type, ir.TensorType):
        new.shape = ir.Shape([_label(it, analysis, names) for it in fact.shape])
    old.name = free_name(name, names_in(graph))
    old.replace_all_uses_with(new, replace_graph_outputs=True)
    graph.inputs.append(new)
    return new


def _label(dim: Dim, analysis: ShapeAnalysis, names: dict[Dim, str]) -> int | str:
    """A formula gets a name, which equal ones share. So does the 0 that a broken Resize leaves."""
    if isinstance(dim, int) and dim > 0:
        return dim
    name = dims.symbol_name(dim)
    if name in analysis.input_symbols and not name.startswith("?"):
        return name
    new = free_name(f"cut_dim{len(names)}", analysis.input_symbols)
    return names.setdefault(analysis.fresh() if isinstance(dim, int) else dim, new)


def _remove_unneeded(graph: ir.Graph) -> None:
    """Unlike the cleanup, it removes custom nodes too: the user has asked for that."""
    live = live_nodes(graph)
    for node in [it for it in graph if it not in live]:
        detach(node)
    for value in [it for it in graph.inputs if not is_used(it)]:
        graph.inputs.remove(value)
    for name in [name for name, it in graph.initializers.items() if not is_used(it)]:
        del graph.initializers[name]


def _carry_limits(model: ir.Model, hidden: frozenset[str], rules: ShapeRules | None) -> None:
    """An earlier repair's limits still hold, though the nodes that enforced them may be gone.

    `hidden` are the guarded dims that reach the part inside a formula.
    """
    if not (limits := stored_limits(model)):
        return
    analysis = ShapeAnalysis(model, rules).run()
    kept = [limit for limit in limits if limit.symbols <= analysis.input_symbols.keys()]
    for limit in (it for it in limits if it not in kept and it.symbols & hidden):
        raise UsageError(
            f"the model is right only where {limit.in_words()}, which the part's inputs cannot "
            "show; cut the model as it was before its repair"
        )
    store_limits(model, kept)
    if (lost := unguarded(model.graph, kept)) and len(model.graph):
        guard_limits(Rewriter(model, analysis), lost)
