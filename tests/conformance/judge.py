"""Takes one operator case through the default pipeline, and runs what comes out."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

import onnx_mend
from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.dims.text import parse_dim
from tests.conformance.variants import EXPORTED, variant_of

ONNXRUNTIME, REFERENCE, NO_RUNTIME = "onnxruntime", "onnx.reference", "no runtime"


@dataclass
class Outcome:
    faults: list = field(default_factory=list)
    runtime: str = NO_RUNTIME
    rewritten: bool = False
    repaired: bool = False
    refused: bool = False
    sizes: int = 0
    """At how many sizes the result ran."""
    dims: int = 0
    """How many declared dims were compared with real ones."""


def judge(case, kind, verify=False, target=None):
    """The product's own verification is no part of the judgement, but must not refuse a case."""
    variant = variant_of(case, kind)
    try:
        options = {"verify": verify, "target": target, "seed": 0}
        result = onnx_mend.repair(variant.model, **options)
        if any(it.code == "no-kernel" for it in result.repairs) and not _runs(variant):
            # A true fault. benchmarks/missing_kernels.py judges that repair.
            result = onnx_mend.repair(variant.model, skip_passes=["mend-kernels"], **options)
    except Exception as error:
        if kind == EXPORTED and isinstance(error, onnx_mend.RepairError):
            return Outcome(refused=True)
        return Outcome([f"{type(error).__name__}: {error}"])
    original, repaired = variant.model, result.to_proto()
    outcome = Outcome(rewritten=_computation(original) != _computation(repaired))
    if kind == EXPORTED:  # A constant beside a symbolic dim is what a frozen export looks like.
        outcome.repaired = bool(result.repairs)
    else:
        # ONNX writes cases for its newest opset before onnxruntime takes it.
        repairs = (found for found in result.repairs if found.code != "opset-too-new")
        outcome.faults += [f"found a fault: {found.message}" for found in repairs]
    if _interface(original) != _interface(repaired):
        outcome.faults.append("the inputs or outputs changed")
    if (complaint := _complaint(repaired)) and not _complaint(original):
        outcome.faults.append(f"the checker rejects the result: {complaint}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _compare(case, variant, repaired, outcome)
    return outcome


def _runs(variant):
    try:
        _session(variant.model).run(None, variant.feeds)
    except Exception:
        return False
    return True


def _compare(case, variant, repaired, outcome):
    for runtime, start in ((ONNXRUNTIME, _session), (REFERENCE, ReferenceEvaluator)):
        try:
            original = start(variant.model)
            runs = [(variant.feeds, original.run(None, variant.feeds))]
        except Exception:
            continue
        outcome.runtime = runtime
        break
    else:
        if outcome.rewritten:
            outcome.faults.append("rewritten, and no runtime can run the original")
        _check_dims(repaired, variant.feeds, variant.recorded, outcome)
        return
    if variant.symbolic and runtime == ONNXRUNTIME and not outcome.repaired:
        runs += _other_size(original, variant)
    try:
        exposed = _with_every_value_exposed(repaired) if runtime == ONNXRUNTIME else repaired
        exposed, results = _run_all(start, (exposed, repaired), [feeds for feeds, _ in runs])
    except Exception as error:
        outcome.faults.append(f"the result does not run on {runtime}: {error}")
        return
    for (feeds, expected), actual in zip(runs, results):
        outcome.sizes += 1
        if _shapes(runs[0][1]) == _shapes(variant.recorded):
            _check_dims(exposed, feeds, actual, outcome)
        elif feeds is variant.feeds:  # The runtime has the shapes wrong, even for the original.
            _check_dims(repaired, feeds, variant.recorded, outcome)
        # A folded constant may side with ONNX's record where the runtime departs from it.
        accepted = [expected, variant.recorded] if feeds is variant.feeds else [expected]
        if _is_random(variant.model):
            actual, accepted = _shapes(actual[: len(expected)]), [_shapes(expected)]
        if not any(_same(actual[: len(expected)], wanted, case) for wanted in accepted):
            outcome.faults.append(f"the result differs on {runtime} at size {outcome.sizes}")


def _is_random(model):
    return any(
        node.op_type.startswith(("Bernoulli", "Random"))
        and all(attribute.name != "seed" for attribute in node.attribute)
        for node in model.graph.node
    )


def _shapes(outputs):
    return [np.shape(output) for output in outputs if not isinstance(output, list)]


def _session(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return ort.InferenceSession(model.SerializeToString(), options)


def _other_size(original, variant):
    """The first doubled inputs that the original accepts, with outputs of the declared ranks."""
    for feeds in variant.doubled_feeds():
        try:
            outputs = original.run(None, feeds)
        except Exception:
            continue
        if [*map(len, _shapes(outputs))] == [*map(len, _shapes(variant.recorded))]:
            return [(feeds, outputs)]
    return []


def _run_all(start, models, all_feeds):
    """onnxruntime cannot hand every element type to numpy, so the plain model is the fallback."""
    for model in models:
        try:
            session = start(model)
            return model, [session.run(None, feeds) for feeds in all_feeds]
        except Exception:
            if model is models[-1]:
                raise


def _with_every_value_exposed(model):
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    graph = exposed.graph
    computed = {name for node in graph.node for name in node.output}
    computed -= {value.name for value in graph.output}
    graph.output.extend(value for value in graph.value_info if value.name in computed)
    return exposed


def _check_dims(model, feeds, outputs, outcome):
    """A name must mean one size everywhere, and an expression must give the real size."""
    observed = [(value, feeds[value.name]) for value in model.graph.input if value.name in feeds]
    sizes = {}
    for value, content in [*observed, *zip(model.graph.output, outputs)]:
        if not value.type.tensor_type.HasField("shape"):
            continue
        declared, shape = value.type.tensor_type.shape.dim, np.shape(content)
        claimed = [_size(dim, size, sizes) for dim, size in zip(declared, shape)]
        outcome.dims += len(claimed)
        if len(declared) != len(shape) or tuple(claimed) != shape:
            text = [dim.dim_param or dim.dim_value for dim in declared]
            outcome.faults.append(f"{value.name} is declared {text}, and is {shape} at {sizes}")


def _size(dim, real, sizes):
    if dim.HasField("dim_value"):
        return dim.dim_value
    if dim.dim_param.isidentifier():
        return sizes.setdefault(dim.dim_param, real)
    return dims.evaluate(parse_dim(dim.dim_param), sizes) if dim.dim_param else real


def _same(actual, expected, case):
    if actual is None or expected is None:
        return actual is expected
    if isinstance(expected, list):
        is_alike = isinstance(actual, list) and len(actual) == len(expected)
        return is_alike and all(_same(*pair, case) for pair in zip(actual, expected))
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind in "OU":
        return actual.tolist() == expected.tolist()
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind in "iub":
        return np.array_equal(actual, expected)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    return np.allclose(actual.astype(wide), expected.astype(wide), case.rtol, case.atol, True)


def _computation(model):
    nodes = [
        (node.op_type, node.input, node.output, sorted(node.attribute, key=lambda a: a.name))
        for node in model.graph.node
    ]
    return nodes, [(tensor.name, tensor.raw_data) for tensor in model.graph.initializer]


def _interface(model):
    return [[value.name for value in values] for values in (model.graph.input, model.graph.output)]


def _complaint(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None
