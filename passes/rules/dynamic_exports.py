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
    example="y[batch,frames] after a pad up to 4000 samples is declared y[batch,500]",
)
