"""Compares the result with its original."""

from __future__ import annotations

from onnx_mend.execution.workers import Outputs
from onnx_mend.verification.checks.repair_session import GoodRun, RepairSession
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import CheckResult, Proof

NAME, QUIET_NAME = "equals-original", "equals-without-noise"


class Equality:
    """The evidence of two checks: one for outputs that chance has a part in, one for the rest."""

    def __init__(self, session: RepairSession) -> None:
        self._session = session
        self.record, self._quiet = CheckRecord(NAME), CheckRecord(QUIET_NAME)
        self._compared: set[str] = set()
        self._chaotic: dict[str, str] = {}

    @property
    def has_failed(self) -> bool:
        """Whether an output was seen to differ."""
        return bool(self.record.failure or self._quiet.failure)

    def compare(self, run: GoodRun, expected: Outputs) -> None:
        """Enters whether each output equals the original's."""
        original, result = self._session.original, self._session.result
        supported = {}
        for name, value in expected.items():
            if name not in run.outputs:
                return self.record.fail(f"the output {name} is missing", run.sizes)
            if name in original.random_outputs and not original.is_quiet:
                continue
            record = self._quiet if name in original.random_outputs else self.record
            if not (found := result.difference(name, run.outputs[name], value, expected.values())):
                supported[record.name] = record
                self._compared.add(name)
            elif original.is_noise(found, run.feeds, expected):
                self._chaotic[name] = f"rounding alone changes {name} as much"
            else:
                node = result.producer_of(name)
                return record.fail(f"against the original, {found}", run.sizes, node)
        for record in supported.values():
            record.supported_at.append(run.sizes)

    def verdicts(self, fallback: str) -> list[CheckResult]:
        """The results. `fallback` is the reason if nothing was compared."""
        session, original = self._session, self._session.original
        unjudged = {name: it for name, it in self._chaotic.items() if name not in self._compared}
        unjudged |= session.variation.unmoved
        fallback = self.record.obstacle or fallback
        self.record.leave_out(unjudged | original.random_outputs, original.output_names)
        if not self._compared and not unjudged and original.can_be_compared:
            self.record.obstacle = fallback
        results = [self._verdict(self.record, "the outputs are equal", fallback)]
        if original.random_outputs:
            self._quiet.leave_out(unjudged, original.random_outputs)
            claim = "with random operators held at their means, the outputs are equal"
            results.append(self._verdict(self._quiet, claim, original.unquietable or fallback))
        return results

    def _verdict(self, record: CheckRecord, claim: str, fallback: str) -> CheckResult:
        sizes = {tuple(it.values()) for it in record.supported_at}
        is_equal_everywhere = not self._session.baked and len(sizes) > 1
        proof = Proof.ORIGINAL if is_equal_everywhere else Proof.SAMPLE
        record.caveat = "; ".join(filter(None, (self._session.widening, record.caveat))) or None
        if self._session.original.is_mended:
            claim = f"once the original is mended so that it loads, {claim}"
            proof = min(proof, Proof.PROPERTIES)
        return record.verdict(claim, fallback, proof)
