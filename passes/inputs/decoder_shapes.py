"""Writes the input shapes that `--decoder` stands for."""

from __future__ import annotations

import dataclasses
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.batching.held import is_batch_name
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.request import SizeRequest, assume_flag
from onnx_mend.passes.rules.sequences import CAUSAL_MASK
from onnx_mend.passes.sizes.analyses.decoder_inputs import (
    DecoderInput,
    Length,
    decoder_inputs,
    last_axis,
)

Label = int | str
_AMBIGUOUS = "decoder-ambiguous"
_FOR_SEVERAL = f"for several tokens at once, add {assume_flag(CAUSAL_MASK.id)} or an --example"


def with_decoder_shapes(model: ir.Model, context: PassContext) -> SizeRequest:
    """The request with a shape for each of a decoder's inputs that the user has not given one."""
    inputs = decoder_inputs(context.analysis(model))
    if not inputs:
        hint = "name the dynamic axes with --input-shape"
        context.refuse(_AMBIGUOUS, None, "no input holds tokens that reach attention", hint)
        return context.request
    return _Shapes(model, context, inputs).request()


class _Shapes:
    def __init__(
        self, model: ir.Model, context: PassContext, inputs: Sequence[DecoderInput]
    ) -> None:
        self._context, self._request, self._inputs = context, context.request, inputs
        self._wanted = interface.wanted_axes(model.graph, context.request)
        self._taken = interface.dim_names(model.graph) | set(map(str, self._wanted.values()))
        self._tokens = inputs[0]
        self._labels = {length: self._label(length) for length in Length}
        self._labels[Length.TOTAL] = self._total()
        self._batch = self._batch_label()

    def request(self) -> SizeRequest:
        request = self._request
        left = [it for it in self._inputs if it.value.name not in request.input_shapes]
        if [found for found in left if not self._is_clear(found)]:
            return request
        shapes, axes = dict(request.input_shapes), dict(request.dynamic_axes)
        groups: dict[str, list[str]] = defaultdict(list)
        for found in left:
            name = found.value.name or ""
            shape = self._shape(found, found.axes, self._labels[found.length])
            groups[f"[{', '.join(map(str, shape))}] ({found.part})"].append(name)
            if shape == _declared(found.value):
                continue
            if self._is_batch_first(found) or not isinstance(self._batch, str):
                shapes[name] = shape
                axes.pop(name, None)
            else:  # its batch is yet to be found
                axes[name] = {at: dim for at, dim in enumerate(shape) if isinstance(dim, str)}
        if groups:
            self._tell(groups)
        has_batch = request.dynamic_batch or isinstance(self._batch, str)
        return dataclasses.replace(
            request, input_shapes=shapes, dynamic_axes=axes, dynamic_batch=has_batch
        )

    def _places(self, length: Length) -> list[interface.Axis]:
        known = (it for it in self._inputs if it.length is length and len(it.axes) == 1)
        return [(it.value, it.axes[0]) for it in known]

    def _label(self, length: Length) -> Label:
        """What the user calls it, or else the file, or else we do."""
        places = self._places(length)
        declared = [_declared(value)[axis] for value, axis in places]
        alike = (place for place, size in zip(places, declared) if size == declared[0])
        given = [self._wanted[place] for place in alike if place in self._wanted]
        if known := [*given, *(dim for dim in declared if isinstance(dim, str))]:
            return known[0]
        if length is Length.NEW and declared[:1] == [1] and not self._takes_several(places):
            return 1
        return self._fresh(length.value)

    def _fresh(self, name: str) -> str:
        return self._fresh(f"{name}_") if name in self._taken else name

    def _takes_several(self, places: Sequence[interface.Axis]) -> bool:
        """A step of one token does not show how several would see each other."""
        is_assumed = any(it.rule == CAUSAL_MASK.id for it in self._request.assumptions)
        return is_assumed or any(self._is_longer_in_example(*place) for place in places)

    def _is_longer_in_example(self, value: ir.Value, axis: int) -> bool:
        arrays = (example.inputs.get(value.name or "") for example in self._request.examples)
        return any(array is not None and array.shape[axis] > 1 for array in arrays)

    def _total(self) -> Label:
        past, new = self._labels[Length.PAST], self._labels[Length.NEW]
        if isinstance(past, int) and isinstance(new, int):
            return past + new
        places = [*self._places(Length.PAST), *self._places(Length.NEW)]
        asked = (
            (self._wanted.get((value, axis)), _declared(value)[axis]) for value, axis in places
        )
        # A sum with another number would not have held at export.
        is_moved = any(isinstance(now, int) and now != old for now, old in asked)
        return self._labels[Length.TOTAL] if is_moved else f"{past}+{new}"

    def _batch_label(self) -> Label | None:
        tokens = self._tokens
        if not last_axis(tokens.value):
            return None
        axis = int(tokens.axes == [0])
        declared = _declared(tokens.value)[axis]
        is_named = isinstance(declared, str) and is_batch_name(declared)
        return self._wanted.get((tokens.value, axis), declared if is_named else "batch")

    def _is_batch_first(self, found: DecoderInput) -> bool:
        shape, rows = _declared(found.value), _declared(self._tokens.value)[0]
        is_length = [0] in (found.axes, self._tokens.axes)
        return self._batch is not None and len(shape) > 1 and shape[0] == rows and not is_length

    def _shape(self, found: DecoderInput, axes: Sequence[int], label: Label) -> list[Label]:
        """The input's shape with the label in these axes, unless they have a name already."""
        value, shape, rows = found.value, _declared(found.value), found.query_axis
        labels = dict.fromkeys(axes, label)
        if rows is not None and (shape[rows] != 1 or self._is_longer_in_example(value, rows)):
            labels[rows] = self._labels[Length.NEW]
        labels = {axis: new for axis, new in labels.items() if isinstance(shape[axis], int)}
        labels |= {0: self._batch} if self._batch and self._is_batch_first(found) else {}
        return [self._wanted.get((value, at), labels.get(at, dim)) for at, dim in enumerate(shape)]

    def _is_clear(self, found: DecoderInput) -> bool:
        """Asks about an input whose length has no one axis, or is not like the others'."""
        value, shape, label = found.value, _declared(found.value), self._labels[found.length]
        if label == 1 or any((value, axis) in self._wanted for axis in range(len(shape))):
            return True
        if len(found.axes) == 1:
            own, (first, axis) = shape[found.axes[0]], self._places(found.length)[0]
            if isinstance(own, str) or own == _declared(first)[axis]:
                return True
            doubt, label = f"is not as long as {first.name!r}", f"{found.length}{own}"
        else:
            doubt = f"does not show whether any axis is {label}, or which"
        ways = [*([axis] for axis in found.axes or [len(shape) - 1]), []]
        flags = " or ".join(_flag(value, self._shape(found, way, label)) for way in ways)
        message = f"input {value.name!r} {value.shape} {doubt}"
        self._context.refuse(_AMBIGUOUS, None, message, f"say so with {flags}")
        return False

    def _tell(self, groups: Mapping[str, Sequence[str]]) -> None:
        for shape, (first, *others) in groups.items():
            more = f"{len(others)} more" if others[1:] else "".join(others)
            is_one = first == self._tokens.value.name and self._labels[Length.NEW] == 1
            self._context.report(
                Diagnostic(
                    code="decoder-inputs",
                    severity=Severity.NOTE,
                    message=f"{' and '.join(filter(None, [first, more]))}: {shape}",
                    hint=_FOR_SEVERAL if is_one else None,
                )
            )


def _declared(value: ir.Value) -> list[Label]:
    return [dim if isinstance(dim, int) else str(dim) for dim in value.shape or ()]


def _flag(value: ir.Value, shape: Sequence[Label]) -> str:
    return "--input-shape " + shlex.quote(f"{value.name}:{','.join(map(str, shape))}")
