"""The catalogue of rules that `onnx-mend rules` prints."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_mend.passes.rules import catalogue
from onnx_mend.passes.rules.rule import Risk
from onnx_mend.report.text import Line, Toned

_FIELDS = ("id", "text", "rival", "example", "risk")


def rule_data() -> dict[str, object]:
    """Each rule as JSON data."""
    rules = catalogue().values()
    return {"rules": [{name: str(getattr(rule, name)) for name in _FIELDS} for rule in rules]}


def rule_lines() -> Iterator[Line]:
    """The same for a terminal."""
    for rule in catalogue().values():
        risk = "" if rule.risk is Risk.ROUTINE else f" ({rule.risk})"
        yield [Toned(rule.id, "good"), Toned(risk, "doubtful")]
        yield ["    ", rule.text]
        yield ["    ", Toned(f"example: {rule.example}", "faint")]
        yield ["    ", Toned(f"rival: {rule.rival}", "faint")]
    yield ["In the examples, n was 6 at export. --assume RULE[:NODE] picks or accepts a rule."]
