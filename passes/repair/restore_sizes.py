"""The pass that puts expressions of the input dims back where literals stand."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.annotations import forget_claims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Limit, Severity
from onnx_mend.ir_utils.dim_text import parse_dim, suggest
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.editing import all_nodes, is_standard, live_nodes
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.nodes import computed_values
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Constraint
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.sizes.evidence.export_sizes import History, read_history

if TYPE_CHECKING:
    from onnx_mend.passes.sizes.engine.walk import Trial


@dataclass
class RestoreSizes(Pass):
    """Applies the requested input shapes, and rebuilds zero and baked sizes at run time."""

    name: ClassVar[str] = "restore-sizes"
    preserves_analysis: ClassVar[bool] = True  # it drops the analysis itself, and only if it must

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Finds the sample, solves for the sizes, and fixes the dims that are to be numbers."""
        return _Restoration(model, context).run()


class _Restoration:
    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self.model, self.context, self.request = model, context, context.request
        self.is_modified = False

    def run(self) -> bool:
        thawed = interface.apply_request(self.model, self.request)
        if thawed.is_modified:
            self._changed()
        told = self._told_sample(thawed)
        history = self._read_history(told)
        # A dim that is asked to be what it was at export, or that was never baked, needs no repair.
        at_once = {
            n: size for n, size in thawed.pins.items() if history.sample.get(n, size) == size
        }
        if at_once:
            self._pin(at_once)
            history = self._read_history({n: size for n, size in told.items() if n not in at_once})
        self._report_history(history)
        if history.sample or history.has_zero_sizes or self.request.overrides:
            self._restore(history, set(thawed.sample))
        later = {name: size for name, size in thawed.pins.items() if name not in at_once}
        if later:
            self.context.dynamic_form = self.model.clone()
            self._pin(later)
        if not any(found.severity is Severity.ERROR for found in self.context.diagnostics):
            self._report_contradictions()
        return self.is_modified

    def _changed(self) -> None:
        self.is_modified = True
        self.context.invalidate()

    def _told_sample(self, thawed: interface.Thawed) -> dict[str, int]:
        names = interface.dim_names(self.model.graph)
        for name, size in self.request.sample.items():
            if name not in names:
                raise UsageError(
                    f"the sample names {name!r}, and no input dim does. {suggest(name, names)}"
                )
            if not isinstance(size, int) or size < 1:
                raise UsageError(f"the sample size of {name!r} must be 1 or more, not {size!r}")
            if thawed.sample.get(name, size) != size:
                raise UsageError(
                    f"the sample gives {name}={size}, and the model has {thawed.sample[name]}"
                )
        return {**self.request.sample, **thawed.sample}

    def _read_history(self, told: Mapping[str, int]) -> History:
        analysis = self.context.analysis(self.model)
        return read_history(analysis, self._constraints(), told, _has_zero_sizes(analysis))

    def _constraints(self) -> list[Constraint]:
        """What the nodes that matter require."""
        constraints = self.context.analysis(self.model).constraints
        live = live_nodes(self.model.graph) if constraints else set()
        return [c for c in constraints if c.node in live or c.node.graph is not self.model.graph]

    def _report_history(self, history: History) -> None:
        for name, (size, node) in history.fixed.items():
            message = f"{name} is dynamic in name only: this node takes {size} and no other size"
            self.context.report(
                Diagnostic(
                    code="dim-fixed", severity=Severity.WARNING, node=node.name, message=message
                )
            )
            self.context.limits.append(Limit(dims.symbol(name), "==", size, node.name))
        for pin in history.unexplained[:1]:
            untold = sorted(dims.symbols_of(pin.left - pin.right) - history.sample.keys())
            message = f"needs {pin.left} to equal {pin.right}: a size is baked in"
            hint = "tell the export-time sizes: " + " ".join(f"--sample {n}=SIZE" for n in untold)
            self.context.refuse("size-conflict", pin.node.name, message, hint)

    def _restore(self, history: History, thawed: set[str]) -> None:
        if self.model.functions:  # two calls of one function may need different answers
            from onnx_ir.passes.common import InlinePass

            InlinePass()(self.model)
            self._changed()
        frozen = thawed | history.relabelled | history.single_rows
        trial = self._solve(history, frozen)
        if (
            trial.conflicts
            and history.has_zero_sizes
            and not history.sample
            and self._restore_static_zeros(history)
        ):
            return
        self._adopt(trial)
        self._report_sample(history, thawed)
        if frozen:
            forget_claims(self.model)
            self.is_modified = True
        self.context.sample.update(history.sample)
        self.context.baked_dims |= thawed
        if any(edit.apply for edits in trial.edits.values() for edit in edits):
            self.context.baked_dims |= history.sample.keys()

    def _report_sample(self, history: History, thawed: set[str]) -> None:
        """Says what was worked out of the export, since every repair rests on it."""
        relabelled = history.relabelled - thawed
        names = relabelled or history.sample.keys() - thawed - self.request.sample.keys()
        sizes = _listed({name: history.sample[name] for name in sorted(names)})
        if relabelled or history.rule:
            how = "the inputs were relabelled" if relabelled else "sizes are baked in"
            self.context.report(
                Diagnostic(
                    code="relabelled-inputs" if relabelled else "sample-assumed",
                    severity=Severity.REPAIR if relabelled else Severity.WARNING,
                    grade=Grade.ASSUMED if history.rule else Grade.FORCED,
                    rule=history.rule,
                    message=f"{how}: the model was exported at {sizes}",
                    hint="--sample gives the export-time sizes" if history.rule else None,
                )
            )

    def _solve(self, history: History, frozen: set[str]) -> Trial:
        # Most models are healthy, and never pay for importing the solver.
        from onnx_mend.passes.sizes.engine.search import solutions
        from onnx_mend.passes.sizes.problem import Problem

        problem = Problem(
            model=self.model,
            rules=self.context.rules,
            live=frozenset(live_nodes(self.model.graph)),
            sample=history.sample,
            frozen=frozenset(frozen),
            fixed={name: size for name, (size, _) in history.fixed.items()},
            overrides=self._overrides(),
            has_zero_sizes=history.has_zero_sizes,
        )
        *_, trial = found = list(itertools.islice(solutions(problem), self.request.attempt + 1))
        is_last = trial.conflicts or len(found) <= self.request.attempt
        self.context.has_alternative = bool(trial.progress.choices) and not is_last
        for node, sizes in problem.overrides.items():
            for axis in sizes:
                if (node, axis) not in trial.settled_by_hand:
                    raise UsageError(
                        f"{node.name} ({node.op_type}) has no size to set on axis {axis}"
                    )
        return trial

    def _overrides(self) -> dict[ir.Node, dict[int, Dim]]:
        if not self.request.overrides:
            return {}
        nodes = {node.name or "": node for node in all_nodes(self.model.graph)}
        names = interface.dim_names(self.model.graph)
        overrides = {}
        for name, sizes in self.request.overrides.items():
            if name not in nodes:
                raise UsageError(f"the model has no node named {name!r}. {suggest(name, nodes)}")
            overrides[nodes[name]] = {a: parse_dim(str(text), names) for a, text in sizes.items()}
            if any(dims.bounds(dim)[1] < 1 for dim in overrides[nodes[name]].values()):
                raise UsageError(f"a size that is set for {name} is never 1 or more")
        return overrides

    def _adopt(self, trial: Trial, codes: tuple[str, ...] = ()) -> None:
        from onnx_mend.passes.sizes.engine.apply import apply_edits, refusals, tidy_limits

        errors = [] if codes else refusals(trial)
        if trial.can_emit:
            made = apply_edits(trial, lambda edit: not codes or edit.diagnostic.code in codes)
            self.context.diagnostics += made
            if any(found.severity is Severity.REPAIR for found in made):
                self._changed()
        self.context.diagnostics += errors
        if not codes and not errors:
            self.context.limits += tidy_limits(trial.limits, trial.problem.sample)

    def _restore_static_zeros(self, history: History) -> bool:
        """Numbers have no origin, so a static image's sides are named while zeros are solved."""
        graph, sides = self.model.graph, {}
        for value in graph.inputs:
            sizes = [dim if isinstance(dim, int) else 0 for dim in value.shape or ()]
            if len(sizes) >= 4 and all(sizes[1:]):
                channels = 1 if sizes[1] <= sizes[-1] else len(sizes) - 1
                for axis in set(range(1, len(sizes))) - {channels}:
                    name = interface.dim_name(value, axis, interface.dim_names(graph))
                    interface.set_dim(value, axis, name)
                    sides[name] = sizes[axis]
        if not sides:
            return False
        trial = self._solve(replace(history, sample=sides), set(sides))
        is_solved = trial.can_emit
        if is_solved:
            self._adopt(trial, ("resize-zero-size", "reshape-zero-size"))
        interface.replace_dims(graph.inputs, sides)
        return is_solved

    def _pin(self, sizes: Mapping[str, int]) -> None:
        graph, limits = self.model.graph, []
        interface.replace_dims([*graph.inputs, *computed_values(graph)], sizes)
        self._changed()
        for limit in self.context.limits:
            left, right = (dims.substitute(side, sizes) for side in (limit.left, limit.right))
            if dims.symbols_of(left, right):
                limits.append(replace(limit, left=left, right=right))
            elif not limit.holds(sizes):
                message = f"the model serves {limit} only, and {_listed(sizes)} is asked for"
                self.context.refuse("size-conflict", limit.node, message)
        self.context.limits[:] = limits

    def _report_contradictions(self) -> None:
        broken = [c for c in self._constraints() if not dims.symbols_of(c.left, c.right)]
        for constraint in broken[:1]:
            message = (
                f"needs {constraint.left} to equal {constraint.right}, so it fails at every size"
            )
            hint = "if an input's shape was edited, give the old one back and use --input-shape"
            self.context.refuse("size-conflict", constraint.node.name, message, hint)


def _has_zero_sizes(analysis: ShapeAnalysis) -> bool:
    model = analysis.model
    graphs = (model.graph, *(function.graph for function in model.functions.values()))
    return any(
        0 in (analysis.fact(node.inputs[3]).elements or ())
        for graph in graphs
        for node in all_nodes(graph)
        if is_standard(node, "Resize") and len(node.inputs) > 3
    )


def _listed(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
