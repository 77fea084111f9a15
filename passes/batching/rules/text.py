"""Operators on strings."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.graph.nodes import attribute, is_standard
from onnx_mend.passes.batching.call import Call, rule
from onnx_mend.passes.batching.keys import MS
from onnx_mend.passes.batching.moves import to_layout
from onnx_mend.passes.batching.operand import FIRST_AXIS, NoBatchedForm, Operand

_VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_MARKS = ("\x02", "\x03")


@rule("StringNormalizer")
def _normalise(call: Call) -> Sequence[Operand]:
    if call.attribute("stopwords"):
        raise NoBatchedForm("it drops stop words, which would shift the rows")
    x = to_layout(call.emit, call[0], FIRST_AXIS.at(call[0].rank - 1))
    return call.run(x.layout, {0: x.value})


@rule(MS + "Tokenizer", "StringSplit")
def _tokenise(call: Call) -> Sequence[Operand]:
    """Each text is padded to the longest of the batch, which no count of other tokens sees."""
    padding = {call.attribute("pad_value", ""), *(_MARKS if call.attribute("mark") else ())}
    if call[0].shape not in ((1,), (1, 1)) or not _is_only_counted(call, padding):
        raise NoBatchedForm("a row's data decides a size")
    x = to_layout(call.emit, call[0], FIRST_AXIS)
    return call.run(FIRST_AXIS, {0: x.value})


def _is_only_counted(call: Call, padding: Collection[str]) -> bool:
    pending, length = [call.node.outputs[0]], call.shape[-1]
    while pending:
        value = pending.pop()
        shape = call.scope.fact(value).shape
        if value.is_graph_output() or not shape or dims.product(shape[:-1]) != 1:
            return False
        for reader in value.consumers():
            if is_standard(reader, *_VIEWS) and shape[-1] == length:
                pending.append(reader.outputs[0])
            elif not _ignores(reader, padding):
                return False
    return True


def _ignores(node: ir.Node, tokens: Collection[str]) -> bool:
    is_counter = is_standard(node, "TfIdfVectorizer")
    return is_counter and not any(it in tokens for it in attribute(node, "pool_strings", ()))
