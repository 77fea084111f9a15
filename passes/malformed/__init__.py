"""Passes that mend a file which does not load: its structure, versions, opset and types."""

from onnx_mend.passes.base import Pass
from onnx_mend.passes.malformed.mend_interface import MendInterface
from onnx_mend.passes.malformed.mend_opset import MendOpset
from onnx_mend.passes.malformed.mend_ranks import MendRanks
from onnx_mend.passes.malformed.mend_structure import MendStructure
from onnx_mend.passes.malformed.mend_types import MendTypes
from onnx_mend.passes.malformed.mend_versions import MendVersions

FORMS: tuple[type[Pass], ...] = (MendStructure, MendOpset, MendVersions)
"""A pipeline that starts with these can take what `load_malformed` gives."""
OPERANDS: tuple[type[Pass], ...] = (MendTypes, MendInterface, MendRanks)

UNLOADABLE = frozenset(
    {"opset-form", "opset-too-new", "opset-too-old", "ir-version-too-new"}
    | {"type-mismatch", "type-needs-opset", "false-type"}
)
"""The codes of the faults with which the loaded model may not run."""

PASSES = (*FORMS, *OPERANDS)
PIPELINE = ",".join(kind.name for kind in PASSES)
