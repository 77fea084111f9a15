"""Refuse a node that does not fit its operator's signature, so that no pass has to ask.

Types and values are not judged here, because passes repair some of those. An operator that the
installed onnx does not define is passed through.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import SupportsInt, cast

import numpy as np
import onnx

from onnx_mend.ir_utils.files.limits import malformed
from onnx_mend.ir_utils.files.normalise.attributes import describe
from onnx_mend.ir_utils.files.normalise.faults import LoadFaults, Mended
from onnx_mend.ir_utils.files.normalise.header import OperatorId
from onnx_mend.ir_utils.graph.forms import (
    NodeForm,
    count,
    doubled_attributes,
    known_opsets,
    schema_at,
    signature_fault,
)

_Attribute = onnx.AttributeProto
_NUMBERS: dict[int, tuple[type, bool]] = {
    _Attribute.INT: (int, False),
    _Attribute.INTS: (int, True),
    _Attribute.FLOAT: (float, False),
    _Attribute.FLOATS: (float, True),
}
_WITH_RULES_IN_TEXT = frozenset({"Constant", "Upsample", "If", "Loop"})


def check_signatures(
    nodes: Iterable[tuple[Hashable | None, onnx.NodeProto]],
    versions: Mapping[str, int],
    functions: Mapping[OperatorId, onnx.FunctionProto],
    faults: LoadFaults,
) -> None:
    """Raise ModelError for the first of these nodes that does not fit, at these opsets.

    Nodes with the same key differ in nothing but their names.
    """
    fitting: set[Hashable] = set()
    for key, node in nodes:
        if key in fitting:
            continue
        if functions and (callee := functions.get((node.domain, node.op_type, node.overload))):
            if fault := _call_fault(node, callee):
                raise malformed(f"{describe(node)} (a call of {callee.name!r}) {fault}")
            continue
        form = NodeForm.of_proto(node)
        version = versions[form.domain]
        if not signature_fault(form, version):
            fitting.update([] if key is None else [key])
        elif faults.is_lenient:
            faults.mended += _retype_attributes(node, version)
            form = NodeForm.of_proto(node)
        if fault := signature_fault(form, version):
            if not _fits_another_opset(form.without(doubled_attributes(form))):
                raise malformed(_cause(node, version, fault))
            faults.leave_to_passes(_cause(node, version, fault))
        is_ruled = form.op_type in _WITH_RULES_IN_TEXT and not form.domain
        if is_ruled and (fault := _operator_fault(node)):
            raise malformed(_cause(node, version, fault))


def _cause(node: onnx.NodeProto, version: int, fault: str) -> str:
    return f"{describe(node)} ({node.op_type} at opset {version}) {fault}"


def _retype_attributes(node: onnx.NodeProto, version: int) -> Iterator[Mended]:
    """`make_node(alpha=1)` writes an integer, whatever the operator takes."""
    schema = schema_at(node.op_type, version, node.domain)
    formals = {} if schema is None else schema.attributes
    for held in node.attribute:
        wanted = int(cast(SupportsInt, formals[held.name].type)) if held.name in formals else 0
        if wanted == held.type or not {wanted, held.type} <= _NUMBERS.keys() or held.ref_attr_name:
            continue
        numbers = np.atleast_1d(onnx.helper.get_attribute_value(held)).tolist()
        kind, is_list = _NUMBERS[wanted]
        if (is_list or len(numbers) == 1) and (kind is float or all(map(_is_int64, numbers))):
            old, new = map(_Attribute.AttributeType.Name, (held.type, wanted))
            value = list(map(kind, numbers)) if is_list else kind(numbers[0])
            held.CopyFrom(onnx.helper.make_attribute(held.name, value, attr_type=wanted))
            yield Mended("attribute-type", node.name or None, f"{held.name}: {old} -> {new}")


def _is_int64(number: float) -> bool:
    return number % 1 == 0 and abs(number) < 2**63


def _fits_another_opset(form: NodeForm) -> bool:
    return any(
        schema_at(form.op_type, version, form.domain) and not signature_fault(form, version)
        for version in known_opsets(form.domain)
    )


def _operator_fault(node: onnx.NodeProto) -> str | None:
    """What the schema's text demands, and its signature does not."""
    if node.op_type == "Constant":
        values = [a for a in node.attribute if a.name.startswith(("value", "sparse_value"))]
        if len(values) != 1 and not any(value.ref_attr_name for value in values):
            return f"has {count(len(values), 'value')}, and needs 1"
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
            return f"gives {count(inputs, 'input')} to its {attribute.name}, which takes {fed}"
        if len(body.output) != outputs:
            found = len(body.output)
            return f"takes {count(outputs, 'output')} from its {attribute.name}, which has {found}"
    return None


def _call_fault(node: onnx.NodeProto, callee: onnx.FunctionProto) -> str | None:
    for kind, given, declared in (
        ("input", node.input, callee.input),
        ("output", node.output, callee.output),
    ):
        if len(given) > len(declared):
            return f"has {count(len(given), kind)}, and the function has {len(declared)}"
    return None
