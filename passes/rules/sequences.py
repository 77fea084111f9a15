"""Rules for decoders and other sequence models. In the examples, `past` was 6 and `seq` was 3."""

from onnx_mend.passes.rules.rule import Risk, Rule

CAUSAL_MASK = Rule(
    "causal-mask",
    "each of several new steps attends to the cache, the steps before it and itself",
    rival="steps that all see each other, which is the same for a step of one token",
    example="scores [1,7] become scores [seq,past + seq], masked where key > past + query",
    risk=Risk.OPT_IN,
)
SLIDING_CACHE = Rule(
    "sliding-cache",
    "a cache that dropped as many old steps as it took new ones keeps its length",
    rival="a window of a fixed length, or a fixed number of dropped steps",
    example="Concat(cache, new)[3:] becomes [seq:]",
    risk=Risk.RISKY,
)
LAST_STEPS = Rule(
    "last-steps",
    "a count from the end of a sequence that was a length stays that length",
    rival="a window of a fixed length",
    example="mask[-9:] becomes mask[-(past + seq):]",
    risk=Risk.RISKY,
)
SHIFTED_VIEWS = Rule(
    "shifted-views",
    "overlapping slices that were each as long as the axis before its padding stay so",
    rival="windows of a fixed length, in a loop that was unrolled",
    example="padded[0:6], [1:7] and [2:8] become [:-2], [1:-1] and [2:]",
)
FULL_LAST_WINDOW = Rule(
    "full-last-window",
    "a signal that was padded just so that a convolution's last window is full is so at any length",
    rival="fixed pads, which drop the samples after the last whole window",
    example="pads of 4 and 2 before a kernel of 8 and a stride of 4 become 4 and (-time) % 4",
    risk=Risk.RISKY,
)
AFTER_CACHE = Rule(
    "after-cache",
    "positions that counted on from the cache's length do so at every length",
    rival="fixed positions that began there by chance",
    example="the rows [6,7,8] of a position table become the rows past + Range(seq)",
)
SHARED_ROW = Rule(
    "shared-row",
    "a row that all new steps share is a parameter, and holds no position",
    rival="a row that was computed from the cache's length, such as a decay",
    example="x[3,2] + row[1,2] stays",
    risk=Risk.RISKY,
)
