"""Rules that say which dim is the batch, and that its rows are independent."""

from onnx_mend.passes.rules.rule import Rival, Rule, common, rare

FIRST_AXIS_IS_BATCH = Rule(
    "first-axis-is-batch",
    "a first axis of size 1 is the batch, unless a name or an operator shows otherwise",
    rivals=(
        common("a sequence of length 1 there, whose mask and positions the export folded away"),
    ),
    example="x[1,1,8] asked to be [d,1,8] gives, for each row, what the original gives for it",
)
ONLY_AXIS_OF_ONE = Rule(
    "only-axis-of-one",
    "a first axis of size 1 is the batch when no other axis could be",
    rivals=(
        Rival("a sequence of length 1 there, and no batch", False, denied_by="first-axis-is-batch"),
    ),
    example="x[1,3,8,8] asked to be [d,3,8,8] gives, for each row, what the original gives for it",
)
LITERAL_ONE_IS_BATCH = Rule(
    "literal-one-is-batch",
    "a constant shape that merges the rows of a batch was written for a batch of 1",
    rivals=(rare("a step that merges the rows on purpose"),),
    example="x[batch,6,4] reshaped to [1,-1,4] stays [batch,6,4]",
)
ROWS_STAY_APART = Rule(
    "rows-stay-apart",
    "a reduction over the batch and other axes is meant for each row separately",
    rivals=(rare("a reduction across rows, such as a loss or batch statistics"),),
    example="x / x.max() divides each row by its own maximum",
)
UNIT_AXIS_STAYS = Rule(
    "unit-axis-stays",
    "a reduction over the batch axis alone is meant for each row separately",
    rivals=(common("a reduction that is meant to combine the rows of a batch"),),
    example="x - x.mean(0) gives 0 for every row",
)
