"""Keeps in a repaired model what was assumed, and how far the repair was verified."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Grade, Severity
from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.passes.request import BY_ASSUME, Assumption
from onnx_mend.results import Result
from onnx_mend.verification.results import Proof

METADATA_KEY = "onnx_mend.repair"
_VERSION = 1
_BY_EXAMPLE = "an example"  # its path is the user's own
_MOST_NODES = 8
_FAULTY, _UNVERIFIED = "faulty", "unverified"
_LEVELS = {
    _FAULTY: "known to be faulty",
    _UNVERIFIED: "unverified",
    **{proof.name.lower(): str(proof) for proof in Proof},
}
"""How far a repair is verified, the least first."""


@dataclass(frozen=True)
class Assumed:
    """One rule on which a repair rests."""

    rule: str
    nodes: tuple[str, ...]
    """The first few."""
    count: int
    confirmed_by: str | None
    open_rivals: str | None

    def __str__(self) -> str:
        if self.confirmed_by:
            state = f"settled by {self.confirmed_by}"
        elif self.open_rivals in (None, "none"):
            state = "no rival matters inside the limits"
        else:
            state = f"a {self.open_rivals} rival is open"
        more = f" and {self.count - 1:,} more" if self.count > 1 else ""
        where = f" at {self.nodes[0]}{more}" if self.nodes else ""
        return f"{self.rule}{where}: {state}"


@dataclass(frozen=True)
class Provenance:
    """What all repairs of a model so far have left on record."""

    verified: str
    assumed: tuple[Assumed, ...]

    @property
    def verdict(self) -> str:
        """How far it is verified, in words."""
        return _LEVELS[self.verified]

    def findings(self) -> list[Diagnostic]:
        """The record as `check` shows it. It is no fault."""
        lines = [(f"an earlier repair left it {self.verdict}", self.verified == _FAULTY)]
        lines += [(f"it assumed {it}", it.open_rivals == "common") for it in self.assumed]
        return [
            Diagnostic(
                code="earlier-repair",
                severity=Severity.WARNING if is_doubtful else Severity.NOTE,
                message=message,
            )
            for message, is_doubtful in lines
        ]


def record_repair(result: Result) -> None:
    """Adds a result to its model's record. A model that needed no repair keeps what it had."""
    assumed = _assumed(result.diagnostics)
    if result.ok and not result.repairs and not assumed:
        return
    level = result.proof.name.lower() if result.proof else _UNVERIFIED if result.ok else _FAULTY
    if (earlier := stored_provenance(result.model)) is not None:
        # Agreeing with a model proves no more than was proved of that model.
        assumed = tuple(dict.fromkeys([*earlier.assumed, *assumed]))
        if result.proof is not Proof.TRUE_OUTPUTS:
            level = min(level, earlier.verified, key=list(_LEVELS).index)
    record = {"version": _VERSION, **asdict(Provenance(level, assumed))}
    result.model.metadata_props[METADATA_KEY] = json.dumps(record)


def stored_provenance(model: ir.Model) -> Provenance | None:
    """The record that an earlier repair left in the model, if there is one."""
    text = model.metadata_props.get(METADATA_KEY)
    if text is None:
        return None
    try:
        record = json.loads(text)
        if record["version"] != _VERSION:
            raise ValueError(f"it has version {record['version']!r}, not {_VERSION}")
        if record["verified"] not in _LEVELS:
            raise ValueError(f"{record['verified']!r} is no level of verification")
        return Provenance(record["verified"], tuple(map(_read_assumed, record["assumed"])))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelError(
            f"the metadata entry {METADATA_KEY} cannot be read ({error}). "
            "Upgrade onnx-mend if a newer one wrote it, or remove the entry."
        ) from error


def earlier_assumptions(model: ir.Model) -> list[Assumption]:
    """What the record says was assumed. A model that was written by force has settled nothing."""
    record = stored_provenance(model)
    assumed = record.assumed if record and record.verified != _FAULTY else ()
    named = [Assumption(it.rule, node) for it in assumed for node in it.nodes]
    # The record names only the first few nodes of a rule.
    return [*named, *(Assumption(it.rule) for it in assumed if it.count > _MOST_NODES)]


def _read_assumed(entry: dict[str, object]) -> Assumed:
    nodes, count = entry["nodes"], entry["count"]
    if not isinstance(nodes, list) or not isinstance(count, int):
        raise TypeError("an assumption needs a list of nodes and their count")
    settled = (str(entry[key]) if entry[key] else None for key in ("confirmed_by", "open_rivals"))
    return Assumed(str(entry["rule"]), tuple(map(str, nodes)), count, *settled)


def _assumed(diagnostics: list[Diagnostic]) -> tuple[Assumed, ...]:
    groups: dict[tuple[str, str | None, str | None], list[str | None]] = {}
    for found in (it for it in diagnostics if it.grade is Grade.ASSUMED):
        by = found.confirmed_by if found.confirmed_by in (None, BY_ASSUME) else _BY_EXAMPLE
        key = (found.rule_id or found.code, by, found.open_rivals)
        groups.setdefault(key, []).append(found.node)
    return tuple(
        Assumed(rule, tuple(filter(None, nodes[:_MOST_NODES])), len(nodes), by, rivals)
        for (rule, by, rivals), nodes in groups.items()
    )
