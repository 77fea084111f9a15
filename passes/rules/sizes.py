"""Rules for literal sizes in operands and attributes. In the examples, `n` was 6 at export."""

from onnx_mend.passes.rules.rule import Risk, Rule

# The sizes at export

SAMPLE_BY_POSITION = Rule(
    "sample-by-position",
    "an export size is that of the axis in the same place of an output or a target",
    rival="other sizes with the same product",
    example="x[a,b] reshaped to [4,5,1] was exported at a=4, b=5",
    risk=Risk.RISKY,
)
SAMPLE_NOT_ONE = Rule(
    "sample-not-one",
    "a declared dim that is broadcast against a size had that size, and was not 1",
    rival="a dim that was 1, and was broadcast",
    example="x[n,4] + table[6,4] was exported at n=6",
)

# Any literal

FOLLOW_UPSTREAM = Rule(
    "follow-upstream",
    "a size that nothing fixes follows the nearest upstream dim that matched it",
    rival="a fixed size that equalled the dim by chance",
    example="Expand to [6,4] becomes [n,4]",
    risk=Risk.RISKY,
)
LITERAL_STAYS = Rule(
    "literal-stays",
    "a size that nothing fixes and no upstream dim matches is meant as it is",
    rival="a size that was computed from an input dim",
    example="Resize to 5 stays 5",
    risk=Risk.RISKY,
    is_exhaustive=True,
)
WHOLE_FACTOR = Rule(
    "whole-factor",
    "a size that was a whole multiple of the input's stays that multiple",
    rival="a fixed size",
    example="Resize to 12 becomes 2*n",
    risk=Risk.RISKY,
)
FRACTION = Rule(
    "fraction",
    "a size that was a simple fraction of the input's stays that fraction, rounded down",
    rival="a fixed size, or the fraction rounded up",
    example="Resize to 9 becomes (3*n)//2",
    risk=Risk.RISKY,
)
FRACTION_UP = Rule(
    "fraction-up",
    "a size that was a simple fraction of the input's stays that fraction, rounded up",
    rival="a fixed size, or the fraction rounded down",
    example="Resize to 3 becomes (n + 1)//2",
    risk=Risk.RISKY,
)
OFFSET = Rule(
    "offset",
    "a size that was a dim plus or minus a number stays so",
    rival="a fixed size",
    example="Expand to [5] becomes [n - 1]",
    risk=Risk.RISKY,
)

# Reshape

MEMORY_ORDER = Rule(
    "memory-order",
    "dims keep their order in memory",
    rival="a dim of 1 that belongs to another axis",
    example="[n,8] reshaped to [6,2,4] becomes [n,2,4]",
    is_exhaustive=True,
)
FIXED_WINDOW = Rule(
    "fixed-window",
    "a dynamic dim that is split keeps its inner size, and the number of windows grows",
    rival="a fixed number of windows that grow",
    example="[n] reshaped to [2,3] becomes [n//3,3]",
    risk=Risk.RISKY,
    is_exhaustive=True,
)
FIXED_GRID = Rule(
    "fixed-grid",
    "a dynamic dim that is split keeps its outer size, and the windows grow",
    rival="windows of a fixed size",
    example="[n] reshaped to [2,3] becomes [2,n//2]",
    risk=Risk.RISKY,
    is_exhaustive=True,
)
FIXED_AREAS = Rule(
    "fixed-areas",
    "a flattened map that is cut across its rows keeps its number of areas, and the areas grow",
    rival="stripes of a fixed number of rows",
    example="tokens [1,n*m,8] reshaped to [4,9,8] become [4,n*m//4,8]",
    risk=Risk.RISKY,
)
ONE_WINDOW = Rule(
    "one-window",
    "a map was one whole window, and larger maps have more",
    rival="attention over the whole map",
    example="[n] reshaped to [1,6] becomes [n//6,6]",
    risk=Risk.RISKY,
)
WHOLE_WINDOWS = Rule(
    "whole-windows",
    "a map that is cut into windows with no pad must be a whole number of them",
    rival="a pad up to whole windows, which the export dropped",
    example="[n] cut into windows of 3 brings the limit that n is a multiple of 3",
)
PAD_THEN_SHIFT = Rule(
    "pad-then-shift",
    "a map is padded with zeros up to whole windows, before any cyclic shift, and cropped after",
    rival="another fill, a mask over the padding, or a pad after the shift",
    example="[n] cut into windows of 3 is first padded by (-n) % 3, as in torchvision's Swin",
    risk=Risk.OPT_IN,
)
SHIFT_THEN_PAD = Rule(
    "shift-then-pad",
    "a map is padded with zeros up to whole windows after its cyclic shift, and cropped before",
    rival="another fill, a mask over the padding, or a pad before the shift",
    example="[n] is shifted, and then padded by (-n) % 3, as in timm's Swin",
    risk=Risk.OPT_IN,
)
ONE_GRID = Rule(
    "one-grid",
    "attention over a whole map was over a grid whose windows had one cell",
    rival="attention over the whole map, or over one window",
    example="scores [36,36] over a map of 6 by 6 become those of every (n//6)th token",
    risk=Risk.RISKY,
)
GLOBAL_ATTENTION = Rule(
    "global-attention",
    "attention over a map that shows no windows spans the whole map",
    rival="windows, of which the sample had one",
    example="scores [36,36] over a map of 6 by 6 become [n*m,n*m]",
)
WHOLE_MAP_ATTENTION = Rule(
    "whole-map-attention",
    "attention over a map that was as large as an earlier window spans the whole map",
    rival="windows, of which the sample had one",
    example="after windows of 6, scores [6,6] over the last map become [n,n]",
    risk=Risk.RISKY,
)
ZEROS_IN_ORDER = Rule(
    "zeros-in-order",
    "zeros in a Reshape's target take the input's dynamic factors in order",
    rival="the same factors in another order",
    example="[h*w,4] reshaped to [0,0,4] becomes [h,w,4]",
)
REORDERED_SIZES = Rule(
    "reordered-sizes",
    "a Reshape that only reorders sizes takes each from the input dim that matched it",
    rival="a split of the same dims",
    example="[n,n + 1] reshaped to [7,6] becomes [n + 1,n]",
)
SQUEEZE_ONES = Rule(
    "squeeze-ones",
    "a Squeeze without axes drops the dims that are always 1",
    rival="a source that drops whichever dims are 1 as it runs",
    example="Squeeze of [n,1,4] gets axes=[1]",
)

# Slice, Split and Pad

CUT_AT_JOINT = Rule(
    "cut-at-joint",
    "a cut where tensors were joined stays at that joint",
    rival="a fixed position that met the joint by chance",
    example="Concat(x[n], z[2])[:6] becomes [:n]",
)
CUT_TO_THE_END = Rule(
    "cut-to-the-end",
    "a cut that reached the end of an axis reaches it at every size",
    rival="a cap that equalled the length by chance",
    example="x[2:6] becomes x[2:]",
)
CUT_FROM_END = Rule(
    "cut-from-end",
    "a cut near the end of an axis keeps its distance from the end",
    rival="a fixed position from the front",
    example="x[:5] becomes x[:-1]",
    risk=Risk.RISKY,
)
COUNT_FROM_END = Rule(
    "count-from-end",
    "a bound that is written from the end of an axis is meant as it is",
    rival="a count that was computed from the axis",
    example="x[-2:] stays",
)
MIDDLE_STEP = Rule(
    "middle-step",
    "an index in the middle of an axis stays in the middle",
    rival="a fixed position",
    example="x[3] becomes x[n//2]",
    risk=Risk.RISKY,
)
EQUAL_PARTS = Rule(
    "equal-parts",
    "a cut into equal parts stays so",
    rival="parts of a fixed size",
    example="Split into [3,3] becomes [n//2,n//2], for even n",
    risk=Risk.RISKY,
)
PAD_TO_WINDOW = Rule(
    "pad-to-window",
    "a pad up to a whole number of windows stays so",
    rival="a fixed pad",
    example="a pad of 2 before windows of 4 becomes (-n) % 4",
)
PAD_TO_SIZE = Rule(
    "pad-to-size",
    "a pad fills its axis up to a fixed size",
    rival="a fixed pad",
    example="a pad of 2 becomes 8 - n",
    risk=Risk.OPT_IN,
)
SAME_PADDING = Rule(
    "same-padding",
    "pads that TensorFlow's SAME gave at the export size stand for SAME",
    rival="fixed pads, which differ at sizes that the stride does not divide",
    example="pads=[0,1] before a stride of 2 become SAME_UPPER",
    risk=Risk.RISKY,
)
FIXED_PADDING = Rule(
    "fixed-padding",
    "pads before a stride are meant as they are",
    rival="SAME padding, which differs at sizes that the stride does not divide",
    example="pads=[0,1] before a stride of 2 stay",
    risk=Risk.RISKY,
)
SAME_MARGIN = Rule(
    "same-margin",
    "a transposed convolution is cropped by as much at every size",
    rival="a fixed output size",
    example="output_shape=[12] becomes pads=[1,0]",
)
FIXED_OUTPUT_PADDING = Rule(
    "fixed-output-padding",
    "a transposed convolution's output padding is meant as it is",
    rival="one that was computed to give back the size before a stride",
    example="output_padding=[1] stays, and (n + 1)//2 becomes 2*((n + 1)//2)",
)

# Resize

RESIZE_KEEPS_CHANNELS = Rule(
    "resize-keeps-channels",
    "a Resize leaves batch and channels as they are",
    rival="a Resize of the channels",
    example="sizes [0,0,8,8] become [batch,3,8,8]",
)
RESIZE_BY_SCALE = Rule(
    "resize-by-scale",
    "a Resize by a scale is meant to scale",
    rival="an exporter that divided the wanted size by the input's",
    example="scales [1,1,2,2] stay",
    is_exhaustive=True,
)
SCALE_FROM_SIZES = Rule(
    "scale-from-sizes",
    "a scale was computed from the wanted size and the input's",
    rival="a fixed scale",
    example="a scale of 2 before an Add with [m] becomes the size m",
)
LARGEST_SIBLING = Rule(
    "largest-sibling",
    "maps that are resized to one size and joined take the size of the largest",
    rival="any other common size",
    example="[n] and [n//2], both resized to 0 and joined, become [n]",
    risk=Risk.RISKY,
)
NEAREST_FIT = Rule(
    "nearest-fit",
    "of the sizes that fit, the nearest upstream dim is meant",
    rival="a size that differs by less than a stride",
    example="a size u with (u + 1)//2 == (n + 1)//2 becomes n",
)
ANNOTATION = Rule(
    "annotation",
    "an annotation is the only evidence",
    rival="a false annotation",
    example="Resize to 0 whose output is declared [n] becomes n",
)

# Pools

WHOLE_MAP = Rule(
    "whole-map",
    "a pooling kernel as large as the map covers the map at every size",
    rival="a fixed kernel that covered the map by chance",
    example="AveragePool(kernel 6) becomes GlobalAveragePool",
    risk=Risk.RISKY,
)
FIXED_KERNEL = Rule(
    "fixed-kernel",
    "a pooling kernel is meant as it is, and is no adaptive pool",
    rival="an adaptive pool to a fixed number of cells",
    example="AveragePool(kernel 3, stride 3) stays",
    risk=Risk.RISKY,
)
HALVING_POOL = Rule(
    "halving-pool",
    "a pool with a kernel and a stride of 2 halves the map",
    rival="an adaptive pool to half of the export's size",
    example="MaxPool(kernel 2, stride 2) stays",
)
ADAPTIVE_POOL = Rule(
    "adaptive-pool",
    "a pool whose kernel tiled the map gives as many cells at every size",
    rival="a fixed kernel",
    example="AveragePool(kernel 3, stride 3) becomes an adaptive pool to 2 cells",
    risk=Risk.RISKY,
)

# Counts

TOPK_SORTS = Rule(
    "topk-sorts",
    "a TopK of a whole axis is a sort",
    rival="a fixed k that equalled the axis by chance",
    example="k=6 becomes n",
    risk=Risk.RISKY,
)
TOPK_AT_MOST = Rule(
    "topk-at-most",
    "a TopK takes all of an axis that is shorter than k",
    rival="a k that was a share of the axis, or a source that fails on a shorter axis",
    example="k=4 becomes min(n, 4)",
    risk=Risk.RISKY,
)
STEPS_ALONG = Rule(
    "steps-along",
    "a Loop that steps along an axis runs to that axis's end",
    rival="a fixed number of steps",
    example="6 trips that gather x[i] become n",
)
FULL_LENGTH = Rule(
    "full-length",
    "sequence lengths that all equal the export length mean the whole sequence",
    rival="a fixed number of steps",
    example="an LSTM's sequence_lens=[6] is dropped",
)
DROPPED_EXPAND = Rule(
    "dropped-expand",
    "a tensor that lacks a dim which was 1 at export is repeated along it",
    rival="a tensor that varied along that dim",
    example="a token [1,4] that is joined to [m,4], with m=1 at export, is expanded to m",
)
SHARED_REPEAT = Rule(
    "shared-repeat",
    "a tensor that is the same along an axis serves readers of any length",
    rival="two tensors that differ at other sizes, merged by a simplifier",
    example="one mask [n,m] for queries of two lengths becomes [1,m]",
)
OUTPUT_BY_CHANCE = Rule(
    "output-by-chance",
    "an output's static dim that equals the input's does so by chance",
    rival="a size that was baked where no node shows it",
    example="x[n] gives y[6] through a weight, and y stays [6]",
    risk=Risk.RISKY,
)
