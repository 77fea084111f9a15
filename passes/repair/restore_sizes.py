"""The pass that puts expressions of the input dims back where literals stand."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.ir_utils.graph.annotations import forget_claims, has_other_size
from onnx_mend.ir_utils.graph.nodes import computed_values, upstream_values
from onnx_mend.ir_utils.rewriting.inlining import inline_functions
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.batching.add_batch import AddBatch
from onnx_mend.passes.batching.hold_batch import HoldBatch
from onnx_mend.passes.batching.initializer_inputs import literals_made_constant
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.inputs.outputs import declare_output_dims
from onnx_mend.passes.repair.traced_dims import TracedDims
from onnx_mend.passes.request import sample_flags
from onnx_mend.passes.rules.caution import Weight
from onnx_mend.passes.sizes.evidence.export_sizes import (
    ExportSizes,
    live_constraints,
    read_export_sizes,
)
from onnx_mend.passes.sizes.evidence.pins import (
    broadcast_limit,
    broadcasts_a_length,
    limits_of,
    pinned_names,
    ties_two_dims,
)
from onnx_mend.passes.sizes.evidence.user import given_sample, node_named


@dataclass
class RestoreSizes(Pass):
    """Applies the requested input shapes, and rebuilds zero and baked sizes at run time."""

    name: ClassVar[str] = "restore-sizes"
    preserves_analysis: ClassVar[bool] = True  # it drops the analysis itself, and only if it must

    def with_companions(self, earlier: Collection[str]) -> Sequence[Pass]:
        """The solver gives no batch to one row, so it runs between the two passes that do."""
        return (self,) if HoldBatch.name in earlier else (HoldBatch(), self, AddBatch())

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Finds the sample, solves for the sizes, and fixes the dims that are to be numbers."""
        return _Restoration(model, context).run()


class _Restoration:
    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self.model, self.context, self.request = model, context, context.request
        self.is_modified = False

    def run(self) -> bool:
        traced = TracedDims(self.model, self.context)
        wanted = interface.apply_request(self.model, self.request)
        if declare_output_dims(self.model.graph, self.request) or wanted.is_modified:
            self._changed()
        if traced.inline_suspects():
            self._changed()
        given = given_sample(self.model, self.request, wanted.sample)
        export = self._export_sizes(given)
        # A dim that is asked to be what it was at export, or that was never baked, needs no repair.
        doubted = traced.in_doubt_at(wanted.pins)
        at_once = {
            name: size
            for name, size in wanted.pins.items()
            if export.sample.get(name, None if name in doubted else size) == size
        }
        if at_once:
            self._pin(at_once)
            export = self._export_sizes({n: size for n, size in given.items() if n not in at_once})
        self._report_fixed_dims(export)
        self._restore(export, set(wanted.sample))
        if traced.weigh({*wanted.sample, *export.frozen}):
            self._changed()
        later = {name: size for name, size in wanted.pins.items() if name not in at_once}
        if later:
            self.context.restored.dynamic_form = self.model.clone()
            self._pin(later)
        if not any(found.severity is Severity.ERROR for found in self.context.diagnostics):
            self._report_contradictions()
        return self.is_modified

    def _changed(self) -> None:
        self.is_modified = True
        self.context.invalidate()

    def _export_sizes(self, given: Mapping[str, int]) -> ExportSizes:
        analysis, request = self.context.analysis(self.model), self.request
        has_missed_example = bool(request.examples) and self.context.alternatives.rejected > 0
        asked = given or request.overrides or request.input_shapes or request.dynamic_axes
        is_requested = bool(asked or self.context.restored.held or has_missed_example)
        return read_export_sizes(analysis, given, is_requested, self.context.restored.is_relabelled)

    def _restore(self, export: ExportSizes, requested: set[str]) -> None:
        if export.untold and self._refuses_untold(export.untold):
            return
        if not (export.sample or export.has_zero_sizes or self.request.overrides):
            self._leave_as_it_is(export)
            return
        with literals_made_constant(self.model, self.context):
            self._solve(export, requested)

    def _solve(self, export: ExportSizes, requested: set[str]) -> None:
        # Most models are healthy, and never pay for importing the solver.
        from onnx_mend.passes.sizes.lifting import lift
        from onnx_mend.passes.sizes.solver import Solver

        if self.model.functions:  # two calls of one function may need different answers
            inline_functions(self.model)
            self._changed()
            export = self._export_sizes(export.sample if export.must_be_restored else {})
        if not len(self.model.graph) and _outputs_as_nodes(self.model.graph):
            self._changed()
        static = requested | export.relabelled
        sample = {name: size for name, size in export.sample.items() if name in static}
        if static and lift(self.model, self.context.analysis(self.model), sample):
            self._changed()
            export = self._export_sizes(export.sample)
        frozen = requested | export.frozen
        solver = Solver(self.model, self.context)
        solver.solve(export, frozen)
        if solver.is_refused and not export.must_be_restored:
            self._leave_as_it_is(export, solver.first_conflict)
            return
        self._report_pins(export.unexplained, export)
        if solver.apply():
            self._changed()
            self.context.restored.baked |= export.sample.keys()
        solver.state_limits()
        self._report_sample(export, requested)
        if frozen:
            forget_claims(self.model)
            self.is_modified = True
        self.context.restored.sample.update(export.sample)
        self.context.restored.baked |= requested

    def _refuses_untold(self, names: set[str]) -> bool:
        """Without its size at export, nothing tells whether a dim went into a literal."""
        from onnx_mend.passes.sizes.evidence.untold_sizes import open_literals

        for node, number in open_literals(self.context.analysis(self.model), names):
            if self.request.least_weight(node.name) <= Weight.COMMON:
                message = (
                    f"{number:g} may have been computed from {' or '.join(sorted(names))}: "
                    "the declared shapes show that the inputs were relabelled after export"
                )
                hint = f"tell the export-time sizes: {sample_flags(names)}"
                self.context.refuse("size-unresolved", node.name, message, hint)
                return True
        return False

    def _leave_as_it_is(self, export: ExportSizes, obstacle: str | None = None) -> None:
        self._report_pins(export.pins, export, obstacle)
        # An example that it misses is a reason to look again, as at a model that was asked about.
        alternatives = self.context.alternatives
        alternatives.has_more = bool(self.request.examples) and not alternatives.rejected
        for name in self.request.explain:
            node_named(self.model, name)
            self._note("explanation", name, "no size was in doubt here")

    def _report_fixed_dims(self, export: ExportSizes) -> None:
        for name, (size, node) in export.fixed.items():
            message = f"{name} is dynamic in name only: this node takes {size} and no other size"
            self._note("dim-fixed", node.name, message, Severity.WARNING)
            self.context.limits.append(Limit(dims.symbol(name), "==", size, node.name))

    def _report_pins(
        self, pins: list[Constraint], export: ExportSizes, obstacle: str | None = None
    ) -> None:
        """A dim that takes only some values is no fault. The first node that holds it is named."""
        firsts = {(pinned_names([pin]), pin.kind): pin for pin in reversed(pins)}
        for (names, kind), pin in (item for item in reversed(firsts.items()) if item[0][0]):
            listed = ", ".join(sorted(names))
            asking = f"if a size is baked in, tell the export-time sizes: {sample_flags(names)}"
            if kind == "broadcast" and not ties_two_dims(pin):
                message = f"{listed} takes only some values: {pin.left} and {pin.right} broadcast"
                if broadcasts_a_length(pin, self.context.analysis(self.model)):
                    self._note("dim-restricted", pin.node.name, message, Severity.WARNING, asking)
                    self.context.limits.append(broadcast_limit(pin))
                else:
                    self._note("dim-restricted", pin.node.name, message)
                continue
            limits = limits_of(pin)
            words = ", and ".join(limit.in_words() for limit in limits)
            message = f"{listed} takes only some values: {words}"
            hint = obstacle or asking
            if (
                export.must_be_restored
                and not names <= export.sample.keys()
                and self._is_asked_for(names)
            ):
                self.context.refuse("size-conflict", pin.node.name, message, hint)
            else:
                self._note("dim-restricted", pin.node.name, message, Severity.WARNING, hint)
                self.context.limits += limits

    def _is_asked_for(self, names: frozenset[str]) -> bool:
        """Whether the user asks that these dims be dynamic, or an output says that they are."""
        shapes, axes = self.request.input_shapes.values(), self.request.dynamic_axes.values()
        asked = {str(dim) for shape in shapes for dim in shape}
        asked |= {name for it in axes if isinstance(it, Mapping) for name in it.values()}
        return not names.isdisjoint(asked) or not (
            self.request.sample or self.context.restored.held or asked
        )

    def _note(
        self,
        code: str,
        node: str | None,
        message: str,
        severity: Severity = Severity.NOTE,
        hint: str | None = None,
    ) -> None:
        self.context.report(
            Diagnostic(code=code, severity=severity, node=node, message=message, hint=hint)
        )

    def _report_sample(self, export: ExportSizes, requested: set[str]) -> None:
        """Says what was worked out of the export, since every repair rests on it."""
        relabelled, rule = export.relabelled - requested, export.rule
        names = relabelled or export.sample.keys() - requested - self.request.sample.keys()
        sizes = _listed({name: export.sample[name] for name in sorted(names)})
        if relabelled or rule:
            how = "the inputs were relabelled" if relabelled else "sizes are baked in"
            self.context.report(
                Diagnostic(
                    code="relabelled-inputs" if relabelled else "sample-assumed",
                    severity=Severity.REPAIR if relabelled else Severity.WARNING,
                    grade=Grade.ASSUMED if rule else Grade.FORCED,
                    rule=rule.text if rule else None,
                    rule_id=rule.id if rule else None,
                    message=f"{how}: the model was exported at {sizes}",
                    hint="--sample gives the export-time sizes" if rule else None,
                )
            )

    def _pin(self, sizes: Mapping[str, int]) -> None:
        graph, limits = self.model.graph, []
        interface.replace_dims([*graph.inputs, *computed_values(graph)], sizes)
        self._changed()
        for limit in self.context.limits:
            if not limit.symbols <= sizes.keys():
                limits.append(limit.substitute(sizes))
            elif not limit.holds(sizes):
                message = f"the model needs {limit}, and {_listed(sizes)} is asked for"
                hint = limit.lifted_by and f"lift that with {limit.lifted_by}, or an --example"
                self.context.refuse("size-conflict", limit.node, message, hint)
        self.context.limits[:] = limits

    def _report_contradictions(self) -> None:
        analysis = self.context.analysis(self.model)
        broken = [c for c in analysis.constraints if not dims.symbols_of(c.left, c.right)]
        for constraint in live_constraints(analysis, broken)[:1]:
            message = (
                f"needs {constraint.left} to equal {constraint.right}, so it fails at every size"
            )
            hint = "if an input's shape was edited, give the old one back and use --input-shape"
            is_edited = any(has_other_size(it, analysis) for it in upstream_values(constraint.node))
            self.context.refuse(
                "size-conflict", constraint.node.name, message, hint if is_edited else None
            )


def _listed(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def _outputs_as_nodes(graph: ir.Graph) -> bool:
    """dynamo may fold a whole model into its outputs, and a decision needs a node to stand at."""
    folded = [
        it for it in dict.fromkeys(graph.outputs) if it.is_initializer() and not it.is_graph_input()
    ]
    for value in folded:
        graph.initializers.pop(value.name or "")
        constant = ir.node("Constant", [], {"value": value.const_value}, outputs=[value])
        constant.name = f"Constant_{value.name}"
        graph.append(constant)
    return bool(folded)
