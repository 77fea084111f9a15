"""Repairs a file with the solver, and gives it the runs of the source that it gets wrong."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.ir_utils.graph.nodes import all_nodes, constant_tensor
from onnx_mend.learning.drafts import Draft
from onnx_mend.learning.exports import MOST_ENTRIES
from onnx_mend.learning.outline import forget_shapes
from onnx_mend.learning.survey import FAR, SMALL, Survey
from onnx_mend.passes.request import Example, SizeRequest
from onnx_mend.results import Result
from onnx_mend.sources.examinee import Agreement, Examinee
from onnx_mend.sources.workshop import Outcome, Workshop
from onnx_mend.verification.results import Sizes

MOST_ROUNDS = 4
_FIRST_RUNS = 3
_MOST_GUESSES = 48


class Solving:
    """One file and one request."""

    def __init__(self, workshop: Workshop, model: ModelSource, request: SizeRequest) -> None:
        self._workshop, self._oracle = workshop, workshop.oracle
        self._model, self._request = model, dataclasses.replace(request, examples=())
        self._given = request.examples
        self.last = self._solve(())
        """The latest repair, whether or not it was refused."""

    def outcomes(self) -> Iterator[Outcome]:
        """Each repair is tested, and what it misses is evidence for the next."""
        first = self._test(self.last) if self.last.ok else None
        yield from self._rounds(first)
        if first is not None and first.shortfall and self._freeze(first):
            yield from self._rounds(None)

    def _rounds(self, first: Outcome | None) -> Iterator[Outcome]:
        yield from [first] if first else []
        picks = self._picks(first) if first else self._first_picks()
        runs: list[Sizes] = []
        for _ in range(MOST_ROUNDS):
            if not (new := next(picks, None)):
                return
            result = self._solve([*runs, *new])
            self.last = result if result.ok or not self.last.ok else self.last
            if result.ok:
                runs += new
                yield (outcome := self._test(result))
                picks = self._picks(outcome, runs)

    def _solve(self, runs: Sequence[Sizes]) -> Result:
        examples: list[Example] = list(filter(None, map(self._oracle.example, runs)))
        return self._workshop.solve(self._model, self._request, [*self._given, *examples])

    def _test(self, result: Result) -> Outcome:
        weights = ("common", "rare") if self._request.is_strict else ("common",)
        is_open = any(it.open_rivals in weights for it in result.diagnostics)
        is_new = self._oracle.source.given is not None
        draft = Draft(result.model, result.diagnostics, may_change_later=is_open or is_new)
        return self._workshop.test(draft)

    def _first_picks(self) -> Iterator[list[Sizes]]:
        """Runs at odd sizes; or if no repair matches those, at a multiple of the sample."""
        sample, takes = self._oracle.sample, self._oracle.takes
        near = Survey(sample, takes).near(16 * _FIRST_RUNS)[::4]
        yield list(itertools.islice(filter(takes, near), _FIRST_RUNS))
        yield [{name: size * (2 + index) for index, (name, size) in enumerate(sample.items())}]

    def _picks(self, outcome: Outcome, runs: Sequence[Sizes] = ()) -> Iterator[list[Sizes]]:
        """Misses of different kinds. With none, the runs that may rule its open rivals out."""
        sample, missed = self._oracle.sample, [it for it, _ in outcome.examination.misses]
        missed = [it for it in missed if it not in runs and min(it.values(), default=0) > 0]
        moved = sorted(missed, key=lambda sizes: -sum(sizes[it] != sample[it] for it in sample))
        larger = [it for it in moved if all(it[name] >= sample[name] for name in sample)]
        multiples = [it for it in larger if all(it[n] % max(sample[n], 1) == 0 for n in sample)]
        for kind in (larger, multiples, moved):
            yield from ([it] for it in kind[:1] if kind is larger or it not in larger[:1])
        if not missed and not runs and (outcome.draft.may_change_later or outcome.shortfall):
            yield from itertools.islice(self._first_picks(), 1)

    def _freeze(self, outcome: Outcome) -> bool:
        """A tracer may have baked its sizes in. The model is then as good as static at those."""
        if not self._oracle.is_sample_free:
            return False
        model, outline = load_model(outcome.draft.model), self._oracle.outline
        examinee, usual = Examinee(outcome.draft.model, self._oracle), self._oracle.sample
        guesses = [*itertools.islice(_sizes_in(model, usual), _MOST_GUESSES)]
        for sizes in (*guesses, *outcome.examination.equal_at):
            if examinee.compare(sizes).agreement is Agreement.EQUAL:
                outline.name_dims(model, sizes)
                forget_shapes(model)
                self._model, self._oracle.sample = model, sizes
                self._request = SizeRequest(
                    input_shapes=outline.request(), assumptions=self._request.assumptions
                )
                return True
        return False


def _sizes_in(model: ir.Model, usual: Sizes) -> Iterator[Sizes]:
    """The sizes that the model's own literals suggest, with a batch of 1."""
    sides = [name for name, size in usual.items() if size > SMALL]
    tensors = (constant_tensor(it) for node in all_nodes(model.graph) for it in node.inputs)
    listed = (it.numpy().ravel() for it in tensors if it is not None and it.size <= MOST_ENTRIES)
    whole = (
        tuple(int(it) for it in np.abs(entries) if SMALL < it < FAR and it == int(it))
        for entries in listed
        if entries.dtype.kind in "if"
    )
    literals = [it for it in dict.fromkeys(whole) if it]
    singles = list(dict.fromkeys(it for entries in literals for it in entries))
    runs = (it[-len(sides) :] for it in literals if len(it) >= len(sides))
    for guess in dict.fromkeys([*runs, *itertools.product(singles[:7], repeat=len(sides))]):
        yield dict.fromkeys(usual, 1) | dict(zip(sides, guess))
