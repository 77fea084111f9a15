"""What the compilers share: how a case fails, and the key under which its run is kept."""

import hashlib

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import subgraphs


class Miss(Exception):
    """The compiler failed at a stage: import, compile, run or values."""

    def __init__(self, stage, detail):
        super().__init__(stage, " ".join(str(detail).split())[:200])


def key_of(proto):
    """Names do not reach the compiler, so they do not count."""
    model = ir.from_proto(proto)
    numbers = {}

    def describe(value):
        if value is None or value in numbers:
            return numbers.get(value)
        numbers[value] = len(numbers)
        content = value.const_value.tobytes() if value.is_initializer() else None
        return str(value.type), str(value.shape), content

    parts = [sorted(model.opset_imports.items()), *map(describe, model.graph.inputs)]
    for node in ir.traversal.RecursiveGraphIterator(model.graph):
        plain = [it for it in node.attributes.values() if it.type is not ir.AttributeType.GRAPH]
        parts += [node.op_identifier(), *map(describe, (*node.inputs, *node.outputs))]
        parts += [ir.serde.serialize_attribute(it).SerializeToString() for it in plain]
        parts += [describe(it) for body in subgraphs(node) for it in (*body.inputs, *body.outputs)]
    parts += map(describe, model.graph.outputs)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
