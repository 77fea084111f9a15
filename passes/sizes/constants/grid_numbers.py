"""A GridSample's x is normalised by the width of what it samples, and its y by the height."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.nodes import is_standard
from onnx_mend.passes.sizes.constants.lanes import LaneTracer
from onnx_mend.passes.sizes.constants.number_signs import Numbers, Readings, plainest
from onnx_mend.passes.sizes.engine.walk import Walk
from onnx_mend.passes.sizes.generators.numbers import is_everyday
from onnx_mend.passes.sizes.generators.terms import Array
from onnx_mend.passes.sizes.thresholds import SMALLEST_TELLING_SIZE


def in_grids(
    walk: Walk, nodes: Sequence[ir.Node], uses: Sequence[Numbers]
) -> dict[Numbers, Readings]:
    """The readings of the numbers on the way to any grid."""
    by_place = {(numbers.node, numbers.index): numbers for numbers in uses}
    found: dict[Numbers, Readings] = defaultdict(lambda: defaultdict(list))
    for sampler in (node for node in nodes if node.op_type == "GridSample"):
        image, grid = (walk.fact(value).shape or () for value in sampler.inputs[:2])
        lanes = list(zip(image[:1:-1], grid[-2:0:-1]))
        for place, bits in LaneTracer(walk).trace(sampler).items() if lanes else ():
            if place in by_place:
                _add_readings(walk, by_place[place], bits, lanes, found[by_place[place]])
    return {numbers: _telling(numbers.array, readings) for numbers, readings in found.items()}


def _add_readings(
    walk: Walk, numbers: Numbers, bits: Array, lanes: Sequence[Sequence[Dim]], readings: Readings
) -> None:
    """A lane has the side of the image that is sampled, and then that of the grid."""
    if is_standard(numbers.node, "MatMul", "Gemm") and bits.ndim > 1:
        # A product mixes the coordinates. In a transform, x has the first row and column.
        bits = np.broadcast_to(1 << np.minimum(*np.indices(bits.shape[-2:])), bits.shape)
    for entry, own in enumerate(bits.flat):
        moved = [lane for place, lane in enumerate(lanes) if own >> place & 1]
        for sides in zip(*moved):
            found = numbers.explain(walk, entry, sides)
            # A factor for all coordinates alike, such as 0.1, is often 1/size or 2/size by chance.
            if len(moved) > 1:
                found = [
                    (form, dim)
                    for form, dim in found
                    if form.less and walk.sample.at(dim) > SMALLEST_TELLING_SIZE
                ]
            if found:
                readings[entry] += found
                break


def _telling(array: Array, readings: Readings) -> Readings:
    """A 1 or a 2 is a size only in a list of sizes, and one match in a list is chance."""
    rare = [entry for entry, number in enumerate(array.flat) if not is_everyday(float(number))]
    if not rare or not all(entry in readings for entry in rare):
        return {}
    entries = readings if len(readings) == array.size else rare
    return {entry: plainest(readings[entry]) for entry in entries}
