"""Checks the dims that a model declares against those of a run."""

from __future__ import annotations

import functools
from concurrent.futures import Future

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.dims.text import parse_dim
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification import taint
from onnx_mend.verification.models import PLAIN_TYPES, ModelUnderTest
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import Feeds, Sizes

NAME = "declared-dims"

_SHAPES = "onnx_mend.shapes"
_END = -1  # follows each shape in the one output that holds them all

_Declared = tuple[int | str | None, ...]


class ProbedModel(ModelUnderTest):
    """A model whose unoptimised runs also tell the shape of every annotated value.

    Its optimised runs are of the model as it will be written, noise included.
    """

    def __init__(
        self, model: ir.Model, runner: Runner, analysis: ShapeAnalysis, quiet: bool = False
    ) -> None:
        super().__init__(model, runner, analysis, quiet=quiet)
        self.checked = 0
        """How many values the last comparison covered."""
        self._last: Outputs = {}
        self._probed = [
            value
            for node in model.graph
            if node.op_type != "Constant" and "" in model.opset_imports
            for value in node.outputs
            if _is_annotated(value) and value.dtype in PLAIN_TYPES and not value.is_graph_output()
        ]
        self._plain = self.image
        if self._probed:
            self.image = self.image.extended(_shape_probe(self._probed))
        self._loading: Future[Outputs] | None = super().start(None)

    def start(self, feeds: Feeds | None, optimise: bool = False) -> Future[Outputs]:
        if optimise:
            return self.as_written.start(feeds, optimise)
        loading, self._loading = self._loading, None
        error = self.finish(loading) if loading and self._probed else None
        if isinstance(error, RunError) and error.kind == "error":
            self._probed, self.image = [], self._plain  # the model itself is what must load
        return super().start(feeds)

    def finish(self, started: Future[Outputs]) -> Outputs | RunError:
        if isinstance(outputs := super().finish(started), RunError):
            return outputs
        self._last = outputs
        return {name: value for name, value in outputs.items() if name != _SHAPES}

    def last_shapes(self, feeds: Feeds) -> dict[ir.Value, tuple[int, ...]]:
        """The shapes in the last run, which was unoptimised and on these feeds."""
        graph = self.model.graph
        seen = {
            it: feeds[it.name].shape
            for it in graph.inputs
            if it.name in feeds and _is_annotated(it)
        }
        listed = self._last[_SHAPES].tolist() if self._probed else []
        start = 0
        for value in self._probed:
            end = listed.index(_END, start)
            seen[value], start = tuple(listed[start:end]), end + 1
        outputs = filter(_is_annotated, graph.outputs)
        return seen | {it: np.shape(self._last[it.name or ""]) for it in outputs}

    def check_claims(self, feeds: Feeds, sizes: Sizes, record: CheckRecord) -> None:
        """Enters whether the last run bears the annotations out."""
        seen = self.last_shapes(feeds)
        self.checked = len(seen)
        named: dict[str, int] = {}
        agreed: set[tuple[_Declared, tuple[int, ...]]] = set()
        for value, shape in seen.items():
            if (declared := self._declared.get(value)) is None or (declared, shape) in agreed:
                continue
            if _agrees(declared, shape, named):
                agreed.add((declared, shape))
            elif self._follows_fed_numbers(value, feeds):
                record.caveat = f"not {value.name}, whose rank depends on the numbers that are fed"
            elif self._has_varying_rank(value):
                record.caveat = f"not {value.name}, whose rank changes with the sizes"
            else:
                text = ", ".join("?" if dim is None else str(dim) for dim in declared)
                detail = f"{value.name} is declared [{text}], and a run gives {list(shape)}"
                producer = value.producer()
                return record.fail(detail, sizes, producer.name if producer else None)
        record.supported_at.append(sizes)

    @functools.cached_property
    def _declared(self) -> dict[ir.Value, _Declared]:
        graph = self.model.graph
        return {
            value: tuple(dim if isinstance(dim, int) else dim.value for dim in value.shape)
            for value in (*graph.inputs, *self._probed, *graph.outputs)
            if value.shape is not None
        }

    def _has_varying_rank(self, value: ir.Value) -> bool:
        """An output must declare a rank, and after a Squeeze without axes none is always true."""
        if not value.is_graph_output() or self.analysis.fact(value).shape is not None:
            return False
        return value.name in taint.downstream(self.model, taint.squeezes_freely)

    def _follows_fed_numbers(self, value: ir.Value, feeds: Feeds) -> bool:
        """Whether axes that come as an input decide a rank, as made-up ones may do wrongly."""
        node = value.producer()
        fed = (feeds.get(it.name or "") for it in (node.inputs[1:] if node else ()) if it)
        has_axes = any(array is not None and array.dtype.kind == "i" for array in fed)
        return has_axes and self.analysis.fact(value).shape is None


def _shape_probe(values: list[ir.Value]) -> onnx.GraphProto:
    """Nodes that gather the values' shapes in one output: thousands of outputs would be slow."""
    end = onnx.helper.make_tensor(f"{_SHAPES}.end", onnx.TensorProto.INT64, [1], [_END])
    graph = onnx.GraphProto(initializer=[end], output=[onnx.ValueInfoProto(name=_SHAPES)])
    parts = []
    for index, value in enumerate(values):
        name = f"{_SHAPES}.{index}"
        graph.node.add(op_type="Shape", name=name, input=[value.name or ""], output=[name])
        parts += [name, end.name]
    graph.node.append(onnx.helper.make_node("Concat", parts, [_SHAPES], _SHAPES, axis=0))
    return graph


def _is_annotated(value: ir.Value) -> bool:
    return bool(value.name) and value.shape is not None and isinstance(value.type, ir.TensorType)


def _agrees(declared: _Declared, shape: tuple[int, ...], named: dict[str, int]) -> bool:
    return len(declared) == len(shape) and all(
        size == (dim if isinstance(dim, int) else _size_of(dim, size, named))
        for dim, size in zip(declared, shape)
    )


def _size_of(text: str | None, seen: int, named: dict[str, int]) -> int:
    """An expression's value. A new name takes the size that is first seen for it."""
    if not text or text == "?":
        return seen
    if text not in named:
        dim = _parse(text)
        try:
            named[text] = seen if dim is None else dims.evaluate(dim, named)
        except (KeyError, ZeroDivisionError):
            named[text] = seen
    return named[text]


@functools.lru_cache(4096)
def _parse(text: str) -> Dim | None:
    try:
        return parse_dim(text)
    except UsageError:
        return None
