"""Finds the shape arithmetic that alone keeps a run-time size check alive.

Facts hold only in runs that succeed. If `Shape(Add(a, b))` is the Add's one use, taking the dims
from elsewhere deletes the Add, and sizes that it rejected would then give a result.
"""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import CONTROL_FLOW, standard_graphs
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.rechecking import infer_again


def values_carrying_checks(analysis: ShapeAnalysis) -> set[ir.Value]:
    """The values through which a size check, made nowhere else, reaches the outputs."""
    verdicts: dict[ir.Node, bool] = {}
    live = [found for found in analysis.constraints if found.node.graph is not None]
    made = set()
    for found in live:
        check = (found.kind, found.left, found.right)
        if check not in made and _feeds_data(found.node, analysis, verdicts):
            made.add(check)
    pending = [found.node for found in live if (found.kind, found.left, found.right) not in made]
    pending += _checks_in_bodies(analysis, verdicts)
    carrying: set[ir.Value] = set()
    while pending:
        for value in pending.pop().outputs:
            if value not in carrying:
                carrying.add(value)
                pending += [u for u in value.consumers() if not _feeds_data(u, analysis, verdicts)]
    return carrying


def _checks_in_bodies(analysis: ShapeAnalysis, verdicts: dict[ir.Node, bool]) -> list[ir.Node]:
    """The analysis lists no constraints of code that may not run, so ask the nodes in question."""
    bodies = standard_graphs(analysis.model.graph)[1:]
    pending = [node for body in bodies for node in body if node.op_type in ("Shape", "Size")]
    seen, checks = set(), []
    while pending:
        reader = pending.pop()
        for node in reader.predecessors():
            if node in seen or node.graph is analysis.model.graph:
                continue
            seen.add(node)
            if not _feeds_data(node, analysis, verdicts):
                pending.append(node)
                if node.op_type not in CONTROL_FLOW and infer_again(node, analysis)[1]:
                    checks.append(node)
    return checks


def _feeds_data(start: ir.Node, analysis: ShapeAnalysis, verdicts: dict[ir.Node, bool]) -> bool:
    """Whether some path to an output passes no value that its fact could stand in for."""
    if start in verdicts:
        return verdicts[start]
    path = [(start, _data_readers(start, analysis))]
    while path and (readers := path[-1][1]) is not None:
        if not readers:
            verdicts[path.pop()[0]] = False
        elif (following := readers.pop()) not in verdicts:
            path.append((following, _data_readers(following, analysis)))
        elif verdicts[following]:
            break
    verdicts.update((node, True) for node, _ in path)
    return verdicts[start]


def _data_readers(node: ir.Node, analysis: ShapeAnalysis) -> list[ir.Node] | None:
    """The nodes to which it passes what no fact tells. None if it passes that to an output."""
    readers, is_output = [], False
    for value in node.outputs:
        elements = analysis.fact(value).elements
        if elements is not None and None not in elements:
            return []
        readers += [use.node for use in value.uses()]
        is_output = is_output or value.is_graph_output()
    return None if is_output else readers
