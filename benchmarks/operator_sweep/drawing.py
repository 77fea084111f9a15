"""Nodes with random shapes and settings.

ONNX's cases have equal and roomy sizes. Some faults show only where every axis has another size,
or where one shrinks to a single element.
"""

import random
from typing import NamedTuple

import numpy as np
from onnx import helper, numpy_helper

OPSET = 20
_SIZES = (1, 2, 3, 4, 5, 7, 9)
_DRAWERS = {}


class Fixed(NamedTuple):
    """An operand that an export has as an initializer."""

    array: np.ndarray


def ints(*entries):
    return Fixed(np.int64(entries))


class Draw(random.Random):
    """The choices for one node."""

    def shape(self, low=1, high=5):
        return self.sample(_SIZES, self.randint(low, high))

    def some(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def floats(self, *shape):
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape, np.float32)

    def indices(self, length, *shape):
        """From both ends of an axis."""
        return np.random.default_rng(self.getrandbits(32)).integers(-length, length, shape)

    def axis(self, shape):
        return self.randrange(-len(shape), len(shape))

    def axes(self, shape):
        return self.sample(range(len(shape)), self.randint(1, len(shape)))

    def image(self, channels, rank=None):
        sides = self.sample(_SIZES, rank or self.choice([1, 2, 2, 2, 3]))
        return self.floats(self.choice([1, 2, 3]), channels, *sides)

    def broadcasting(self, shape):
        return self.floats(*(self.choice([1, n, n]) for n in shape[self.randrange(len(shape)) :]))

    def window(self, rank, may_dilate=True):
        kernel, mode = self.some(rank, 1, 3), self.choice([None, None, "SAME_UPPER", "VALID"])
        # With a longer stride SAME's pad can be negative, and runtimes read that in different ways.
        strides = [self.randint(1, taps if mode == "SAME_UPPER" else 3) for taps in kernel]
        settings = {"kernel_shape": kernel, "strides": strides}
        if mode:
            return settings | {"auto_pad": mode}
        settings["pads"] = [self.randrange(taps) for taps in kernel * 2]
        return settings | ({"dilations": self.some(rank, 1, 2)} if may_dilate else {})


def drawn_models(count):
    """The name, the model and the feeds of so many draws of each operator. Some are invalid."""
    for operator, drawer in _DRAWERS.items():
        for number in range(count):
            name = f"{operator}_{number}"
            operands, settings = drawer(Draw(name), operator)
            yield name, *_model(operator, operands, settings)


def _model(operator, operands, settings):
    names = ["" if it is None else f"x{at}" for at, it in enumerate(operands)]
    feeds = {name: it for name, it in zip(names, operands) if isinstance(it, np.ndarray)}
    outputs = [f"y{at}" for at in range(settings.pop("outputs", 1))]
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, **settings)],
        "drawn",
        [helper.make_tensor_value_info(name, _type(it), it.shape) for name, it in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            numpy_helper.from_array(np.asarray(it.array), name)
            for name, it in zip(names, operands)
            if isinstance(it, Fixed)
        ],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def _type(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def draws(operators):
    """Registers a function that gives the operands and the attributes of these operators."""

    def register(drawer):
        _DRAWERS.update(dict.fromkeys(operators.split(), drawer))
        return drawer

    return register


@draws("Conv ConvTranspose")
def _convolution(draw, operator):
    group, (inner, outer) = draw.choice([1, 1, 2, 3]), draw.sample([1, 2, 3, 5], 2)
    x = draw.image(group * inner)
    settings = draw.window(x.ndim - 2) | {"group": group}
    channels = (group * outer, inner) if operator == "Conv" else (group * inner, outer)
    weights = draw.floats(*channels, *settings["kernel_shape"]), draw.floats(group * outer)
    return [x, *map(Fixed, weights)], settings


@draws("AveragePool LpPool MaxPool")
def _pool(draw, operator):
    x = draw.image(6)
    settings = draw.window(x.ndim - 2, operator == "MaxPool") | {"ceil_mode": draw.randrange(2)}
    counting = {"count_include_pad": draw.randrange(2)} if operator == "AveragePool" else {}
    return [x], settings | counting


@draws("GlobalAveragePool GlobalMaxPool")
def _global_pool(draw, _):
    return [draw.image(6)], {}


@draws("Resize")
def _resize(draw, _):
    x, mode = draw.image(6), draw.choice(["nearest", "linear", "cubic"])
    corners = draw.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    settings = {"mode": mode, "coordinate_transformation_mode": corners}
    if draw.randrange(2):
        return [x, None, None, ints(*x.shape[:2], *draw.some(x.ndim - 2, 1, 11))], settings
    scales = np.float32([1, 1, *draw.choices([0.5, 1, 1.5, 2, 3], k=x.ndim - 2)])
    return [x, None, Fixed(scales)], settings | {"nearest_mode": "floor"}


@draws("GridSample")
def _grid_sample(draw, _):
    x = draw.image(6, rank=2)
    settings = {
        "mode": draw.choice(["linear", "nearest"]),
        "padding_mode": draw.choice(["zeros", "border", "reflection"]),
        "align_corners": draw.randrange(2),
    }
    return [x, draw.floats(len(x), *draw.shape(2, 2), 2)], settings


@draws("DepthToSpace")
def _depth_to_space(draw, _):
    block, mode = draw.choice([2, 3]), draw.choice(["CRD", "DCR"])
    return [draw.image(block**2 * draw.choice([1, 5]), 2)], {"blocksize": block, "mode": mode}


@draws("SpaceToDepth")
def _space_to_depth(draw, _):
    block, (height, width) = draw.choice([2, 3]), draw.shape(2, 2)
    return [draw.floats(2, 5, height * block, width * block)], {"blocksize": block}


@draws("BatchNormalization InstanceNormalization")
def _norm_by_channel(draw, operator):
    count = 4 if operator == "BatchNormalization" else 2
    return [draw.image(6), *(Fixed(np.exp(draw.floats(6))) for _ in range(count))], {}


@draws("LayerNormalization")
def _layer_norm(draw, _):
    axis = draw.axis(shape := draw.shape())
    weights = (Fixed(draw.floats(*shape[axis:])) for _ in range(draw.randint(1, 2)))
    return [draw.floats(*shape), *weights], {"axis": axis}


@draws("ArgMax ArgMin Flatten Hardmax LogSoftmax LpNormalization Softmax")
def _along_an_axis(draw, _):
    return [draw.floats(*(shape := draw.shape()))], {"axis": draw.axis(shape)}


@draws("ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum")
def _reduction(draw, _):
    shape = draw.shape()
    return [draw.floats(*shape), ints(*draw.axes(shape))], {"keepdims": draw.randrange(2)}


@draws("CumSum")
def _cumulative(draw, _):
    shape, settings = draw.shape(), {it: draw.randrange(2) for it in ("exclusive", "reverse")}
    return [draw.floats(*shape), Fixed(np.int64(draw.axis(shape)))], settings


@draws("TopK")
def _top_k(draw, _):
    shape = draw.shape(1, 3)
    axis = draw.axis(shape)
    shape[axis] = draw.choice([shape[axis], 300])
    settings = {"axis": axis, "largest": draw.randrange(2), "outputs": 2}
    return [draw.floats(*shape), ints(draw.randint(1, shape[axis]))], settings


@draws("Add Div Greater Max")
def _binary(draw, _):
    return [draw.floats(*(shape := draw.shape())), draw.broadcasting(shape)], {}


@draws("PRelu")
def _parametric_relu(draw, _):
    x = draw.image(6)
    return [x, Fixed(draw.floats(draw.choice([1, 6]), *[1] * (x.ndim - 2)))], {}


@draws("Where")
def _where(draw, _):
    shape = draw.shape()
    return [draw.broadcasting(shape) > 0, draw.floats(*shape), draw.broadcasting(shape)], {}


@draws("MatMul")
def _matmul(draw, _):
    *batch, rows, inner, columns = draw.shape(3, 6)
    own = [draw.choice([1, n, n]) for n in batch[draw.randint(0, len(batch)) :]]
    first, second = (batch, own) if draw.randrange(2) else (own, batch)
    return [draw.floats(*first, rows, inner), draw.floats(*second, inner, columns)], {}


@draws("Gemm")
def _gemm(draw, _):
    (rows, inner, columns), flips = draw.shape(3, 3), draw.some(2, 0, 1)
    a, b = draw.floats(rows, inner), draw.floats(inner, columns)
    factors = (it.T.copy() if flip else it for it, flip in zip((a, b), flips))
    settings = {
        "transA": flips[0],
        "transB": flips[1],
        "alpha": 0.5,
        "beta": draw.choice([1.0, 2.0]),
    }
    return [*factors, draw.broadcasting([rows, columns])], settings


@draws("Transpose")
def _transpose(draw, _):
    shape = draw.shape(2, 6)
    return [draw.floats(*shape)], {"perm": draw.sample(range(len(shape)), len(shape))}


@draws("Reshape")
def _reshape(draw, _):
    shape = draw.shape(2, 5)
    kept = draw.randrange(len(shape))
    target = [0] * kept + draw.sample(shape[kept:], len(shape) - kept)[1:]
    target.insert(draw.randint(kept, len(target)), -1)
    return [draw.floats(*shape), ints(*target)], {}


@draws("Expand")
def _expand(draw, _):
    return [draw.broadcasting(shape := draw.shape()), ints(*shape)], {}


@draws("Tile")
def _tile(draw, _):
    return [draw.floats(*(shape := draw.shape())), ints(*draw.some(len(shape), 1, 3))], {}


@draws("Concat")
def _concat(draw, _):
    shape = draw.shape()
    axis = draw.axis(shape)
    return [draw.floats(*shape), draw.floats(*shape).repeat(2, axis)], {"axis": axis}


@draws("Split")
def _split(draw, _):
    shape = draw.shape()
    axis, sizes = draw.axis(shape), draw.some(3, 1, 4)
    shape[axis], settings = sum(sizes), {"axis": axis, "outputs": 3}
    if draw.randrange(2):
        return [draw.floats(*shape), ints(*sizes)], settings
    return [draw.floats(*shape)], settings | {"num_outputs": 3}


@draws("Slice")
def _slice(draw, _):
    axes = draw.axes(shape := draw.shape())[:2]
    steps = draw.choices([1, 1, 2, 3, -1, -2], k=len(axes))
    spans = [
        (draw.choice([0, 0, 1, -3]), draw.choice([99, 4, -1]))[:: it // abs(it)] for it in steps
    ]
    return [draw.floats(*shape), *(ints(*it) for it in (*zip(*spans), axes, steps))], {}


@draws("Pad")
def _pad(draw, _):
    x, mode = draw.image(6), draw.choice(["constant", "edge", "reflect", "wrap"])
    pads = [it for _ in range(2) for it in (0, 0, *draw.some(x.ndim - 2, -1, 2))]
    return [x, ints(*pads), Fixed(np.float32(draw.choice([0, 2])))], {"mode": mode}


@draws("Trilu")
def _triangle(draw, _):
    shift = Fixed(np.int64(draw.randint(-2, 2)))
    return [draw.floats(*draw.shape(2, 4)), shift], {"upper": draw.randrange(2)}


@draws("Gather")
def _gather(draw, _):
    axis = draw.axis(shape := draw.shape(1, 4))
    return [draw.floats(*shape), draw.indices(shape[axis], *draw.shape(0, 2))], {"axis": axis}


@draws("GatherElements ScatterElements")
def _by_element(draw, operator):
    axis = draw.axis(shape := draw.shape(1, 4))
    indices = draw.indices(shape[axis], *(draw.choice([n, n, draw.randint(1, n)]) for n in shape))
    if operator == "GatherElements":
        return [draw.floats(*shape), indices], {"axis": axis}
    operands = [draw.floats(*shape), indices, draw.floats(*indices.shape)]
    return operands, {"axis": axis, "reduction": "add"}


@draws("GatherND")
def _gather_nd(draw, _):
    shape = draw.shape(2, 5)
    batch = draw.randrange(2)
    counts = [*shape[:batch], *draw.shape(1, 2)]
    lengths = shape[batch : draw.randint(batch + 1, len(shape))]
    indices = np.stack([draw.indices(it, *counts) for it in lengths], -1)
    return [draw.floats(*shape), indices], {"batch_dims": batch}


@draws("ScatterND")
def _scatter_nd(draw, _):
    shape = draw.shape(2, 5)
    depth = draw.randint(1, len(shape))
    places = list(np.ndindex(*shape[:depth]))
    indices = np.int64(draw.sample(places, min(len(places), 6)))
    indices = indices.reshape(2, 3, depth) if len(indices) == 6 and draw.randrange(2) else indices
    return [draw.floats(*shape), indices, draw.floats(*indices.shape[:-1], *shape[depth:])], {}


@draws("OneHot")
def _one_hot(draw, _):
    shape, values = draw.shape(1, 3), Fixed(np.float32([0, 1]))
    return [draw.indices(6, *shape), Fixed(np.int64(6)), values], {"axis": draw.axis([0, *shape])}


@draws("GRU LSTM RNN")
def _recurrent(draw, operator):
    (steps, batch, width, hidden), gates = (
        draw.shape(4, 4),
        {"RNN": 1, "GRU": 3, "LSTM": 4}[operator],
    )
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    count = 1 + (direction == "bidirectional")
    weights = [draw.floats(count, gates * hidden, it) / 2 for it in (width, hidden)]
    weights.append(draw.floats(count, 2 * gates * hidden))
    settings = {"hidden_size": hidden, "direction": direction, "outputs": 2}
    settings |= {"linear_before_reset": draw.randrange(2)} if operator == "GRU" else {}
    return [draw.floats(steps, batch, width), *map(Fixed, weights)], settings
