"""Everything that we use of onnx-ir beyond its public interface. Look here when it is upgraded."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line reads this module before it imports onnx-ir
    import onnx_ir as ir

SYMPY_IMPORTER = "onnx_ir._symbolic_shapes"
"""The module through which importing onnx-ir imports sympy."""


def use_count(value: ir.Value) -> int:
    """How many node inputs read the value."""
    # Value.uses() copies the list, which is quadratic for a constant that many nodes share.
    return len(value._uses)
