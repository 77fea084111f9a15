"""Rules for literal sizes in operands and attributes. In the examples, `n` was 6 at export."""

from onnx_mend.passes.rules.rule import Rule, common, rare, stepwise

# Rivals that several rules share, or that a site may rule out or find a sign of

ANY_FORMULA = rare("a size that some other formula gave")
ROUNDED_FORMULA = stepwise("a size that was computed from an input dim", is_common=False)
FIXED_SIZE = common("a fixed size", "literal-stays")
FROM_A_DIM = common(
    "a size that was computed from an input dim",
    *("follow-upstream", "whole-factor", "fraction", "fraction-up", "offset", "equal-parts"),
    *("cut-from-end", "cut-to-the-end", "middle-step", "last-steps"),
    *("pad-to-window", "pad-to-size", "full-last-window"),
)
ANOTHER_SHARE = common("another share of the size, or another rounding", "fraction", "fraction-up")
SHARE_FROM_END = common("a count that was a share of the axis", "fraction", "fraction-up")
CAP = common("a cap that equalled the length", "literal-stays", "count-from-end")
GROWING_WINDOWS = common("a fixed number of windows that grow", "fixed-grid")
SCALE_FACTOR = common(
    "a fixed multiple or share of the input", "whole-factor", "fraction", "fraction-up"
)
FIXED_PAD = common("a fixed pad", "literal-stays")
MISPLACED_UNIT = rare("a dim of 1 that belongs to another axis", "memory-order")
VARIED_ALONG_UNIT = rare("a tensor that varied along that dim")
CELLS_FROM_SIZE = stepwise("a number of cells that was computed from the size")
GROWING_K = stepwise("a k that grows with the axis")
ADAPTIVE_HALVING = rare("an adaptive pool to half of the export's size", "adaptive-pool")
COMPUTED_SCALE = rare("a scale that is the wanted size divided by the input's", "scale-from-sizes")
COMPUTED_KERNEL = stepwise("a kernel that was computed from the size", is_common=False)
DROPPED_SHIFT = common("a source that drops the shift where a side is one window, as Swin does")

# The sizes at export

SAMPLE_BY_POSITION = Rule(
    "sample-by-position",
    "an export size is that of the axis in the same place of an output or a target",
    rivals=(common("other sizes with the same product"),),
    example="x[a,b] reshaped to [4,5,1] was exported at a=4, b=5",
)
SAMPLE_NOT_ONE = Rule(
    "sample-not-one",
    "a declared dim that is broadcast against a size had that size, and was not 1",
    rivals=(rare("a dim that was 1, and was broadcast"),),
    example="x[n,4] + table[6,4] was exported at n=6",
)

# Any literal

FOLLOW_UPSTREAM = Rule(
    "follow-upstream",
    "a size that nothing fixes follows the nearest upstream dim that matched it",
    rivals=(
        common("a fixed size that equalled the dim by chance", "literal-stays"),
        common(
            "another dim of the same size, or windows of that size", "follow-upstream", "one-window"
        ),
        SCALE_FACTOR,
        ANY_FORMULA,
    ),
    example="Expand to [6,4] becomes [n,4]",
)
LITERAL_STAYS = Rule(
    "literal-stays",
    "a size that nothing fixes and no upstream dim matches is meant as it is",
    rivals=(FROM_A_DIM, ANY_FORMULA),
    example="Resize to 5 stays 5",
)
ZERO_AND_ONE = Rule(
    "zero-and-one",
    "the first, the last and the end of an axis, and a count of 0 or 1, are so at every size",
    rivals=(),
    example="x[0], x[1:] and x[:-1] stay",
)
OUT_OF_REACH = Rule(
    "out-of-reach",
    "a size in a weight, in a part of fixed length or along a dim that was never static stays",
    rivals=(),
    example="Concat(token[2], x[n])[2:] stays",
)
LAYER_SETTING = Rule(
    "layer-setting",
    "a kernel, a stride or a block size that was set when the layer was built stays",
    rivals=(),
    example="Conv(kernel 3, stride 2) stays",
)
WHOLE_FACTOR = Rule(
    "whole-factor",
    "a size that was a whole multiple of the input's stays that multiple",
    rivals=(FIXED_SIZE, common("an upstream dim of that size", "follow-upstream"), ANY_FORMULA),
    example="Resize to 12 becomes 2*n",
)
FRACTION = Rule(
    "fraction",
    "a size that was a simple fraction of the input's stays that fraction, rounded down",
    rivals=(FIXED_SIZE, ANOTHER_SHARE, ANY_FORMULA),
    example="Resize to 9 becomes (3*n)//2",
)
FRACTION_UP = Rule(
    "fraction-up",
    "a size that was a simple fraction of the input's stays that fraction, rounded up",
    rivals=(FIXED_SIZE, ANOTHER_SHARE, ANY_FORMULA),
    example="Resize to 3 becomes (n + 1)//2",
)
OFFSET = Rule(
    "offset",
    "a size that was a dim plus or minus a number stays so",
    rivals=(FIXED_SIZE, ANOTHER_SHARE, ANY_FORMULA),
    example="Expand to [5] becomes [n - 1]",
)

# Reshape

MEMORY_ORDER = Rule(
    "memory-order",
    "dims keep their order in memory",
    rivals=(MISPLACED_UNIT,),
    example="[n,8] reshaped to [6,2,4] becomes [n,2,4]",
)
FIXED_WINDOW = Rule(
    "fixed-window",
    "a dynamic dim that is split keeps its inner size, and the number of windows grows",
    rivals=(GROWING_WINDOWS,),
    example="[n] reshaped to [2,3] becomes [n//3,3]",
)
FIXED_GRID = Rule(
    "fixed-grid",
    "a dynamic dim that is split keeps its outer size, and the windows grow",
    rivals=(common("windows of a fixed size", "fixed-window"),),
    example="[n] reshaped to [2,3] becomes [2,n//2]",
)
FIXED_AREAS = Rule(
    "fixed-areas",
    "a flattened map that is cut across its rows keeps its number of areas, and the areas grow",
    rivals=(
        common("stripes of a fixed number of rows", "memory-order", "fixed-window"),
        ANY_FORMULA,
    ),
    example="tokens [1,n*m,8] reshaped to [4,9,8] become [4,n*m//4,8]",
)
ONE_WINDOW = Rule(
    "one-window",
    "a map was one whole window, and larger maps have more",
    rivals=(
        common(
            "attention over the whole map",
            "memory-order",
            "global-attention",
            "whole-map-attention",
        ),
        common("a grid of windows that had one cell each", "one-grid", "one-window"),
    ),
    example="[n] reshaped to [1,6] becomes [n//6,6]",
)
WHOLE_WINDOWS = Rule(
    "whole-windows",
    "a map that is cut into windows with no pad must be a whole number of them",
    rivals=(
        rare(
            "a pad up to whole windows, which the export dropped",
            "pad-then-shift",
            "shift-then-pad",
        ),
    ),
    example="[n] cut into windows of 3 brings the limit that n is a multiple of 3",
)
PAD_THEN_SHIFT = Rule(
    "pad-then-shift",
    "a map is padded with zeros up to whole windows, before any cyclic shift, and cropped after",
    rivals=(rare("another fill, a mask over the padding, or a pad after the shift"),),
    example="[n] cut into windows of 3 is first padded by (-n) % 3, as in torchvision's Swin",
    is_opt_in=True,
)
SHIFT_THEN_PAD = Rule(
    "shift-then-pad",
    "a map is padded with zeros up to whole windows after its cyclic shift, and cropped before",
    rivals=(rare("another fill, a mask over the padding, or a pad before the shift"),),
    example="[n] is shifted, and then padded by (-n) % 3, as in timm's Swin",
    is_opt_in=True,
)
ALWAYS_SHIFTED = Rule(
    "always-shifted",
    "windows are shifted, or are not, at every size as they were at export",
    rivals=(DROPPED_SHIFT,),
    example="a roll by 1 before windows of 3 brings the limit that n is at least 4",
)
ONE_GRID = Rule(
    "one-grid",
    "attention over a whole map was over a grid whose windows had one cell",
    rivals=(
        common(
            "attention over the whole map, or over one window",
            "global-attention",
            "whole-map-attention",
            "one-window",
        ),
    ),
    example="scores [36,36] over a map of 6 by 6 become those of every (n//6)th token",
)
GLOBAL_ATTENTION = Rule(
    "global-attention",
    "attention over a map that shows no windows spans the whole map",
    rivals=(rare("windows, of which the sample had one", "one-window", "one-grid"),),
    example="scores [36,36] over a map of 6 by 6 become [n*m,n*m]",
)
WHOLE_MAP_ATTENTION = Rule(
    "whole-map-attention",
    "attention over a map that was as large as an earlier window spans the whole map",
    rivals=(common("windows, of which the sample had one", "one-window", "one-grid"),),
    example="after windows of 6, scores [6,6] over the last map become [n,n]",
)
ZEROS_IN_ORDER = Rule(
    "zeros-in-order",
    "zeros in a Reshape's target take the input's dynamic factors in order",
    rivals=(rare("the same factors in another order"),),
    example="[h*w,4] reshaped to [0,0,4] becomes [h,w,4]",
)
REORDERED_SIZES = Rule(
    "reordered-sizes",
    "a Reshape that only reorders sizes takes each from the input dim that matched it",
    rivals=(rare("a split of the same dims"),),
    example="[n,n + 1] reshaped to [7,6] becomes [n + 1,n]",
)
SQUEEZE_ONES = Rule(
    "squeeze-ones",
    "a Squeeze without axes drops the dims that are always 1",
    rivals=(rare("a source that drops whichever dims are 1 as it runs"),),
    example="Squeeze of [n,1,4] gets axes=[1]",
)

# Slice, Split and Pad

CUT_AT_JOINT = Rule(
    "cut-at-joint",
    "a cut where tensors were joined stays at that joint",
    rivals=(
        rare("a fixed position that met the joint by chance", "literal-stays", "count-from-end"),
    ),
    example="Concat(x[n], z[2])[:6] becomes [:n]",
)
CUT_TO_THE_END = Rule(
    "cut-to-the-end",
    "a cut that reached the end of an axis reaches it at every size",
    rivals=(CAP, common("a crop to a whole number of blocks", "crop-to-blocks")),
    example="x[2:6] becomes x[2:]",
)
CROP_TO_BLOCKS = Rule(
    "crop-to-blocks",
    "a Slice that took the whole axis crops it to a whole number of blocks",
    rivals=(CAP, common("blocks of another size, or no crop", "crop-to-blocks", "cut-to-the-end")),
    example="x[:6] becomes x[:n//2*2]",
    is_opt_in=True,
)
CUT_FROM_END = Rule(
    "cut-from-end",
    "a cut near the end of an axis keeps its distance from the end",
    rivals=(common("a fixed position from the front", "literal-stays"), ANOTHER_SHARE),
    example="x[:5] becomes x[:-1]",
)
COUNT_FROM_END = Rule(
    "count-from-end",
    "a bound that is written from the end of an axis is meant as it is",
    rivals=(SHARE_FROM_END, ANY_FORMULA),
    example="x[-2:] stays",
)
MIDDLE_STEP = Rule(
    "middle-step",
    "an index in the middle of an axis stays in the middle",
    rivals=(
        common("a fixed position", "literal-stays"),
        common("the other middle of an even axis", "middle-step"),
        ANY_FORMULA,
    ),
    example="x[3] becomes x[n//2]",
)
EQUAL_PARTS = Rule(
    "equal-parts",
    "a cut into equal parts stays so",
    rivals=(
        common("parts of a fixed size", "literal-stays"),
        common("parts that are rounded up", "fraction-up"),
    ),
    example="Split into [3,3] becomes [n//2,n//2], for even n",
)
PAD_TO_WINDOW = Rule(
    "pad-to-window",
    "a pad up to a whole number of windows stays so",
    rivals=(
        FIXED_PAD,
        common("a pad up to another multiple or to a fixed size", "pad-to-window", "pad-to-size"),
    ),
    example="a pad of 2 before windows of 4 becomes (-n) % 4",
)
PAD_TO_SIZE = Rule(
    "pad-to-size",
    "a pad fills its axis up to a fixed size",
    rivals=(FIXED_PAD, common("a pad up to a multiple", "pad-to-window")),
    example="a pad of 2 becomes 8 - n",
    is_opt_in=True,
)
SAME_PADDING = Rule(
    "same-padding",
    "pads that TensorFlow's SAME gave at the export size stand for SAME",
    rivals=(
        common(
            "fixed pads, which differ at sizes that the stride does not divide", "fixed-padding"
        ),
    ),
    example="pads=[0,1] before a stride of 2 become SAME_UPPER",
)
FIXED_PADDING = Rule(
    "fixed-padding",
    "pads before a stride are meant as they are",
    rivals=(
        common(
            "SAME padding, which differs at sizes that the stride does not divide", "same-padding"
        ),
    ),
    example="pads=[0,1] before a stride of 2 stay",
)
SAME_MARGIN = Rule(
    "same-margin",
    "a transposed convolution is cropped by as much at every size",
    rivals=(rare("a fixed output size"),),
    example="output_shape=[12] becomes pads=[1,0]",
)
FIXED_OUTPUT_PADDING = Rule(
    "fixed-output-padding",
    "a transposed convolution's output padding is meant as it is",
    rivals=(
        common("one that was computed to give back the size before a stride", "follow-upstream"),
    ),
    example="output_padding=[1] stays, and (n + 1)//2 becomes 2*((n + 1)//2)",
)

# Resize

RESIZE_KEEPS_CHANNELS = Rule(
    "resize-keeps-channels",
    "a Resize leaves batch and channels as they are",
    rivals=(rare("a Resize of the channels"),),
    example="sizes [0,0,8,8] become [batch,3,8,8]",
)
RESIZE_BY_SCALE = Rule(
    "resize-by-scale",
    "a Resize by a scale is meant to scale",
    rivals=(COMPUTED_SCALE,),
    example="scales [1,1,2,2] stay",
)
SCALE_FROM_SIZES = Rule(
    "scale-from-sizes",
    "a scale was computed from the wanted size and the input's",
    rivals=(rare("a fixed scale", "resize-by-scale"),),
    example="a scale of 2 before an Add with [m] becomes the size m",
)
LARGEST_SIBLING = Rule(
    "largest-sibling",
    "maps that are resized to one size and joined take the size of the largest",
    rivals=(common("any other common size"),),
    example="[n] and [n//2], both resized to 0 and joined, become [n]",
)
NEAREST_FIT = Rule(
    "nearest-fit",
    "of the sizes that fit, the nearest upstream dim is meant",
    rivals=(rare("a size that differs by less than a stride"),),
    example="a size u with (u + 1)//2 == (n + 1)//2 becomes n",
)
ANNOTATION = Rule(
    "annotation",
    "an annotation is the only evidence",
    rivals=(rare("a false annotation"),),
    example="Resize to 0 whose output is declared [n] becomes n",
)

# Pools

WHOLE_MAP = Rule(
    "whole-map",
    "a pooling kernel as large as the map covers the map at every size",
    rivals=(common("a fixed kernel that covered the map by chance", "fixed-kernel"),),
    example="AveragePool(kernel 6) becomes GlobalAveragePool",
)
FIXED_KERNEL = Rule(
    "fixed-kernel",
    "a pooling kernel is meant as it is, and is no adaptive pool",
    rivals=(
        common("an adaptive pool to a fixed number of cells", "adaptive-pool", "whole-map"),
        COMPUTED_KERNEL,
    ),
    example="AveragePool(kernel 3, stride 3) stays",
)
HALVING_POOL = Rule(
    "halving-pool",
    "a pool with a kernel and a stride of 2 halves the map",
    rivals=(ADAPTIVE_HALVING, COMPUTED_KERNEL),
    example="MaxPool(kernel 2, stride 2) stays",
)
ADAPTIVE_POOL = Rule(
    "adaptive-pool",
    "a pool whose kernel tiled the map gives as many cells at every size",
    rivals=(common("a fixed kernel", "fixed-kernel", "halving-pool"), CELLS_FROM_SIZE, ANY_FORMULA),
    example="AveragePool(kernel 3, stride 3) becomes an adaptive pool to 2 cells",
)

# Counts

WHOLE_SIGNAL = Rule(
    "whole-signal",
    "a Fourier transform that was as long as its signal is so at every length",
    rivals=(common("a fixed length, to which the signal is cut or padded", "literal-stays"),),
    example="dft_length=6 becomes n",
)
TOPK_SORTS = Rule(
    "topk-sorts",
    "a TopK of a whole axis is a sort",
    rivals=(common("a fixed k that equalled the axis by chance", "topk-at-most"),),
    example="k=6 becomes n",
)
TOPK_AT_MOST = Rule(
    "topk-at-most",
    "a TopK takes all of an axis that is shorter than k",
    rivals=(GROWING_K,),
    example="k=4 becomes min(n, 4)",
)
STEPS_ALONG = Rule(
    "steps-along",
    "a Loop that steps along an axis runs to that axis's end",
    rivals=(rare("a fixed number of steps"),),
    example="6 trips that gather x[i] become n",
)
FULL_LENGTH = Rule(
    "full-length",
    "sequence lengths that all equal the export length mean the whole sequence",
    rivals=(rare("a fixed number of steps"),),
    example="an LSTM's sequence_lens=[6] is dropped",
)
DROPPED_EXPAND = Rule(
    "dropped-expand",
    "a tensor that lacks a dim which was 1 at export is repeated along it",
    rivals=(VARIED_ALONG_UNIT,),
    example="a token [1,4] that is joined to [m,4], with m=1 at export, is expanded to m",
)
SHARED_REPEAT = Rule(
    "shared-repeat",
    "a tensor that is the same along an axis serves readers of any length",
    rivals=(rare("two tensors that differ at other sizes, merged by a simplifier"),),
    example="one mask [n,m] for queries of two lengths becomes [1,m]",
)
OUTPUT_BY_CHANCE = Rule(
    "output-by-chance",
    "an output's static dim that equals the input's does so by chance",
    rivals=(common("a size that was baked where no node shows it"),),
    example="x[n] gives y[6] through a weight, and y stays [6]",
)
