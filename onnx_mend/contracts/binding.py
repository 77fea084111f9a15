"""Fits a contract to a model: checks its names, and finds the axes that a manifest speaks of."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping

import onnx_ir as ir

from onnx_mend.contracts.formats import OPTION_NAMES, SEQUENCE_NAMES, Contract, ManifestDim, Shape
from onnx_mend.contracts.interface import declared_shapes
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.graph.annotations import is_made_up

Axis = tuple[str, int]


def bind(contract: Contract, model: ir.Model) -> Contract:
    """The contract with a shape for every input. Its `manifest` keeps the dims that have no axis.

    Raises UsageError if it names an input or an output that the model lacks.
    """
    inputs = declared_shapes(model.graph.inputs)
    _check_names(contract, "input", contract.inputs, inputs)
    _check_names(contract, "output", contract.outputs, declared_shapes(model.graph.outputs))
    if not contract.manifest:
        return dataclasses.replace(contract, outputs=_without_made_up_names(contract))
    counts = (dim.size for dim in contract.manifest if dim.names == OPTION_NAMES)
    axes = manifest_axes(model, contract.inputs, next(counts, None))
    shapes: dict[str, list[int | str | None]] = {
        name: [None] * len(shape) for name in contract.inputs if (shape := inputs[name]) is not None
    }
    budgets = {}
    for dim in contract.manifest:
        name = _name_in_use(dim, axes[dim.names], inputs)
        for input_name, axis in axes[dim.names]:
            shapes[input_name][axis] = name if dim.is_dynamic else dim.size
            if dim.is_dynamic and dim.size is not None:
                budgets[name] = dim.size
    # A model with no axis for options serves one option at a time.
    missing = [
        it for it in contract.manifest if not axes[it.names] and (it.is_dynamic or it.size != 1)
    ]
    return dataclasses.replace(contract, inputs=shapes, max=budgets, manifest=missing)


def _without_made_up_names(contract: Contract) -> dict[str, Shape | None]:
    """An exporter's name for an output's dim, such as `Sigmoidy_dim_0`, requires nothing."""
    fed = {dim for shape in contract.inputs.values() for dim in shape or ()}
    return {
        name: shape
        and [
            None if isinstance(it, str) and it not in fed and is_made_up(it) else it for it in shape
        ]
        for name, shape in contract.outputs.items()
    }


def manifest_axes(
    model: ir.Model, names: Collection[str], option_count: int | None = None
) -> dict[tuple[str, ...], list[Axis]]:
    """The axes of the sequence and of the options: by their names, or else by their places."""
    values = {value.name or "": value for value in model.graph.inputs}
    declared = declared_shapes(values[name] for name in names)
    shapes = {name: shape for name, shape in declared.items() if shape}
    options = _named(shapes, OPTION_NAMES)
    ends = [(name, _last_position(values[name], len(shape))) for name, shape in shapes.items()]
    ends = [axis for axis in ends if axis not in options]
    lists_options = [axis for axis in ends if "option" in axis[0] or "candidate" in axis[0]]
    sequence = _sequence_axes(shapes, [it for it in ends if it not in lists_options], option_count)
    options += [(name, axis - 1) for name, axis in sequence if axis >= 2]
    count = next((shapes[name][axis] for name, axis in options), option_count)
    for name, axis in ends:
        as_many = axis > 0 and count not in (None, 1) and shapes[name][axis] == count
        is_free = (name, axis) not in sequence and name not in dict(options)
        if is_free and (as_many or (name, axis) in lists_options):
            options.append((name, axis))
    return {SEQUENCE_NAMES: sequence, OPTION_NAMES: list(dict.fromkeys(options))}


def _last_position(value: ir.Value, rank: int) -> int:
    """Token ids and masks end in the sequence, and embeddings have one more axis after it."""
    return rank - 1 - (rank > 2 and is_float(value) and "mask" not in (value.name or ""))


def _sequence_axes(
    shapes: Mapping[str, Shape], ends: list[Axis], option_count: int | None
) -> list[Axis]:
    """The named axes, or else the first input's; and those of other inputs that go with it."""
    found = _named(shapes, SEQUENCE_NAMES)
    lead = next(iter(found or sorted(ends, key=lambda axis: axis[1] == 0)), None)
    if lead is None:
        return []
    for name, axis in ends:
        dim = shapes[name][axis]
        is_sibling = ("mask" in name or "ids" in name) and axis == lead[1] and dim != option_count
        if dim == shapes[lead[0]][lead[1]] or is_sibling:
            found.append((name, axis))
    return list(dict.fromkeys(found))


def _check_names(
    contract: Contract, kind: str, names: Collection[str], valid: Collection[str]
) -> None:
    for index, name in enumerate(names):
        if name not in valid:
            place = f"input_names[{index}]" if contract.manifest else f"{kind}s.{name}"
            reason = f"the model has no {kind} {name!r}. {suggest(name, valid)}"
            raise UsageError(f"{contract.source}: {place}: {reason}")


def _named(shapes: Mapping[str, Shape], names: tuple[str, ...]) -> list[Axis]:
    return [
        (it, axis) for it, shape in shapes.items() for axis, dim in enumerate(shape) if dim in names
    ]


def _name_in_use(dim: ManifestDim, axes: list[Axis], shapes: Mapping[str, Shape | None]) -> str:
    used = {(shapes[name] or ())[axis] for name, axis in axes}
    return next((name for name in dim.names if name in used), dim.names[0])


def is_float(value: ir.Value) -> bool:
    """Whether the value is a tensor of floats."""
    return isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()
