"""Which input dims are batches, and which are the sides of an image, in any layout."""

from __future__ import annotations

import weakref
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import standard_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.batching.held import is_batch_name, is_extent_name

SLIDING = ("AveragePool", "Conv", "ConvInteger", "ConvTranspose", "MaxPool", "QLinearConv")
_IMAGE_RANK = 4


@dataclass(frozen=True)
class DimRoles:
    """Input dims by their names. Those in neither set are lengths of sequences, or channels."""

    batches: frozenset[str]
    sides: frozenset[str]


_READ: weakref.WeakKeyDictionary[ShapeAnalysis, DimRoles] = weakref.WeakKeyDictionary()


def read_roles(analysis: ShapeAnalysis) -> DimRoles:
    """An input's first dim is its batch, unless its name or a kernel that slides on it says no."""
    if analysis not in _READ:
        _READ[analysis] = _read(analysis)
    return _READ[analysis]


def _read(analysis: ShapeAnalysis) -> DimRoles:
    facts = [analysis.fact(value) for value in analysis.model.graph.inputs]
    # A vector is as likely to be a signal.
    firsts = dims.symbols_of(*(it.shape[0] for it in facts if it.shape and len(it.shape) > 1))
    slid = _under_kernels(analysis)
    batches = frozenset(name for name in firsts - slid if not is_extent_name(name))
    sides, lengths = set[str](), set[str]()
    for fact in facts:
        shape = fact.shape or ()
        extents = dims.symbols_of(*shape) - batches
        second_batch = set(filter(is_batch_name, dims.symbols_of(*shape[1:2]) - slid))
        if len(shape) >= _IMAGE_RANK:
            sides |= extents
        elif len(extents - second_batch) < 2:
            lengths |= extents
        elif extents <= slid or _holds_pixels(fact.dtype):
            sides |= extents
    return DimRoles(batches, frozenset(sides - lengths))


def _holds_pixels(dtype: ir.DataType | None) -> bool:
    """Other integers may be a mask, or several texts."""
    return dtype is not None and (dtype == ir.DataType.UINT8 or dtype.is_floating_point())


def _under_kernels(analysis: ShapeAnalysis) -> frozenset[str]:
    layers = standard_nodes(analysis.model.graph, SLIDING)
    shapes = (analysis.fact(node.inputs[0]).shape or () for node in layers)
    # A baked Reshape infers its -1 from the batch too.
    spatial = (dims.symbols_of(dim) for shape in shapes for dim in shape[2:])
    return frozenset().union(*(names for names in spatial if len(names) == 1))
