"""Which constants were learned. Their entries have any digits, and follow no size."""

from __future__ import annotations

import re

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import upstream_values
from onnx_mend.passes.sizes.analyses.precision import quantises

_PARAMETER = re.compile(r"[A-Za-z_]\w*(\.\w+)+|.*(scale|weight|bias|alpha|beta|gamma)")
_KIND_IN_DYNAMO = "pkg.torch.export.graph_signature.InputSpec.kind"


def is_learned(value: ir.Value) -> bool:
    """Whether it is a parameter, or is computed from one."""
    return bool(parameters_behind(value))


def parameters_behind(value: ir.Value) -> list[ir.Value]:
    """The parameters that it is computed from, or itself if it is one."""
    sources = (value, *(upstream_values(node) if (node := value.producer()) else ()))
    # The scale of a quantised number is named like a parameter, and is none.
    scales = {it for v in sources if (n := v.producer()) and quantises(n) for it in n.inputs[1:]}
    return [it for it in sources if it not in scales and is_parameter(it)]


def is_parameter(value: ir.Value) -> bool:
    """Exporters keep a parameter's dotted path as its name, and number what they make up."""
    kind = value.metadata_props.get(_KIND_IN_DYNAMO)
    if not value.is_initializer() or kind == "CONSTANT_TENSOR":  # an attribute, such as a cache
        return False
    return kind == "PARAMETER" or bool(_PARAMETER.fullmatch(value.name or ""))
