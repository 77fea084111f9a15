"""The `kernel_shape` of a cross-correlation, whose template is an input or is computed from one."""

from __future__ import annotations

from onnx_mend.ir_utils.graph.nodes import attribute, optional_input, standard_nodes
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter


def free_kernels(edit: Rewriter) -> None:
    """The weight tells the kernel. A pad or a stride may have come from it, and keeps it fixed."""
    for node in standard_nodes(edit.graph, ("Conv",)):
        sides = (edit.fact(optional_input(node, 1)).shape or ())[2:]
        is_dynamic = not all(isinstance(it, int) for it in sides)
        is_plain = (
            not any(attribute(node, "pads", ())) and max(attribute(node, "strides", [1])) == 1
        )
        if is_dynamic and is_plain and "kernel_shape" in node.attributes:
            settings = {name: it for name, it in node.attributes.items() if name != "kernel_shape"}
            again = edit.before(node).add("Conv", *node.inputs, **settings)
            edit.replace_node(node, again)
