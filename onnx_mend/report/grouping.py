"""Gathers findings that differ only in their node, as those of a model's layers do."""

from __future__ import annotations

import re
from collections.abc import Sequence

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity

MAX_UNGROUPED = 6

Group = list[Diagnostic]


def group_alike(diagnostics: Sequence[Diagnostic]) -> list[list[Group]]:
    """For each kind of finding (code, grade and rule), its groups of equal ones.

    A short list is left whole: each finding is a kind and a group of its own.
    """
    if len(diagnostics) <= MAX_UNGROUPED:
        return [[[found]] for found in diagnostics]
    kinds: dict[object, dict[str, Group]] = {}
    for found in diagnostics:
        groups = kinds.setdefault(
            (found.severity, found.code, found.grade, found.rule, found.confirmed_by), {}
        )
        groups.setdefault(_without_layer_numbers(found.message), []).append(found)
    return [list(groups.values()) for groups in kinds.values()]


def evidence(found: Diagnostic) -> str:
    """Why the answer is what it is: `forced by Add_3`, or the rule that was assumed."""
    if found.grade is Grade.ASSUMED:
        how = f"confirmed by {found.confirmed_by}" if found.confirmed_by else "assumed"
        how += f" ({found.rule_id})" if found.rule_id else ""
        return f"{how}: {found.rule}" if found.rule else how
    if found.grade is Grade.FORCED:
        return (
            f"forced by {found.forced_by}"
            if found.forced_by not in (None, found.node)
            else "forced"
        )
    return ""


def could_change_results(found: Diagnostic) -> bool:
    """Whether it is an open assumption whose rival is common, and would pass every check."""
    return found.open_rivals == "common" and found.severity is not Severity.ERROR


def _without_layer_numbers(message: str) -> str:
    """Drops the numbers inside quoted names and paths. Sizes and dim names keep theirs."""
    return re.sub(r"'[^']*'|(?<!\S)/\S+", lambda name: re.sub(r"\d+", "", name[0]), message)
