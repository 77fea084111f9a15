"""The pass `hold-batch`."""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import computed_values
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.batching.held import HeldBatch, HeldBatches
from onnx_mend.passes.batching.initializer_inputs import sizes_made_constant
from onnx_mend.passes.batching.selection import AxisGroup, Selection
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.inputs.interface import Axis
from onnx_mend.passes.request import SizeRequest
from onnx_mend.passes.sizes.evidence.relabelling import has_static_rows, is_relabelled


@dataclass
class HoldBatch(Pass):
    """Finds a batch that was 1 at export, and holds it at 1 until add-batch."""

    name: ClassVar[str] = "hold-batch"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """The passes in between see a request without the batch."""
        # Only the declarations as the user left them show this.
        if has_static_rows(model) and interface.dim_names(model.graph):
            context.restored.is_relabelled = is_relabelled(context.analysis(model))
        if context.request.decoder:
            from onnx_mend.passes.inputs.decoder_shapes import with_decoder_shapes

            context.request = with_decoder_shapes(model, context)
        if context.request.dynamic_batch:
            from onnx_mend.passes.batching.default_axes import with_batch_axes

            context.request = with_batch_axes(model, context)
        with sizes_made_constant(model, context) as constants:
            selection = Selection(model, context)
            found = list(selection.batches())
            constants.are_needed = bool(found) or _changes_a_size(selection.wanted)
        if not found:
            return constants.were_made
        whole, reduced = dict(selection.wanted), dict(selection.wanted)
        for batch, candidate in found:
            _hold(model, batch, candidate)
            whole |= {axis: candidate.label for axis in candidate.axes if axis in whole}
            reduced |= {axis: 1 for axis in candidate.axes if axis in reduced}
            reduced = {a: new for a, new in reduced.items() if new != batch.name}
        batches = [batch for batch, _ in found]
        for batch in batches[1:]:
            batch.is_second = True
        held = {name for batch, candidate in found for name in (batch.name, *candidate.declared)}
        context.restored.held = HeldBatches(_asking(context.request, whole, ()), batches)
        context.request = _asking(context.request, reduced, held)
        return True


def _changes_a_size(wanted: Mapping[Axis, int | str]) -> bool:
    old = ((value.shape[axis], new) for (value, axis), new in wanted.items() if value.shape)
    return any(isinstance(dim, int) and dim != new for dim, new in old)


def _hold(model: ir.Model, batch: HeldBatch, candidate: AxisGroup) -> None:
    for value, axis in candidate.axes:
        interface.set_dim(value, axis, 1)
    names = {batch.name, *candidate.declared}
    interface.replace_dims(computed_values(model.graph), dict.fromkeys(names, 1))


def _asking(
    request: SizeRequest, wanted: Mapping[Axis, int | str], held: Collection[str]
) -> SizeRequest:
    """The request with these dims for the axes that it names, and with the held dims at 1."""
    by_name: dict[str, dict[int, int | str]] = defaultdict(dict)
    for (value, axis), new in wanted.items():
        by_name[value.name or ""][axis] = new
    return dataclasses.replace(
        request,
        input_shapes={name: list(by_name[name].values()) for name in request.input_shapes},
        dynamic_axes={
            name: {axis: new for axis, new in by_name[name].items() if isinstance(new, str)}
            for name in request.dynamic_axes
        },
        overrides={
            node: {axis: _at_one(size, held) for axis, size in sizes.items()}
            for node, sizes in request.overrides.items()
        },
        sample={
            name: size for name, size in request.sample.items() if name not in held or size != 1
        },
    )


def _at_one(size: int | str, held: Collection[str]) -> int | str:
    if isinstance(size, int):
        return size
    return re.sub(r"\w+", lambda word: "1" if word[0] in held else word[0], size)
