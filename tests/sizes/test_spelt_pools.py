"""Adaptive pools whose cells do not divide the map, as dynamo spells them out."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, refusal, repaired
from tests.sizes.test_coincidences import exported
from tests.support import noise

SIDES = {"x": [1, 2, "h", "w"]}
LAYER = "['Head', 'torch.nn.modules.pooling.AdaptiveAvgPool2d', 'aten.div.Tensor']"


def spans(size, count):
    return [slice(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


def pooled(x, rows, columns):
    cells = [
        [x[..., row, column].mean((2, 3)) for column in spans(x.shape[3], columns)]
        for row in spans(x.shape[2], rows)
    ]
    return np.transpose(cells, (2, 3, 0, 1))


def taps(size, count):
    """Each cell's steps, padded to one width, and which of them are padding."""
    starts, stops = np.array([(it.start, it.stop) for it in spans(size, count)]).T
    steps = starts[:, None] + np.arange((stops - starts).max())
    return steps.clip(max=size - 1), steps >= stops[:, None]


def spelt_out(sides, cells, is_layer=False, after="y = Identity(pool)", scale=1):
    (rows, idle_rows), (columns, idle_columns) = map(taps, sides, cells)
    constants = {"cells": np.stack(np.broadcast_arrays(rows[..., None, None], columns), -1)}
    body = """front = Transpose <perm = [2, 3, 0, 1]> (x)  taken = GatherND(front, cells)
              windows = Transpose <perm = [4, 5, 0, 1, 2, 3]> (taken)"""
    if idle_rows.any() or idle_columns.any():
        pairs = list(np.ndindex(rows.shape[1], columns.shape[1]))
        body += "\nmasked = Where(idle, zero, windows)"
        for at, (row, column) in enumerate(pairs):
            body += f"""
                row{at} = Gather <axis = 3> (masked, at{row})
                {"tap" if at else "sum"}{at} = Gather <axis = 4> (row{at}, at{column})"""
            body += f"  sum{at} = Add(sum{at - 1}, tap{at})" * (at > 0)
        body += f"\npool = Div(sum{len(pairs) - 1}, counts)"
        counts = np.outer((~idle_rows).sum(1), (~idle_columns).sum(1))
        constants |= {f"at{it}": it for it in range(max(pairs[-1]) + 1)}
        constants |= {"idle": idle_rows[..., None, None] | idle_columns, "zero": np.float32(0)}
        constants["counts"] = np.float32(counts * scale)
    else:
        body += "\npool = ReduceMean <keepdims = 0> (windows, tap_axes)"
        constants["tap_axes"] = [3, 5]
    model = exported(f"1,2,{sides[0]},{sides[1]}", f"{body}\n{after}", 4, **constants)
    for node in model.graph if is_layer else ():
        node.metadata_props["pkg.torch.onnx.class_hierarchy"] = LAYER
    return model


@pytest.mark.parametrize(("side", "count"), [(10, 3), (16, 6), (11, 4), (4, 7)])
def test_a_layer_gives_its_cells_at_every_size(side, count):
    result = repaired(spelt_out((side, side), (count, count), is_layer=True), SIDES)
    assert_computes(result, lambda x: pooled(x, count, count), (1, 2, 23, 12), (1, 2, 2, 9))


def test_as_many_cells_on_unlike_sides_were_typed():
    result = repaired(spelt_out((10, 23), (3, 3)), SIDES)
    assert_computes(result, lambda x: pooled(x, 3, 3), (1, 2, 23, 12))


@pytest.mark.parametrize(
    ("sides", "cells"), [((14, 14), (3, 3)), ((14, 21), (7, 10)), ((20, 33), (10, 10))]
)
def test_other_cells_of_a_function_may_be_a_share(sides, cells):
    assert "(fraction)" in refusal(spelt_out(sides, cells), SIDES).message


def test_an_example_tells_the_share():
    def halved(x):
        return pooled(x, x.shape[2] // 2, x.shape[3] // 2)

    examples = [({"x": (x := noise(1, 2, 37, 91))}, {"y": halved(x)})]
    result = repaired(spelt_out((14, 21), (7, 10)), SIDES, examples=examples)
    assert_computes(result, halved, (1, 2, 16, 8), (1, 2, 9, 13))


def test_the_cells_follow_a_map_that_they_are_added_to():
    after = "small = MaxPool <kernel_shape = [1, 1], strides = [2, 2]> (x)  y = Add(pool, small)"
    result = repaired(spelt_out((13, 21), (7, 11), after=after), SIDES)
    assert_computes(result, lambda x: pooled(x, 5, 8) + x[..., ::2, ::2], (1, 2, 10, 15))


def test_nodes_that_compute_something_else_are_no_pool():
    error = refusal(spelt_out((16, 16), (6, 6), is_layer=True, scale=2), SIDES)
    assert error.code == "content-lost"
