"""Rules that say which dim is the batch, and that its rows are independent."""

from onnx_mend.passes.rules.rule import Rival, Rule, common, rare

FIRST_AXIS_IS_BATCH = Rule(
    "first-axis-is-batch",
    "a first axis that was 1 counts independent rows, unless a name or an operator denies it",
    rivals=(common("a sequence of one step, whose mask and positions the export folded away"),),
    example="x[1,1,8] asked to be [d,1,8] gives, for each row, what the original gives for it",
)
ONLY_AXIS_OF_ONE = Rule(
    "only-axis-of-one",
    "a first axis that was 1 is the batch, where no other axis is left to be one",
    rivals=(
        Rival("a sequence of one step that has no batch", False, denied_by="first-axis-is-batch"),
    ),
    example="x[1,3,8,8] asked to be [d,3,8,8] gives, for each row, what the original gives for it",
)
LITERAL_ONE_IS_BATCH = Rule(
    "literal-one-is-batch",
    "literal shapes that join the rows of a batch were written for a batch of 1",
    rivals=(rare("a model that joins its rows on purpose"),),
    example="x[batch,6,4] reshaped to [1,-1,4] stays [batch,6,4]",
)
ROWS_STAY_APART = Rule(
    "rows-stay-apart",
    "a node that reduces over the batch together with other axes does so for each row alone",
    rivals=(rare("a source that is meant to join its rows, as a loss or a batch's statistics do"),),
    example="x / x.max() divides each row by its own maximum",
)
UNIT_AXIS_STAYS = Rule(
    "unit-axis-stays",
    "a node that reduces over the batch alone, and so did nothing, still does nothing",
    rivals=(common("a source that joins its rows, for which the node was written"),),
    example="x - x.mean(0) gives 0 for every row",
)
