"""Applies a request to the dims that the model's inputs declare."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim, Expr
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.graph.nodes import attribute, computed_values, is_standard
from onnx_mend.ir_utils.shapes.analysis import STATED_DIMS
from onnx_mend.passes.inputs.relations import context_axes, relation_in
from onnx_mend.passes.request import SizeRequest
from onnx_mend.passes.sizes.analyses.precision import uses_of

_PLACEHOLDERS = frozenset({"-1", "none", "null", "unk", "unknown", "dyn", "dynamic", "any"})

Axis = tuple[ir.Value, int]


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
    graph, wanted = model.graph, wanted_axes(model.graph, request)
    changed = {axis: new for axis, new in wanted.items() if _declared(*axis) != new}
    if not changed:
        return Thawed()
    related = _relations(graph, wanted, changed)
    thawing = _Thawing(graph)
    for axis, new in changed.items():
        if axis not in related:
            thawing.change(*axis, new)
    for axis, relation in (related | context_axes(graph, thawing.moved)).items():
        thawing.relate(*axis, relation, request.sample)
    renamed, asked = thawing.renamed, set(wanted.values())
    replace_dims([*graph.inputs], {old: new for old, new in renamed.items() if old not in asked})
    if renamed:
        untouched = [v for v in computed_values(graph) if v.name not in request.dynamic_axes]
        replace_dims(untouched, renamed)
    return thawing.thawed


class _Thawing:
    def __init__(self, graph: ir.Graph) -> None:
        self.thawed = Thawed(is_modified=True)
        self.renamed: dict[str, str | Expr] = {}
        self.moved: dict[tuple[int, int, int], str] = {}
        """The name of each static axis that gets another size, by its axis, old and new size."""
        self._taken = dim_names(graph)

    def change(self, value: ir.Value, axis: int, new: int | str) -> None:
        old = _declared(value, axis)
        if not value.is_graph_input() or old is None:
            set_dim(value, axis, new)
        elif isinstance(old, str) and isinstance(new, str):
            self.renamed.setdefault(old, new)
            set_dim(value, axis, new)
        elif isinstance(old, str):
            _add_once(self.thawed.pins, old, int(new), f"the dim {old!r} is asked to be")
        else:
            name = new if isinstance(new, str) else self._move(value, axis, old, new)
            _add_once(self.thawed.sample, name, old, f"the axes named {name!r} have the sizes")
            set_dim(value, axis, name)

    def relate(self, value: ir.Value, axis: int, relation: Expr, told: Mapping[str, int]) -> None:
        old = _declared(value, axis)
        if isinstance(old, str):
            self.renamed.setdefault(old, relation)
        sample = {**told, **self.thawed.sample}
        if isinstance(old, int) and relation.symbols <= sample.keys():
            size = dims.evaluate(relation, sample)
            if size != old:
                where = f"axis {axis} of {value.name!r} is {old}"
                raise UsageError(f"{where}, where the other inputs make {relation} {size}")
        set_dim(value, axis, relation)

    def _move(self, value: ir.Value, axis: int, old: int, new: int) -> str:
        """Like axes of several inputs move together."""
        if (axis, old, new) not in self.moved:
            name = self.moved[axis, old, new] = dim_name(value, axis, self._taken)
            self._taken.add(name)
            self.thawed.pins[name] = new
        return self.moved[axis, old, new]


def _relations(
    graph: ir.Graph, wanted: Mapping[Axis, int | str], changed: Mapping[Axis, int | str]
) -> dict[Axis, Expr]:
    """The axes of inputs that are asked to be an expression of other axes."""
    names = {
        str(wanted.get((value, axis), dim))
        for value in graph.inputs
        for axis, dim in enumerate(value.shape or ())
    }
    texts = {axis: new for axis, new in changed.items() if axis[0].is_graph_input()}
    found = {axis: relation_in(new, names) for axis, new in texts.items() if isinstance(new, str)}
    return {axis: relation for axis, relation in found.items() if relation is not None}


def replace_dims(values: Collection[ir.Value], new: Mapping[str, Dim | str | None]) -> None:
    """Replaces dim names in the values' annotations, and in the relations that inputs state."""
    sizes = {
        k: dims.symbol(v) if isinstance(v, str) else v for k, v in new.items() if v is not None
    }
    for value in values if new else ():
        stated = _stated(value)
        for axis, dim in enumerate(value.shape or ()):
            if axis in stated:
                set_dim(value, axis, dims.substitute(stated[axis], sizes))
            elif not isinstance(dim, int) and str(dim.value) in new:
                set_dim(value, axis, new[str(dim.value)])


def set_dim(value: ir.Value, axis: int, dim: Dim | str | None) -> None:
    """Sets one dim of an annotation, which other values may share or which may be frozen."""
    assert value.shape is not None
    value.shape = value.shape.copy()
    value.shape[axis] = str(dim) if isinstance(dim, Expr) else dim
    if value.is_graph_input():
        stated = {other: it for other, it in _stated(value).items() if other != axis}
        if isinstance(dim, Expr) or (isinstance(dim, int) and dim == 0):
            stated[axis] = dim
        value.meta[STATED_DIMS] = stated


def _stated(value: ir.Value) -> dict[int, Dim]:
    return dict(value.meta.get(STATED_DIMS, {})) if value.is_graph_input() else {}


def dim_names(graph: ir.Graph) -> set[str]:
    """The names of the inputs' dims."""
    return {
        dim.value
        for value in graph.inputs
        for axis, dim in enumerate(value.shape or ())
        if not isinstance(dim, int) and dim.value and axis not in _stated(value)
    }


def placeholder_names(graph: ir.Graph) -> set[str]:
    """Names that mean "unknown", and any that one input has for its batch and for its sides."""
    found = set()
    for value in graph.inputs:
        names = [None if isinstance(dim, int) else dim.value for dim in value.shape or ()]
        for name in filter(None, names):
            is_word = any(character.isalnum() for character in name)
            is_everywhere = len(names) > 2 and name == names[0] and names.count(name) > 2
            if not is_word or name.lower() in _PLACEHOLDERS or is_everywhere:
                found.add(name)
    return found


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
    if not isinstance(dim, int):
        return dim.value
    return dim if dim > 0 or (dim == 0 and _is_empty_cache(value, axis)) else None


def _is_empty_cache(value: ir.Value, axis: int) -> bool:
    """Some writers mean "unknown" by 0. Then the outputs have no known size either.

    TorchScript leaves those unknown too, so an axis that is appended to counts as empty.
    """
    shapes = [output.shape for output in value.graph.outputs] if value.graph else []
    are_known = all(shape and shape.is_static() and min(shape.numpy()) > 0 for shape in shapes)
    joins = (user for user, _ in uses_of(value) if is_standard(user, "Concat"))
    is_joined = any(attribute(it, "axis", 0) % len(value.shape or ()) == axis for it in joins)
    has_zeros = any(0 in list(shape or ()) for shape in shapes)
    return value.is_graph_input() and axis > 0 and (are_known or (is_joined and not has_zeros))


def _add_once(table: dict[str, int], name: str, size: int, complaint: str) -> None:
    if table.setdefault(name, size) != size:
        raise UsageError(f"{complaint} {table[name]} and {size}: give them different names")


def wanted_axes(graph: ir.Graph, request: SizeRequest) -> dict[Axis, int | str]:
    """What the request asks of each axis that it names."""
    inputs = {value.name or "": value for value in graph.inputs}
    both = {**{value.name or "": value for value in graph.outputs}, **inputs}
    wanted: dict[Axis, int | str] = {}
    for name, shape in request.input_shapes.items():
        value = _find(name, inputs, "input")
        if value.shape is None and value.dtype is not None:
            value.shape = ir.Shape([None] * len(shape))
        if len(value.shape or ()) != len(shape):
            raise UsageError(
                f"input {name!r} has the shape {value.shape}, so {list(shape)} does not fit"
            )
        wanted |= {(value, axis): dim for axis, dim in enumerate(shape)}
    for name, axes in request.dynamic_axes.items():
        value = _find(name, both, "input or output")
        rank = len(value.shape or ())
        for axis, label in _labelled(name, axes).items():
            if not isinstance(axis, int) or not -rank <= axis < rank:
                raise UsageError(
                    f"{name!r} has the shape {value.shape}, so it has no axis {axis!r}"
                )
            wanted[value, axis % rank] = label
    for (value, _), dim in wanted.items():
        if not (dim >= 0 if isinstance(dim, int) else isinstance(dim, str) and dim.strip("? ")):
            raise UsageError(f"a dim of {value.name!r} must be a name or a size, not {dim!r}")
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
