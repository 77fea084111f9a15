"""The operators of `ai.onnx.ml`, and strings."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.batching.support import row_loops
from tests.support import noise, run

ML = "ai.onnx.ml."
LINEAR = "coefficients = [1.0, 2.0, -1.0, 0.5, 0.0, 1.0], intercepts = [0.0, 1.0]"
SVM = """kernel_type = "LINEAR", vectors_per_class = [1, 1, 1, 1], classlabels_ints = [0, 1, 2, 3],
    support_vectors = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0],
    coefficients = [1.0, -1.0, 0.5, 1.0, 2.0, 1.0, -1.0, 0.5, 1.0, 2.0, 1.0, -2.0],
    rho = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5], kernel_params = [1.0, 0.0, 3.0]"""
COUNT = """TfIdfVectorizer <mode = "TF", min_gram_length = 1, max_gram_length = 1,
    max_skip_count = 0, ngram_counts = [0], ngram_indexes = [0, 1], pool_strings = ["a", "%s"]>"""
TOKENS = 'com.microsoft.Tokenizer <mark = 0, mincharnum = 1, pad_value = "#", tokenexp = "[a-z]+">'
LOWER = 'StringNormalizer <case_change_action = "LOWER", locale = "C"'
WORDS = np.array([["A", "b", "a"], ["c", "B", "b"], ["a", "a", "c"]], object)
TEXTS = np.array([["a b A a"], [""], ["b"]], object)


def model_of(given, result, body, opset=20):
    text = f"""<ir_version: 9, opset_import: ["" : {opset}, "ai.onnx.ml" : 2, "com.microsoft" : 1]>
        g ({given} x) => ({result} y) <int64[1] flat = {{-1}}, int64[2] row = {{1, -1}},
            int64[2] picks = {{2, 0}}, int64[1] first = {{0}}, float[3] classes = {{5, 6, 7}}>
        {{ {body} }}"""
    return onnx.parser.parse_model(text)


def check(model, x):
    """Returns the Loops."""
    result = onnx_mend.repair(model, dynamic_batch=True, verify=False)
    onnx.checker.check_model(result.to_proto(), full_check=True)
    alone = [run(model, x=row[None])[0] for row in x]
    (whole,) = run(result.to_proto(), x=x)
    if isinstance(whole, list):
        assert whole == [it for maps in alone for it in maps]
    elif whole.dtype == object:
        assert whole.ravel().tolist() == np.ravel(alone).tolist()
    else:
        np.testing.assert_allclose(whole.ravel(), np.ravel(alone), 1e-5, 1e-6)
    return row_loops(result)


@pytest.mark.parametrize("form", ["Identity(x)", "Reshape(x, flat)"])
@pytest.mark.parametrize(
    "body",
    [
        f"r = {ML}Scaler <offset = [1.0, 2.0, 3.0], scale = [1.0, 2.0, 3.0]> (v)",
        f'r = {ML}Normalizer <norm = "L2"> (v)',
        f"r = {ML}Binarizer(v)",
        f"r = {ML}Imputer <imputed_value_floats = [1.0, 2.0, 3.0], replaced_value_float = 0.0> (v)",
        f"r = {ML}LinearRegressor <{LINEAR}, targets = 2> (v)",
        f"l, r = {ML}LinearClassifier <{LINEAR}, classlabels_ints = [0, 1]> (v)",
        f"l, r = {ML}SVMClassifier <{SVM}> (v)",
        f"r = {ML}FeatureVectorizer <inputdimensions = [3, 3]> (v, classes)",
        f"r = {ML}ArrayFeatureExtractor(v, picks)",
        f"i = ArgMax <axis = -1> (v) r = {ML}ArrayFeatureExtractor(classes, i)",
        f"i = ArgMax <axis = -1> (v) r = {ML}ArrayFeatureExtractor(v, i)",
        f"i = ArgMax <axis = -1> (v) r = {ML}OneHotEncoder <cats_int64s = [0, 1, 2]> (i)",
    ],
)
def test_a_table_or_one_sample_needs_no_loop(form, body):
    model = model_of("float[1,3]", "float[1,?]", f"v = {form} {body} y = Reshape(r, row)")
    assert check(model, noise(4, 3)) == []


@pytest.mark.parametrize("form", ["Identity(x)", "Reshape(x, flat)"])
def test_a_zip_map_gives_a_map_for_each_row(form):
    body = f"v = {form} y = {ML}ZipMap <classlabels_int64s = [4, 5, 6]> (v)"
    assert check(model_of("float[1,3]", "seq(map(int64, float))", body), noise(4, 3)) == []


@pytest.mark.parametrize(("counted", "has_loop"), [("b", False), ("#", True)])
def test_tokens_are_padded_to_the_longest_text_only_where_nothing_counts_that(counted, has_loop):
    body = f"""f = Reshape(x, flat) n = {LOWER}> (f) t = {TOKENS} (n)
        w = Flatten(t) y = {COUNT % counted} (w)"""
    assert bool(check(model_of("string[1,1]", "float[1,2]", body), TEXTS)) == has_loop


def test_strings_are_normalised_without_a_loop():
    assert check(model_of("string[1,3]", "string[1,3]", f"y = {LOWER}> (x)"), WORDS) == []


@pytest.mark.parametrize("opset", [10, 20])
def test_strings_enter_and_leave_a_loop_whole(opset):
    dropped = f'{LOWER}, stopwords = ["c"]>'
    body = f"n = {dropped} (x) y = {COUNT % 'b'} (n)"
    assert check(model_of("string[1,3]", "float[1,2]", body, opset), WORDS)
    assert check(model_of("string[1,1]", "string[1,1]", f"y = {dropped} (x)", opset), WORDS[:, :1])


def test_strings_are_gathered_whole_with_the_batch_behind_the_axis():
    body = "t = Transpose(x) g = Gather(t, picks) y = Transpose(g)"
    assert check(model_of("string[1,3]", "string[1,2]", body), WORDS) == []
