"""Slips in a proto that have one remedy: a part that is there twice, or a type left unset."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, MutableSequence
from typing import TypeVar

import onnx

from onnx_mend.ir_utils.files.normalise.attributes import VALUE_FIELDS
from onnx_mend.ir_utils.files.normalise.faults import Mended

_Part = TypeVar("_Part")
_TYPES_OF_FIELDS = {field: kind for kind, field in VALUE_FIELDS.items()}


def drop_repeats(parts: MutableSequence[_Part], key: Callable[[_Part], Hashable]) -> list[_Part]:
    """Removes each part that equals the first one with its key, and returns those first ones."""
    first: dict[Hashable, _Part] = {}
    repeats = {
        index: original
        for index, part in enumerate(parts)
        if (original := first.setdefault(key(part), part)) is not part and original == part
    }
    for index in reversed(repeats):
        del parts[index]
    return list(repeats.values())


def drop_repeated_functions(model: onnx.ModelProto) -> Iterator[Mended]:
    """Merging two exports of one module leaves these."""
    for function in drop_repeats(model.functions, lambda it: (it.domain, it.name, it.overload)):
        message = f"function {function.name!r} is defined twice, alike -> once"
        yield Mended("value-redefined", None, message)


def mend_attributes(node: onnx.NodeProto) -> Iterator[Mended]:
    for held in drop_repeats(node.attribute, lambda it: it.name):
        message = f"{held.name}: given twice, alike -> once"
        yield Mended("value-redefined", node.name or None, message)
    for held in node.attribute:
        if (node.op_type, held.name, held.type) == ("Constant", "value", held.STRING) and held.s:
            # PyTorch writes the text arguments of ATen nodes so.
            text = onnx.helper.make_tensor("", onnx.TensorProto.STRING, [], [held.s])
            held.CopyFrom(onnx.helper.make_attribute("value", text))
            yield Mended("attribute-type", node.name or None, "value: STRING -> TENSOR")
        elif not held.type:
            kinds = [_TYPES_OF_FIELDS.get(field.name) for field, _ in held.ListFields()]
            if len(found := list(filter(None, kinds))) == 1:
                (held.type,) = found
                kind = onnx.AttributeProto.AttributeType.Name(held.type)
                yield Mended("attribute-type", node.name or None, f"{held.name}: no type -> {kind}")


def mend_declarations(graph: onnx.GraphProto, is_main: bool) -> Iterator[Mended]:
    """Those that the passes cannot see: onnx-ir holds one declaration for each value."""
    untyped = [it for it in graph.value_info if _lacks_elements(it.type)]
    for value in untyped:
        value.ClearField("type")
    if untyped:
        message = f"the annotation of {untyped[0].name!r} has no element type -> removed"
        yield Mended("incomplete-declaration", None, message)
    given = {value.name: value for value in graph.input} if is_main else {}
    for value in graph.output:
        if value.name in given and (not value.HasField("type") or _lacks_elements(value.type)):
            value.type.CopyFrom(given[value.name].type)
            message = f"output {value.name!r} declares no type -> that of the input"
            yield Mended("incomplete-declaration", None, message)


def _lacks_elements(declared: onnx.TypeProto) -> bool:
    return declared.HasField("tensor_type") and not declared.tensor_type.elem_type
