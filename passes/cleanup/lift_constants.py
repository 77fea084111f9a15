"""The pass `lift-constants`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_used, standard_nodes
from onnx_mend.passes.cleanup.base import CleanupPass, CleanupRewriter
from onnx_mend.passes.cleanup.tensors import content_key, is_small, new_initializer


class LiftConstants(CleanupPass):
    """Turns Constant nodes into initializers."""

    name = "lift-constants"

    def clean(self, rewriter: CleanupRewriter) -> None:
        lifted: dict[Hashable, ir.Value] = {}
        unused: dict[ir.Graph, list[ir.Node]] = defaultdict(list)
        for node in standard_nodes(rewriter.graph, {"Constant"}):
            graph, old = node.graph, node.outputs[0] if len(node.outputs) == 1 else None
            if graph is None or old is None or old.is_graph_output() or not is_used(old):
                continue
            tensor = constant_tensor(old)
            if tensor is None:
                continue
            # Exporters repeat the same few small constants thousands of times.
            key = (graph, content_key(tensor)) if is_small(tensor) else old
            if key not in lifted:
                new = lifted[key] = new_initializer(graph, old.name, tensor)
                new.doc_string = old.doc_string
                new.metadata_props.update(old.metadata_props)
            rewriter.replace(old, lifted[key])
            unused[graph].append(node)
        for graph, nodes in unused.items():
            graph.remove(nodes)
            rewriter.changes += len(nodes)
