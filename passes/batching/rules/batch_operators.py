"""Operators that have a batch axis of their own. Each is a row that says where it is."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.passes.batching.call import RULES, Call, rule
from onnx_mend.passes.batching.keys import MS, names
from onnx_mend.passes.batching.moves import nearest_layout, to_layout, with_rank
from onnx_mend.passes.batching.operand import Layout, NoBatchedForm, Operand


@dataclass(frozen=True)
class BatchAxes:
    """The batch axis of each input and output. All rows must share the other inputs."""

    inputs: Mapping[int, int] = field(default_factory=lambda: {0: 0})
    outputs: Sequence[int] = (0, 0, 0, 0)
    broadcast: Mapping[int, int] = field(default_factory=dict)
    """Inputs whose first axis may also be 1, each with the rank at which that is the batch."""
    least_rank: int = 2
    """Below this rank the first input has no batch axis."""

    def __call__(self, call: Call) -> Sequence[Operand]:
        values, layout = self.place(call)
        results = call.values(values)
        return [
            Operand(value, fact, layout.at(axis))
            for value, fact, axis in zip(results, call.results, self.outputs)
        ]

    def place(self, call: Call) -> tuple[dict[int, ir.Value], Layout]:
        """The listed inputs, with the batch merged into their batch axes in the same way."""
        call.only(*self.inputs, *self.broadcast)
        first, axis = call[0], self.inputs[0]
        if first.rank < self.least_rank or len(call.results) > len(self.outputs):
            raise NoBatchedForm("no batching rule is known for this form of it")
        layout, count = nearest_layout(first, axis), first.shape[axis]
        given = {i: (x, at) for i, at in self.inputs.items() if (x := call.get(i)) is not None}
        for index, rank in self.broadcast.items():
            if (x := call.get(index)) is not None and (x := with_rank(call.emit, x, rank)):
                if x.is_batched and x.shape[0] == 1 != count:
                    x = _stretched(call, x, first, axis)
                if x.is_batched or x.shape[0] != 1:
                    given[index] = x, 0
        values = {}
        for index, (x, at) in given.items():
            if x.rank <= at or x.shape[at] != count:
                raise NoBatchedForm(f"its input {index} is not known to have its batch axis")
            values[index] = to_layout(call.emit, x, layout.at(at)).value
        return values, layout


def _stretched(call: Call, x: Operand, like: Operand, axis: int) -> Operand:
    """The operand with its first axis broadcast to an axis of another."""
    target = call.emit.vector([call.emit.size(like, axis), *[1] * (x.rank - 1)])
    elements = (like.shape[axis], *[1] * (x.rank - 1))
    fact = dataclasses.replace(call.constant([1] * x.rank).fact, elements=elements)
    return call.derive("Expand", x, Operand(target, fact))


def first_axis_of(*indices: int, broadcast: Mapping[int, int] | None = None) -> BatchAxes:
    """The row of an operator whose batch is the first axis of these inputs and of its outputs."""
    return BatchAxes(dict.fromkeys(indices, 0), broadcast=broadcast or {})


_FIRST_INPUT = [
    *names(
        "AveragePool Col2Im ConvInteger DepthToSpace GlobalAveragePool GlobalLpPool GlobalMaxPool"
        " GroupNormalization LpPool LRN QLinearConv SpaceToDepth STFT ImageScaler"
        " Crop Multinomial"
    ),
    *names(
        "BiasSplitGelu ConvTransposeWithDynamicPads GroupNorm NhwcConv NhwcMaxPool QLinearConv"
        " QLinearAveragePool QLinearGlobalAveragePool",
        MS,
    ),
]
_TABLE = {
    **dict.fromkeys(_FIRST_INPUT, BatchAxes()),
    **dict.fromkeys(["GridSample", MS + "GridSample"], first_axis_of(0, 1)),
    **dict.fromkeys(["CausalConvWithState", MS + "CausalConvWithState"], first_axis_of(0, 3)),
    MS + "LinearAttention": first_axis_of(0, 1, 2, 3, 4, 5),
    "LinearAttention": BatchAxes(dict.fromkeys(range(6), 0), (0, 0)),
    "Attention": first_axis_of(0, 1, 2, 4, 5, 6, broadcast={3: 4}),
    "DeformConv": first_axis_of(0, 2, 4),
    "TensorScatter": first_axis_of(0, 1, 2),
    MS + "Attention": BatchAxes({0: 0, 3: 0, 4: 1}, (0, 1), {5: 4}),
    MS + "QAttention": BatchAxes({0: 0, 5: 0, 8: 1}, (0, 1)),
    MS + "MultiHeadAttention": first_axis_of(0, 1, 2, 4, 6, 7, broadcast={5: 4}),
    MS + "BiasAdd": first_axis_of(0, 2),
    MS + "CDist": first_axis_of(0),
    MS + "EmbedLayerNormalization": first_axis_of(0, 1, 7, broadcast={8: 2}),
    MS + "QEmbedLayerNormalization": first_axis_of(0, 1, 7),
    MS + "FusedConv": first_axis_of(0, 3),
    MS + "GatedRMSNorm": first_axis_of(0, 2),
    MS + "SkipGroupNorm": first_axis_of(0, 3),
}
RULES.update(_TABLE)


@rule("LSTM", "GRU", "RNN", MS + "DynamicQuantizeLSTM")
def _recurrent(call: Call) -> Sequence[Operand]:
    if call.attribute("layout"):
        return first_axis_of(0, 4, 5, 6)(call)
    return BatchAxes({0: 1, 4: 0, 5: 1, 6: 1}, (2, 1, 1))(call)


@rule("ReverseSequence")
def _reverse_sequence(call: Call) -> Sequence[Operand]:
    axis = call.attribute("batch_axis", 1)
    return BatchAxes({0: axis, 1: 0}, (axis,))(call)


@rule("RotaryEmbedding")
def _rotary(call: Call) -> Sequence[Operand]:
    return (first_axis_of(0, 3) if call.get(3) else first_axis_of(0, 1, 2))(call)


@rule(MS + "RotaryEmbedding")
def _contrib_rotary(call: Call) -> Sequence[Operand]:
    is_offset = call[1].rank < 2  # one position, from which all sequences count on
    return (first_axis_of(0) if is_offset else first_axis_of(0, 1))(call)


@rule(MS + "GroupQueryAttention")
def _group_query_attention(call: Call) -> Sequence[Operand]:
    length, past = call[0].shape[1], call[3].shape[2] if call.get(3) else 0
    if isinstance(length, int) and length > 1 and past != 0 and call[6].fact.elements != (length,):
        raise NoBatchedForm("onnxruntime takes several tokens after a cache for one row only")
    if call.is_batched(9) and call.attribute("do_rotary") and not _follows_cache(call):
        raise NoBatchedForm("onnxruntime counts a first prompt on from the first row's position")
    return first_axis_of(0, 1, 2, 3, 4, 5, 9, broadcast={10: 4})(call)


def _follows_cache(call: Call) -> bool:
    """Whether the total length is known to exceed that of the new tokens."""
    totals = call[6].fact.dims
    minimums = call.scope.job.analysis.minimums
    return totals is not None and all(
        minimums.is_nonnegative(it - call[0].shape[1] - 1) for it in totals
    )


@rule(*names("SkipLayerNormalization SkipSimplifiedLayerNormalization", MS))
def _skip_layer_norm(call: Call) -> Sequence[Operand]:
    """The skip is broadcast only over the first of three axes."""
    return (first_axis_of(0, broadcast={1: 3}) if call[0].rank == 3 else first_axis_of(0, 1))(call)


@rule(*names("MoE QMoE", MS))
def _mixture_of_experts(call: Call) -> Sequence[Operand]:
    """The router has a line for each token, in the order in which the input holds them."""
    call.only(0, 1)
    given = {index: to_layout(call.emit, call[index], Layout(0)).value for index in (0, 1)}
    return call.run(Layout(0), given)


@rule("AffineGrid")
def _affine_grid(call: Call) -> Sequence[Operand]:
    values, layout = BatchAxes().place(call)
    factors = call.emit.vector([call.emit.batch, *[1] * (len(call.shape) - 1)])
    return call.run(layout, {**values, 1: call.emit.add("Mul", call[1].value, factors)})


@rule("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def _loss(call: Call) -> Sequence[Operand]:
    if call.attribute("reduction", "mean") != "none":
        raise NoBatchedForm("it reduces over its own batch")
    return first_axis_of(0, 1)(call)
