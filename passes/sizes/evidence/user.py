"""Checks the sizes and the nodes that the user names against the model."""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.ir_utils.graph.nodes import all_nodes
from onnx_mend.passes.inputs.interface import dim_names
from onnx_mend.passes.request import SizeRequest


def given_sample(model: ir.Model, request: SizeRequest, known: Mapping[str, int]) -> dict[str, int]:
    """The export-time sizes of `--sample`, with those that the static inputs told."""
    names = dim_names(model.graph)
    for name, size in request.sample.items():
        if name not in names:
            advice = suggest(name, names)
            raise UsageError(f"the sample names {name!r}, and no input dim does. {advice}")
        if not isinstance(size, int) or size < 1:
            raise UsageError(f"the sample size of {name!r} must be 1 or more, not {size!r}")
        if known.get(name, size) != size:
            raise UsageError(f"the sample gives {name}={size}, and the model has {known[name]}")
    return {**request.sample, **known}


def sizes_set_by_hand(model: ir.Model, request: SizeRequest) -> dict[ir.Node, dict[int, Dim]]:
    """The sizes of `--set`."""
    names, found = dim_names(model.graph), {}
    for name, texts in request.overrides.items():
        sizes = {axis: parse_dim(str(text), names) for axis, text in texts.items()}
        if any(dims.bounds(dim)[1] < 1 for dim in sizes.values()):
            raise UsageError(f"a size that is set for {name} is never 1 or more")
        found[node_named(model, name)] = sizes
    return found


def node_named(model: ir.Model, name: str) -> ir.Node:
    """The node that a flag names."""
    nodes = {node.name or "": node for node in all_nodes(model.graph)}
    if name not in nodes:
        raise UsageError(f"the model has no node named {name!r}. {suggest(name, nodes)}")
    return nodes[name]
