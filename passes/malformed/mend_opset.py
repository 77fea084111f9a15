"""The pass that mends nodes which were written for another opset than the file declares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.files.faults import load_faults
from onnx_mend.ir_utils.forms import (
    ML_DOMAIN,
    Form,
    fitting_opsets,
    is_same_operator,
    known_opsets,
    misfit,
    schema_at,
    signature_fault,
)
from onnx_mend.ir_utils.inlining import inline_functions
from onnx_mend.ir_utils.nodes import all_nodes, is_standard, model_nodes, root_graphs
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.malformed.domains import is_written_by_runtime, restore_domains
from onnx_mend.passes.malformed.later_opset import changed_nodes, convert_or_halt, source_opset
from onnx_mend.passes.malformed.mixed_forms import idle_attributes, settle_contradictions
from onnx_mend.passes.opsets.conversion import standard_nodes_at
from onnx_mend.passes.opsets.ir_version import ir_version_for
from onnx_mend.passes.opsets.meanings import CHANGED_OPERATORS

_CODE = "opset-form"
_USUAL_OPSET = 18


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
        _Mender(model, context).run(listed)
        return True


def _misfits(model: ir.Model, graph: ir.Graph) -> Iterator[bool]:
    declared, own = model.opset_imports.get(""), graph.opset_imports.get("", 0)
    for node in all_nodes(graph):
        if node.domain or (model.functions and node.op_identifier() in model.functions):
            continue
        if misfit(Form.of(node), own) or (own != declared and _has_drifted(node, own, declared)):
            yield not is_written_by_runtime(model, node)


def _report_uncalled(model: ir.Model, faulty: list[ir.Graph], context: PassContext) -> None:
    """Inlining removes these functions, and with them the nodes that would be reported."""
    uncalled, pending = dict(model.functions), [model.graph]
    while pending:
        called = (uncalled.pop(node.op_identifier(), None) for node in all_nodes(pending.pop()))
        pending += [function.graph for function in called if function is not None]
    for function in (it for it in uncalled.values() if it.graph in faulty):
        message = f"function {function.name!r} does not fit the opset, and is never called"
        context.report_repair(_CODE, None, f"{message} -> removed")


def _has_drifted(node: ir.Node, own: int, declared: int | None) -> bool:
    """A function may import another opset only if its operators are the same in both."""
    return not is_same_operator(node.op_type, own, declared or own)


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


def _common_opsets(domain: str, forms: Iterable[Form]) -> frozenset[int]:
    """Those that all forms fit. A form that contradicts the ones before it is passed over."""
    common = frozenset(known_opsets(domain))
    for form in forms:
        common = common & fitting_opsets(form) or common
    return common


def _mend_other_domains(
    model: ir.Model, context: PassContext, doubts: dict[str, tuple[int, ...]]
) -> bool:
    """Their nodes are never rewritten, so only the version is in question."""
    for domain, listed in doubts.items():
        is_known = domain == ML_DOMAIN or domain.startswith("com.microsoft")
        users = (node.op_identifier() for node in model_nodes(model) if node.domain == domain)
        if listed and not is_known and any(user not in model.functions for user in users):
            message = f"{_import_fault(domain, listed)}, and only its maker knows how they differ"
            context.refuse("opset-import", None, message, "remove one of the imports")
        else:
            message = f"{_import_fault(domain, listed)} -> imported once"
            context.report_repair("opset-import", None, message)
    return _mend_ml_version(model, context, ML_DOMAIN in doubts) or bool(doubts)


def _mend_ml_version(model: ir.Model, context: PassContext, is_reported: bool) -> bool:
    if (declared := model.opset_imports.get(ML_DOMAIN)) is None:
        return False
    nodes = {Form.of(node): node for node in model_nodes(model) if node.domain == ML_DOMAIN}
    version = declared
    if any(misfit(form, declared) for form in nodes):
        version = _nearest(_common_opsets(ML_DOMAIN, nodes), declared)
    for form, node in nodes.items():
        if fault := misfit(form, version):
            _refuse_form(context, node, f"{node.op_type} at version {version} {fault}")
        elif (fault := misfit(form, declared)) and not is_reported:
            remedy = f"{ML_DOMAIN} {declared} -> {version}"
            context.report_repair(_CODE, node, f"{node.op_type} {fault}: {remedy}")
    model.opset_imports[ML_DOMAIN] = version
    return version != declared


def _import_fault(domain: str, listed: tuple[int, ...]) -> str:
    name = f"opset {domain or 'ai.onnx'!r}"
    if listed:
        return f"{name} is imported as versions {' and '.join(map(str, listed))}"
    return f"{name} is used and not imported"


def _nearest(opsets: Iterable[int], declared: int) -> int:
    return min(opsets, key=lambda opset: (abs(opset - declared), opset))


def _is_left_over_upsample(node: ir.Node, opset: int) -> bool:
    """`replace-upsample` reports and mends it. Here it is only a sign of an earlier opset."""
    return is_standard(node, "Upsample") and opset >= 10


def _refuse_form(context: PassContext, node: ir.Node, fault: str) -> None:
    hint = "export the model again, or undo the edit that caused this"
    context.refuse(_CODE, node.name, f"{fault}, and fits no other opset", hint)


class _Mender:
    """First the nodes whose form shows their opset, then those that fit several."""

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self._model, self._context = model, context
        self._nodes = [
            node
            for node in all_nodes(model.graph)
            if not node.domain and not is_written_by_runtime(model, node)
        ]
        self._possible: set[int] = set()
        """The opsets, beside the declared one, that the nodes may have been written for."""
        self._sign = ""

    def run(self, listed: tuple[int, ...] | None) -> None:
        self._nodes = [node for node in self._nodes if self._fits_some_opset(node)]
        if listed is not None:
            self._choose_import(listed)
        declared = {node: self._declared(node) for node in self._nodes}
        if self._context.is_halted or not self._mend_forms(declared):
            return
        model, opset = self._model, self._model.opset_imports[""]
        sources = standard_nodes_at(model, opset)
        for node, change in changed_nodes(model, self._context).items():
            if node in declared:
                possible = {declared[node], *self._possible}
                source = source_opset(self._context, node, change, possible, self._sign)
                if (source < change.opset) != (opset < change.opset):
                    sources[node] = source
        if set(sources.values()) - {opset}:
            convert_or_halt(model, self._context, sources, max(opset, *sources.values()))

    def _declared(self, node: ir.Node) -> int:
        return node.version or self._model.opset_imports[""]

    def _fits_some_opset(self, node: ir.Node) -> bool:
        """A node that mixes two forms may have just been given the defaults of a later one."""
        form, declared = Form.of(node), self._declared(node)
        if not (fault := misfit(form, declared)) or fitting_opsets(form):
            return True
        if not settle_contradictions(node, _CODE, self._context):
            return False
        if fitting_opsets(form := Form.of(node)):
            return True
        idle, message = idle_attributes(node), f"{node.op_type} at opset {declared} {fault}"
        if not fitting_opsets(form.without(idle)):
            _refuse_form(self._context, node, message)
            self._context.is_halted |= signature_fault(form, declared) is not None
            return False
        for name in idle:
            del node.attributes[name]
        self._context.report_repair(_CODE, node, f"{message} -> {', '.join(idle)} left out")
        return True

    def _choose_import(self, listed: tuple[int, ...]) -> None:
        model = self._model
        common = _common_opsets("", map(Form.of, self._nodes))
        self._possible = set(common.intersection(listed) or listed or common)
        usable = {it for it in self._possible if ir_version_for("", it) <= model.ir_version}
        opset = max(self._possible) if listed else _nearest(usable or common, _USUAL_OPSET)
        fault = _import_fault("", listed)
        if not listed and len(model.opset_imports) == 1:
            fault += ", or the file lost its last bytes, after a whole graph"
        model.opset_imports[""], self._sign = opset, _import_fault("", listed)
        self._context.report_repair("opset-import", None, f"{fault} -> version {opset}")

    def _mend_forms(self, declared: dict[ir.Node, int]) -> bool:
        opset = self._model.opset_imports[""]
        forms = {node: Form.of(node) for node in self._nodes}
        faults = {node: fault for node in forms if (fault := misfit(forms[node], declared[node]))}
        sources = declared | {n: _nearest(fitting_opsets(forms[n]), declared[n]) for n in faults}
        for is_older in (True, False):
            signs = [forms[n] for n in faults if (sources[n] < declared[n]) == is_older]
            self._possible.update(_common_opsets("", [*signs, *forms.values()]) if signs else ())
        for node in list(faults)[:1]:
            self._sign = f"{node.name!r} is not in the form of the declared opset {declared[node]}"
        schemas = [schema_at(node.op_type, source) for node, source in sources.items()]
        target = max([opset, *(schema.since_version for schema in schemas if schema)])
        # Its first version is deprecated, but the upgrade takes either form of its operands.
        sources |= {node: 20 for node in faults if node.op_type == "GroupNormalization"}
        for node in self._nodes:
            if node in faults or _has_drifted(node, declared[node], opset):
                self._report_form(node, faults.get(node), declared[node], target)
        sources = {
            node: min(source, target)
            for node, source in sources.items()
            if not _is_left_over_upsample(node, opset)
            and (node in faults or node.op_type not in CHANGED_OPERATORS)  # those come next
        }
        return convert_or_halt(self._model, self._context, sources, target)

    def _report_form(self, node: ir.Node, fault: str | None, declared: int, target: int) -> None:
        opset = self._model.opset_imports[""]
        if _is_left_over_upsample(node, opset):
            return
        fault = fault or f"is in a function, and the model imports opset {opset}"
        fits = misfit(Form.of(node), target) is None and target > opset
        remedy = f"opset {opset} -> {target}" if fits else f"rewritten for opset {target}"
        message = f"{node.op_type} at opset {declared} {fault}: {remedy}"
        self._context.report_repair(_CODE, node, message)
