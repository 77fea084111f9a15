"""Reads the examples that a user gives, and checks that they belong to the model."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.ir_utils.errors import ModelError, UsageError, suggest
from onnx_mend.ir_utils.files import ModelSource, load_model
from onnx_mend.ir_utils.graph.nodes import constant_tensor, required_inputs
from onnx_mend.ir_utils.pairing import Pairing, is_weight
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.inputs.values import bind_values, without_bound
from onnx_mend.passes.request import Example, SizeRequest
from onnx_mend.verification.data_sets import WHAT_IS_TAKEN, data_sets, read_tensors
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions, load_arrays
from onnx_mend.verification.results import Array, Feeds
from onnx_mend.verification.session import Session

Arrays: TypeAlias = Mapping[str, npt.ArrayLike]
ExampleSource: TypeAlias = ModelSource | Arrays | tuple[Arrays, Arrays] | Example
"""An .npz file, a data set, a second export, one dict of inputs and outputs, or a dict of each."""

_SAME_CHECKPOINT = "Export the same checkpoint at other sizes."
_KINDS = {"u": "i", "S": "O", "U": "O"}
# Operators whose constant operands are learned. Others take tensors that were folded at one size.
_LEARNED = ("Conv", "Gemm", "MatMul", "Norm", "LSTM", "GRU", "RNN", "Attention", "PRelu")


def load_examples(
    sources: ExampleSource | Iterable[ExampleSource],
    model: ir.Model,
    request: SizeRequest,
    options: VerifyOptions,
    order: tuple[Sequence[str], Sequence[str]] | None = None,
) -> tuple[Example, ...]:
    """The examples, in the model's own types. Raises UsageError for one that does not fit it.

    `order` has the inputs and the outputs as the file lists them, if any was since bound or cut.
    """
    order = order or (list(_by_name(required_inputs(model))), list(_by_name(model.graph.outputs)))
    fed = {value.name for value in model.graph.inputs} | request.input_values.keys()
    is_one = _is_model_source(sources) or isinstance(sources, Mapping) or _is_pair(sources, fed)
    listed: Iterable[Any] = [sources] if is_one else sources  # type: ignore[assignment]
    examples = []
    cut_off = {*order[0], *order[1]} - fed - _by_name(model.graph.outputs).keys()
    for number, source in enumerate(_with_each_data_set(listed), 1):
        if isinstance(source, Example):  # one that an earlier step has read, or made
            examples.append(source)
            continue
        is_file = isinstance(source, str | os.PathLike)
        name = os.fspath(source) if is_file else f"example {number}"
        arrays = _arrays_in(source, order) if is_file else source
        if isinstance(arrays, Mapping):
            arrays = {key: array for key, array in arrays.items() if key not in cut_off}
        export = _load_export(source) if _is_model_source(arrays) else None
        try:
            if export is None:
                inputs, outputs = _split(arrays, model, request)
            else:
                bind_values(export, request.input_values)
                inputs, outputs = _run_export(export, model, options)
            example = as_example(name, inputs, outputs, model, export)
            _check_sizes(example, model, request)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from error
        examples.append(example)
    return tuple(examples)


def as_example(
    name: str, inputs: Arrays, outputs: Arrays, model: ir.Model, export: ir.Model | None = None
) -> Example:
    """The arrays in the model's own types. Raises UsageError for one that does not fit it."""
    fitted = _inputs(inputs, model)
    return Example(name, fitted, _outputs(outputs, model, _has_rows(fitted, model)), export)


def _with_each_data_set(sources: Iterable[Any]) -> Iterator[Any]:
    for source in sources:
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
        yield from data_sets(source) if is_folder else [source]


def _arrays_in(path: str | os.PathLike[str], order: tuple[Sequence[str], Sequence[str]]) -> Any:
    """The arrays of a data set or an archive, by name. Any other path is left as it is."""
    if os.path.isdir(path):
        inputs = read_tensors(Path(path), "input", order[0])
        return inputs | read_tensors(Path(path), "output", order[1])
    return load_arrays(path) if _is_archive(path) else path


def _load_export(source: ModelSource) -> ir.Model:
    """What is no model may well be tensors, to which advice about models does not apply."""
    try:
        return load_model(source)
    except ModelError as error:
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        if path is None or "onnx" in path.suffix.lower() or not os.path.exists(path):
            raise
        raise UsageError(
            f"{path} holds neither inputs and true outputs, nor an export that loads. "
            f"{WHAT_IS_TAKEN}"
        ) from error


def _is_model_source(source: object) -> bool:
    return isinstance(source, str | os.PathLike | onnx.ModelProto | ir.Model)


def _is_pair(source: object, inputs: set[str | None]) -> bool:
    """Whether a tuple is one example's inputs and outputs, and not two examples."""
    if not isinstance(source, tuple) or len(source) != 2:
        return False
    first, second = source
    return isinstance(first, Mapping) and isinstance(second, Mapping) and first.keys() <= inputs


def _is_archive(path: str | os.PathLike[str]) -> bool:
    if Path(path).suffix.lower() in (".npz", ".npy"):
        return True
    return Path(path).suffix.lower() != ".onnx" and zipfile.is_zipfile(path)


def _split(source: object, model: ir.Model, request: SizeRequest) -> tuple[Arrays, Arrays]:
    if (
        isinstance(source, tuple | list)
        and [isinstance(it, Mapping) for it in source] == [True] * 2
    ):
        return without_bound(source[0], request.input_values), source[1]
    if not isinstance(source, Mapping):
        raise UsageError(
            f"a {type(source).__name__} is no example. Pass a path, a model, "
            "or a dict with the inputs and the true outputs under their names."
        )
    source = without_bound(source, request.input_values)
    inputs, outputs = (_by_name(it) for it in (model.graph.inputs, model.graph.outputs))
    for name in source:
        if name not in inputs and name not in outputs:
            advice = suggest(str(name), [*inputs, *outputs])
            raise UsageError(f"the model has no input or output {name!r}. {advice}")
    return (
        {name: array for name, array in source.items() if name in inputs},
        {name: array for name, array in source.items() if name in outputs},
    )


def _inputs(arrays: Arrays, model: ir.Model) -> Feeds:
    for value in model.graph.inputs:
        if value.const_value is None and value.name not in arrays:
            raise UsageError(f"it has no array for the input {value.name!r}")
    return _fitted(arrays, _by_name(model.graph.inputs), "input")


def _has_rows(inputs: Feeds, model: ir.Model) -> bool:
    """Whether the example has more than the export's one row."""
    return any(
        dim == 1 < size
        for value in model.graph.inputs
        if value.name in inputs
        for dim, size in zip(value.shape or (), inputs[value.name or ""].shape)
    )


def _outputs(arrays: Arrays, model: ir.Model, has_rows: bool) -> Feeds:
    values = _by_name(model.graph.outputs)
    if not arrays:
        raise UsageError(f"it holds no true output. Add one of: {', '.join(values)}")
    return _fitted(arrays, values, "output", has_rows)


def _fitted(
    arrays: Arrays, values: Mapping[str, ir.Value], role: str, may_stack: bool = False
) -> Feeds:
    fitted = {}
    for name, given in arrays.items():
        if name not in values:
            raise UsageError(f"the model has no {role} {name!r}. {suggest(str(name), values)}")
        try:
            array = np.asarray(given)
        except (TypeError, ValueError, RuntimeError) as error:
            raise UsageError(f"{name!r} is no array: {error}") from error
        shape = values[name].shape
        # An output with no axis for the batch gains one.
        if shape is not None and array.ndim not in (len(shape), len(shape) + may_stack):
            raise UsageError(
                f"{name!r} has rank {array.ndim} ({list(array.shape)}), "
                f"and the model's {role} has rank {len(shape)} ({shape})"
            )
        fitted[name] = _in_type_of(values[name], array, role)
    return fitted


def _in_type_of(value: ir.Value, array: Array, role: str) -> Array:
    """Numpy makes float64 and int64 unasked, so another width of the same kind is converted."""
    if not isinstance(value.type, ir.TensorType) or value.type.dtype == ir.DataType.UNDEFINED:
        return array
    dtype = value.type.dtype.numpy()
    if len({_KINDS.get(it.kind, it.kind) for it in (dtype, array.dtype)}) == 1:
        with np.errstate(over="ignore"):
            converted = array.astype(dtype, order="C")
        if dtype.kind not in "iu" or np.array_equal(converted, array):
            return converted
    raise UsageError(
        f"{value.name!r} has type {array.dtype}, and the model's {role} has type {dtype}"
    )


def _check_sizes(example: Example, model: ir.Model, request: SizeRequest) -> None:
    """Each axis must have the model's size, or be one that is dynamic or was asked to change."""
    named: dict[str, int] = {}
    for name, array in example.inputs.items():
        declared = _by_name(model.graph.inputs)[name].shape or ()
        asked, axes = request.input_shapes.get(name), request.dynamic_axes.get(name, ())
        for axis, (own, size) in enumerate(zip(declared, array.shape)):
            dim = asked[axis] if asked is not None and axis < len(asked) else own
            may_be_found = request.decoder or (request.dynamic_batch and own == 1)
            if axis in axes or axis - array.ndim in axes or may_be_found:
                continue
            if isinstance(dim, int) and dim == own and 0 < dim != size:
                raise UsageError(
                    f"axis {axis} of {name!r} is {size}, and the model's stays {dim}. "
                    f"Make it dynamic with --input-shape '{name}:{_freed(declared, array.shape)}'"
                )
            if isinstance(dim, str) and named.setdefault(dim, size) != size:
                raise UsageError(f"it has {dim}={named[dim]}, and {dim}={size} in {name!r}")


def _freed(declared: Iterable[int | ir.SymbolicDim], shape: Sequence[int]) -> str:
    """The declared dims, with a name for each that the example has at another size."""
    own = (dim if isinstance(dim, int) else dim.value for dim in declared)
    return ",".join(
        str(dim) if dim == size or isinstance(dim, str) else f"dim{axis}"
        for axis, (dim, size) in enumerate(zip(own, shape))
    )


def _run_export(export: ir.Model, model: ir.Model, options: VerifyOptions) -> tuple[Feeds, Feeds]:
    """Inputs for a second export, and the outputs that it gives for them."""
    for role, own, other in (
        ("input", model.graph.inputs, export.graph.inputs),
        ("output", model.graph.outputs, export.graph.outputs),
    ):
        names = _by_name(own)
        for value in other:
            if value.const_value is None and value.name not in names:
                advice = suggest(value.name or "", names)
                raise UsageError(f"the model has no {role} {value.name!r}. {advice}")
    _check_weights(model, export)
    own_options = VerifyOptions(input_ranges=options.input_ranges, seed=options.seed)
    with Runner(options.time_limit, options.custom_ops) as runner:
        tested = ModelUnderTest(export, runner, ShapeAnalysis(export).run())
        try:
            return telling_run(Session(tested, own_options))
        except RunError as error:
            raise UsageError(
                f"this export gives no true outputs, as it does not run: {error}"
            ) from error


def telling_run(session: Session) -> tuple[Feeds, Feeds]:
    """A run at the first sizes that work, on inputs with which the outputs move."""
    outputs: Feeds | RunError = RunError("no sizes meet its conditions")
    for sizes in session.candidates():
        if not isinstance(outputs := session.attempt(sizes), RunError):
            session.variation.observe(outputs)
            is_widened = session.widen_inputs(sizes)
            feeds = session.feeds(sizes)
            return feeds, session.tested.run(feeds) if is_widened else outputs
    assert isinstance(outputs, RunError)
    raise outputs


def _check_weights(model: ir.Model, export: ir.Model) -> None:
    if shares_no_weight(model, export):
        raise UsageError(f"it is an export of other weights: it shares none. {_SAME_CHECKPOINT}")
    pairing = Pairing(model, export)
    for node in model.graph:
        is_table = node.op_type == "Gather"
        if not is_table and not any(word in node.op_type for word in _LEARNED):
            continue
        for index, value in enumerate(node.inputs[:1] if is_table else node.inputs):
            own, twin = constant_tensor(value), pairing.operand(node, index)
            if own is None or twin is None or twin.content is None or not is_weight(own):
                continue
            if own.shape == twin.content.shape and not _proportional(own, twin.content):
                raise UsageError(
                    f"it is an export of other weights: those of {node.name} differ from "
                    f"the model's. {_SAME_CHECKPOINT}"
                )


def shares_no_weight(first: ir.Model, second: ir.Model) -> bool:
    """Whether both models have learned weights, and none in common."""
    own, other = _weight_marks(first), _weight_marks(second)
    return min(len(own), len(other)) > 1 and own.isdisjoint(other)


def _weight_marks(model: ir.Model) -> set[tuple[int, float]]:
    """Each learned weight's size and largest value, which no transposing changes."""
    learned = (node for node in model.graph if any(word in node.op_type for word in _LEARNED))
    tensors = (constant_tensor(value) for node in learned for value in node.inputs)
    return {
        (it.size, float(it.numpy().max())) for it in tensors if it is not None and is_weight(it)
    }


def _proportional(first: ir.TensorProtocol, second: ir.TensorProtocol) -> bool:
    """Equal up to one factor: an exporter may fold `1/length` into a weight."""
    if first.tobytes() == second.tobytes():
        return True
    one, other = (it.numpy().astype(np.float32) for it in (first, second))
    one, other = (it / (np.abs(it).max() or 1) for it in (one, other))
    return bool(np.allclose(one, other, atol=2e-3, equal_nan=True))


def _by_name(values: Iterable[ir.Value]) -> dict[str, ir.Value]:
    return {value.name or "": value for value in values}
