"""Why a model did not run."""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

FailureKind: TypeAlias = Literal["error", "unsupported", "memory", "time", "cost"]
"""`unsupported` is what onnxruntime lacks. The last three are limits, and no fault of a model."""

_UNSUPPORTED = re.compile(
    r"NOT_IMPLEMENTED|is not a registered function/op|No Op registered|Unsupported model IR version"
    r"|official released onnx opset|official support for domain|No corresponding Numpy type"
    r"|Numpy_type \d+ can't be converted|is not currently registered or supported"
)
_OUT_OF_MEMORY = re.compile(
    r"bad_alloc|bad allocation|MemoryError|Failed to allocate memory"
    r"|Cannot allocate memory|mmap.* failed|pthread_create failed"
)
_NODE = re.compile(r"Name:'(.*?)' Status Message|Node \((.*?)\) Op \(|node with name '(.*?)'")
_OPERATOR = re.compile(r"while running (\w+) node")
_UNKNOWN = re.compile(r"(\w+)\(-?\d+\) is not a registered|No Op registered for (\w+)")
_NOISE = re.compile(
    r"^\w+: \[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:"
    r"|Non-zero status code returned while running | Status Message"
    r"|\S+\.(?:cc|h|cpp):\d+ (?:[^()]*\(.*?\)(?: const)?(?: \[with .*?\])? |\w+ )?"
)


class RunError(Exception):
    """A model did not load or run. The message is onnxruntime's, on one line."""

    def __init__(self, text: str, kind: FailureKind | None = None, loading: bool = False) -> None:
        text = " ".join(text.split())
        super().__init__(_NOISE.sub("", text).replace(" node. Name:", " ")[:400])
        node, operator = _NODE.search(text), _OPERATOR.search(text)
        self.node = next(filter(None, node.groups()), None) if node else None
        self.op_type = operator[1] if operator else None
        unknown = _UNKNOWN.search(text)
        self.unknown_operator = (unknown[1] or unknown[2]) if unknown else None
        """An operator that onnxruntime does not know. It names no node then."""
        self.loading = loading
        self.kind: FailureKind = kind or "error"
        if kind is None and _OUT_OF_MEMORY.search(text):
            self.kind = "memory"
        elif kind is None and _UNSUPPORTED.search(text):
            self.kind = "unsupported"
