"""The pass that mends nodes which were written for another opset than the file declares."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.files.normalise.faults import load_faults
from onnx_mend.ir_utils.graph.forms import (
    ML_DOMAIN,
    NodeForm,
    misfit,
)
from onnx_mend.ir_utils.graph.nodes import all_nodes, model_nodes, root_graphs
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.malformed.domains import is_namesake, restore_domains
from onnx_mend.passes.malformed.opset_faults import (
    CODE,
    common_opsets,
    has_drifted,
    import_fault,
    nearest,
    refuse_form,
)
from onnx_mend.passes.malformed.opset_mender import OpsetMender


@dataclass
class MendOpset(Pass):
    """Makes every node fit the declared opset, or raises that for the nodes that need more."""

    name: ClassVar[str] = "mend-opset"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Local functions are inlined if there is a fault."""
        faults = load_faults(model)
        doubts, faults.imports = faults.imports, {}
        listed = doubts.pop("", None)
        is_modified = restore_domains(model, context)
        is_modified |= _mend_other_domains(model, context, doubts)
        is_modified |= _import_for_functions(model, context)
        faulty = [graph for graph in root_graphs(model) if any(_misfits(model, graph))]
        if listed is None and not faulty:
            return is_modified
        _report_uncalled(model, faulty, context)
        _inline_at_own_opsets(model)
        context.invalidate()
        OpsetMender(model, context).run(listed)
        return True


def _misfits(model: ir.Model, graph: ir.Graph) -> Iterator[bool]:
    declared, own = model.opset_imports.get(""), graph.opset_imports.get("", 0)
    for node in all_nodes(graph):
        if node.domain or (model.functions and node.op_identifier() in model.functions):
            continue
        if misfit(NodeForm.of(node), own) or (own != declared and has_drifted(node, own, declared)):
            yield not is_namesake(model, node)


def _report_uncalled(model: ir.Model, faulty: list[ir.Graph], context: PassContext) -> None:
    """Inlining removes these functions, and with them the nodes that would be reported."""
    uncalled, pending = dict(model.functions), [model.graph]
    while pending:
        called = (uncalled.pop(node.op_identifier(), None) for node in all_nodes(pending.pop()))
        pending += [function.graph for function in called if function is not None]
    for function in (it for it in uncalled.values() if it.graph in faulty):
        message = f"function {function.name!r} does not fit the opset, and is never called"
        context.report_repair(CODE, None, f"{message} -> removed")


def _import_for_functions(model: ir.Model, context: PassContext) -> bool:
    opsets = [it.opset_imports[""] for it in model.functions.values() if "" in it.opset_imports]
    if "" in model.opset_imports or not opsets:
        return False
    model.opset_imports[""] = max(opsets)
    message = f"only functions import the default opset -> the model too, at version {max(opsets)}"
    context.report_repair("opset-import", None, message)
    return True


def _inline_at_own_opsets(model: ir.Model) -> None:
    for function in model.functions.values():
        if own := function.opset_imports.get(""):
            declared = function.opset_imports[""] = model.opset_imports[""]
            for node in all_nodes(function.graph):
                node.version = own if not node.domain and own != declared else None
    inline_functions(model)


def _mend_other_domains(
    model: ir.Model, context: PassContext, doubts: dict[str, tuple[int, ...]]
) -> bool:
    """Their nodes are never rewritten, so only the version is in question."""
    for domain, listed in doubts.items():
        is_known = domain == ML_DOMAIN or domain.startswith("com.microsoft")
        users = (node.op_identifier() for node in model_nodes(model) if node.domain == domain)
        if listed and not is_known and any(user not in model.functions for user in users):
            message = f"{import_fault(domain, listed)}, and only its maker knows how they differ"
            context.refuse("opset-import", None, message, "remove one of the imports")
        else:
            message = f"{import_fault(domain, listed)} -> imported once"
            context.report_repair("opset-import", None, message)
    return _mend_ml_version(model, context, ML_DOMAIN in doubts) or bool(doubts)


def _mend_ml_version(model: ir.Model, context: PassContext, is_reported: bool) -> bool:
    if (declared := model.opset_imports.get(ML_DOMAIN)) is None:
        return False
    nodes = {NodeForm.of(node): node for node in model_nodes(model) if node.domain == ML_DOMAIN}
    version = declared
    if any(misfit(form, declared) for form in nodes):
        version = nearest(common_opsets(ML_DOMAIN, nodes), declared)
    for form, node in nodes.items():
        if fault := misfit(form, version):
            refuse_form(context, node, f"{node.op_type} at version {version} {fault}")
        elif (fault := misfit(form, declared)) and not is_reported:
            remedy = f"{ML_DOMAIN} {declared} -> {version}"
            context.report_repair(CODE, node, f"{node.op_type} {fault}: {remedy}")
    model.opset_imports[ML_DOMAIN] = version
    return version != declared
