"""Turns inputs into constants. The cleanup then folds what follows from them."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.inputs.interface import placeholder_names

MAX_FILLED_ELEMENTS = 2**16
"""The most elements that one number is written out to. A larger input becomes an Expand."""

_Array = TypeVar("_Array", bound=npt.ArrayLike)


def bind_values(model: ir.Model, values: Mapping[str, npt.ArrayLike]) -> list[Diagnostic]:
    """Replaces the inputs of these names by their values, and returns a note for each."""
    graph = model.graph
    bound = {name: value for value in graph.inputs if (name := value.name or "") in values}
    if not bound:
        return []
    rewriter = Rewriter(model).before(graph[0] if len(graph) else None)
    sources = _dim_sources(graph, values)
    constants = {
        value: _filled(value, _typed(value, values[name]), sources, rewriter)
        for name, value in bound.items()
    }
    for value, constant in constants.items():
        rewriter.replace(value, constant)
        graph.inputs.remove(value)
        rewriter.release([value, constant])
    rewriter.finish()
    return [_note(name, values[name]) for name in bound]


def without_bound(
    arrays: Mapping[str, _Array], values: Mapping[str, npt.ArrayLike]
) -> dict[str, _Array]:
    """Test inputs without those that have become constants, with which they must agree."""
    for name in sorted(arrays.keys() & values.keys()):
        given, bound = np.ravel(arrays[name]), np.ravel(values[name])
        if given.dtype.kind == "f":
            bound = bound.astype(given.dtype)
        if bound.size not in (1, given.size) or not np.all(given == bound):
            raise UsageError(f"the array for {name!r} differs from its --input-value")
    return {name: array for name, array in arrays.items() if name not in values}


def _note(name: str, content: npt.ArrayLike) -> Diagnostic:
    message = f"input {name} became the constant {reprlib.repr(np.asarray(content).tolist())}"
    return Diagnostic(code="input-bound", severity=Severity.NOTE, message=message)


def _dim_sources(graph: ir.Graph, bound: Mapping[str, object]) -> dict[str, tuple[ir.Value, int]]:
    """Where each named dim can be read from an input that stays."""
    placeholders = placeholder_names(graph)
    return {
        dim.value: (value, axis)
        for value in reversed(graph.inputs)
        if value.name not in bound and isinstance(value.type, ir.TensorType)
        for axis, dim in enumerate(value.shape or ())
        if not isinstance(dim, int) and dim.value and dim.value not in placeholders
    }


def _typed(value: ir.Value, content: npt.ArrayLike) -> npt.NDArray[Any]:
    """The content in the input's type, unless that would change it by more than rounding."""
    if not isinstance(value.type, ir.TensorType):
        raise UsageError(f"input {value.name!r} is no tensor, so it cannot be given a value")
    dtype = value.type.dtype
    misfit = UsageError(f"input {value.name!r} is {dtype}, and cannot be {reprlib.repr(content)}")
    try:
        given = np.asarray(content)
        is_text = given.dtype.kind in "US"
        if is_text != (dtype == ir.DataType.STRING) or given.dtype.kind in "Oc":
            raise misfit
        with np.errstate(all="ignore"):
            array = given if is_text else given.astype(dtype.numpy())
    except ValueError:
        raise misfit from None
    if dtype.is_floating_point():
        is_kept = np.array_equal(np.isfinite(array), np.isfinite(given))
    else:
        is_kept = np.array_equal(array, given)
    if not is_kept:
        raise misfit
    return array


def _filled(
    value: ir.Value,
    array: npt.NDArray[Any],
    sources: Mapping[str, tuple[ir.Value, int]],
    rewriter: Rewriter,
) -> ir.Value:
    """The array in the input's shape. One number fills it, at whatever size the others have."""
    if value.shape is None:
        return rewriter.constant(array)
    declared = [dim if isinstance(dim, int) and dim >= 0 else str(dim) for dim in value.shape]
    static = [dim for dim in declared if isinstance(dim, int)]
    if array.ndim:
        is_flat = array.ndim == 1 and static == declared and array.size == math.prod(static)
        array = array.reshape(static) if is_flat else array
        fits = (isinstance(dim, str) or dim == size for dim, size in zip(declared, array.shape))
        if array.ndim != len(declared) or not all(fits):
            shapes = f"{value.shape}, and its value has {list(array.shape)}"
            raise UsageError(f"input {value.name!r} has the shape {shapes}")
        return rewriter.constant(array)
    if static == declared and math.prod(static) <= MAX_FILLED_ELEMENTS:
        return rewriter.constant(np.full(static, array))
    for dim in declared:
        if isinstance(dim, str) and dim not in sources:
            raise UsageError(
                f"no other input tells the size of {dim} in {value.name!r}, of shape "
                f"{value.shape}: give its whole value, in {len(declared)} pair(s) of brackets"
            )
    builder = rewriter.builder
    entries = [dim if isinstance(dim, int) else builder.dim(*sources[dim]) for dim in declared]
    return builder.expand(rewriter.constant(array), entries)
