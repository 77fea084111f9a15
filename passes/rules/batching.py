"""Rules that say which dim is the batch. How the batch is then added rests on none."""

from onnx_mend.passes.rules.rule import Rule, common, rare

FIRST_AXIS_IS_BATCH = Rule(
    "first-axis-is-batch",
    "a first axis that was 1 counts independent rows, unless a name or an operator denies it",
    rivals=(common("a sequence of one step, whose mask and positions the export folded away"),),
    example="x[1,1,8] asked to be [d,1,8] gives, for each row, what the original gives for it",
)
LITERAL_ONE_IS_BATCH = Rule(
    "literal-one-is-batch",
    "literal shapes that join the rows of a batch were written for a batch of 1",
    rivals=(rare("a model that joins its rows on purpose"),),
    example="x[batch,6,4] reshaped to [1,-1,4] stays [batch,6,4]",
)
