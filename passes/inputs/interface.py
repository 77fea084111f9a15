"""Applies a request to the dims that the model's inputs declare."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.nodes import computed_values
from onnx_mend.passes.request import SizeRequest


@dataclass
class Thawed:
    """The result of a request, in which every axis that changes has a name for now."""

    sample: dict[str, int] = field(default_factory=dict)
    """The old size of each axis that was static."""
    pins: dict[str, int] = field(default_factory=dict)
    """The names that are to become numbers."""
    is_modified: bool = False


def apply_request(model: ir.Model, request: SizeRequest) -> Thawed:
    """Names the axes that are to be dynamic, or to have another size."""
    graph, thawed = model.graph, Thawed()
    renamed: dict[str, str] = {}
    moved: dict[tuple[int, int, int], str] = {}
    for value, wanted in _wanted_axes(graph, request).items():
        for axis, new in wanted.items():
            old = _declared(value, axis)
            if old == new:
                continue
            thawed.is_modified = True
            if not value.is_graph_input() or old is None:
                set_dim(value, axis, new)
            elif isinstance(old, str) and isinstance(new, str):
                renamed.setdefault(old, new)
                set_dim(value, axis, new)
            elif isinstance(old, str):
                _add_once(thawed.pins, old, int(new), f"the dim {old!r} is asked to be")
            else:
                if isinstance(new, int):  # like axes of several inputs move together
                    name = moved.setdefault(
                        (axis, old, new), dim_name(value, axis, dim_names(graph))
                    )
                    thawed.pins[name], new = new, name
                _add_once(thawed.sample, new, old, f"the axes named {new!r} have the sizes")
                set_dim(value, axis, new)
    asked = {new for wanted in _wanted_axes(graph, request).values() for new in wanted.values()}
    replace_dims([*graph.inputs], {old: new for old, new in renamed.items() if old not in asked})
    if renamed:
        untouched = [v for v in computed_values(graph) if v.name not in request.dynamic_axes]
        replace_dims(untouched, renamed)
    return thawed


def replace_dims(values: Collection[ir.Value], new: Mapping[str, int | str | None]) -> None:
    """Replaces dim names in the values' annotations."""
    for value in values if new else ():
        for axis, dim in enumerate(value.shape or ()):
            if not isinstance(dim, int) and str(dim.value) in new:
                set_dim(value, axis, new[str(dim.value)])


def set_dim(value: ir.Value, axis: int, dim: int | str | None) -> None:
    """Sets one dim of an annotation, which other values may share or which may be frozen."""
    assert value.shape is not None
    value.shape = value.shape.copy()
    value.shape[axis] = dim


def dim_names(graph: ir.Graph) -> set[str]:
    """The names of the inputs' dims."""
    shapes = (value.shape or () for value in graph.inputs)
    return {d.value for shape in shapes for d in shape if not isinstance(d, int) and d.value}


def image_dims(graph: ir.Graph) -> set[str]:
    """The dims that only inputs with two or more spatial axes have, other than their first."""
    shapes = [[str(dim) for dim in value.shape or ()] for value in graph.inputs]
    sides = {name for shape in shapes if len(shape) >= 4 for name in shape[1:]}
    return sides - {name for shape in shapes if len(shape) < 4 for name in shape}


def dim_name(value: ir.Value, axis: int, taken: Collection[str]) -> str:
    """A new identifier for an axis of an input."""
    name = re.sub(r"\W+|^(?=\d)", "_", f"{value.name}_dim{axis}", flags=re.ASCII)
    while name in taken:
        name += "_"
    return name


def is_generated(name: str) -> bool:
    """Whether a dim's name was made up from its input's, and so says nothing of other inputs."""
    return re.search(r"_(dim|dynamic_axes_)\d+_*$", name) is not None


def _declared(value: ir.Value, axis: int) -> int | str | None:
    assert value.shape is not None
    dim = value.shape[axis]
    return (dim if dim > 0 else None) if isinstance(dim, int) else dim.value


def _add_once(table: dict[str, int], name: str, size: int, complaint: str) -> None:
    if table.setdefault(name, size) != size:
        raise UsageError(f"{complaint} {table[name]} and {size}: give them different names")


def _wanted_axes(graph: ir.Graph, request: SizeRequest) -> dict[ir.Value, dict[int, int | str]]:
    inputs = {value.name or "": value for value in graph.inputs}
    both = {**{value.name or "": value for value in graph.outputs}, **inputs}
    wanted: dict[ir.Value, dict[int, int | str]] = {}
    for name, shape in request.input_shapes.items():
        value = _find(name, inputs, "input")
        if value.shape is None and value.dtype is not None:
            value.shape = ir.Shape([None] * len(shape))
        if len(value.shape or ()) != len(shape):
            raise UsageError(
                f"input {name!r} has the shape {value.shape}, so {list(shape)} does not fit"
            )
        wanted[value] = dict(enumerate(shape))
    for name, axes in request.dynamic_axes.items():
        value = _find(name, both, "input or output")
        rank = len(value.shape or ())
        for axis, label in _labelled(name, axes).items():
            if not isinstance(axis, int) or not -rank <= axis < rank:
                raise UsageError(
                    f"{name!r} has the shape {value.shape}, so it has no axis {axis!r}"
                )
            wanted.setdefault(value, {})[axis % rank] = label
    for value, axes_wanted in wanted.items():
        for dim in axes_wanted.values():
            if not (dim > 0 if isinstance(dim, int) else isinstance(dim, str) and dim.strip("? ")):
                raise UsageError(
                    f"a dim of {value.name!r} must be a name or 1 or more, not {dim!r}"
                )
    return wanted


def _labelled(name: str, axes: Mapping[int, str] | Sequence[int]) -> Mapping[int, str]:
    """A list of axes gets the names that PyTorch gives them."""
    if isinstance(axes, Mapping):
        return axes
    return {axis: f"{name}_dynamic_axes_{count}" for count, axis in enumerate(axes, 1)}


def _find(name: str, values: Mapping[str, ir.Value], kind: str) -> ir.Value:
    if name not in values:
        raise UsageError(f"the model has no {kind} named {name!r}. {suggest(name, values)}")
    return values[name]
