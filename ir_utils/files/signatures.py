"""Refuse a node that does not fit its operator's signature, so that no pass has to ask.

Types and values are not judged here, because passes repair some of those. An operator that the
installed onnx does not define is passed through.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import SupportsInt, cast

import onnx
from onnx.defs import OpSchema

from onnx_mend.ir_utils.files.attributes import describe
from onnx_mend.ir_utils.files.header import OperatorId
from onnx_mend.ir_utils.files.limits import malformed

_UNBOUNDED = 2**31 - 1
_Option = OpSchema.FormalParameterOption


@dataclass(frozen=True)
class _Operands:
    """The inputs or the outputs of an operator."""

    kind: str
    least: int
    most: int
    required: Mapping[int, str]
    """The names of those that cannot be left empty, by position."""
    variadic: int | None
    """The position from which all are required."""

    def fault(self, names: Sequence[str]) -> str | None:
        if not self.least <= len(names) <= self.most:
            return f"has {_count(len(names), self.kind)}, and needs {self._wanted()}"
        for position in (at for at, name in enumerate(names) if not name):
            if position in self.required:
                return f"leaves its required {self.kind} {self.required[position]!r} empty"
            if self.variadic is not None and position >= self.variadic:
                return f"leaves its {self.kind} {position} empty"
        return None

    def _wanted(self) -> str:
        if self.most == _UNBOUNDED:
            return f"at least {self.least}"
        return str(self.least) if self.least == self.most else f"{self.least} to {self.most}"


@dataclass(frozen=True)
class _Signature:
    inputs: _Operands
    outputs: _Operands
    attribute_types: Mapping[str, int]
    required_attributes: frozenset[str]
    former_attributes: frozenset[str]
    """Those of earlier opsets. To ignore one, such as ReduceMean's axes, would change results."""


def check_signatures(
    nodes: Iterable[onnx.NodeProto],
    versions: Mapping[str, int],
    functions: Mapping[OperatorId, onnx.FunctionProto],
) -> None:
    """Raise ModelError for the first of these nodes that does not fit, at these opsets."""
    for node in nodes:
        domain, version = node.domain, versions[node.domain]
        if functions and (callee := functions.get((domain, node.op_type, node.overload))):
            fault, operator = _call_fault(node, callee), f"a call of {callee.name!r}"
        elif signature := _signature(domain, node.op_type, version):
            fault, operator = _fault(node, signature), f"{node.op_type} at opset {version}"
        else:
            continue
        if fault:
            raise malformed(f"{describe(node)} ({operator}) {fault}")


@functools.lru_cache(maxsize=4096)
def _signature(domain: str, op_type: str, version: int) -> _Signature | None:
    schema = _schema(domain, op_type, version)
    if schema is None:
        return None
    inputs = _operands("input", schema.inputs, schema.min_input, schema.max_input)
    types = {name: int(cast(SupportsInt, it.type)) for name, it in schema.attributes.items()}
    if op_type == "Upsample" and schema.deprecated:  # An opset bump may have left either form.
        inputs = _operands("input", schema.inputs, 1, 2)
        types["scales"] = onnx.AttributeProto.FLOATS
    elif op_type == "Resize" and version >= 11:  # Empty names are common before opset 13 too.
        inputs = _operands("input", schema.inputs[:1], schema.min_input, schema.max_input)
    earlier = _signature(domain, op_type, schema.since_version - 1)
    former = {*earlier.attribute_types, *earlier.former_attributes} if earlier else set()
    return _Signature(
        inputs,
        _operands("output", schema.outputs, schema.min_output, schema.max_output),
        types,
        frozenset(name for name, attribute in schema.attributes.items() if attribute.required),
        frozenset(former - types.keys() - {"consumed_inputs"}),  # That was only ever a hint.
    )


def _schema(domain: str, op_type: str, version: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except onnx.defs.SchemaError:
        return None


def _operands(
    kind: str, parameters: Sequence[OpSchema.FormalParameter], least: int, most: int
) -> _Operands:
    required = {at: p.name for at, p in enumerate(parameters) if p.option == _Option.Single}
    # A node may drop any of its variadic outputs.
    is_variadic = kind == "input" and parameters and parameters[-1].option == _Option.Variadic
    variadic = len(parameters) - 1 if is_variadic else None
    return _Operands(kind, least, most, required, variadic)


def _fault(node: onnx.NodeProto, signature: _Signature) -> str | None:
    return (
        signature.inputs.fault(node.input[:])
        or signature.outputs.fault(node.output[:])
        or _attribute_fault(node, signature)
        or (None if node.domain else _operator_fault(node))
    )


def _attribute_fault(node: onnx.NodeProto, signature: _Signature) -> str | None:
    names = set()
    for attribute in node.attribute:
        names.add(name := attribute.name)
        if name in signature.former_attributes:
            return f"has the attribute {name!r}, which belongs to an earlier opset"
        if (wanted := signature.attribute_types.get(name, attribute.type)) != attribute.type:
            found, needed = map(onnx.AttributeProto.AttributeType.Name, (attribute.type, wanted))
            return f"has the attribute {name!r} as {found}, and needs it as {needed}"
    missing = signature.required_attributes - names
    return f"lacks the attribute {min(missing)!r}" if missing else None


def _operator_fault(node: onnx.NodeProto) -> str | None:
    """What the schema's text demands, and its signature does not."""
    if node.op_type == "Constant":
        values = [a for a in node.attribute if a.name.startswith(("value", "sparse_value"))]
        if len(values) != 1 and not any(value.ref_attr_name for value in values):
            return f"has {_count(len(values), 'value')}, and needs 1"
    elif node.op_type == "Upsample":
        if len(node.input) == 1 and all(a.name != "scales" for a in node.attribute):
            return "has no scales"
    elif node.op_type == "If":
        return _body_fault(node, 0, len(node.output))
    elif node.op_type == "Loop":
        if len(node.output) < len(node.input) - 2:
            return "has fewer outputs than it carries values"
        return _body_fault(node, len(node.input), 1 + len(node.output))
    return None


def _body_fault(node: onnx.NodeProto, inputs: int, outputs: int) -> str | None:
    for attribute in node.attribute:
        if attribute.type != onnx.AttributeProto.GRAPH or attribute.ref_attr_name:
            continue
        body = attribute.g
        constants = {tensor.name for tensor in body.initializer}
        fed = sum(value.name not in constants for value in body.input)
        if not fed <= inputs <= len(body.input):
            return f"gives {_count(inputs, 'input')} to its {attribute.name}, which takes {fed}"
        if len(body.output) != outputs:
            found = len(body.output)
            return f"takes {_count(outputs, 'output')} from its {attribute.name}, which has {found}"
    return None


def _call_fault(node: onnx.NodeProto, callee: onnx.FunctionProto) -> str | None:
    for kind, given, declared in (
        ("input", node.input, callee.input),
        ("output", node.output, callee.output),
    ):
        if len(given) > len(declared):
            return f"has {_count(len(given), kind)}, and the function has {len(declared)}"
    return None


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
