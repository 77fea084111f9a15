"""Turns conflicts into errors. A flag is offered only after the solver has succeeded with it."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.passes.request import Assumption, assume_flag
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes.engine.decisions import Standing
from onnx_mend.passes.sizes.engine.rivals import CONTESTED, own_choices
from onnx_mend.passes.sizes.engine.search import Search
from onnx_mend.passes.sizes.engine.solve import EXAMPLE_DIFFERS
from onnx_mend.passes.sizes.engine.walk import Operators, Walk
from onnx_mend.passes.sizes.problem import Problem

MAX_REFUSALS = 10
MAX_SOLVES_FOR_A_HINT = 10
MOST_NAMED_NODES = 3
"""A rule that is wanted at more nodes than this is offered for all nodes."""

DeferredAxes = Mapping[str, Mapping[int, str]]
"""For each input, the axes that are 1 to the solver and that a later pass makes dynamic."""


def refusals(walk: Walk, operators: Operators, deferred: DeferredAxes) -> list[Diagnostic]:
    """One error for each distinct conflict. Later ones mostly follow from the first."""
    conflicts = walk.plan.conflicts
    distinct = list({conflict.message: conflict for conflict in reversed(conflicts)}.values())[::-1]
    distinct.sort(key=conflicts.index)
    ways_out = list(_WaysOut(walk, operators, deferred).hints()) if conflicts else []
    return [
        Diagnostic(
            code="size-unresolved" if conflict.code == CONTESTED else conflict.code,
            severity=Severity.ERROR,
            grade=Grade.UNRESOLVED,
            node=conflict.node.name,
            message=conflict.message,
            hint="; or ".join(filter(None, [conflict.hint, *ways_out])) or None,
            dims=tuple(sorted(dims.symbols_of(*conflict.dims) & walk.input_symbols.keys())),
        )
        for conflict in distinct[:MAX_REFUSALS]
    ]


class _WaysOut:
    def __init__(self, walk: Walk, operators: Operators, deferred: DeferredAxes) -> None:
        self._walk, self._operators, self._deferred = walk, operators, deferred
        self._problem = walk.problem

    def hints(self) -> Iterator[str]:
        if self._walk.plan.conflicts[0].code == EXAMPLE_DIFFERS:
            yield "check that the example comes from this model"
            return
        readings = [hint for nodes in self._readings() if (hint := self._assuming(nodes))]
        yield from dict.fromkeys(readings)
        if readings and not self._problem.evidence.observations:
            yield "let a true example at another size decide, with --example"
        lost = self._lost(self._walk)
        if untold := sorted(lost - self._problem.sample.keys()):
            yield "tell the export-time sizes: " + " ".join(
                f"--sample {shlex.quote(f'{name}=SIZE')}" for name in untold
            )
        elif lost:
            yield self._fewer_dims(lost)

    def _solution(self, problem: Problem, tries_unseen: bool = False) -> Walk:
        return Search(self._operators, MAX_SOLVES_FOR_A_HINT).next(problem, tries_unseen)

    def _lost(self, walk: Walk) -> frozenset[str]:
        sizes = (walk.equations.resolve(dim) for it in walk.plan.conflicts for dim in it.dims)
        return dims.symbols_of(*sizes) & walk.input_symbols.keys() - walk.problem.fixed.keys()

    def _readings(self) -> Iterator[dict[Rule, list[str | None]]]:
        """Sets of assumptions that may lift the refusal, as the nodes of each rule."""
        walk = self._walk
        if walk.plan.conflicts[0].code != CONTESTED:
            if not walk.state.withheld_unseen:
                return
            walk = self._solution(self._problem, tries_unseen=True)
        if any(conflict.code != CONTESTED for conflict in walk.plan.conflicts):
            return
        nodes = {conflict.node for conflict in walk.plan.conflicts}
        for takes_rivals in (False, True):
            wanted: dict[Rule, list[str | None]] = defaultdict(list)
            for choice, decision in own_choices(walk).items():
                signed = [it for it in choice.rivals if it.standing is Standing.SIGNED]
                is_open = choice.chosen.needs_confirmation or any(
                    it.is_signed for it in choice.rivals
                )
                if decision.slot.node in nodes and is_open:
                    reading = signed[0] if signed and takes_rivals else choice.chosen
                    wanted[reading.rule].append(decision.slot.node.name)
            yield {rule: list(dict.fromkeys(names)) for rule, names in wanted.items()}

    def _assuming(self, nodes: Mapping[Rule, Collection[str | None]]) -> str | None:
        evidence = self._problem.evidence
        is_long = any(len(names) > MOST_NAMED_NODES for names in nodes.values())
        for is_everywhere in (True, False) if is_long else (False,):
            wanted = [
                Assumption(rule.id, name)
                for rule, names in nodes.items()
                for name in ([None] if is_everywhere else names)
            ]
            assumed = replace(evidence, assumptions=evidence.assumptions.union(wanted))
            if (
                wanted
                and not self._solution(replace(self._problem, evidence=assumed)).plan.conflicts
            ):
                flags = " ".join(assume_flag(it.rule, it.node) for it in wanted)
                return f"if {', and '.join(rule.text for rule in nodes)}: {flags}"
        return None

    def _fewer_dims(self, lost: frozenset[str]) -> str:
        """The request that leaves as few dims as it must at their export size."""
        sample, evidence = self._problem.sample, self._problem.evidence
        problem = replace(self._problem, evidence=replace(evidence, observations=()))
        kept = lost
        while kept < sample.keys():
            walk = self._solution(problem.keeping(kept))
            if not walk.plan.conflicts:
                break
            more = self._lost(walk) & sample.keys()
            kept = kept | more if more else frozenset(sample)
        if kept == sample.keys() and len(sample) > 1:
            alone = (kept - {name} for name in sample if {name} != lost)
            kept = next(
                (it for it in alone if not self._solution(problem.keeping(it)).plan.conflicts), kept
            )
        deferred = [name for axes in self._deferred.values() for name in axes.values()]
        dynamic = [
            n for n in dict.fromkeys([*deferred, *self._walk.input_symbols]) if n not in kept
        ]
        advice = f"re-export for other sizes of {', '.join(sorted(kept))}"
        if not dynamic:
            return advice
        return f"{advice}; {', '.join(dynamic)} can still be dynamic: {self._input_shapes(kept)}"

    def _input_shapes(self, kept: Collection[str]) -> str:
        sizes, flags = {name: self._problem.sample[name] for name in kept}, []
        for value in self._problem.model.graph.inputs:
            shape, later = (
                self._walk.facts[value].shape or (),
                self._deferred.get(value.name or "", {}),
            )
            if later or dims.symbols_of(*shape) & self._problem.sample.keys():
                texts = (
                    later.get(a) or str(dims.substitute(d, sizes)) for a, d in enumerate(shape)
                )
                flags.append("--input-shape " + shlex.quote(f"{value.name}:{','.join(texts)}"))
        return " ".join(flags)
