"""Checks the dims that a model declares against those of a run."""

from __future__ import annotations

import functools
from pathlib import Path

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dim_text import parse_dim
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.ledger import Ledger
from onnx_mend.verification.results import Feeds, Sizes
from onnx_mend.verification.runner import Outputs, RunError, Runner
from onnx_mend.verification.subject import Subject

_PREFIX = "onnx_mend.shape_of."
# The types that Shape takes in every opset.
PLAIN_TYPES = {None, *(dtype for dtype in ir.DataType if 1 <= dtype <= 13)}


class ProbedSubject(Subject):
    """A model whose unoptimised runs also tell the shape of every annotated value."""

    def __init__(self, model: ir.Model, runner: Runner, analysis: ShapeAnalysis) -> None:
        super().__init__(model, runner, analysis)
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

    @functools.cached_property
    def _probe(self) -> Path:
        names = {f"{_PREFIX}{value.name}": value.name or "" for value in self._probed}
        nodes = (onnx.helper.make_node("Shape", [of], [name], name) for name, of in names.items())
        return self.extended(names, nodes) if names else self.path

    def run(self, feeds: Feeds, optimise: bool = False) -> Outputs:
        if optimise:
            return super().run(feeds, optimise)
        try:
            self._last = self.runner.run(self._probe, feeds)
        except RunError as error:
            if not error.loading or error.kind != "error" or not self._probed:
                raise
            self._probed, self._probe = [], self.path  # the model itself is what must load
            return self.run(feeds)
        return {name: value for name, value in self._last.items() if not name.startswith(_PREFIX)}

    def check_claims(self, feeds: Feeds, sizes: Sizes, ledger: Ledger) -> None:
        """Enters whether the last unoptimised run, on these feeds, bears the annotations out."""
        graph = self.model.graph
        seen = {v: feeds[v.name].shape for v in graph.inputs if v.name in feeds}
        seen |= {v: tuple(self._last[f"{_PREFIX}{v.name}"].tolist()) for v in self._probed}
        seen |= {v: self._last[v.name or ""].shape for v in graph.outputs if _is_annotated(v)}
        self.checked = len(seen)
        named: dict[str, int] = {}
        for value, shape in seen.items():
            if value.shape is None or _agrees(value.shape, shape, named):
                continue
            if self._follows_fed_numbers(value, feeds):
                ledger.caveat = f"not {value.name}, whose rank depends on the numbers that are fed"
            else:
                declared = ", ".join(str(dim) for dim in value.shape)
                detail = f"{value.name} is declared [{declared}], and a run gives {list(shape)}"
                producer = value.producer()
                return ledger.fail(detail, sizes, producer.name if producer else None)
        ledger.supported_at.append(sizes)

    def _follows_fed_numbers(self, value: ir.Value, feeds: Feeds) -> bool:
        """Whether axes that come as an input decide a rank, as made-up ones may do wrongly."""
        node = value.producer()
        fed = (feeds.get(it.name or "") for it in (node.inputs[1:] if node else ()) if it)
        has_axes = any(array is not None and array.dtype.kind == "i" for array in fed)
        return has_axes and self.analysis.fact(value).shape is None


def _is_annotated(value: ir.Value) -> bool:
    return bool(value.name) and value.shape is not None and isinstance(value.type, ir.TensorType)


def _agrees(declared: ir.Shape, shape: tuple[int, ...], named: dict[str, int]) -> bool:
    return len(declared) == len(shape) and all(
        size == (dim if isinstance(dim, int) else _size_of(dim.value, size, named))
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
