"""The operators of classical machine learning, which take a table of samples or just one."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.passes.batching.call import Call, rule
from onnx_mend.passes.batching.keys import ML, names
from onnx_mend.passes.batching.moves import stack, to_layout
from onnx_mend.passes.batching.operand import FIRST_AXIS, STACKED, NoBatchedForm, Operand
from onnx_mend.passes.batching.rules.along_axes import along


def _table(call: Call, index: int = 0) -> ir.Value:
    """The samples of all rows, one below the other."""
    x = call[index]
    if not x.rank:
        raise NoBatchedForm("it is given a scalar")
    return to_layout(call.emit, x, STACKED if x.rank == 1 else FIRST_AXIS).value


@rule(*names("LinearClassifier LinearRegressor SVMClassifier SVMRegressor TreeEnsemble", ML))
@rule(*names("TreeEnsembleClassifier TreeEnsembleRegressor FeatureVectorizer", ML))
def _predict(call: Call) -> Sequence[Operand]:
    return call.run(FIRST_AXIS, {index: _table(call, index) for index in range(len(call.inputs))})


@rule(*names("Imputer Normalizer Scaler", ML), "TfIdfVectorizer")
def _transform(call: Call) -> Sequence[Operand]:
    return call.run(STACKED if call[0].rank == 1 else FIRST_AXIS, {0: _table(call)})


@rule(ML + "OneHotEncoder")
def _one_hot(call: Call) -> Sequence[Operand]:
    return call.run(call[0].layout)


@rule(ML + "ArrayFeatureExtractor")
def _extract(call: Call) -> Sequence[Operand]:
    data, indices = call[0], call[1]
    if not indices.is_batched:
        if data.rank == 1:
            return call.run(FIRST_AXIS, {0: call.stacked(0)})
        data, _ = along(call, data, [data.rank - 1])
        return call.run(data.layout, {0: data.value})
    if data.is_batched:
        flat = call.derive("Reshape", indices, call.constant([-1]))
        table = call.derive_with_axes("Unsqueeze", data, 0) if data.rank == 1 else data
        return [call.derive("Gather", table, flat, axis=table.rank - 1)]
    # It reads the indices in memory order, and lays its results along the last axis.
    indices = indices if indices.blocks == 1 else stack(call.emit, indices)
    return call.run(FIRST_AXIS.at(len(call.shape) - 1), {1: indices.value})


@rule(ML + "ZipMap")
def _zip_map(call: Call) -> Sequence[Operand]:
    """Its list has a map for each sample, and so grows as a first axis does."""
    (maps,) = call.values({0: _table(call)})
    return [Operand(maps, Fact(None, call[0].shape[:-1] or (1,)), FIRST_AXIS)]
