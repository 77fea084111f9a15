"""`--assume` and `--strict`: which assumed repairs the user accepts."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.passes.request import BY_ASSUME, Assumption, SizeRequest, assume_flag
from onnx_mend.passes.rules import catalogue


def read_assumptions(texts: str | Iterable[str]) -> tuple[Assumption, ...]:
    """Reads each `RULE`, `RULE,RULE` or `RULE:NODE`. A node's name may hold colons and commas."""
    found = []
    for text in [texts] if isinstance(texts, str) else texts:
        if not isinstance(text, str):
            raise UsageError(f"an assumption is written 'RULE' or 'RULE:NODE', not {text!r}")
        listed, _, node = text.partition(":")
        for rule in (word.strip().lower().replace("_", "-") for word in listed.split(",")):
            if rule not in catalogue():
                advice = f"{suggest(rule, catalogue())} `onnx-mend rules` lists them"
                raise UsageError(f"there is no rule {rule!r}. {advice}")
            found.append(Assumption(rule, node.strip() or None))
    return tuple(found)


def accept_if_assumed(found: Diagnostic, request: SizeRequest) -> Diagnostic:
    """The finding, marked as confirmed if the request assumes its rule."""
    if found.confirmed_by or not found.rule_id or not request.assumes(found.rule_id, found.node):
        return found
    hint = found.hint if found.severity is Severity.ERROR else None
    return dataclasses.replace(found, confirmed_by=BY_ASSUME, hint=hint)


def refuse_if_assumed(found: Diagnostic) -> Diagnostic:
    """What `--strict` makes of a finding."""
    if found.grade is not Grade.ASSUMED or found.confirmed_by:
        return found
    accept = f"accept it with {assume_flag(found.rule_id, found.node)}, " if found.rule_id else ""
    hint = f"--strict refuses what is only assumed: {accept}confirm it with an example, "
    return dataclasses.replace(found, severity=Severity.ERROR, hint=f"{hint}or leave out --strict")


def unused_assumptions(request: SizeRequest, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """A warning for each rule that was assumed in vain. For one node, that is a usage error."""
    if any(found.severity is Severity.ERROR for found in diagnostics):
        return []  # the repair may not have got as far
    used = {(found.rule_id, node) for found in diagnostics for node in (found.node, None)}
    unused = [it for it in request.assumptions if (it.rule, it.node) not in used]
    for assumption in unused:
        if assumption.node is not None:
            message = f"no node named {assumption.node!r} has a reading by {assumption.rule}"
            raise UsageError(f"{message}; --explain NODE shows a node's readings")
    message = "--assume {} changes nothing: no node has that reading"
    return [
        Diagnostic(
            code="assumption-unused", severity=Severity.WARNING, message=message.format(it.rule)
        )
        for it in unused
    ]
