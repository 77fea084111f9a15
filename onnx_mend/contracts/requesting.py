"""Turns a contract into what a repair is asked for."""

from __future__ import annotations

import dataclasses

import onnx_ir as ir

from onnx_mend.contracts.binding import bind, is_float
from onnx_mend.contracts.checking import check_contract, declared_breaches
from onnx_mend.contracts.formats import Contract, Shape
from onnx_mend.contracts.interface import declared_shapes
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.files.normalise.faults import load_faults
from onnx_mend.ir_utils.graph.nodes import required_inputs
from onnx_mend.passes.request import SizeRequest
from onnx_mend.verification import VerifyOptions


def request_for(
    contract: Contract,
    model: ir.Model,
    base: SizeRequest | None = None,
    options: VerifyOptions | None = None,
) -> SizeRequest:
    """The request that repairs a model towards a contract. What `base` says of an input wins."""
    base = base or SizeRequest()
    bound, declared = bind(contract, model), declared_shapes(model.graph.inputs)
    if _is_met(bound, contract, model, options):
        return base
    shapes = {
        name: _filled(name, shape, declared[name])
        for name, shape in bound.inputs.items()
        if shape and any(dim is not None for dim in shape)
    }
    # A mask that the contract leaves out must follow the ids that it masks.
    whole = {value.name or "" for value in required_inputs(model) if not is_float(value)}
    for name in sorted(whole - bound.inputs.keys()):
        twins = [it for it in shapes if it in whole and declared[it] == declared[name]]
        if twins and len(declared[name] or ()) > 1:
            shapes[name] = shapes[twins[0]]
    outputs = {
        name: {
            axis: dim
            for axis, dim in enumerate(shape or ())
            if isinstance(dim, str) and dim.isidentifier()
        }
        for name, shape in bound.outputs.items()
        if name not in declared
    }
    return dataclasses.replace(
        base,
        input_shapes={
            **{k: v for k, v in shapes.items() if k not in base.dynamic_axes},
            **base.input_shapes,
        },
        dynamic_axes={**{k: v for k, v in outputs.items() if v}, **base.dynamic_axes},
    )


def _is_met(
    bound: Contract, contract: Contract, model: ir.Model, options: VerifyOptions | None
) -> bool:
    """A request makes the solver doubt every literal, which a model that complies is spared."""
    if load_faults(model).has_any or any(declared_breaches(model, bound)):
        return False
    return all(it.severity is Severity.NOTE for it in check_contract(model, contract, options))


def _filled(name: str, wanted: Shape, declared: Shape | None) -> list[int | str]:
    """The shape, with what the contract leaves open kept as the model has it."""
    own = (
        declared if declared is not None and len(declared) == len(wanted) else [None] * len(wanted)
    )
    return [
        next(it for it in (dim, kept, f"{name}_dim{axis}") if it is not None)
        for axis, (dim, kept) in enumerate(zip(wanted, own))
    ]
