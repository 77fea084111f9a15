"""`--assume` and `--strict`: which assumed repairs the user accepts."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Iterable, Sequence

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.passes.request import BY_ASSUME, Assumption, SizeRequest, assume_flag
from onnx_mend.passes.rules import catalogue
from onnx_mend.passes.rules.caution import LIKELIEST, Weight, open_rivals


def read_assumptions(texts: str | Iterable[str]) -> tuple[Assumption, ...]:
    """Reads each `RULE`, `RULE,RULE` or `RULE:NODE`. A node's name may hold colons and commas."""
    found = []
    for text in [texts] if isinstance(texts, str) else texts:
        if not isinstance(text, str):
            raise UsageError(f"an assumption is written 'RULE' or 'RULE:NODE', not {text!r}")
        listed, _, node = text.partition(":")
        for rule in (word.strip().lower().replace("_", "-") for word in listed.split(",")):
            if rule not in (known := [LIKELIEST, *catalogue()]):
                advice = f"{suggest(rule, known)} `onnx-mend rules` lists them"
                raise UsageError(f"there is no rule {rule!r}. {advice}")
            found.append(Assumption(rule, node.strip() or None))
    return tuple(found)


def weigh_finding(found: Diagnostic, request: SizeRequest) -> Diagnostic:
    """The gate for an assumed repair outside the solver, where no limit can keep a rival out."""
    if found.grade is not Grade.ASSUMED or found.confirmed_by or found.open_rivals:
        return found
    rule = catalogue().get(found.rule_id or "")
    accepting = [found.rule_id, *(rival.denied_by for rival in (rule.rivals if rule else ()))]
    if any(request.assumes(it, found.node) for it in accepting if it):
        hint = found.hint if found.severity is Severity.ERROR else None
        return dataclasses.replace(found, confirmed_by=BY_ASSUME, open_rivals="none", hint=hint)
    weight = Weight.COMMON if rule and any(it.is_common for it in rule.rivals) else Weight.RARE
    found = dataclasses.replace(found, open_rivals=open_rivals(weight))
    if weight < request.least_weight(found.node):
        return found
    flag = assume_flag(rule.id, found.node) if rule else assume_flag(LIKELIEST)
    doubt = f"it is wrong if the source has {rule.rival}" if rule else "it is only assumed"
    hint = "; or ".join(filter(None, [f"{doubt}; to accept it: {flag}", found.hint]))
    return dataclasses.replace(
        found, severity=Severity.ERROR, hint=hint, flags=tuple(shlex.split(flag))
    )


def unused_assumptions(request: SizeRequest, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """A warning for each rule that was assumed in vain. For one node, that is a usage error."""
    if any(found.severity is Severity.ERROR for found in diagnostics):
        return []  # the repair may not have got as far
    used = {(found.rule_id, node) for found in diagnostics for node in (found.node, None)}
    rules = (catalogue().get(found.rule_id or "") for found in diagnostics)
    general = {LIKELIEST, *(rival.denied_by for it in rules if it for rival in it.rivals)}
    unused = [
        it
        for it in request.assumptions
        if (it.rule, it.node) not in used and it.rule not in general
    ]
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
