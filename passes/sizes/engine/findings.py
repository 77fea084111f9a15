"""Turns decisions into diagnostics. Only a literal that stays and has no rival goes unreported."""

from __future__ import annotations

import shlex
from collections.abc import Hashable, Iterable, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules.caution import Weight, open_rivals
from onnx_mend.passes.sizes.engine.decisions import Decision, reading_of, text_of
from onnx_mend.passes.sizes.engine.search import Solution
from onnx_mend.passes.sizes.engine.walk import Walk


def diagnostics_of(solution: Solution, decisions: Iterable[Decision]) -> list[Diagnostic]:
    """One diagnostic for the decisions of a node that have one code and one rule."""
    groups: dict[Hashable, list[Decision]] = {}
    # A forced decision joins an assumed one on the same subject.
    hosts = {_subject(it): _kind(it) for it in decisions if _is_assumed(it) and it.is_change}
    for decision in decisions:
        is_vouched_for = decision.choice is not None and decision.choice.is_vouched_for
        if decision.is_change or _is_assumed(decision) or is_vouched_for:
            joins = decision.slot.subject is not None and not _is_assumed(decision)
            kind = hosts.get(_subject(decision)) if joins else None
            groups.setdefault(kind or _kind(decision), []).append(decision)
    return [_diagnostic(solution, group) for group in groups.values()]


def explain(walk: Walk, node: ir.Node) -> list[Diagnostic]:
    """A note for each decision at a node, with its rivals."""
    decisions = [it for it in walk.plan.decisions if it.slot.node is node]
    messages = [_explanation(decision) for decision in decisions] or ["no size was in doubt here"]
    return [
        Diagnostic(code="explanation", severity=Severity.NOTE, node=node.name, message=message)
        for message in messages
    ]


def _is_assumed(decision: Decision) -> bool:
    return decision.grade is Grade.ASSUMED


def _subject(decision: Decision) -> Hashable:
    return decision.slot.node, decision.slot.subject


def _kind(decision: Decision) -> Hashable:
    rule = decision.choice.chosen.rule if decision.choice else None
    return _subject(decision), decision.slot.code, decision.is_change, decision.grade, rule


def _diagnostic(solution: Solution, group: Sequence[Decision]) -> Diagnostic:
    walk, verdict = solution
    lead = next(filter(_is_assumed, group), group[0])
    choice, node, assumed = lead.choice, lead.slot.node, list(filter(_is_assumed, group))
    rule = choice.chosen.rule if choice and (assumed or choice.is_vouched_for) else None
    forced_by = next((it.forced_by for it in group if it.forced_by), None)
    choices = [it.choice for it in assumed or [lead] if it.choice]
    confirmations = [verdict.confirmed_by.get(it) for it in choices]
    confirmed_by = confirmations[0] if confirmations and all(confirmations) else None
    weight = max((verdict.open_weights.get(it, 0) for it in choices), default=0)
    hint = None
    if rule is not None and weight > Weight.RARE:
        hint = f"accept it with {assume_flag(rule.id, node.name)}, or see the other readings with "
        hint += f"--explain {shlex.quote(node.name or '')}"
    kept = Severity.WARNING if weight > Weight.RARE else Severity.NOTE
    return Diagnostic(
        code=lead.slot.code if lead.is_change else "literal-kept",
        severity=Severity.REPAIR if lead.is_change else kept,
        node=node.name,
        message=", ".join(map(_change, group)),
        hint=hint,
        grade=lead.grade,
        rule=rule.text if rule else None,
        rule_id=rule.id if rule else None,
        rivals=tuple(dict.fromkeys(text for it in assumed for text in _rivals(it))),
        confirmed_by=confirmed_by,
        open_rivals=open_rivals(weight) if assumed else None,
        forced_by=forced_by.name if forced_by else None,
        dims=tuple(sorted({n for it in group for n in it.names} & walk.input_symbols.keys())),
    )


def _change(decision: Decision) -> str:
    outcome = f"-> {decision.result}" if decision.is_change else "stays"
    return f"{decision.slot.place}: {text_of(decision.slot.literal)} {outcome}"


def _rivals(decision: Decision) -> list[str]:
    choice = decision.choice
    if choice is None:
        return []
    # A size that follows from another node's shows that node's readings.
    elsewhere = "" if choice.node is decision.slot.node else f" at {choice.node.name}"
    return [f"{it.rule.id}: {reading_of(decision.slot, it)}{elsewhere}" for it in choice.rivals]


def _explanation(decision: Decision) -> str:
    choice = decision.choice
    if choice is None:
        why = f"forced by {decision.forced_by.name}" if decision.forced_by else "set by hand"
        return f"{_change(decision)}; {why}"
    rule = choice.chosen.rule
    rivals = [f"{text} ({it.standing.value})" for text, it in zip(_rivals(decision), choice.rivals)]
    rivals += [f"one that leaves no trace: {it.text}" for it in choice.chosen.hidden_rivals]
    against = f"rivals: {'; '.join(rivals)}" if rivals else "no rival survives"
    return f"{_change(decision)}; {decision.grade} by {rule.id} ({rule.text}); {against}"
