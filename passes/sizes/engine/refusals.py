"""Turns conflicts into errors. A flag is offered only after the solver has succeeded with it."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.graph.nodes import all_nodes, is_used
from onnx_mend.passes.request import Assumption, assume_flag
from onnx_mend.passes.rules.caution import LIKELIEST, Weight
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.sizes.engine.budget import HINT_STEPS, Budget
from onnx_mend.passes.sizes.engine.decisions import Standing
from onnx_mend.passes.sizes.engine.gate import CONTESTED, MOST_OPEN_CHOICES
from onnx_mend.passes.sizes.engine.plan import Conflict
from onnx_mend.passes.sizes.engine.rivals import own_choices
from onnx_mend.passes.sizes.engine.search import Search, Solution
from onnx_mend.passes.sizes.engine.solve import EXAMPLE_DIFFERS
from onnx_mend.passes.sizes.engine.walk import Operators, Walk
from onnx_mend.passes.sizes.problem import Problem

MAX_REFUSALS = 10
MAX_SOLVES_FOR_A_HINT = 10
MOST_NAMED_NODES = 3
"""A rule that is wanted at more nodes than this is offered for all nodes."""

DeferredAxes = Mapping[str, Mapping[int, str]]
"""For each input, the axes that are 1 to the solver and that a later pass makes dynamic."""
_Reading = tuple[Rule, str | None]
"""A rule, and the name of the node at which it is wanted."""


def refusals(solution: Solution, operators: Operators, deferred: DeferredAxes) -> list[Diagnostic]:
    """One error for each distinct conflict. Later ones mostly follow from the first."""
    walk = solution.walk
    conflicts = walk.plan.conflicts
    is_contested = conflicts[0].code == CONTESTED
    kinds: dict[object, Conflict] = {}
    for conflict in conflicts:
        kinds.setdefault(conflict.kind or conflict.message, conflict)
    ways_out = _WaysOut(solution, operators, deferred)
    hints = list(ways_out.hints())
    errors = [
        Diagnostic(
            code="size-unresolved" if conflict.code == CONTESTED else conflict.code,
            severity=Severity.ERROR,
            grade=Grade.UNRESOLVED,
            node=conflict.node.name,
            message=conflict.message,
            hint="; or ".join(filter(None, [conflict.hint, *hints])) or None,
            dims=tuple(sorted(dims.symbols_of(*conflict.dims) & walk.input_symbols.keys())),
            open_rivals="common" if is_contested else None,
            flags=ways_out.flags,
        )
        for conflict in list(kinds.values())[: MOST_OPEN_CHOICES if is_contested else MAX_REFUSALS]
    ]
    return errors if is_contested else [*_unknown_operator(walk), *errors]


def _unknown_operator(walk: Walk) -> Iterator[Diagnostic]:
    """The first one that loses a restored dim. Conflicts far from it may follow from that."""
    for node in all_nodes(walk.model.graph):
        if node not in walk.problem.live or schema_at(node.op_type, walk.opset, node.domain):
            continue
        is_lost = any(walk.fact(it).shape is None for it in node.outputs if is_used(it))
        if is_lost and any(walk.is_frozen(*walk.fact(it).shape or ()) for it in node.inputs):
            yield Diagnostic(
                code="size-unresolved",
                severity=Severity.ERROR,
                grade=Grade.UNRESOLVED,
                node=node.name,
                message=f"sizes are lost in {node.op_type}, which is no standard operator",
                hint="export that layer with standard operators",
            )
            return


class _WaysOut:
    def __init__(self, solution: Solution, operators: Operators, deferred: DeferredAxes) -> None:
        self._refused, self._operators, self._deferred = solution, operators, deferred
        self._walk, self._problem = solution.walk, solution.walk.problem
        self._budget = Budget(HINT_STEPS)
        self.flags: tuple[str, ...] = ()
        """The first assumptions that were found to lift the refusal."""

    def hints(self) -> Iterator[str]:
        if self._walk.plan.conflicts[0].code == EXAMPLE_DIFFERS:
            yield "check that the example comes from this model"
            return
        readings = list(self._readings())
        yield from dict.fromkeys(readings)
        yield from filter(None, [self._output_shape()])
        if self._walk.plan.conflicts[0].code == CONTESTED or readings:
            has_example = bool(self._problem.evidence.observations)
            which = "a further example" if has_example else "a true example at another size"
            yield f"let {which} decide, with --example"
        if self._walk.plan.conflicts[0].code == CONTESTED and readings:
            return
        lost = self._lost(self._walk)
        if untold := sorted(lost - self._problem.sample.keys()):
            yield "tell the export-time sizes: " + " ".join(
                f"--sample {shlex.quote(f'{name}=SIZE')}" for name in untold
            )
        elif lost:
            yield self._fewer_dims(lost)

    def _solution(self, problem: Problem, tries_unseen: bool = False) -> Solution:
        search = Search(self._operators, self._budget, MAX_SOLVES_FOR_A_HINT)
        return search.next(problem, tries_unseen)

    def _is_solved(self, problem: Problem) -> bool:
        return not self._solution(problem).walk.plan.conflicts

    def _lost(self, walk: Walk) -> frozenset[str]:
        sizes = (walk.equations.resolve(dim) for it in walk.plan.conflicts for dim in it.dims)
        return dims.symbols_of(*sizes) & walk.input_symbols.keys() - walk.problem.fixed.keys()

    def _readings(self) -> Iterator[str]:
        """The likeliest readings of the open choices, and then their rivals, if they solve."""
        walk, verdict = self._refused
        if walk.plan.conflicts[0].code != CONTESTED:
            if not walk.state.withheld_unseen:
                return
            walk, verdict = self._solution(self._problem, tries_unseen=True)
        if any(conflict.code != CONTESTED for conflict in walk.plan.conflicts):
            return
        unseen = {
            choice: decision
            for choice, decision in own_choices(walk).items()
            if choice.chosen.needs_confirmation and not choice.is_vouched_for
        }
        likeliest = [(it.chosen.rule, decision.slot.node.name) for it, decision in unseen.items()]
        equal, others = [*likeliest], [*likeliest]
        common: list[_Reading] = []
        for it in verdict.refused:
            node, other = it.decision.slot.node.name, it.candidate
            (equal if it.weight is Weight.EQUAL else common).append((it.choice.chosen.rule, node))
            can_be_built = other is not None and other.standing is not Standing.LOST
            others.append((other.rule if other and can_be_built else it.choice.chosen.rule, node))
        first = self._assuming([*equal, *common]) or self._assuming(equal, takes_likeliest=True)
        yield from filter(None, [first])
        if first and len({rule for rule, _ in others}) == 1 and set(others) != {*equal, *common}:
            yield from filter(None, [self._assuming(others)])

    def _assuming(self, readings: Sequence[_Reading], takes_likeliest: bool = False) -> str | None:
        readings, rules = list(dict.fromkeys(readings)), [*dict.fromkeys(r for r, _ in readings)]
        if not takes_likeliest and not 0 < len(rules) <= MOST_OPEN_CHOICES:
            return None
        is_long = len(readings) > MOST_NAMED_NODES
        by_node = [Assumption(rule.id, node) for rule, node in readings]
        by_rule = [Assumption(rule.id) for rule in rules]
        for wanted in [by_rule, *[by_node] * takes_likeliest] if is_long else [by_node]:
            wanted = [*wanted, *[Assumption(LIKELIEST)] * takes_likeliest]
            evidence = self._problem.evidence.assuming(wanted)
            if self._is_solved(replace(self._problem, evidence=evidence)):
                flags = " ".join(assume_flag(it.rule, it.node) for it in wanted)
                self.flags = self.flags or tuple(shlex.split(flags))
                claims = [rule.text for rule in rules]
                claims += ["each likeliest reading is right"] * takes_likeliest
                return f"if {', and '.join(claims)}: {flags}"
        return None

    def _output_shape(self) -> str | None:
        """Where each open size is a dim of one output, that output's shape settles them all."""
        walk, verdict = self._refused
        chosen = [it.choice.chosen.value for it in verdict.refused]
        for value in self._problem.model.graph.outputs:
            shape = walk.fact(value).shape or ()
            is_told = all(isinstance(it, dims.Expr) and it in shape for it in chosen)
            has_its_rank = value.shape is None or len(value.shape) == len(shape)
            if chosen and is_told and has_its_rank and all(map(walk.is_resolved, shape)):
                told = {(value, axis): dim for axis, dim in enumerate(shape)}
                evidence = self._problem.evidence
                evidence = replace(evidence, output_dims={**evidence.output_dims, **told})
                if not self._is_solved(replace(self._problem, evidence=evidence)):
                    return None
                flag = shlex.quote(f"{value.name}:{','.join(map(str, shape))}")
                return f"if the output has this shape: --output-shape {flag}"
        return None

    def _fewer_dims(self, lost: frozenset[str]) -> str:
        """The request that leaves as few dims as it must at their export size."""
        sample, evidence = self._problem.sample, self._problem.evidence
        problem = replace(self._problem, evidence=replace(evidence, observations=()))
        kept = lost
        while kept < sample.keys():
            walk = self._solution(problem.keeping(kept)).walk
            if not walk.plan.conflicts:
                break
            more = self._lost(walk) & sample.keys()
            kept = kept | more if more else frozenset(sample)
        if kept == sample.keys() and len(sample) > 1:
            alone = (kept - {name} for name in sample if {name} != lost)
            kept = next((it for it in alone if self._is_solved(problem.keeping(it))), kept)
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
