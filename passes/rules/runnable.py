"""Rules for files that pass the checker and do not run."""

from onnx_mend.passes.rules.rule import Rule, rare

NEAREST_KERNEL = Rule(
    "nearest-kernel",
    "a node that has no kernel for its type may compute in the nearest float that has one",
    rivals=(
        rare("values that need every digit, the whole range or the very rounding of their type"),
    ),
    example="a float64 Conv computes in float32, and returns float64",
)
FINITE_FILL = Rule(
    "finite-fill",
    "an infinite float16 constant that causes NaN was a large finite one",
    rivals=(rare("a fill whose exact size reaches an output on other inputs"),),
    example="(1 - mask) * -inf becomes (1 - mask) * -32752",
)
DATA_BESIDE_MODEL = Rule(
    "data-beside-model",
    "a data file beside the model is the one that it names in another folder",
    rivals=(rare("another model's data, of the same name and the very same size"),),
    example="export/model.onnx.data is read from model.onnx.data",
)
AXIS_THAT_FITS = Rule(
    "axis-that-fits",
    "slopes or scales belong to the one axis of channels that is as long as they are",
    rivals=(rare("a dim that is declared dynamic, and always has just that size"),),
    example="6 slopes for [batch, 6, height, width] become [6, 1, 1]",
)
FIRST_FITTING_AXIS = Rule(
    "first-fitting-axis",
    "slopes or scales that fit several axes belong to the first of them",
    rivals=(rare("a later axis"),),
    example="4 scales for [4, 3, 4] lie along axis 0",
    is_opt_in=True,
)
LAST_FITTING_AXIS = Rule(
    "last-fitting-axis",
    "slopes or scales that fit several axes belong to the last of them",
    rivals=(rare("an earlier axis"),),
    example="4 scales for [4, 3, 4] lie along axis 2",
    is_opt_in=True,
)
DENSE_THAT_FITS = Rule(
    "dense-that-fits",
    "a Gemm on more axes has the one reading that fits its weights, later nodes and declarations",
    rivals=(rare("a framework that flattens the axes in another order"),),
    example="[batch, 6, 2, 2] is flattened for weights of 24 inputs",
)
FLATTEN_EXAMPLES = Rule(
    "flatten-examples",
    "a Gemm on more than two axes flattens all but the first",
    rivals=(rare("a dense layer along the last axis"),),
    example="[batch, 1, 8] gives [batch, 5]",
    is_opt_in=True,
)
KEEP_AXES = Rule(
    "keep-axes",
    "a Gemm on more than two axes works along the last, and keeps the others",
    rivals=(rare("a dense layer that returns a matrix"),),
    example="[batch, length, 8] gives [batch, length, 5]",
    is_opt_in=True,
)
MERGE_ROWS = Rule(
    "merge-rows",
    "a Gemm on more than two axes works along the last, and merges the others",
    rivals=(rare("a dense layer that keeps its axes"),),
    example="[batch, length, 8] gives [batch*length, 5]",
    is_opt_in=True,
)
