"""Short ways to state a graph and to read what the analysis found."""

import numpy as np

from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from tests.shapes.oracle import Oracle
from tests.support import parse


def graph(inputs, body, opset=18, **constants):
    """A model whose result is `y`. Lists of floats become float32 constants."""
    arrays = {name: np.asarray(content) for name, content in constants.items()}
    arrays = {n: a.astype(np.float32) if a.dtype == float else a for n, a in arrays.items()}
    return parse(f"g ({inputs}) => (y) {{ {body} }}", opset, **arrays)


def analyse(*args, **kwargs):
    return ShapeAnalysis(graph(*args, **kwargs)).run()


def fact_of(analysis, name="y"):
    graphs = [*analysis.model.graphs(), *(f.graph for f in analysis.model.functions.values())]
    values = (value for body in graphs for node in body for value in node.outputs)
    return analysis.fact(next(value for value in values if value.name == name))


def text(analysis, items):
    """Dims or elements as text, with ? for each one that the input dims do not settle."""
    if items is None:
        return None
    known = (x is not None and (isinstance(x, float) or analysis.is_resolved(x)) for x in items)
    return ", ".join(str(item) if is_known else "?" for item, is_known in zip(items, known))


def shape_of(analysis, name="y"):
    return text(analysis, fact_of(analysis, name).shape)


def elements_of(analysis, name="y"):
    return text(analysis, fact_of(analysis, name).elements)


def required(analysis):
    """The constraints, as `a = b` or, for broadcasting, `a ~ b`, each side in sorted order."""
    signs = {"equal": " = ", "broadcast": " ~ "}
    return {signs[c.kind].join(sorted([str(c.left), str(c.right)])) for c in analysis.constraints}


def check_against_runtime(model, sizes, **given):
    """Runs the model on ones, and returns the analysis that the run did not contradict."""
    feeds = {
        value.name: np.ones([sizes.get(str(d), d) for d in value.shape], value.dtype.numpy())
        for value in model.graph.inputs
        if value.name not in given
    }
    oracle = Oracle(model)
    assert oracle.false_claims({**feeds, **given}) == []
    assert not oracle.analysis.malformed
    return oracle.analysis
