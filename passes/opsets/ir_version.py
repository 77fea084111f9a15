"""Which IR version a model's content needs, and the pass that sets one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.diagnostics import Diagnostic, Severity
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.graph.nodes import all_graphs, root_graphs
from onnx_mend.passes.base import Pass, PassContext

_OLDEST = 4  # Before it, every initializer had to be an input.
_LAST_TYPE_OF_VERSION = {4: 16, 9: 20, 10: 22, 11: 23, 12: 24, 13: 26, 14: 28}
"""Element types are numbered in the order in which they were added."""
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


class Need(NamedTuple):
    """A feature of a model, and the IR version that brought it."""

    version: int
    feature: str
    node: str | None = None


@dataclass
class SetIrVersion(Pass):
    """Sets the IR version, or names what prevents it. 0 is the oldest that the content allows."""

    name: ClassVar[str] = "set-ir-version"
    preserves_analysis: ClassVar[bool] = True

    version: int = 0

    def __post_init__(self) -> None:
        if self.version and not _OLDEST <= self.version <= onnx.IR_VERSION:
            raise UsageError(
                f"IR version {self.version} is not from {_OLDEST} to {onnx.IR_VERSION}"
            )

    def run(self, model: ir.Model, context: PassContext) -> bool:
        need = greatest_need(model)
        wanted = self.version or min(need.version, model.ir_version)
        if self.version and need.version > wanted:
            message = f"{need.feature} needs IR version {need.version}, so {wanted} cannot hold it"
            hint = f"use --ir-version {need.version}"
            if need.feature.startswith("opset") and (opset := _newest_opset(wanted)):
                hint = f"add --opset {opset}, or {hint}"
            context.refuse("ir-version-too-old", need.node, message, hint)
            return False
        if wanted == model.ir_version:
            return False
        message = f"IR version {model.ir_version} -> {wanted}"
        context.report(Diagnostic(code="ir-version-set", severity=Severity.NOTE, message=message))
        model.ir_version = wanted
        return True


def greatest_need(model: ir.Model) -> Need:
    """The newest feature. Metadata is none: a reader that does not know it passes over it."""
    return max(_needs(model), key=lambda need: need.version)


def ir_version_for(domain: str, opset: int) -> int:
    """The IR version of the first onnx release that had this opset."""
    imports = [onnx.helper.make_opsetid(domain, opset)]
    return onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True)


def _newest_opset(version: int) -> int | None:
    opsets = range(7, onnx.defs.onnx_opset_version() + 1)
    return max((it for it in opsets if ir_version_for("", it) <= version), default=None)


def _needs(model: ir.Model) -> Iterator[Need]:
    """Of equal needs, those come first that `--opset` cannot remove."""
    yield Need(_OLDEST, "an initializer that is no input")
    if model.device_configurations:
        yield Need(11, "a device configuration")
    for function in model.functions.values():
        yield from _function_needs(function)
    domains = {""}
    for graph in (graph for root in root_graphs(model) for graph in all_graphs(root)):
        for value in (*graph.inputs, *graph.initializers.values()):
            yield from _value_needs(value, None)
        for node in graph:
            domains.add(node.domain)
            yield from _node_needs(node)
    for domain in sorted(domains & model.opset_imports.keys()):
        opset = model.opset_imports[domain]
        name = f"version {opset} of {domain}" if domain else f"opset {opset}"
        yield Need(ir_version_for(domain, opset), name)


def _function_needs(function: ir.Function) -> Iterator[Need]:
    name = f"the local function {function.name!r}"
    yield Need(8, name)
    if any(it.value is not None for it in function.attributes.values()):
        yield Need(9, f"a default attribute of {name}")
    if function.overload:
        yield Need(10, f"an overload of {name}")


def _node_needs(node: ir.Node) -> Iterator[Need]:
    if node.device_configurations:
        yield Need(11, "a device configuration", node.name)
    for value in node.outputs:
        yield from _value_needs(value, node.name)
    for held in node.attributes.values():
        if held.type is ir.AttributeType.TENSOR and held.value is not None:
            yield from _type_needs(held.value.dtype, node.name)
        elif not node.domain and held.name in _TYPE_ATTRIBUTES and isinstance(held.value, int):
            yield from _type_needs(held.value, node.name)


def _value_needs(value: ir.Value, node: str | None) -> Iterator[Need]:
    if value.const_value is not None:
        yield from _type_needs(value.const_value.dtype, node, f" of {value.name!r}")
    elif not isinstance(value.type, ir.OpaqueType) and value.dtype:
        yield from _type_needs(value.dtype, node, f" of {value.name!r}")
    if isinstance(value.type, ir.OptionalType | ir.SparseTensorType):
        yield Need(8, f"the optional or sparse type of {value.name!r}", node)
    if value.meta.get("quant_parameter_tensor_names"):
        yield Need(5, f"the quantization annotation of {value.name!r}", node)


def _type_needs(number: int, node: str | None, owner: str = "") -> Iterator[Need]:
    if number > _LAST_TYPE_OF_VERSION[_OLDEST]:
        later = (version for version, last in _LAST_TYPE_OF_VERSION.items() if number <= last)
        name = onnx.TensorProto.DataType.Name(number)
        yield Need(next(later, onnx.IR_VERSION), f"the type {name}{owner}", node)
