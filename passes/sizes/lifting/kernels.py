"""The `kernel_shape` of a cross-correlation, whose template is an input or is computed from one."""

from __future__ import annotations

from onnx_mend.ir_utils.graph.nodes import attribute, optional_input, standard_nodes
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE


def free_kernels(edit: Rewriter) -> None:
    """The weight tells the kernel. A pad or a stride may have come from it, and keeps it fixed."""
    for node in standard_nodes(edit.graph, ("Conv",)):
        sides = (edit.fact(optional_input(node, 1)).shape or ())[2:]
        is_plain = (
            not any(attribute(node, "pads", ())) and max(attribute(node, "strides", [1])) == 1
        )
        # A short template shows nothing: its pad `(k - 1)//2` may be 0, and its stride `k//2` 1.
        written = zip(attribute(node, "kernel_shape", ()), sides)
        dynamic = [size for size, side in written if not isinstance(side, int)]
        if is_plain and min(dynamic, default=0) >= SMALLEST_TELLING_SIZE:
            settings = {name: it for name, it in node.attributes.items() if name != "kernel_shape"}
            again = edit.before(node).add("Conv", *node.inputs, **settings)
            edit.replace_node(node, again)
