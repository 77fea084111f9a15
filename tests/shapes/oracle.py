"""Compares all that the analysis claims with what unoptimised onnxruntime computes."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.ir_utils.shapes.facts import VARYING, Ratio


class Oracle:
    """One analysis and one session of a model, with every value of the main graph exposed."""

    def __init__(self, model):
        self.analysis = ShapeAnalysis(model).run()
        self.values = [value for node in model.graph for value in node.outputs if value.name]
        proto = ir.to_proto(model)
        del proto.graph.value_info[:], proto.graph.output[:]
        proto.graph.output.extend(map(_without_shape, self.values))
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = ort.InferenceSession(proto.SerializeToString(), options)

    def observe(self, feeds):
        """Each value's content in one run."""
        results = self._session.run([value.name for value in self.values], feeds)
        inputs = [value for value in self.analysis.model.graph.inputs if value.name in feeds]
        return {**{value: feeds[value.name] for value in inputs}, **dict(zip(self.values, results))}

    def false_claims(self, feeds):
        return false_claims(self.analysis, self.observe(feeds))


def false_claims(analysis, observed):
    """A line for each fact or constraint that the observed values contradict."""
    pairs = [
        (value.name, *pair)
        for value, content in observed.items()
        for pair in _tensors(analysis.fact(value), content)
    ]
    sizes = {}
    for _, fact, array in pairs:
        for dim, size in zip(fact.shape or (), array.shape):
            if dims.symbol_name(dim) and dim != VARYING:
                sizes.setdefault(dims.symbol_name(dim), size)
    wrong = [
        f"{name}: claimed {fact}, found {array.dtype} {array.shape} {array.ravel()[:8]} at {sizes}"
        for name, fact, array in pairs
        if not _holds(fact, array, sizes)
    ]
    for constraint in analysis.constraints:
        found = {_evaluate(dim, sizes) for dim in (constraint.left, constraint.right)} - {None}
        if len(found - ({1} if constraint.kind == "broadcast" else set())) > 1:
            wrong.append(f"{constraint.node.op_type} runs without {constraint} at {sizes}")
    return wrong


def is_resolved(analysis, fact):
    """Whether every dim is a number or an expression of the input dims."""
    if fact.item is not None:
        return all(is_resolved(analysis, item) for item in fact.items or [fact.item])
    return fact.shape is not None and all(map(analysis.is_resolved, fact.shape))


def _without_shape(value):
    if isinstance(value.type, ir.TensorType):
        return onnx.helper.make_tensor_value_info(value.name, value.dtype, None)
    return onnx.ValueInfoProto(name=value.name)


def _tensors(fact, content):
    if fact.is_optional:
        fact = fact.item
    if isinstance(content, list):
        if fact.items is not None:
            yield from zip(fact.items, content, strict=True)
        yield from ((fact.item or fact, array) for array in content)
    elif content is not None:
        yield fact, np.asarray(content)


def _holds(fact, array, sizes):
    if fact.item is not None or fact.rank not in (None, array.ndim):
        return False
    if fact.dtype not in (None, ir.DataType.STRING) and fact.dtype.numpy() != array.dtype:
        return False
    claims = [*zip(fact.shape or (), array.shape)]
    if fact.elements is not None:
        if len(fact.elements) != array.size:
            return False
        claims += zip(fact.elements, array.ravel().tolist())
    for claim, found in claims:
        claimed = _evaluate(claim, sizes)
        is_rounded = isinstance(claim, Ratio) and claimed is not None
        if is_rounded and np.float32(claimed) == np.float32(found):
            continue
        if claimed not in (None, found) and not (np.isnan(found) and np.isnan(claimed)):
            return False
    return True


def _evaluate(element, sizes):
    if isinstance(element, Ratio):
        numerator = _evaluate(element.numerator, sizes)
        return None if numerator is None else numerator / element.denominator
    if isinstance(element, dims.Expr):
        return dims.evaluate(element, sizes) if element.symbols <= sizes.keys() else None
    return element
