"""Reads shapes as people write them, into one exact name and plain dims for each value."""

from __future__ import annotations

import dataclasses
import fnmatch
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.passes.inputs import interface
from onnx_mend.passes.request import SizeRequest

KEEP = "_"

_FREE = (-1, None, "-1", "?", "*", "None", "none", "NONE", "null")
_TIMES = re.compile(r"\s*[xX\u00d7]\s*")
_T = TypeVar("_T")


def plain_request(request: SizeRequest, graph: ir.Graph) -> SizeRequest:
    """The request with no pattern, no `_`, no `?` and no `1x3x8x8` left in its input shapes."""
    if not (request.input_shapes or request.input_values or request.output_shapes):
        return request
    inputs = {value.name or "": value for value in graph.inputs}
    values = {
        value.name or "": content
        for value, content in _by_name(request.input_values, inputs, "--input-value").items()
    }
    fed = {name: value for name, value in inputs.items() if name not in values}
    for name in sorted(values.keys() & {*request.input_shapes, *request.dynamic_axes}):
        raise UsageError(f"input {name!r} is given a value, so it cannot be given a shape too")
    namer = _Namer(graph)
    shapes = {
        value.name or "": namer.plain_shape(value, shape)
        for value, shape in _by_name(request.input_shapes, fed, "--input-shape").items()
    }
    outputs = {value.name or "": value for value in graph.outputs}
    wanted = {
        value.name or "": _output_shape(value, shape)
        for value, shape in _by_name(request.output_shapes, outputs, "--output-shape").items()
    }
    return dataclasses.replace(
        request, input_shapes=shapes, input_values=values, output_shapes=wanted
    )


def _output_shape(value: ir.Value, shape: Sequence[int | str | None]) -> list[int | str | None]:
    """`_` and `?` both leave an axis open."""
    entries = _entries(value, shape)
    if value.shape is not None and len(value.shape) != len(entries):
        raise UsageError(
            f"output {value.name!r} has the shape {value.shape}, so {entries} does not fit"
        )
    return [None if entry == KEEP or entry in _FREE else entry for entry in entries]


def _by_name(
    given: Mapping[str, _T], inputs: Mapping[str, ir.Value], flag: str
) -> dict[ir.Value, _T]:
    """An exact name wins over a pattern, and a later pattern over an earlier one."""
    if not isinstance(given, Mapping):
        raise UsageError(f"{flag} is a mapping from names, not {given!r}")
    # Spaces and quotes come along when a name is pasted.
    given = {key if key in inputs else str(key).strip(" \t'\""): it for key, it in given.items()}
    required = {name: value for name, value in inputs.items() if not _has_default(value)}
    found = {
        value: wanted
        for key, wanted in given.items()
        if key not in inputs
        for value in _matches(key, required, flag)
    }
    return found | {inputs[key]: wanted for key, wanted in given.items() if key in inputs}


def _has_default(value: ir.Value) -> bool:
    return value.is_graph_input() and value.const_value is not None


def _matches(key: str, inputs: Mapping[str, ir.Value], flag: str) -> list[ir.Value]:
    side = "output" if flag == "--output-shape" else "input"
    if key == "" and len(inputs) != 1:
        listed = ", ".join(list(inputs)[:8]) + ", ..." * (len(inputs) > 8)
        raise UsageError(f"{flag} names no {side}, and the model has {len(inputs)}: {listed}")
    pattern = key or "*"
    found = [value for name, value in inputs.items() if fnmatch.fnmatchcase(name, pattern)]
    if not found:
        how = "that matches" if "*" in key else "named"
        raise UsageError(f"the model has no {side} {how} {key!r}. {suggest(key, inputs)}")
    return found


class _Namer:
    def __init__(self, graph: ir.Graph) -> None:
        self._taken = interface.dim_names(graph)
        self._placeholders = interface.placeholder_names(graph)

    def plain_shape(self, value: ir.Value, shape: Sequence[int | str | None]) -> list[int | str]:
        entries = _entries(value, shape)
        declared = list(self._declared(value, len(entries)))
        if len(declared) != len(entries):
            raise UsageError(
                f"input {value.name!r} has the shape {value.shape}, so {entries} does not fit"
            )
        plain = []
        for axis, (entry, old) in enumerate(zip(entries, declared)):
            is_own_name = isinstance(old, str) and declared.count(old) == 1
            if entry != KEEP and entry not in _FREE:
                plain.append(entry)
            elif old is not None and (entry == KEEP or is_own_name):
                plain.append(old)
            else:
                self._taken.add(name := interface.dim_name(value, axis, self._taken))
                plain.append(name)
        return plain

    def _declared(self, value: ir.Value, rank: int) -> Iterator[int | str | None]:
        for dim in [-1] * rank if value.shape is None else value.shape:
            if isinstance(dim, int):
                yield dim if dim >= 0 else None
            else:
                yield None if dim.value in self._placeholders else dim.value or None


def _entries(value: ir.Value, shape: Sequence[int | str | None]) -> list[Any]:
    """The entries, with numbers as integers. The rank tells `BxT` from one dim of that name."""
    if isinstance(shape, str | bytes) or not isinstance(shape, Iterable):
        raise UsageError(f"the shape of {value.name!r} must be a list of dims, not {shape!r}")
    entries: list[Any] = list(shape)
    if len(entries) == 1 and isinstance(entries[0], str):
        pieces = _TIMES.split(entries[0])
        may_be_one_name = entries[0][:1].isalpha() and len(value.shape or ()) <= 1
        if all(pieces) and not may_be_one_name:
            entries = list(pieces)
    return [int(entry) if _is_number(entry) else entry for entry in entries]


def _is_number(entry: object) -> bool:
    if isinstance(entry, str):
        return re.fullmatch(r"[0-9]{1,18}", entry) is not None
    return isinstance(entry, numbers.Integral)
