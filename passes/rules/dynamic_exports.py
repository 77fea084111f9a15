"""Rules for dynamic exports. Each keeps a number, although a tracer may have baked it in."""

from onnx_mend.passes.rules.rule import Rule, common

FIXED_COUNT = Rule(
    "fixed-count",
    "the data selects the same number of things in every input",
    rivals=(common("a Python loop over them, which was traced on one input"),),
    example="a Split of NonZero's result into 4 parts stays",
)
STATIC_OUTPUT = Rule(
    "static-output",
    "an output axis has one size, although its author gave it a name",
    rivals=(common("a size that follows the input, and that the tracer baked in"),),
    example="y[batch,rows] after a Resize to 6 is declared y[batch,6]",
)
FIXED_MASK = Rule(
    "fixed-mask",
    "the masks of a fixed number of windows repeat over as many windows as there are",
    rivals=(common("masks that were made for the size at which the model was traced"),),
    example="scores[batch*(h//8)*(w//8),2,64,64] keep a mask of [1,16,1,64,64]",
)
BLANK_ROWS = Rule(
    "blank-rows",
    "the zeros in the second half of a table are meant",
    rivals=(common("a cache that the traced run filled only as far as it needed"),),
    example="table[:n] of 8192 rows, of which 6 are filled, serves every n up to 8192",
)
FIRST_STEPS = Rule(
    "first-steps",
    "cuts in equal steps along a dynamic axis read the same first steps at every length",
    rivals=(common("a Python loop over that axis, which the tracer unrolled"),),
    example="x[0] + x[1] + ... + x[5] of an axis of n stays",
)
POURED_ROWS = Rule(
    "poured-rows",
    "a Reshape gives more rows for a larger input, and keeps its other sizes",
    rivals=(common("a Reshape whose -1 was the batch, beside sizes that the tracer baked in"),),
    example="x[batch,n] reshaped to [-1,6] gives y[batch*n//6,6]",
)
FIXED_CANVAS = Rule(
    "fixed-canvas",
    "a pad before a convolution or a pool brings every input to one size",
    rivals=(common("SAME padding or a codec's, whose count of windows the tracer baked in"),),
    example="a pad of 7 - n before a kernel of 3 stays",
)
SAME_AREA = Rule(
    "same-area",
    "a Reshape or a table of positions has the same sides for every image of one area",
    rivals=(common("sides that the tracer baked in"),),
    example="x[h,w] reshaped to [6,4] takes an image of [4,6] too",
)
SAME_BRANCH = Rule(
    "same-branch",
    "the source does the same outside the range that dynamo recorded for a dim",
    rivals=(common("a Python `if` on the size, of which the file has one branch"),),
    example="a dim that was recorded as 2 to 32 takes every size",
)
FIXED_FACTOR = Rule(
    "fixed-factor",
    "a number that scales a sum, an index or coordinates is the same at every size",
    rivals=(common("the number of terms or a side of the map, which the tracer baked in"),),
    example="a sum over n stays divided by 6",
)
OPEN_ATTENTION = Rule(
    "open-attention",
    "the new tokens of a decoder with a cache all attend to each other",
    rivals=(
        common("a causal mask that the source leaves out for one token, as in the traced run"),
    ),
    example="scores[seq,past + seq] stay without a mask",
)
FIXED_START = Rule(
    "fixed-start",
    "the positions of a decoder's new tokens start at one number, however long its cache is",
    rivals=(common("the length of the cache, which the tracer baked in"),),
    example="arange(6, 6 + seq) stays",
)
