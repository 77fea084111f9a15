"""A fault with two possible meanings: the user picks one, or it is refused with both."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_mend.passes.base import PassContext
from onnx_mend.passes.request import assume_flag
from onnx_mend.passes.rules.rule import Rule


def choose(
    context: PassContext, code: str, node: str | None, fault: str, meanings: Mapping[Rule, str]
) -> Rule | None:
    """The rule that `--assume` names. Without one, later passes could only misread the model."""
    request = context.request
    named = [rule for rule in meanings if request.assumes(rule.id, node)]
    for_node = {it.rule for it in request.assumptions if node and it.node == node}
    named = [rule for rule in named if rule.id in for_node] or named
    if len(named) == 1:
        (rule,) = named
        rivals = [text for other, text in meanings.items() if other is not rule]
        context.report_assumed(code, node, f"{fault} -> {meanings[rule]}", rule, rivals)
        return rule
    hint = "say which: " + " or ".join(assume_flag(rule.id, node) for rule in meanings)
    context.refuse(code, node, f"{fault}: either {', or '.join(meanings.values())}", hint)
    context.is_halted = True
    return None
