"""Settles the default opset of a model in which some node, or the import itself, is at fault."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.forms import (
    NodeForm,
    fitting_opsets,
    misfit,
    schema_at,
    signature_fault,
)
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_standard
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.malformed.domains import is_namesake
from onnx_mend.passes.malformed.later_opset import changed_nodes, convert_or_halt, source_opset
from onnx_mend.passes.malformed.mixed_forms import idle_attributes, settle_contradictions
from onnx_mend.passes.malformed.opset_faults import (
    CODE,
    common_opsets,
    has_drifted,
    import_fault,
    nearest,
    refuse_form,
)
from onnx_mend.passes.opsets.conversion import standard_nodes_at
from onnx_mend.passes.opsets.ir_version import ir_version_for
from onnx_mend.passes.opsets.meanings import CHANGED_OPERATORS

_USUAL_OPSET = 18


class OpsetMender:
    """First the nodes whose form shows their opset, then those that fit several."""

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self._model, self._context = model, context
        self._nodes = [
            node
            for node in all_nodes(model.graph)
            if not node.domain and not is_namesake(model, node)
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
        form, declared = NodeForm.of(node), self._declared(node)
        if not (fault := misfit(form, declared)) or fitting_opsets(form):
            return True
        if not settle_contradictions(node, CODE, self._context):
            return False
        if fitting_opsets(form := NodeForm.of(node)):
            return True
        idle, message = idle_attributes(node), f"{node.op_type} at opset {declared} {fault}"
        if not fitting_opsets(form.without(idle)):
            refuse_form(self._context, node, message)
            self._context.is_halted |= signature_fault(form, declared) is not None
            return False
        for name in idle:
            del node.attributes[name]
        self._context.report_repair(CODE, node, f"{message} -> {', '.join(idle)} left out")
        return True

    def _choose_import(self, listed: tuple[int, ...]) -> None:
        model = self._model
        common = common_opsets("", map(NodeForm.of, self._nodes))
        self._possible = set(common.intersection(listed) or listed or common)
        usable = {it for it in self._possible if ir_version_for("", it) <= model.ir_version}
        opset = max(self._possible) if listed else nearest(usable or common, _USUAL_OPSET)
        fault = import_fault("", listed)
        if not listed and len(model.opset_imports) == 1:
            fault += ", or the file lost its last bytes, after a whole graph"
        model.opset_imports[""], self._sign = opset, import_fault("", listed)
        self._context.report_repair("opset-import", None, f"{fault} -> version {opset}")

    def _mend_forms(self, declared: dict[ir.Node, int]) -> bool:
        opset = self._model.opset_imports[""]
        forms = {node: NodeForm.of(node) for node in self._nodes}
        faults = {node: fault for node in forms if (fault := misfit(forms[node], declared[node]))}
        sources = declared | {n: nearest(fitting_opsets(forms[n]), declared[n]) for n in faults}
        for is_older in (True, False):
            signs = [forms[n] for n in faults if (sources[n] < declared[n]) == is_older]
            self._possible.update(common_opsets("", [*signs, *forms.values()]) if signs else ())
        for node in list(faults)[:1]:
            self._sign = f"{node.name!r} is not in the form of the declared opset {declared[node]}"
        schemas = [schema_at(node.op_type, source) for node, source in sources.items()]
        target = max([opset, *(schema.since_version for schema in schemas if schema)])
        # Its first version is deprecated, but the upgrade takes either form of its operands.
        sources |= {node: 20 for node in faults if node.op_type == "GroupNormalization"}
        for node in self._nodes:
            if node in faults or has_drifted(node, declared[node], opset):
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
        fits = misfit(NodeForm.of(node), target) is None and target > opset
        remedy = f"opset {opset} -> {target}" if fits else f"rewritten for opset {target}"
        message = f"{node.op_type} at opset {declared} {fault}: {remedy}"
        self._context.report_repair(CODE, node, message)


def _is_left_over_upsample(node: ir.Node, opset: int) -> bool:
    """`replace-upsample` reports and mends it. Here it is only a sign of an earlier opset."""
    return is_standard(node, "Upsample") and opset >= 10
