"""ONNX's operator cases as an export would have them, with inputs that reach the edges."""

import contextlib
import dataclasses
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from benchmarks.operator_sweep.comparing import difference
from benchmarks.operator_sweep.drawing import drawn_models
from benchmarks.operator_sweep.runs import in_a_worker
from benchmarks.operator_sweep.variations import other_settings, other_types
from tests.shapes.test_conformance import cases, content_of
from tests.targets.operator_cases import own_cases

VARIANTS = ("static", "dynamic", "retyped", "varied", "drawn", "own")
STATIC, DYNAMIC, RETYPED, VARIED, DRAWN, OWN = VARIANTS
LARGE = 100
"""exp() of this overflows float32."""

_MOST_FOR_REFERENCE = 20_000
_DRAWS = 10
_TRIES = 4
"""On how many cases of an operator a value of an attribute is tried, until it fits one."""
_WEIGHTS = {"W", "w", "weight", "weights", "R", "P"}
_RANDOM = ("test_bernoulli", "test_training_dropout")


@dataclass
class Trial:
    """Inputs, and the outputs that are right for them."""

    label: str
    feeds: dict
    expected: list
    rival: "Trial | None" = None
    """ONNX's recorded outputs, where onnxruntime's differ. Either counts as right."""


@dataclass
class Case:
    """A model of one operator, and the trials that it must pass."""

    name: str
    variant: str
    model: onnx.ModelProto
    trials: list
    has_onnxruntime: bool
    """Otherwise the only truth is ONNX's recorded output."""

    @property
    def is_dynamic(self):
        shapes = (value.type.tensor_type.shape for value in self.model.graph.input)
        return any(dim.dim_param for shape in shapes for dim in shape.dim)

    @property
    def operator(self):
        return self.model.graph.node[-1].op_type


def is_in_sample(name, one_in):
    """A fixed share of the cases, which stays the same as ONNX adds others."""
    return zlib.crc32(name.encode()) % one_in == 0


def all_cases():
    """Every variant of the cases whose inputs and outputs are tensors of numpy's number types."""
    seen_types, seen_settings = set(), Counter()
    for source in cases():
        is_wanted = "_expanded" not in source.name and not source.name.startswith(_RANDOM)
        static = _static(source) if is_wanted else None
        if static is None:
            continue
        yield static
        if not static.has_onnxruntime or static.trials[0].rival:
            continue
        if dynamic := _dynamic(static):
            yield dynamic
        yield from _varied(static, seen_settings)
        for dtype in other_types(static.model):
            key = (static.operator, dtype)
            if key not in seen_types and (retyped := _retyped(static, dtype)):
                seen_types.add(key)
                yield retyped
    yield from drawn_cases()
    for name, model, all_feeds in own_cases():
        trials = _trials(model, {f"feeds {at}": feeds for at, feeds in enumerate(all_feeds)})
        assert len(trials) == len(all_feeds), f"onnxruntime does not run {name}"
        yield Case(name, OWN, model, trials, True)


def drawn_cases():
    """Each draw that onnxruntime runs, as it is and with dynamic dims."""
    for name, model, feeds in drawn_models(_DRAWS):
        if trial := _agreed_trial(model, feeds):
            _declare(model.graph.output, trial.expected)
            yield (static := Case(name, DRAWN, model, [trial], True))
            if dynamic := _dynamic(static):
                yield dataclasses.replace(dynamic, name=f"{name}_dynamic", variant=DRAWN)


def _static(source):
    model = _copy(source.model)
    graph = model.graph
    inputs, outputs = ([content_of(data) for data in part] for part in source.data_sets[0])
    if not all(map(_is_numeric, [*graph.input, *graph.output])):
        return None
    feeds = {}
    for index, (value, content) in enumerate(zip(list(graph.input), map(np.asarray, inputs))):
        if index and content.ndim <= 1:
            graph.initializer.append(numpy_helper.from_array(content, value.name))
            graph.input.remove(value)
        else:
            feeds[value.name] = content
    model.ir_version = max(model.ir_version, 4)
    trials = _trials(model, {"recorded": feeds, **_edges(feeds)})
    recorded = Trial("recorded", feeds, [np.asarray(output) for output in outputs])
    if not trials or trials[0].label != "recorded":
        return Case(source.name, STATIC, model, [recorded], False)
    if difference(trials[0].expected, recorded):
        trials = [Trial("recorded", feeds, trials[0].expected, recorded)]
    return Case(source.name, STATIC, model, trials, True)


def _dynamic(static):
    """Dims of one size share a name, and are dynamic if onnxruntime runs with them doubled."""
    feeds = static.trials[0].feeds
    weights = _weights(static.model)
    data = {name: array for name, array in feeds.items() if name not in weights}
    sizes = {
        n for array in data.values() for axis, n in enumerate(array.shape) if n > 1 or not axis
    }

    # onnxruntime does not check that a loss has a weight for each class.
    sizes -= {n for it in static.model.graph.initializer if it.name in weights for n in it.dims}

    def attempt(chosen):
        doubled = {
            name: np.tile(array, [1 + _is_free(array, axis, chosen) for axis in range(array.ndim)])
            for name, array in data.items()
        }
        model = _with_dynamic_dims(static.model, data, chosen)
        trials = _trials(model, {"doubled": feeds | doubled})
        return model, [trial for trial in trials if _is_confirmed(model, trial)]

    free = {size for size in sizes - {0} if attempt({size})[1]}
    model, doubled = attempt(free)
    if not free or not doubled:
        return None
    return Case(static.name, DYNAMIC, model, static.trials + doubled, True)


def _is_confirmed(model, trial):
    """Whether ONNX's reference agrees. Some of onnxruntime's kernels run on inputs that misfit."""
    if sum(array.size for array in trial.feeds.values()) > _MOST_FOR_REFERENCE:
        return True
    try:
        outputs = ReferenceEvaluator(model).run(None, trial.feeds)
    except Exception:  # whatever numpy raises
        return False
    return [np.shape(it) for it in outputs] == [it.shape for it in trial.expected]


def _is_free(array, axis, sizes):
    return array.shape[axis] in sizes and (array.shape[axis] > 1 or not axis)


def _with_dynamic_dims(model, data, sizes):
    model = _copy(model)
    del model.graph.value_info[:]
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if value.name in data and _is_free(data[value.name], axis, sizes):
                dim.dim_param = f"n{data[value.name].shape[axis]}"
    for value in model.graph.output:
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    return model


def _weights(model):
    """The inputs that an export has as initializers, whatever their rank."""
    node = model.graph.node[-1]
    formals = onnx.defs.get_schema(node.op_type, domain=node.domain).inputs
    return {name for name, formal in zip(node.input, formals) if formal.name in _WEIGHTS}


def _retyped(static, dtype):
    """The case with another type for float32, if ONNX and onnxruntime allow that."""
    model, feeds = _copy(static.model), static.trials[0].feeds
    if not feeds or next(iter(feeds.values())).dtype != np.float32:
        return None

    def convert(array):
        if array.dtype != np.float32:
            return array
        if np.dtype(dtype).kind == "f":
            return array.astype(dtype)
        if dtype is np.bool_:
            return np.asarray(array > np.median(array))
        whole = np.ceil(np.abs(np.nan_to_num(array)).clip(max=9) * 3).clip(1, 9)
        return np.asarray(
            whole if np.dtype(dtype).kind == "u" else np.copysign(whole, array)
        ).astype(dtype)

    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    for tensor in model.graph.initializer:
        tensor.CopyFrom(
            numpy_helper.from_array(convert(numpy_helper.to_array(tensor)), tensor.name)
        )
    feeds = {name: convert(array) for name, array in feeds.items()}
    edges = {} if dtype in (np.float16, np.int8) else _edges(feeds)
    trials = _trials(model, {"recorded": feeds, **edges})
    name = f"{static.name}_as_{dtype.__name__}"
    return Case(name, RETYPED, model, trials, True) if trials else None


def _varied(static, seen):
    """The case with one attribute changed, where onnxruntime and ONNX's reference agree on it."""
    feeds = static.trials[0].feeds
    if not 0 < sum(array.size for array in feeds.values()) <= _MOST_FOR_REFERENCE:
        return
    for label, model in other_settings(static.model):
        if seen[static.operator, label] >= _TRIES:
            continue
        seen[static.operator, label] += 1
        if trial := _agreed_trial(model, feeds):
            seen[static.operator, label] = _TRIES
            _declare(model.graph.output, trial.expected)
            yield Case(f"{static.name}_with_{label}", VARIED, model, [trial], True)


def _agreed_trial(model, feeds):
    """The trial, if it has elements and onnxruntime and ONNX's reference agree on them."""
    try:
        outputs = ReferenceEvaluator(model).run(None, feeds)
        (trial,) = in_a_worker(_trials, model, {"recorded": feeds})  # onnxruntime may abort
        differs = difference(outputs, trial)
    except Exception:  # whatever numpy raises
        return None
    return trial if not differs and all(it.size for it in trial.expected) else None


def pinned(case):
    """One of our own cases at the sizes of its last trial, for a target with static shapes."""
    if case.variant != OWN:
        return case
    model, trial = _copy(case.model), case.trials[-1]
    _declare(model.graph.input, [trial.feeds[value.name] for value in model.graph.input])
    return dataclasses.replace(case, model=model, trials=[trial])


def _declare(values, arrays):
    for value, array in zip(values, arrays):
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        value.CopyFrom(helper.make_tensor_value_info(value.name, dtype, array.shape))


def _edges(feeds):
    """The first input with every other sign turned, and for floats also large."""
    name, first = next(iter(feeds.items()), (None, np.empty(0)))
    if first.dtype.kind == "u" and first.size:
        sign_bits = np.resize(np.array([1 << 8 * first.itemsize - 1, 0], first.dtype), first.shape)
        return {"sign bit": feeds | {name: np.asarray(first ^ sign_bits)}}
    if first.dtype.kind not in "if" or not first.size:
        return {}
    signed = np.asarray(first * np.resize([-1, 1], first.shape)).astype(first.dtype)
    edges = {"signed": feeds | {name: signed}}
    peak = np.abs(first[np.isfinite(first)]).max(initial=0)
    if first.dtype in (np.float32, np.float64) and 0 < peak < LARGE:
        edges["large"] = feeds | {name: np.asarray(signed * (LARGE / peak), first.dtype)}
    return edges


def _trials(model, all_feeds):
    """One trial for each of the feeds that onnxruntime runs."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    trials = []
    # onnxruntime's errors share no base class.
    with contextlib.suppress(Exception):
        session = ort.InferenceSession(model.SerializeToString(), options)
        for label, feeds in all_feeds.items():
            with contextlib.suppress(Exception):
                trials.append(Trial(label, feeds, session.run(None, feeds)))
    return trials


def _is_numeric(value):
    elem_type = value.type.tensor_type.elem_type
    dtype = helper.tensor_dtype_to_np_dtype(elem_type) if elem_type else np.dtype(object)
    return dtype.kind in "biuf" and dtype.type.__module__ == "numpy"


def _copy(model):
    return onnx.ModelProto.FromString(model.SerializeToString())
