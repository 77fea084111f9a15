"""The pass that computes a node in another type where onnxruntime has no kernel for its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.nodes import all_nodes, bodies, is_dead, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.passes.base import Pass, PassContext
from onnx_mend.passes.malformed.types.lattice import holds
from onnx_mend.passes.rules.runnable import NEAREST_KERNEL
from onnx_mend.passes.runnable.calls import inline_if_faulty, operation_of
from onnx_mend.passes.runnable.drafting import Drafter, redraft
from onnx_mend.passes.runnable.kernels import TypedNode, Types
from onnx_mend.passes.runnable.retyping import Retyper
from onnx_mend.passes.runnable.tensors import Tensor

KERNEL_CODE = "no-kernel"
_EXACT: dict[str, Callable[..., Tensor]] = {
    # For the types that no kernel's type holds.
    "Relu": lambda x: (x < 0).choose(0, x),
    "PRelu": lambda x, slope: (x < 0).choose(x * slope, x),
    "NonZero": lambda x: x.to(DataType.BOOL).op("NonZero"),
}


@dataclass
class MendKernels(Pass):
    """Computes each node that onnxruntime has no kernel for in the nearest type that has one."""

    name: ClassVar[str] = "mend-kernels"

    def run(self, model: ir.Model, context: PassContext) -> bool:
        """Local functions are inlined if one of them has such a node."""
        is_modified = inline_if_faulty(model, context, _unserved)
        is_modified |= _widen_bfloat16(model, context)
        retyper_of = functools.cache(Retyper)

        def mend(node: ir.Node, drafter: Drafter) -> bool:
            if (call := _unserved_call(node, drafter.analysis)) is None or is_dead(node):
                return False
            with drafter.drafting(node):
                return _mend(call, drafter, retyper_of(drafter), context)

        # The nodes of an exact formula may lack a kernel themselves.
        while redraft(model, context, KERNEL_CODE, mend):
            is_modified = True
        return is_modified


def _widen_bfloat16(model: ir.Model, context: PassContext) -> bool:
    """Hardly a kernel takes it, so a stretch is all that its values connect, as with float16."""
    analysis = context.analysis(model)
    if all(it.dtype != DataType.BFLOAT16 for it in analysis.facts.values()):
        return False
    nodes_of: dict[ir.Value | None, list[ir.Node]] = {}
    values_of: dict[ir.Node, list[ir.Value | None]] = {}
    for node in all_nodes(model.graph):
        ends = (it for body in bodies(node) for it in (*body.inputs, *body.outputs))
        for value in (*node.inputs, *node.outputs, *ends):
            if analysis.fact(value).dtype == DataType.BFLOAT16:
                nodes_of.setdefault(value, []).append(node)
                values_of.setdefault(node, []).append(value)
    stretches: set[ir.Node] = set()
    for node in values_of:
        if node not in stretches and _unserved_call(node, analysis):
            before, pending = len(stretches), [node]
            while pending:
                stretches.add(member := pending.pop())
                pending += (it for value in values_of[member] for it in nodes_of.pop(value, ()))
            message = (
                f"onnxruntime has no {node.op_type} for BFLOAT16 -> {len(stretches) - before} "
                "nodes compute in FLOAT, without its rounding"
            )
            context.report_assumed(KERNEL_CODE, node.name, message, NEAREST_KERNEL)
    if stretches:
        rewriter = Rewriter(model, analysis)
        Retyper(rewriter, DataType.BFLOAT16).widen(model.graph, stretches.__contains__)
        rewriter.finish()
        context.invalidate()
    return bool(stretches)


def _unserved_call(node: ir.Node, analysis: ShapeAnalysis) -> TypedNode | None:
    return _unserved(operation_of(node, analysis), [analysis.fact(it) for it in node.outputs])


def _unserved(op: Operation, outputs: Sequence[Fact]) -> TypedNode | None:
    call = TypedNode.of(op, outputs)
    return call if call and call.lacks_kernel else None


def _mend(call: TypedNode, drafter: Drafter, retyper: Retyper, context: PassContext) -> bool:
    node, changes = call.op.node, call.nearest_types()
    lossy = {at: new for at, new in (changes or {}).items() if not holds(new, call.types[at])}
    if (lossy or changes is None) and (opset := call.later_opset()):
        drafter.needs(opset)
    if not changes:
        return False
    old, new = (", ".join(str(types[at]) for at in changes) for types in (call.types, changes))
    fault = f"onnxruntime has no {node.op_type} for {old}"
    if lossy and is_standard(node, *_EXACT):
        operands = (Tensor(it, drafter) for it in node.inputs if it)
        drafter.succeed(node, _EXACT[node.op_type](*operands).value)
        context.report_repair(KERNEL_CODE, node, f"{fault} -> other operators, as exact")
        return True
    _guard_integers(node, lossy, drafter)
    retyper.move(node, changes)
    message = f"{fault} -> computed in {new}"
    if any(it.is_floating_point() for it in lossy.values()):
        message += ", with a loss of precision"
        context.report_assumed(KERNEL_CODE, node.name, message, NEAREST_KERNEL)
    else:
        limit = ", and a value that does not fit is an error" if lossy else ""
        context.report_repair(KERNEL_CODE, node, message + limit)
    return True


def _guard_integers(node: ir.Node, lossy: Types, drafter: Drafter) -> None:
    """A Cast would wrap around in silence, so a Gather fails first."""
    guarded = {}
    for group, dtype in lossy.items():
        for index in group.inputs if dtype.is_integer() else ():
            if (value := node.inputs[index]) is not None:
                x = Tensor(value, drafter)
                change = x.to(DataType.DOUBLE) - x.to(dtype).to(DataType.DOUBLE)
                misfits = change.to(DataType.BOOL).to(DataType.INT64).reduce("ReduceSum")
                guarded[index] = x.to(dtype) + Tensor.constant(drafter, [0], dtype).pick(0, misfits)
    for index, operand in guarded.items():
        drafter.set_input(node, index, operand.value)
