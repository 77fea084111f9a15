"""`--output-shape`: what the user says of the outputs' dims."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.passes.inputs.interface import dim_names, set_dim
from onnx_mend.passes.request import SizeRequest


def stated_output_dims(
    graph: ir.Graph, request: SizeRequest
) -> Iterator[tuple[ir.Value, int, int | str]]:
    """Each output axis that the request gives a size, with that size as it was written."""
    for value in graph.outputs:
        for axis, entry in enumerate(request.output_shapes.get(value.name or "", ())):
            if entry is not None:
                yield value, axis, entry


def wanted_output_dims(graph: ir.Graph, request: SizeRequest) -> dict[tuple[ir.Value, int], Dim]:
    """Those of the sizes that the inputs' dims give now. A batch may be added only later."""
    names, found = dim_names(graph), {}
    for value, axis, entry in stated_output_dims(graph, request):
        with contextlib.suppress(UsageError):
            found[value, axis] = parse_dim(str(entry), names)
    return found


def declare_output_dims(graph: ir.Graph, request: SizeRequest) -> bool:
    """Puts the user's word in the place of the author's, and says whether any differed."""
    is_modified = False
    for (value, axis), dim in wanted_output_dims(graph, request).items():
        if value.shape is None:
            value.shape = ir.Shape([None] * len(request.output_shapes[value.name or ""]))
        if str(value.shape[axis]) != str(dim):
            set_dim(value, axis, dim)
            is_modified = True
    return is_modified
