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
from onnx_mend.passes.rules.batching import FIRST_AXIS_IS_BATCH, ONLY_AXIS_OF_ONE

MAX_CANDIDATES = 8
"""How many dims are examined as a batch. Each costs a walk of the graph."""

_UNNAMED = ""
_IMAGE_RANK = 4


@dataclass
class AxisGroup:
    """The axes of inputs that are to be one dim. Its `label` is a name, or the size asked for."""

    label: str | int
    axes: list[Axis] = field(default_factory=list)
    declared: set[str] = field(default_factory=set)
    """The names that these axes have in the file."""
    sizes: set[int] = field(default_factory=set)
    """The sizes that they have in the file."""
    is_requested: bool = False
    is_behind_batch: bool = False
    """Whether an earlier axis of the same input may be the batch."""

    @property
    def names(self) -> list[str]:
        """What a person has called it. The user's word counts for more than the file's."""
        given = [self.label] if isinstance(self.label, str) else self.declared
        return [name for name in given if not interface.is_generated(name)]

    @property
    def is_named_batch(self) -> bool:
        """Whether its name says that it is the batch. The `n` of `[batch, n, 8]` does not."""
        names = (it for it in self.names if len(it) > 1 or not self.is_behind_batch)
        return any(map(is_batch_name, names))

    @property
    def may_be_batch(self) -> bool:
        """Whether neither its size, nor its name, nor its place says otherwise."""
        if self.sizes - {1} or len({value for value, _ in self.axes}) < len(self.axes):
            return False
        is_placed = bool(self.sizes) or any(axis == 0 for _, axis in self.axes)
        return self.is_named_batch or (is_placed and not any(map(is_extent_name, self.names)))


class Selection:
    """The batches of one model and request."""

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self._model, self._context = model, context
        self.wanted = interface.wanted_axes(model.graph, context.request)

    def batches(self) -> Iterator[tuple[HeldBatch, AxisGroup]]:
        """Each batch, with the axes that it was made from. Faults past mending are reported."""
        related = self._names_in_relations()
        found = [it for it in self._candidates() if it.may_be_batch and it.label not in related]
        found.sort(key=lambda it: (not it.is_named_batch, not it.sizes))
        for candidate in found[:MAX_CANDIDATES]:
            inputs = {value.name or "": axis for value, axis in candidate.axes}
            batch = HeldBatch(self._name(candidate), inputs)
            batch.size = candidate.label if isinstance(candidate.label, int) else None
            was_one = bool(candidate.sizes) or self._is_baked(candidate, batch)
            if was_one and self._is_batch(candidate, batch):
                batch.outputs |= self._output_axes(candidate)
                yield batch, candidate

    def _candidates(self) -> list[AxisGroup]:
        old: dict[Axis, int | str | None] = {
            (value, axis): dim if isinstance(dim, int) else dim.value
            for value in self._model.graph.inputs
            for axis, dim in enumerate(value.shape or ())
        }
        renamed = {old[a]: new for a, new in self.wanted.items() if isinstance(old.get(a), str)}
        found: dict[object, AxisGroup] = {}
        for axis, dim in old.items():
            label = self.wanted.get(axis, renamed.get(dim, dim))
            if label is None or label in (0, 1) or (isinstance(label, int) and label == dim):
                continue
            # Names that were made up for first axes say nothing against their being one batch.
            is_unnamed = dim == 1 and axis[1] == 0 and interface.is_generated(str(label))
            key = (label, axis[1] == 0, dim) if isinstance(label, int) else label
            candidate = found.setdefault(_UNNAMED if is_unnamed else key, AxisGroup(label))
            candidate.axes.append(axis)
            candidate.is_requested |= axis in self.wanted
            earlier = [(axis[0], at) for at in range(axis[1])]
            candidate.is_behind_batch |= any(
                old[it] == 1 or is_batch_name(str(self.wanted.get(it, old[it]))) for it in earlier
            )
            if isinstance(dim, int):
                candidate.sizes.add(dim)
            elif dim is not None:
                candidate.declared.add(dim)
        return _with_states(list(found.values()))

    def _names_in_relations(self) -> set[str]:
        """The dims in terms of which the user wrote another axis, as in `4 * batch`."""
        texts = (str(new) for (value, _), new in self.wanted.items() if value.is_graph_input())
        return {
            word for text in texts if re.search("[*+/]", text) for word in re.split(r"\W+", text)
        }

    def _name(self, candidate: AxisGroup) -> str:
        if isinstance(candidate.label, str):
            return candidate.label
        taken = interface.dim_names(self._model.graph) | set(map(str, self.wanted.values()))
        fresh = interface.dim_name(*candidate.axes[0], taken) if "batch" in taken else "batch"
        return min(candidate.declared, default=fresh)

    def _is_baked(self, candidate: AxisGroup, batch: HeldBatch) -> bool:
        """Whether a dim that the file declares as dynamic serves one row only."""
        sample, analysis = self._context.request.sample, self._context.analysis(self._model)
        told = next((sample[n] for n in (batch.name, *candidate.declared) if n in sample), None)
        for name in sorted(candidate.declared)[:MAX_CANDIDATES]:
            sizes = {n: size for n, size in sample.items() if n in analysis.input_symbols}
            declared = DeclaredBatch(analysis, name, sizes | ({name: told} if told else {}))
            if (baked := declared.baked_rows()) is not None:
                break
        else:
            return False
        if baked.count > 1:
            message = f"a loop over the rows was traced at {name}={baked.count}, and is unrolled"
            hint = "export the model at batch 1, and repair that with --dynamic-batch"
            self._context.refuse("rows-unrolled", baked.node.name, message, hint)
            return False
        is_asked = candidate.is_requested or told is not None
        is_plain = declared.outputs_have_room() and not self._has_other_row(batch)
        if not (is_asked or is_plain or declared.was_static()):
            return False
        batch.cause, batch.rule, batch.outputs = baked.node.name, baked.rule, declared.output_axes()
        return True

    def _has_other_row(self, batch: HeldBatch) -> bool:
        """Whether another input may be one row's too. Only the user can say that it is shared."""
        fed = (value for value in self._model.graph.inputs if value.const_value is None)
        shapes = [list(value.shape or ()) for value in fed if value.name not in batch.inputs]
        return any(
            len(shape) > 1 and (1 in shape or not isinstance(shape[0], int)) for shape in shapes
        )

    def _is_batch(self, candidate: AxisGroup, batch: HeldBatch) -> bool:
        """By its name, or else by the operators that it reaches, or else by its place."""
        if candidate.is_named_batch:
            return True
        from onnx_mend.passes.batching.axis_roles import AxisRole, roles_of

        roles = roles_of(self._context.analysis(self._model), candidate.axes).values()
        if AxisRole.OTHER in roles:
            return False
        if AxisRole.BATCH in roles:
            return True
        # Steps come first where a batch of 1 comes second, and a list of tokens has none.
        shapes = (list(value.shape or ()) for value, _ in candidate.axes)
        may_be_steps = any(len(it) < _IMAGE_RANK and it[1:2] in ([], [1]) for it in shapes)
        batch.rule = batch.rule or (FIRST_AXIS_IS_BATCH if may_be_steps else ONLY_AXIS_OF_ONE)
        return candidate.axes[0][1] == 0

    def _output_axes(self, candidate: AxisGroup) -> Mapping[str, int]:
        outputs = self._model.graph.outputs
        claims = {(v, a): str(dim) for v in outputs for a, dim in enumerate(v.shape or ())}
        asked = {axis: label for axis, label in self.wanted.items() if axis[0].is_graph_output()}
        labels = {candidate.label, *candidate.declared} if isinstance(candidate.label, str) else ()
        return {v.name or "": a for (v, a), label in (claims | asked).items() if label in labels}


def _with_states(candidates: list[AxisGroup]) -> list[AxisGroup]:
    """Axes that go from 1 to the same size are one batch, also where a state has it second."""
    moved: dict[str | int, AxisGroup] = {}
    kept = []
    for candidate in sorted(candidates, key=lambda it: it.axes[0][1] != 0):
        is_moved = isinstance(candidate.label, int) and candidate.sizes == {1}
        first = moved.setdefault(candidate.label, candidate) if is_moved else candidate
        taken = {value for value, _ in first.axes}
        if first is not candidate and taken.isdisjoint(value for value, _ in candidate.axes):
            first.axes += candidate.axes
        else:
            kept.append(candidate)
    return kept
