"""Rules for decoders and other sequence models. In the examples, `past` was 6 and `seq` was 3."""

from onnx_mend.passes.rules.rule import Rule, common, rare

FIXED_BOUND = rare("a fixed number of first keys, such as attention sinks")
FIXED_ROW = common("a fixed row, such as a speaker's or a language's")

CAUSAL_MASK = Rule(
    "causal-mask",
    "each new token attends to the cache, to the new tokens before it and to itself",
    rivals=(rare("new tokens that all attend to each other"),),
    example="scores [1,7] become scores [seq,past + seq], masked where key > past + query",
    is_opt_in=True,
)
UNIT_LENGTH = Rule(
    "unit-length",
    "a length that was 1 at export, with no cache before it, lost nothing in the export",
    rivals=(common("positions, a mask, a mean or an order, which a length of 1 does not show"),),
    example="x[1,2] + row[1,2] becomes x[seq,2] + row[1,2], and not x + table[:seq]",
)
DISTANCE_LOOKUP = Rule(
    "distance-lookup",
    "nodes that take every distance between two steps to a row of a table do so at every length",
    rivals=(rare("buckets whose widths were computed from the length"),),
    example="table[bucket(distances [3,9])] becomes table[bucket(key - (past + query))]",
)
SLIDING_CACHE = Rule(
    "sliding-cache",
    "the cache drops as many old tokens as it takes new ones, and so keeps its length",
    rivals=(
        common("a window of a fixed length, or a fixed number of dropped tokens", "literal-stays"),
    ),
    example="Concat(cache, new)[3:] becomes [seq:]",
)
LAST_STEPS = Rule(
    "last-steps",
    "a count from the end of a sequence that equalled a length follows that length",
    rivals=(common("a window of a fixed length", "literal-stays"),),
    example="mask[-9:] becomes mask[-(past + seq):]",
)
SHIFTED_VIEWS = Rule(
    "shifted-views",
    "overlapping slices of a padded axis are each as long as the unpadded axis",
    rivals=(rare("windows of a fixed length, in a loop that was unrolled", "literal-stays"),),
    example="padded[0:6], [1:7] and [2:8] become [:-2], [1:-1] and [2:]",
)
FULL_LAST_WINDOW = Rule(
    "full-last-window",
    "a signal is padded just enough to fill a convolution's last window at every length",
    rivals=(
        common("fixed pads, which drop the samples after the last whole window", "literal-stays"),
    ),
    example="pads of 4 and 2 before a kernel of 8 and a stride of 4 become 4 and (-time) % 4",
)
FRAME_EVERY_HOP = Rule(
    "frame-every-hop",
    "a signal is padded at its end so that a frame starts at every hop, at every length",
    rivals=(
        common(
            "a fixed pad, or one that fills the last frame", "literal-stays", "full-last-window"
        ),
    ),
    example="a pad of 4 before frames of 6 at a hop of 2 becomes 4 + time % 2",
)
AFTER_CACHE = Rule(
    "after-cache",
    "the positions of the new tokens start at the length of the cache",
    rivals=(rare("fixed positions that started at the cache's length by chance"),),
    example="the rows [6,7,8] of a position table become the rows past + Range(seq)",
)
EARLY_POSITION = Rule(
    "early-position",
    "the one row that a step reads of a table after a very short cache is its position's",
    rivals=(FIXED_ROW,),
    example="the row 2 of a table, after a cache of 2, becomes the row past",
)
SHARED_ROW = Rule(
    "shared-row",
    "a row that is the same for all new tokens is a parameter and does not encode a position",
    rivals=(common("a row that was computed from the cache's length, such as a decay"),),
    example="x[3,2] + row[1,2] stays",
)
NORM_GAIN = Rule(
    "norm-gain",
    "a row that multiplies a norm's result is its gain, and does not encode a position",
    rivals=(rare("a scale that was computed from the cache's length"),),
    example="x / norm(x) * row[1,2] stays",
)
