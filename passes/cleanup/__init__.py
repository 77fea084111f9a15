"""Passes that make a graph smaller."""

from onnx_mend.passes.base import Pass

PASSES: tuple[type[Pass], ...] = ()
PIPELINE = ""
