"""The pass that replaces foreign operators by standard ones."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.graph.forms import is_first_normalization, schema_at
from onnx_mend.ir_utils.graph.nodes import (
    all_nodes,
    is_used,
    model_nodes,
    root_graphs,
    typed_attribute,
)
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.runnable.drafting import Drafter, redraft

if TYPE_CHECKING:
    from onnx_mend.passes.runnable.foreign.table import ForeignTable

FOREIGN_CODE = "foreign-operator"
_ATEN_DOMAINS = ("org.pytorch.aten", "aten")
_ATEN_MODULES = ("pointwise", "reductions", "layers", "sampling", "views", "indexing")


class _Entry(NamedTuple):
    table: ForeignTable
    name: str
    naming: tuple[str, ...] = ()
    """The attributes that name the operator, and are none of its arguments."""


@dataclass
class ReplaceForeignOperators(Pass):
    """Replaces operators of PyTorch, TensorFlow, OpenMMLab and early ONNX by standard ones."""

    name: ClassVar[str] = "replace-foreign-operators"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Local functions are inlined if one of them has such an operator."""
        known = {node for node in model_nodes(model) if _entry_of(node, model)}
        if not known:
            return False
        domains = {"prim", *(node.domain for node in known)} - {""}
        is_modified = not known <= set(all_nodes(model.graph)) and inline_functions(model)
        context.invalidate()
        declined: dict[ir.Node, str] = {}

        def mend(node: ir.Node, drafter: Drafter) -> bool:
            if (entry := _entry_of(node, model)) is None:
                return False
            try:
                _replace(node, entry, drafter, context)
            except CannotRewrite as reason:
                declined[node] = f"{entry.name} is not replaced, because {reason}"
                return False
            return True

        is_modified |= redraft(model, context, FOREIGN_CODE, mend)
        for node in (it for it in declined if it.graph is not None):
            context.report(
                Diagnostic(
                    code="foreign-kept",
                    severity=Severity.WARNING,
                    node=node.name,
                    message=declined[node],
                )
            )
        for domain in domains - {node.domain for node in model_nodes(model)}:
            for graph in root_graphs(model):
                graph.opset_imports.pop(domain, None)
        return is_modified


def _replace(node: ir.Node, entry: _Entry, drafter: Drafter, context: PassContext) -> None:
    results = entry.table.build(entry.name, node, drafter, entry.naming)
    origin = "PyTorch's " if entry.naming else f"{node.domain}'s " if node.domain else ""
    message = f"{origin}{entry.name} is not standard ONNX -> standard nodes"
    context.report_repair(FOREIGN_CODE, node, message)
    makers = {value.producer() for value in node.inputs if value}
    drafter.succeed(node, *results)
    for maker in filter(None, makers):  # PyTorch names a device so, which cleanup would not remove
        if maker.op_identifier() == ("prim", "Constant", "") and not any(
            map(is_used, maker.outputs)
        ):
            drafter.remove(maker)


def _entry_of(node: ir.Node, model: ir.Model) -> _Entry | None:
    """The tables are imported only for a node that may be in them."""
    domain, name = node.domain, node.op_type
    is_defined = not domain and schema_at(name, model.opset_imports.get("", 1)) is not None
    if is_defined and not is_first_normalization(name, node.attributes):
        return None
    if node.op_identifier() in model.functions:
        return None
    if domain in _ATEN_DOMAINS or (domain, name) == ("", "ATen"):
        name = typed_attribute(node, "operator", name).removeprefix("aten::")
        tables = (_table(f"aten.{module}") for module in _ATEN_MODULES)
        entries = (_Entry(it, name, ("operator", "overload_name")) for it in tables)
        return next((it for it in entries if name in it.table.rows), None)
    if domain in ("mmcv", "mmdeploy") or (not domain and name.startswith("MMCV")):
        modules = ["openmmlab", "detection"]
    else:
        modules = [] if domain else ["experimental", "tensorflow"]
    return next((_Entry(it, name) for it in map(_table, modules) if name in it.rows), None)


def _table(module: str) -> ForeignTable:
    table: ForeignTable = importlib.import_module(f"{__package__}.{module}").TABLE
    return table
