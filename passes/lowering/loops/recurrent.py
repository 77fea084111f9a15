"""RNN, GRU and LSTM as a Loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.lowering.base import (
    Ops,
    Outputs,
    is_dynamic,
    lowering,
    operands,
)
from onnx_mend.passes.lowering.loops.building import add_loop

ATTRIBUTES = "activation_alpha activation_beta activations clip direction hidden_size input_forget"

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_PLAIN = frozenset({"Sigmoid", "Tanh", "Relu"})
_PARAMETERS: dict[str, dict[str, float | None]] = {
    **{name: {} for name in (*_PLAIN, "Softplus", "Softsign")},
    "Affine": {"alpha": None, "beta": None},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "ScaledTanh": {"alpha": None, "beta": None},
    "ThresholdedRelu": {"alpha": None},
}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_REARRANGING = (
    "Cast",
    "Expand",
    "Gather",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Unsqueeze",
)


def has_other_activations(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it has any but Sigmoid, Tanh and Relu."""
    return not _PLAIN.issuperset(attribute(node, "activations", ()))


def has_lengths_or_peepholes(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    return any(operands(node, 8)[index] for index in (4, 7))


def is_unusual(node: ir.Node, analysis: ShapeAnalysis) -> bool:
    """Whether it clips, runs backwards or has dynamic dims."""
    is_forward = attribute(node, "direction", "forward") == "forward"
    return bool(attribute(node, "clip")) or not is_forward or is_dynamic(node, analysis)


@lowering(models=f"{ATTRIBUTES} layout linear_before_reset")
def as_loop(node: ir.Node, rewriter: Rewriter) -> Outputs:
    inputs = operands(node, 8)
    if not attribute(node, "layout"):
        return in_each_direction(node, rewriter, inputs)
    swap = functools.partial(rewriter.add, "Transpose", perm=[1, 0, 2])
    inputs = [swap(it) if it and index in (0, 5, 6) else it for index, it in enumerate(inputs)]
    rows, *finals = in_each_direction(node, rewriter, inputs)
    return [rewriter.add("Transpose", rows, perm=[2, 0, 1, 3]), *map(swap, finals)]


def in_each_direction(
    node: ir.Node,
    rewriter: Rewriter,
    inputs: Sequence[ir.Value],
    before_product: Callable[[ir.Value], ir.Value] = lambda it: it,
) -> list[ir.Value]:
    """The outputs for an LSTM's eight inputs. `before_product` sees what the weights multiply."""
    direction = attribute(node, "direction", "forward")
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    runs = [
        _Direction(node, rewriter, inputs, before_product, *it).run() for it in enumerate(backwards)
    ]
    outputs = []
    for index, parts in enumerate(zip(*runs)):
        axis = 1 if index == 0 else 0
        stacked = [rewriter.unsqueeze(part, axis) for part in parts]
        outputs.append(rewriter.add("Concat", *stacked, axis=axis))
    return outputs


def _kind(node: ir.Node) -> str:
    return node.op_type.removeprefix("DynamicQuantize")


def _activations(node: ir.Node) -> list[tuple[str, dict[str, Any]]]:
    """Each with its attributes. Only those that take an alpha or a beta use up the node's."""
    given = {it: iter(attribute(node, f"activation_{it}", ())) for it in ("alpha", "beta")}
    spellings, found = {name.lower(): name for name in _PARAMETERS}, []
    for word in attribute(node, "activations") or _ACTIVATIONS[_kind(node)] * 2:
        if (name := spellings.get(word.lower())) is None:
            raise CannotRewrite(f"the activation {word!r} is not covered")
        settings = {key: next(given[key], usual) for key, usual in _PARAMETERS[name].items()}
        if None in settings.values():
            raise CannotRewrite(f"runtimes differ on the defaults of {name}")
        found.append((name, settings))
    return found


def _is_zeros(value: ir.Value | None) -> bool:
    producer = value.producer() if value else None
    if producer is not None and is_standard(producer, *_REARRANGING):
        return _is_zeros(producer.inputs[0])
    if producer is not None and is_standard(producer, "Concat"):
        return all(map(_is_zeros, producer.inputs))
    if producer is not None and is_standard(producer, "ConstantOfShape"):
        return "value" not in producer.attributes or not attribute(producer, "value").numpy().any()
    tensor = constant_tensor(value)
    return tensor is not None and not tensor.numpy().any()


class _Direction:
    """One direction of a recurrent node. What all steps share is computed before the Loop."""

    def __init__(
        self,
        node: ir.Node,
        rewriter: Rewriter,
        inputs: Sequence[ir.Value],
        before_product: Callable[[ir.Value], ir.Value],
        index: int,
        backwards: bool,
    ) -> None:
        self._node, self._rewriter, self._backwards = node, rewriter, backwards
        self._before_product, self._kind = before_product, _kind(node)
        given: list[Any] = [*inputs]
        x, w, r, bias, lengths, *starts, peepholes = given
        add, constant = rewriter.add, rewriter.constant
        self._steps, batch, _ = rewriter.dims(x)
        self._size, self._zero = rewriter.dims(r)[2], rewriter.number(0, x)
        width, count = _GATES[self._kind] * self._size, len(_ACTIVATIONS[self._kind])
        self._activations = _activations(node)[index * count : (index + 1) * count]
        clip = max(attribute(node, "clip", 0), 0)
        self._bounds = [rewriter.number(bound, x) for bound in (-clip, clip)] if clip else []

        # New zeros are easier to schedule than a captured part of a tensor of zeros.
        starts = [None if _is_zeros(start) else start for start in starts]
        w, r, bias, self._peepholes, *starts = (
            value and add("Gather", value, constant(index))
            for value in (w, r, bias, peepholes, *starts)
        )
        bias = bias or rewriter.builder.expand(self._zero, [2 * width])
        projected = add("MatMul", before_product(x), add("Transpose", w, perm=[1, 0]))
        self._inputs = add("Add", projected, rewriter.slice(bias, 0, 0, width))
        self._weights = add("Transpose", r, perm=[1, 0])
        self._bias = rewriter.slice(bias, 0, width, 2 * width)
        # A first state's batch may have another name, and the Loop would seem to change its shape.
        shape, builder = [batch, self._size], rewriter.builder
        self._starts = [
            builder.reshape(start, shape) if start else builder.expand(self._zero, shape)
            for start in starts[: 2 if self._kind == "LSTM" else 1]
        ]
        self._lengths = lengths and rewriter.unsqueeze(rewriter.cast(lengths, ir.DataType.INT64), 1)

    def run(self) -> list[ir.Value]:
        """The hidden state of every step, then the last states."""
        rewriter = self._rewriter
        last = rewriter.builder.scalar(self._steps - 1)
        *finals, rows = add_loop(
            rewriter, self._node, self._steps, self._starts, functools.partial(self._trip, last)
        )
        if self._backwards:
            rows = rewriter.add(
                "Gather", rows, rewriter.add("Sub", last, rewriter.arange(self._steps))
            )
        if self._lengths:
            has_run = rewriter.add("Greater", self._lengths, rewriter.constant(0))
            finals = [rewriter.add("Where", has_run, final, self._zero) for final in finals]
        return [rows, *finals]

    def _trip(self, last: ir.Value, trip: ir.Value, *states: ir.Value) -> list[ir.Value]:
        add = self._rewriter.add
        step = add("Sub", last, trip) if self._backwards else trip
        cells: dict[str, Callable[..., list[ir.Value]]] = {
            "RNN": self._rnn,
            "GRU": self._gru,
            "LSTM": self._lstm,
        }
        updated = cells[self._kind](add("Gather", self._inputs, step), *states)
        row = add("Identity", updated[0])
        if self._lengths:
            is_live = add("Less", step, self._lengths)
            row = add("Where", is_live, row, self._zero)
            updated = [add("Where", is_live, *pair) for pair in zip(updated, states)]
        return [*updated, row]

    def _rnn(self, given: ir.Value, hidden: ir.Value) -> list[ir.Value]:
        return [self._activate(0, given, self._recur(hidden))]

    def _gru(self, given: ir.Value, hidden: ir.Value) -> list[ir.Value]:
        add, gate, recurred = self._rewriter.add, self._gate, self._recur(hidden)
        update, reset = (self._activate(0, gate(given, i), gate(recurred, i)) for i in (0, 1))
        if attribute(self._node, "linear_before_reset"):
            remembered = add("Mul", reset, gate(recurred, 2))
        else:
            remembered = gate(self._recur(add("Mul", reset, hidden)), 2)
        candidate = self._activate(1, gate(given, 2), remembered)
        return [add("Add", candidate, add("Mul", update, add("Sub", hidden, candidate)))]

    def _lstm(self, given: ir.Value, hidden: ir.Value, cell: ir.Value) -> list[ir.Value]:
        add, gate = self._rewriter.add, self._gate
        gates = add("Add", given, self._recur(hidden))

        def opening(index: int, seen: ir.Value) -> ir.Value:
            peep = self._peepholes and add("Mul", gate(self._peepholes, index), seen)
            return self._activate(0, gate(gates, index), peep)

        taken, is_coupled = opening(0, cell), attribute(self._node, "input_forget")
        written = add("Mul", taken, self._activate(1, gate(gates, 3)))
        kept = Ops(self._rewriter).Sub(1, taken) if is_coupled else opening(2, cell)
        cell = add("Add", add("Mul", kept, cell), written)
        return [add("Mul", opening(1, cell), self._apply(2, cell)), cell]

    def _recur(self, hidden: ir.Value) -> ir.Value:
        product = self._rewriter.add("MatMul", self._before_product(hidden), self._weights)
        return self._rewriter.plus(product, self._bias)

    def _gate(self, gates: ir.Value, index: int) -> ir.Value:
        return self._rewriter.slice(gates, -1, index * self._size, (index + 1) * self._size)

    def _activate(self, which: int, first: ir.Value, second: ir.Value | None = None) -> ir.Value:
        total = self._rewriter.plus(first, second)
        if self._bounds:
            total = self._rewriter.add("Clip", total, *self._bounds)
        return self._apply(which, total)

    def _apply(self, which: int, value: ir.Value) -> ir.Value:
        (name, settings), op = self._activations[which], Ops(self._rewriter)
        if name == "Affine":
            return op.Add(op.Mul(value, settings["alpha"]), settings["beta"])
        if name == "ScaledTanh":
            return op.Mul(op.Tanh(op.Mul(value, settings["beta"])), settings["alpha"])
        if name == "Softsign":
            return op.Div(value, op.Add(op.Abs(value), 1))
        return self._rewriter.add(name, value, **settings)
