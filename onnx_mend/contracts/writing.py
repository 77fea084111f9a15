"""Writes down, in either format, the contract that a model declares."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from onnx_mend.contracts.binding import manifest_axes
from onnx_mend.contracts.checking import same_dim
from onnx_mend.contracts.formats import MANIFEST_KEYS, SEQUENCE_NAMES, VERSION, Shape
from onnx_mend.contracts.interface import declared_shapes
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.graph.nodes import required_inputs
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.repair.annotate import Annotate
from onnx_mend.verification.sizes.space import SizeSpace


def contract_of(model: ir.Model) -> dict[str, Any]:
    """The model's contract as JSON data. `max` has the dims that the graph bounds."""
    inputs = declared_shapes(required_inputs(model))
    names = {dim for shape in inputs.values() for dim in shape or ()}
    budgets = {name: size for name, size in _largest_sizes(model).items() if name in names}
    document = {
        "version": VERSION,
        "inputs": inputs,
        "outputs": _lasting_outputs(model),
    }
    return document | ({"max": budgets} if budgets else {})


def manifest_of(model: ir.Model) -> dict[str, Any]:
    """The model's bundle manifest as JSON data. A dynamic dim with no known bound has None."""
    inputs = declared_shapes(required_inputs(model))
    axes, largest = manifest_axes(model, inputs), _largest_sizes(model)
    if not axes[SEQUENCE_NAMES]:
        raise UsageError("no input of this model has a sequence axis; write a contract instead")
    document: dict[str, Any] = {}
    for names, (flag_key, size_key) in MANIFEST_KEYS.items():
        dim = next(((inputs[name] or ())[axis] for name, axis in axes[names]), 1)
        document[flag_key] = not isinstance(dim, int)
        document[size_key] = dim if isinstance(dim, int) else largest.get(dim or "")
    return document | {"input_names": list(inputs)}


def _lasting_outputs(model: ir.Model) -> dict[str, Shape | None]:
    """The outputs' dims, but for those that a repair would declare otherwise."""
    annotated = model.clone()
    Annotate().run(annotated, PassContext())
    later = declared_shapes(annotated.graph.outputs)
    declared = declared_shapes(model.graph.outputs)
    return {name: _common(shape, later[name]) for name, shape in declared.items()}


def _common(first: Shape | None, second: Shape | None) -> Shape | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return [a if a is not None and same_dim(b, a) else None for a, b in zip(first, second)]


def _largest_sizes(model: ir.Model) -> dict[str, int]:
    space = SizeSpace(ShapeAnalysis(model).run(), stored_limits(model))
    return {name: size for name in space.names if (size := space.largest(name))}
