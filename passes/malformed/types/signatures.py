"""Which inputs and outputs of an operator share a type, and which types they may have."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from onnx_ir import DataType

from onnx_mend.ir_utils.graph.forms import schema_at
from onnx_mend.ir_utils.runtime import runtime_schema
from onnx_mend.passes.malformed.types.lattice import named

TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type", "value", "type")
"""The attributes of standard operators that state the type of an output."""

CONTAINER_MAKERS = frozenset(
    {"Optional", "SplitToSequence", "SequenceMap"}
    | {f"Sequence{action}" for action in ("Empty", "Construct", "Insert", "Erase")}
)
_ON_CONTAINERS = CONTAINER_MAKERS | {"SequenceAt", "ConcatFromSequence", "OptionalGetElement"}
FOLLOWERS = {
    # Without an attribute, or a past state, the last output has the type of this input.
    "Bernoulli": 0,
    "EyeLike": 0,
    "RandomNormalLike": 0,
    "RandomUniformLike": 0,
    "DequantizeLinear": 1,
    "LinearAttention": 0,
}


class Group(NamedTuple):
    """The places of one type parameter. A container counts by the type of its elements."""

    parameter: str
    allowed: frozenset[DataType]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    only: DataType | None
    """The type, if just one is allowed."""


@functools.lru_cache(maxsize=4096)
def groups_of(
    domain: str, op_type: str, opset: int, inputs: int, outputs: int, follows: bool = False
) -> tuple[Group, ...] | None:
    """For a node with so many inputs and outputs. None if no schema tells."""
    schema = schema_at(op_type, opset, domain)
    if schema is None and (not domain or domain.startswith("com.microsoft")):
        schema = runtime_schema(domain, op_type, opset)
    if schema is None:
        return None
    constraints = {it.type_param_str: it.allowed_type_strs for it in schema.type_constraints}
    places = [*_places(schema.inputs, inputs, 0), *_places(schema.outputs, outputs, inputs)]
    members: dict[str, list[int]] = {}
    allowed: dict[str, frozenset[DataType]] = {}
    keys: dict[int, str] = {}
    for position, parameter, is_shared in places:
        key = parameter if is_shared and parameter in constraints else f"{parameter}:{position}"
        if op_type in _ON_CONTAINERS and not domain and parameter != "I":
            key = "T"
        if follows and position == inputs + outputs - 1:
            key = keys.get(FOLLOWERS[op_type], key)
        types = _element_types(constraints.get(parameter, [parameter]))
        allowed[key], keys[position] = allowed.get(key, types) & types, key
        members.setdefault(key, []).append(position)
    return tuple(
        Group(
            key,
            allowed[key],
            tuple(at for at in positions if at < inputs),
            tuple(at - inputs for at in positions if at >= inputs),
            min(allowed[key]) if len(allowed[key]) == 1 else None,
        )
        for key, positions in members.items()
    )


def _places(parameters: Sequence[Any], count: int, start: int) -> Iterator[tuple[int, str, bool]]:
    """onnx and onnxruntime spell the members of a parameter differently."""
    for index in range(count if parameters else 0):
        formal = parameters[min(index, len(parameters) - 1)]
        if hasattr(formal, "type_str"):
            yield start + index, formal.type_str, formal.is_homogeneous
        else:
            yield start + index, formal.typeStr, formal.isHomogeneous


def _element_types(names: Iterable[str]) -> frozenset[DataType]:
    return frozenset(filter(None, map(named, names)))
