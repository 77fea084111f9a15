"""Workarounds for IREE."""

from onnx_mend.passes.base import Pass

PASSES: tuple[type[Pass], ...] = ()
PIPELINE = ""
