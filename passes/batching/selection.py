"""Decides which dims of a request, or of the model, are a batch that was 1 at export."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.passes.base import PassContext
from onnx_mend.passes.batching.declared import DeclaredBatch
from onnx_mend.passes.batching.held import HeldBatch, is_batch_name, is_extent_name
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.inputs.interface import Axis
from onnx_mend.passes.rules.batching import FIRST_AXIS_IS_BATCH

_UNNAMED = ""


@dataclass
class Candidate:
    """The axes of inputs that are to be one dim. Its `label` is a name, or the size asked for."""

    label: str | int
    axes: list[Axis] = field(default_factory=list)
    declared: set[str] = field(default_factory=set)
    """The names that these axes have in the file."""
    sizes: set[int] = field(default_factory=set)
    """The sizes that they have in the file."""
    is_requested: bool = False


class Selection:
    """The batches of one model and request."""

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self._model, self._context = model, context
        self.wanted = interface.wanted_axes(model.graph, context.request)

    def batches(self) -> Iterator[tuple[HeldBatch, Candidate]]:
        """Each batch, with the axes that it was made from. Faults past mending are reported."""
        for candidate in self._candidates():
            inputs = {value.name or "": axis for value, axis in candidate.axes}
            if (
                len(inputs) < len(candidate.axes)
                or candidate.sizes - {1}
                or self._is_related(candidate)
            ):
                continue
            batch = HeldBatch(self._name(candidate), inputs)
            batch.size = candidate.label if isinstance(candidate.label, int) else None
            if (candidate.sizes or self._is_baked(candidate, batch)) and self._is_batch(
                candidate, batch
            ):
                batch.outputs |= self._output_axes(candidate)
                yield batch, candidate

    def _candidates(self) -> list[Candidate]:
        axes = [(v, axis) for v in self._model.graph.inputs for axis in range(len(v.shape or ()))]
        old = {(v, axis): d if isinstance(d := v.shape[axis], int) else d.value for v, axis in axes}  # type: ignore[index]
        renamed = {
            old[a]: self.wanted[a] for a in axes if a in self.wanted and isinstance(old[a], str)
        }
        found: dict[object, Candidate] = {}
        for axis in axes:
            label = self.wanted.get(axis, renamed.get(old[axis], old[axis]))
            if label is None or label in (0, 1) or (isinstance(label, int) and label == old[axis]):
                continue
            # Names that were made up for first axes say nothing against their being one batch.
            is_unnamed = old[axis] == 1 and axis[1] == 0 and interface.is_generated(str(label))
            key = (label, axis[1] == 0, old[axis]) if isinstance(label, int) else label
            candidate = found.setdefault(_UNNAMED if is_unnamed else key, Candidate(label))
            candidate.axes.append(axis)
            candidate.is_requested |= axis in self.wanted
            if isinstance(size := old[axis], int):
                candidate.sizes.add(size)
            elif size is not None:
                candidate.declared.add(size)
        return self._with_states(list(found.values()))

    def _with_states(self, candidates: list[Candidate]) -> list[Candidate]:
        """Axes that go from 1 to the same size are one batch, also where a state has it second."""
        moved: dict[int, Candidate] = {}
        kept = []
        for candidate in sorted(candidates, key=lambda it: it.axes[0][1] != 0):
            is_moved = isinstance(candidate.label, int) and candidate.sizes == {1}
            first = moved.setdefault(int(candidate.label), candidate) if is_moved else candidate
            taken = {value for value, _ in first.axes}
            if first is not candidate and taken.isdisjoint(value for value, _ in candidate.axes):
                first.axes += candidate.axes
            else:
                kept.append(candidate)
        return kept

    def _is_related(self, candidate: Candidate) -> bool:
        """Whether the user wrote another axis in terms of this one, as in `4 * batch`."""
        texts = (new for (value, _), new in self.wanted.items() if value.is_graph_input())
        words = [
            re.split(r"\W+", text)
            for text in texts
            if isinstance(text, str) and text != candidate.label
        ]
        return any(candidate.label in parts for parts in words if len(parts) > 1)

    def _name(self, candidate: Candidate) -> str:
        if isinstance(candidate.label, str):
            return candidate.label
        taken = interface.dim_names(self._model.graph) | set(map(str, self.wanted.values()))
        fresh = interface.dim_name(*candidate.axes[0], taken) if "batch" in taken else "batch"
        return min(candidate.declared, default=fresh)

    def _is_baked(self, candidate: Candidate, batch: HeldBatch) -> bool:
        """Whether a dim that the file declares as dynamic serves one row only."""
        if len(candidate.declared) != 1 or not self._may_be_batch(candidate):
            return False
        (name,), sample = candidate.declared, self._context.request.sample
        told = sample.get(batch.name, sample.get(name))
        declared = DeclaredBatch(self._context.analysis(self._model), name, told)
        baked = declared.baked_rows()
        if baked is None:
            return False
        if baked.count > 1:
            message = f"a loop over the rows was traced at {name}={baked.count}, and serves no more"
            hint = "export the model at batch 1, and repair that with --dynamic-batch"
            self._context.refuse("rows-unrolled", baked.node.name, message, hint)
            return False
        is_asked = candidate.is_requested or told is not None
        if not is_asked and (not declared.outputs_have_room() or self._has_static_row(batch)):
            return False
        batch.cause, batch.rule, batch.outputs = baked.node.name, baked.rule, declared.output_axes()
        return True

    def _has_static_row(self, batch: HeldBatch) -> bool:
        """Whether another input may be one row's too. Only the user can say that it is shared."""
        fed = (
            v
            for v in self._model.graph.inputs
            if v.const_value is None and v.name not in batch.inputs
        )
        return any(1 in list(value.shape or ()) and len(value.shape or ()) > 1 for value in fed)

    def _names(self, candidate: Candidate) -> list[str]:
        """The user's word counts for more than the file's."""
        given = [candidate.label] if isinstance(candidate.label, str) else candidate.declared
        return [name for name in given if not interface.is_generated(name)]

    def _may_be_batch(self, candidate: Candidate) -> bool:
        names = self._names(candidate)
        if any(map(is_batch_name, names)):
            return True
        is_first = any(axis == 0 for _, axis in candidate.axes)
        return not any(map(is_extent_name, names)) and (is_first or bool(candidate.sizes))

    def _is_batch(self, candidate: Candidate, batch: HeldBatch) -> bool:
        """By its name, or else by the operators that it reaches, or else by its place."""
        if any(map(is_batch_name, self._names(candidate))):
            return True
        if not self._may_be_batch(candidate):
            return False
        from onnx_mend.passes.batching.axis_roles import Role, role_of

        analysis = self._context.analysis(self._model)
        roles = {role_of(analysis, *axis) for axis in candidate.axes}
        if Role.OTHER in roles:
            return False
        if Role.BATCH in roles:
            return True
        batch.rule = batch.rule or FIRST_AXIS_IS_BATCH
        return candidate.axes[0][1] == 0

    def _output_axes(self, candidate: Candidate) -> Mapping[str, int]:
        outputs = self._model.graph.outputs
        claims = {(v, a): str(dim) for v in outputs for a, dim in enumerate(v.shape or ())}
        asked = {axis: label for axis, label in self.wanted.items() if axis[0].is_graph_output()}
        labels = (
            {str(candidate.label), *candidate.declared} if isinstance(candidate.label, str) else ()
        )
        return {v.name or "": a for (v, a), label in (claims | asked).items() if label in labels}
