"""A table that follows no formula still serves the lengths up to its own."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.dims import Dim
from onnx_mend.passes.sizes.generators.arrangement import Cut
from onnx_mend.passes.sizes.generators.content import Content
from onnx_mend.passes.sizes.generators.programs import Kind, Program
from onnx_mend.passes.sizes.generators.terms import Constant


def why_not_cut(content: Content) -> str | None:
    """Why the first rows of the table are not the table for a smaller size."""
    lengths, context = content.lengths.values(), content.context
    # Along one side of an image, only rows of features are positions. Single numbers are a profile.
    is_rows = len(lengths) == 1 and sum(size > 1 for size in content.array.shape) == 2
    if not is_rows and any(map(context.is_image, lengths)):
        return "it is a table for one image size"
    if context.cache_lengths:
        return "it is a table for one length of the cache"
    for length in lengths:
        if len(dims.symbols_of(length)) > 1 and _half(content, length) is None:
            kind = "one image size" if context.is_image(length) else f"one size of {length}"
            return f"it is a table for {kind}"
    return None


def cut(content: Content) -> Iterator[Program]:
    """The table's first rows, or its middle ones if it holds relative positions."""
    if why_not_cut(content):
        return
    starts, limits = [], []
    for axis, length in content.lengths.items():
        half = _half(content, length)
        bounded = length if half is None else half
        starts.append((axis, 0 if half is None else content.context.at(half) - half))
        limits.append(Limit(bounded, "<=", content.context.at(bounded)))
    rows = Cut(Constant(content.array), content.shape, tuple(starts))
    yield Program(rows, Kind.TABLE, reach=tuple(limits))


def _half(content: Content, length: Dim) -> Dim | None:
    """The n of a table of relative positions from 1-n to n-1."""
    half = dims.divide_exactly(length + 1, 2)
    if half is None and length in content.context.relative_lengths:
        return dims.divide_exactly(length, 2)
    return half
