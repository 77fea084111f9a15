"""A folded constant keeps the name of the last call that computed it.

onnxsim keeps TorchScript's `/scope/Div_1_output_0`, and dynamo's optimiser keeps `div_1`.
"""

from __future__ import annotations

import re

import onnx_ir as ir

_BY_TORCHSCRIPT = re.compile(r".*/([A-Za-z]+)(?:_\d+)?_output_\d+")
_BY_DYNAMO = re.compile(r"_?([a-z]\w*?)(?:_\d+)?")
_COMPUTING = re.compile(
    r"cat|concat|flip|roll|cumsum|(log_?)?softmax|div|sin|cos|gemm|linear|addmm|b?mm|matmul|einsum"
    r"|conv(\dd|olution|transpose)?|resize|upsample_\w+|\w*pool(\dd)?|grid_?sample\w*"
)
_TRANSPOSING = ("permute", "t", "transpose")
_RANK_WITH_HEADS = 4


def was_computed(table: ir.Value) -> bool:
    """Whether its name shows more than a lookup, a cut, a factor or a change of shape."""
    found = _BY_TORCHSCRIPT.fullmatch(table.name or "") or _BY_DYNAMO.fullmatch(table.name or "")
    call = found[1].lower() if found else ""
    # Resampling and convolutions take the channels first. With heads, it only moves those.
    is_turned_back = call in _TRANSPOSING and len(table.shape or ()) < _RANK_WITH_HEADS
    return is_turned_back or bool(_COMPUTING.fullmatch(call))
