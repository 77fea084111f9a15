"""The catalogue of rules that `onnx-mend rules` prints."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_mend.passes.rules import catalogue
from onnx_mend.passes.rules.rule import Risk, Rule
from onnx_mend.report.text import Line, Toned

_FIELDS = ("id", "text", "rival", "example", "risk")


def rule_data() -> dict[str, object]:
    """Each rule as JSON data."""
    rules = catalogue().values()
    return {"rules": [_data(rule) for rule in rules]}


def _data(rule: Rule) -> dict[str, object]:
    rivals = [
        {"text": it.text, "common": it.is_common, "agrees": it.agrees.name.lower()}
        for it in rule.rivals
    ]
    return {**{name: str(getattr(rule, name)) for name in _FIELDS}, "rivals": rivals}


def rule_lines() -> Iterator[Line]:
    """The same for a terminal."""
    for rule in catalogue().values():
        risk = "" if rule.risk is Risk.ROUTINE else f" ({rule.risk})"
        yield [Toned(rule.id, "good"), Toned(risk, "doubtful")]
        yield ["    ", rule.text]
        yield ["    ", Toned(f"example: {rule.example}", "faint")]
        for rival in rule.rivals:
            kind = "common" if rival.is_common else "rare"
            yield ["    ", Toned(f"{kind} rival: {rival.text}", "faint")]
    yield ["In the examples, n was 6 at export. --assume RULE[:NODE] picks or accepts a rule."]
    yield ["--assume likeliest accepts the likeliest reading wherever one is open."]
