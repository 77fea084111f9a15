"""The operators of classical machine learning, and those for text."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.ir_utils.dims import Dim
from onnx_mend.ir_utils.graph.forms import ML_DOMAIN
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.operation import Operation
from onnx_mend.ir_utils.shapes.registry import MICROSOFT, ShapeRules

RULES = ShapeRules()

_FLOAT, _INT64, _STRING = ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.STRING


def _samples(op: Operation, index: int = 0) -> Dim:
    """A vector is one sample."""
    shape = op.shape(index)
    return shape[0] if len(shape) > 1 else 1


def _count(op: Operation, *names: str) -> int:
    """The length of whichever of these lists the node has."""
    return max(len(op.attribute(name, ())) for name in names)


@RULES.register("Binarizer", "Imputer", domain=ML_DOMAIN)
def _like_input(op: Operation) -> Fact:
    return Fact(op.input(0).dtype, op.input(0).shape)


@RULES.register("Normalizer", "Scaler", domain=ML_DOMAIN)
def _scaled(op: Operation) -> Fact:
    return Fact(_FLOAT, op.input(0).shape)


@RULES.register("ArrayFeatureExtractor", domain=ML_DOMAIN)
def _extract(op: Operation) -> Fact:
    return Fact(op.input(0).dtype, (*(op.shape(0)[:-1] or (1,)), op.product(op.shape(1))))


@RULES.register("FeatureVectorizer", domain=ML_DOMAIN)
def _join_features(op: Operation) -> Fact:
    return Fact(_FLOAT, (_samples(op), sum(op.attribute("inputdimensions"))))


@RULES.register("OneHotEncoder", domain=ML_DOMAIN)
def _one_hot(op: Operation) -> Fact:
    return Fact(_FLOAT, (*op.shape(0), _count(op, "cats_int64s", "cats_strings")))


@RULES.register("LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor", domain=ML_DOMAIN)
def _regress(op: Operation) -> Fact:
    return Fact(_FLOAT, (_samples(op), op.attribute("targets") or op.attribute("n_targets", 1)))


@RULES.register("LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier", domain=ML_DOMAIN)
def _classify(op: Operation) -> list[Fact]:
    classes = _count(op, "classlabels_ints", "classlabels_int64s", "classlabels_strings")
    scores: Dim = classes
    if op.node.op_type == "LinearClassifier":
        scores = _count(op, "intercepts")
        scores = 2 if (scores, classes) == (1, 2) else scores or op.fresh()
    elif op.node.op_type == "SVMClassifier" and classes > 2 and not op.attribute("prob_a"):
        scores = classes * (classes - 1) // 2 if op.attribute("vectors_per_class") else classes
    label = _STRING if op.attribute("classlabels_strings") else _INT64
    return [Fact(label, (_samples(op),)), Fact(_FLOAT, (_samples(op), scores))]


@RULES.register("StringNormalizer")
def _normalise(op: Operation) -> Fact:
    """Stop words are left out. If nothing remains, an empty string does."""
    *leading, count = op.shape(0)
    keeps_count = count == 1 or not op.attribute("stopwords")
    return Fact(_STRING, (*leading, count if keeps_count else op.fresh()))


@RULES.register("Tokenizer", domain=MICROSOFT)
def _tokenise(op: Operation) -> Fact:
    shape = op.input(0).shape
    return Fact(_STRING, None if shape is None else (*shape, op.fresh()))
