"""IREE compiles GRU and RNN only forwards and at static sizes, and ignores `sequence_lens`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import attribute, constant_tensor, is_standard
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.iree.loops.building import add_loop
from onnx_mend.passes.iree.workaround import Workaround, operands, require_unset

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_PLAIN = frozenset({"Sigmoid", "Tanh", "Relu"})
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


@dataclass
class RecurrentAsLoop(Workaround):
    """Write the RNN, GRU and LSTM forms that IREE lacks as a Loop (IREE 3.14)."""

    name = "iree-recurrent-as-loop"
    needed_by = "3.14"
    code = "iree-recurrent"

    def problem(self, node: ir.Node, analysis: ShapeAnalysis) -> str | None:
        if not is_standard(node, *_GATES):
            return None
        x, _, _, _, lengths, _, _, peepholes = operands(node, 8)
        direction = attribute(node, "direction", "forward")
        if self.miscomputes(node):
            return f"IREE gives wrong values for {node.op_type} with these activations"
        if lengths or peepholes:
            return f"IREE ignores the sequence_lens and the peepholes of {node.op_type}"
        if attribute(node, "clip") or direction == "reverse":
            return f"IREE rejects {node.op_type} with a clip or in reverse"
        if node.op_type == "LSTM":
            return "IREE's own LSTM gives wrong values after some Transposes and Reshapes"
        if direction != "forward" or analysis.fact(x).static_shape is None:
            return f"IREE compiles {node.op_type} only forwards and at static sizes"
        return None

    def miscomputes(self, node: ir.Node) -> bool:
        return not _PLAIN.issuperset(attribute(node, "activations", ()))

    def rewrite(self, node: ir.Node, rewriter: Rewriter) -> None:
        require_unset(node, "layout", "input_forget")
        if not {*_PLAIN, "HardSigmoid"}.issuperset(attribute(node, "activations", ())):
            raise CannotRewrite("only Sigmoid, HardSigmoid, Tanh and Relu are covered")
        direction = attribute(node, "direction", "forward")
        backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
        runs = [_Direction(node, rewriter, *which).run() for which in enumerate(backwards)]
        outputs = []
        for index, parts in enumerate(zip(*runs)):
            axis = 1 if index == 0 else 0
            stacked = [rewriter.unsqueeze(part, axis) for part in parts]
            outputs.append(rewriter.add("Concat", *stacked, axis=axis))
        rewriter.replace_node(node, *outputs)


def _activations(node: ir.Node) -> list[tuple[str, dict[str, Any]]]:
    """Each with its attributes. Only those that take an alpha and a beta use up the node's."""
    alphas, betas = (iter(attribute(node, f"activation_{it}", ())) for it in ("alpha", "beta"))
    return [
        (name, {} if name in _PLAIN else {"alpha": next(alphas, 0.2), "beta": next(betas, 0.5)})
        for name in attribute(node, "activations") or _ACTIVATIONS[node.op_type] * 2
    ]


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

    def __init__(self, node: ir.Node, rewriter: Rewriter, index: int, backwards: bool) -> None:
        self._node, self._rewriter, self._backwards = node, rewriter, backwards
        x, w, r, bias, lengths, *starts, peepholes = operands(node, 8)
        add, constant = rewriter.add, rewriter.constant
        self._steps, batch, _ = rewriter.dims(x)
        self._size, self._zero = rewriter.dims(r)[2], rewriter.number(0, x)
        width, count = _GATES[node.op_type] * self._size, len(_ACTIVATIONS[node.op_type])
        self._activations = _activations(node)[index * count : (index + 1) * count]
        clip = attribute(node, "clip")
        self._bounds = [rewriter.number(bound, x) for bound in (-clip, clip)] if clip else []

        # IREE fails to schedule a Loop that captures a part of a tensor of zeros. New zeros work.
        starts = [None if _is_zeros(start) else start for start in starts]
        w, r, bias, self._peepholes, *starts = (
            value and add("Gather", value, constant(index))
            for value in (w, r, bias, peepholes, *starts)
        )
        bias = bias or rewriter.builder.expand(self._zero, [2 * width])
        projected = add("MatMul", x, add("Transpose", w, perm=[1, 0]))
        self._inputs = add("Add", projected, rewriter.slice(bias, 0, 0, width))
        self._weights = add("Transpose", r, perm=[1, 0])
        self._bias = rewriter.slice(bias, 0, width, 2 * width)
        # A first state's batch may have another name, and the Loop would seem to change its shape.
        shape, builder = [batch, self._size], rewriter.builder
        self._starts = [
            builder.reshape(start, shape) if start else builder.expand(self._zero, shape)
            for start in starts[: 2 if node.op_type == "LSTM" else 1]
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
        updated = cells[self._node.op_type](add("Gather", self._inputs, step), *states)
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

        written = add("Mul", opening(0, cell), self._activate(1, gate(gates, 3)))
        cell = add("Add", add("Mul", opening(2, cell), cell), written)
        return [add("Mul", opening(1, cell), self._apply(2, cell)), cell]

    def _recur(self, hidden: ir.Value) -> ir.Value:
        return self._rewriter.plus(self._rewriter.add("MatMul", hidden, self._weights), self._bias)

    def _gate(self, gates: ir.Value, index: int) -> ir.Value:
        return self._rewriter.slice(gates, -1, index * self._size, (index + 1) * self._size)

    def _activate(self, which: int, first: ir.Value, second: ir.Value | None = None) -> ir.Value:
        total = self._rewriter.plus(first, second)
        if self._bounds:
            total = self._rewriter.add("Clip", total, *self._bounds)
        return self._apply(which, total)

    def _apply(self, which: int, value: ir.Value) -> ir.Value:
        op_type, attributes = self._activations[which]
        return self._rewriter.add(op_type, value, **attributes)
