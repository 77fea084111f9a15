"""A model's wiring at one moment, kept for the report after the model has moved on."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes, is_standard
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import UNKNOWN, Element, Fact, Ratio
from onnx_mend.ir_utils.shapes.registry import ShapeRules

_MAX_SHOWN_ELEMENTS = 8

Key: TypeAlias = tuple[Literal["node", "input", "constant"], str]


@dataclass(frozen=True)
class Vertex:
    """A node, a graph input or a constant."""

    title: str
    detail: str
    """The shape that it yields, or the content if that is a few known numbers."""
    operands: tuple[Key, ...] = ()


@dataclass(frozen=True)
class Sketch:
    """Every vertex in the order of the graph, and the input that each dim comes from."""

    vertices: Mapping[Key, Vertex]
    origins: Mapping[str, Key]

    @classmethod
    def of(cls, model: ir.Model, rules: ShapeRules | None) -> Sketch:
        """The sketch of a model as it is now."""
        analysis = ShapeAnalysis(model, rules).run()
        vertices: dict[Key, Vertex] = {}

        def add_source(value: ir.Value) -> Key:
            key = _key_of(value)
            if key not in vertices:
                vertices[key] = Vertex(key[0], _detail(analysis.fact(value)))
            return key

        origins = {dim: add_source(value) for dim, (value, _) in analysis.input_symbols.items()}
        for graph in (model.graph, *(function.graph for function in model.functions.values())):
            for node in all_nodes(graph):
                if not is_standard(node, "Constant"):
                    operands = tuple(add_source(v) for v in node.inputs if v is not None)
                    fact = analysis.facts.get(node.outputs[0], UNKNOWN) if node.outputs else UNKNOWN
                    vertices["node", node.name or ""] = Vertex(
                        node.op_type, _detail(fact), operands
                    )
        return cls(vertices, origins)

    def readers(self, key: Key) -> list[Key]:
        """The nodes that read a vertex."""
        return [reader for reader, vertex in self.vertices.items() if key in vertex.operands]

    def path(self, start: Key, end: Key, avoid: Collection[Key] = ()) -> list[Key]:
        """The shortest way along the data flow, both ends included; empty if there is none."""
        following: dict[Key, Key | None] = {end: None}
        pending = deque([end] if end in self.vertices else [])
        while pending and start not in following:
            key = pending.popleft()
            for operand in self.vertices[key].operands:
                if operand not in following and operand not in avoid:
                    following[operand] = key
                    pending.append(operand)
        steps: list[Key] = [start] if start in following and start in self.vertices else []
        while steps and (after := following[steps[-1]]) is not None:
            steps.append(after)
        return steps


def _key_of(value: ir.Value) -> Key:
    producer = value.producer()
    if producer is not None and not is_standard(producer, "Constant"):
        return "node", producer.name or ""
    return "input" if value.is_graph_input() else "constant", value.name or ""


def _detail(fact: Fact) -> str:
    if fact.shape is None:
        return ""
    if fact.shape == (0,):
        return "= []"
    if fact.elements and len(fact.elements) <= _MAX_SHOWN_ELEMENTS and len(fact.shape) <= 1:
        listed = ", ".join(map(_entry, fact.elements))
        return f"= [{listed}]" if fact.shape else f"= {listed}"
    factors = (f"({text})" if " " in text else text for text in map(_entry, fact.shape))
    return " \N{MULTIPLICATION SIGN} ".join(factors) or "scalar"


def _entry(entry: Element) -> str:
    text = f"{entry:.4g}" if isinstance(entry, float) else str(entry)
    # The symbols that the analysis makes up, such as ?3, mean nothing to a reader.
    return "?" if entry is None or isinstance(entry, Ratio) or "?" in text else text
