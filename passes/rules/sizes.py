"""Rules for literal sizes in operands and attributes. In the examples, `n` was 6 at export."""

from onnx_mend.passes.rules.rule import Agrees, Rival, Rule, common, rare, stepwise

# Rivals that several rules share, or that a site may rule out or find a sign of

ANY_FORMULA = rare("a size that was computed by some other formula")
ROUNDED_FORMULA = stepwise("a size that was computed from an input dim", is_common=False)
FIXED_SIZE = common("a fixed size", "literal-stays")
FROM_A_DIM = common(
    "a size that was computed from an input dim",
    *("follow-upstream", "whole-factor", "fraction", "fraction-up", "offset", "equal-parts"),
    *("cut-from-end", "cut-to-the-end", "middle-step", "last-steps"),
    *("pad-to-window", "pad-to-size", "full-last-window", "resize-to-multiple"),
)
ANOTHER_SHARE = common(
    "another fraction of the size, or another rounding", "fraction", "fraction-up"
)
SHARE_FROM_END = common("a count that is a fraction of the axis", "fraction", "fraction-up")
COMPUTED_COUNT = rare("all but the first few steps, or as many as fill whole blocks")
CAP = common("a maximum length that equalled the export length", "literal-stays", "count-from-end")
GROWING_WINDOWS = common("a fixed number of windows that grow", "fixed-grid")
FIXED_WINDOWS = common("windows of a fixed size", "fixed-window")
SCALE_FACTOR = common(
    "a fixed multiple or fraction of the input size", "whole-factor", "fraction", "fraction-up"
)
GROWING_CANVAS = rare("a buffer whose size follows the input")
LOST_SIZE = rare("a size further on that followed the input, and was folded")
FIXED_TOTAL = common("a pad up to a fixed size", "pad-to-size")
EQUAL_COUNT = rare("as many windows as each is long, and the other of the two fixed")
FIXED_PAD = common("a fixed pad", "literal-stays")
MISPLACED_UNIT = rare("a dim of 1 that belongs to another axis", "memory-order")
DROPPED_TRANSPOSE = rare("a Transpose of a map of one cell, which a simplifier dropped")
OTHER_PRODUCT = rare("a target that multiplies other dims")
SWAPPED_SIZES = rare("sizes that only change places", "reordered-sizes")
SPLIT_OF_SIZES = rare("a split of the same dims", "fixed-window", "fixed-grid")
IDLE_SQUEEZE = rare("a `squeeze` that leaves the axis in place when it is longer than 1")
VARIED_ALONG_UNIT = rare("a tensor that varied along that dim")
INFERRED_COUNT = rare("a fixed size, with a -1 that counts how often it fits")
MORE_CHUNKS = rare("chunks of a fixed size, whose number grows with the axis")
POWER_OF_TWO = rare("a pad up to the next power of 2")
FILLING_REPEATS = rare("as many repeats as it takes to fill the length that is cut out")
LONGER_CHUNKS = Rival(
    "chunks that are longer than the export length", is_common=False, agrees=Agrees.UP_TO_SAMPLE
)
LONGER_KERNEL = Rival(
    "a kernel that is as long as the sequence", is_common=False, agrees=Agrees.UP_TO_SAMPLE
)
DROPPED_CAP = Rival(
    "a cut to a maximum length, which the export did not reach",
    is_common=True,
    agrees=Agrees.UP_TO_SAMPLE,
    denied_by="continue-tables",
)
DROPPED_CROP = rare("a crop that does something at other sizes")
CELLS_FROM_SIZE = stepwise("a number of cells that was computed from the size")
GROWING_K = stepwise("a k that grows with the axis")
ADAPTIVE_HALVING = rare("an adaptive pool to half of the export's size", "adaptive-pool")
SHRINKING_CELLS = rare("an adaptive pool to a share of the size", "shrinking-pool")
COMPUTED_SCALE = rare("a target size, which the exporter turned into a scale", "scale-from-sizes")
COMPUTED_KERNEL = stepwise("a kernel that was computed from the size", is_common=False)
OTHER_SIDE = common("a size that follows the other side, as only another aspect ratio would show")
DROPPED_SHIFT = common("a branch that skips the shift when a side is one window long, as in Swin")

# The sizes at export

SAMPLE_BY_POSITION = Rule(
    "sample-by-position",
    "an input dim had the size of the same axis of an output or a Reshape target at export",
    rivals=(common("other export sizes with the same product"),),
    example="x[a,b] reshaped to [4,5,1] was exported at a=4, b=5",
)
SAMPLE_NOT_ONE = Rule(
    "sample-not-one",
    "a dim that is broadcast against a constant size had that size at export, and not 1",
    rivals=(rare("a dim that was 1, and was broadcast"),),
    example="x[n,4] + table[6,4] was exported at n=6",
)

# Any literal

FOLLOW_UPSTREAM = Rule(
    "follow-upstream",
    "a constant size follows the nearest upstream dim that had the same value at export",
    rivals=(
        common("a fixed size that equalled the dim by chance", "literal-stays"),
        common(
            "another dim of the same size, or windows of that size", "follow-upstream", "one-window"
        ),
        SCALE_FACTOR,
        common("a size that is rounded to a multiple", "resize-to-multiple"),
        ANY_FORMULA,
    ),
    example="Expand to [6,4] becomes [n,4]",
)
LITERAL_STAYS = Rule(
    "literal-stays",
    "a constant size is the same at every input size",
    rivals=(FROM_A_DIM, ANY_FORMULA),
    example="Resize to 5 stays 5",
)
ZERO_AND_ONE = Rule(
    "zero-and-one",
    "the start and the end of an axis, and a count of 0 or 1, mean the same at every size",
    rivals=(),
    example="x[0], x[1:] and x[:-1] stay",
)
OUT_OF_REACH = Rule(
    "out-of-reach",
    "a size inside a weight, a fixed-length part or an already dynamic axis does not change",
    rivals=(),
    example="Concat(token[2], x[n])[2:] stays",
)
FIXED_AXIS = Rule(
    "fixed-axis",
    "a position or a count on an axis of a fixed length stays, though it equalled a dim",
    rivals=(rare("a size that was copied from that dim"),),
    example="a TopK of 6 over the classes of scores[n,50] stays",
)
LAYER_SETTING = Rule(
    "layer-setting",
    "a kernel, a stride or a block size is a setting of the layer and does not change",
    rivals=(),
    example="Conv(kernel 3, stride 2) stays",
)
WHOLE_WEIGHT = Rule(
    "whole-weight",
    "a weight or a block of learned tokens is whole, though it is as long as a dim beside it",
    rivals=(rare("the first rows of a longer table"),),
    example="x[n,4] times a weight [4,6] stays",
)
WHOLE_FACTOR = Rule(
    "whole-factor",
    "a size that was a whole multiple of the input size is that multiple at every size",
    rivals=(
        FIXED_SIZE,
        common("a size that is copied from an upstream dim", "follow-upstream"),
        ANY_FORMULA,
    ),
    example="Resize to 12 becomes 2*n",
)
FRACTION = Rule(
    "fraction",
    "a size that was a simple fraction of the input size is that fraction, rounded down",
    rivals=(FIXED_SIZE, ANOTHER_SHARE, ANY_FORMULA),
    example="Resize to 9 becomes (3*n)//2",
)
FRACTION_UP = Rule(
    "fraction-up",
    "a size that was a simple fraction of the input size is that fraction, rounded up",
    rivals=(FIXED_SIZE, ANOTHER_SHARE, ANY_FORMULA),
    example="Resize to 3 becomes (n + 1)//2",
)
FLOORED_QUOTIENT = Rule(
    "floored-quotient",
    "an integer Div of a negative size was Python's `//`, which rounds down",
    rivals=(common("a division that truncates, as the export's does", "truncated-quotient"),),
    example="-Div(-n, 2) becomes (n + 1)//2",
)
TRUNCATED_QUOTIENT = Rule(
    "truncated-quotient",
    "an integer Div of a negative size truncates in the source too",
    rivals=(common("Python's `//`, which rounds down", "floored-quotient"),),
    example="-Div(-n, 2) stays n//2",
)
BETWEEN_CORNERS = Rule(
    "between-corners",
    "a Resize multiplies the steps between the first cell and the last by a whole factor",
    rivals=(FIXED_SIZE,),
    example="Resize of 6 to 11 becomes 2*n - 1",
)
OFFSET = Rule(
    "offset",
    "a size that was a dim plus or minus a number keeps that offset at every size",
    rivals=(FIXED_SIZE, ANOTHER_SHARE, ANY_FORMULA),
    example="Expand to [5] becomes [n - 1]",
)

# Reshape

MEMORY_ORDER = Rule(
    "memory-order",
    "a Reshape splits or merges dims without changing their order in memory",
    rivals=(MISPLACED_UNIT, SWAPPED_SIZES),
    example="[n,8] reshaped to [6,2,4] becomes [n,2,4]",
)
FIXED_WINDOW = Rule(
    "fixed-window",
    "a dynamic dim is split into windows of a fixed size, and their number grows",
    rivals=(GROWING_WINDOWS,),
    example="[n] reshaped to [2,3] becomes [n//3,3]",
)
FIXED_GRID = Rule(
    "fixed-grid",
    "a dynamic dim is split into a fixed number of windows, and their size grows",
    rivals=(FIXED_WINDOWS,),
    example="[n] reshaped to [2,3] becomes [2,n//2]",
)
FIXED_AREAS = Rule(
    "fixed-areas",
    "a flattened feature map is split into a fixed number of areas, and their size grows",
    rivals=(
        common("stripes of a fixed number of rows", "memory-order", "fixed-window"),
        ANY_FORMULA,
    ),
    example="tokens [1,n*m,8] reshaped to [4,9,8] become [4,n*m//4,8]",
)
ONE_WINDOW = Rule(
    "one-window",
    "the feature map was exactly one window at export, and a larger map has more windows",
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
    "a feature map that is split into windows without padding must divide into them evenly",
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
    "a feature map is zero-padded to whole windows before any cyclic shift, and cropped later",
    rivals=(rare("another fill, a mask over the padding, or a pad after the shift"),),
    example="[n] cut into windows of 3 is first padded by (-n) % 3, as in torchvision's Swin",
    is_opt_in=True,
)
SHIFT_THEN_PAD = Rule(
    "shift-then-pad",
    "a feature map is zero-padded to whole windows after its cyclic shift, and cropped later",
    rivals=(rare("another fill, a mask over the padding, or a pad before the shift"),),
    example="[n] is shifted, and then padded by (-n) % 3, as in timm's Swin",
    is_opt_in=True,
)
ALWAYS_SHIFTED = Rule(
    "always-shifted",
    "each stage shifts its windows at every size exactly when it did at export",
    rivals=(DROPPED_SHIFT,),
    example="a roll by 1 before windows of 3 brings the limit that n is at least 4",
)
ONE_GRID = Rule(
    "one-grid",
    "attention over a whole feature map is grid attention whose windows had one cell at export",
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
    "attention spans the whole feature map when the graph shows no windows",
    rivals=(
        rare(
            "windowed attention, with only one window at the export size", "one-window", "one-grid"
        ),
    ),
    example="scores [36,36] over a map of 6 by 6 become [n*m,n*m]",
)
WHOLE_MAP_ATTENTION = Rule(
    "whole-map-attention",
    "attention spans the whole feature map, although the map was one window in size",
    rivals=(
        common(
            "windowed attention, with only one window at the export size", "one-window", "one-grid"
        ),
    ),
    example="after windows of 6, scores [6,6] over the last map become [n,n]",
)
ZEROS_IN_ORDER = Rule(
    "zeros-in-order",
    "the zeros in a Reshape's target stand for the input's dynamic dims, in order",
    rivals=(rare("the same factors in another order"),),
    example="[h*w,4] reshaped to [0,0,4] becomes [h,w,4]",
)
REORDERED_SIZES = Rule(
    "reordered-sizes",
    "a Reshape that only reorders sizes takes each from the input dim that it equalled",
    rivals=(SPLIT_OF_SIZES, rare("sizes that are equal by chance")),
    example="[n,n + 1] reshaped to [7,6] becomes [n + 1,n]",
)
SQUEEZE_ONES = Rule(
    "squeeze-ones",
    "a Squeeze without axes drops only the dims that are 1 at every size",
    rivals=(rare("a squeeze that drops whichever dims are 1 at run time"),),
    example="Squeeze of [n,1,4] gets axes=[1]",
)

# Slice, Split and Pad

CUT_AT_JOINT = Rule(
    "cut-at-joint",
    "a cut at the boundary between two concatenated tensors follows that boundary",
    rivals=(
        rare(
            "a fixed position that equalled the boundary by chance",
            "literal-stays",
            "count-from-end",
        ),
    ),
    example="Concat(x[n], z[2])[:6] becomes [:n]",
)
CUT_TO_THE_END = Rule(
    "cut-to-the-end",
    "a slice that reached the end of an axis reaches the end at every size",
    rivals=(CAP, common("a crop to a whole number of blocks", "crop-to-blocks")),
    example="x[2:6] becomes x[2:]",
)
IDLE_CUT = Rule(
    "idle-cut",
    "a cut that the exporter dropped, because it took the whole axis, takes all at every size",
    rivals=(DROPPED_CAP, DROPPED_CROP),
    example="x[:, :], of which dynamo leaves only the name `alias`, stays absent",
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
    "a negative slice bound keeps its distance from the end of the axis",
    rivals=(SHARE_FROM_END, COMPUTED_COUNT, ANY_FORMULA),
    example="x[-2:] stays",
)
CENTRED_CUT = Rule(
    "centred-cut",
    "a slice or a pad with equal margins is centred at every size",
    rivals=(common("margins of a fixed size", "literal-stays", "cut-from-end", "fixed-front"),),
    example="x[1:5] becomes x[(n - 4)//2:(n - 4)//2 + 4], with the limit n >= 4",
    is_opt_in=True,
)
MIDDLE_STEP = Rule(
    "middle-step",
    "an index in the middle of an axis is in the middle at every size",
    rivals=(
        common("a fixed position", "literal-stays"),
        common("the other of the two middle positions of an even axis", "middle-step"),
        ANY_FORMULA,
    ),
    example="x[3] becomes x[n//2]",
)
EQUAL_PARTS = Rule(
    "equal-parts",
    "an axis that was cut into equal parts is cut into equal parts at every size",
    rivals=(
        common("parts of a fixed size", "literal-stays"),
        common("parts that are rounded up", "fraction-up"),
    ),
    example="Split into [3,3] becomes [n//2,n//2], for even n",
)
FIXED_PARTS = Rule(
    "fixed-parts",
    "a Split has the same number of parts at every size",
    rivals=(MORE_CHUNKS,),
    example="Split into [4,2] stays in two parts",
)
FIXED_REPEATS = Rule(
    "fixed-repeats",
    "a tensor that is repeated and then cut is repeated as often at every size",
    rivals=(FILLING_REPEATS,),
    example="x.repeat(2)[:10] stays",
)
PAD_TO_WINDOW = Rule(
    "pad-to-window",
    "a pad fills its axis up to a whole number of windows at every size",
    rivals=(
        FIXED_PAD,
        common("a pad up to another multiple", "pad-to-window"),
        FIXED_TOTAL,
        GROWING_WINDOWS,
        FIXED_WINDOWS,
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
PINNED_AXIS = Rule(
    "pinned-axis",
    "an axis is padded, cut or resized to the fixed size that a later node has",
    rivals=(LOST_SIZE,),
    example="a pad of 2, before an Add of a static [8], becomes 8 - n",
)
SAME_PADDING = Rule(
    "same-padding",
    "pads that equal TensorFlow's SAME padding at the export size mean SAME padding",
    rivals=(
        common(
            "fixed pads, which differ at sizes that the stride does not divide", "fixed-padding"
        ),
    ),
    example="pads=[0,1] before a stride of 2 become SAME_UPPER",
)
OTHER_SAME = rare("SAME padding with its odd step in front, or around a dilated kernel")
FIXED_PADDING = Rule(
    "fixed-padding",
    "the pads of a strided operator are the same at every size",
    rivals=(
        common(
            "SAME padding, which differs at sizes that the stride does not divide", "same-padding"
        ),
    ),
    example="pads=[0,1] before a stride of 2 stay",
)
SAME_MARGIN = Rule(
    "same-margin",
    "the output of a transposed convolution is cropped by the same margin at every size",
    rivals=(rare("a fixed output size"),),
    example="output_shape=[12] becomes pads=[1,0]",
)
FIXED_OUTPUT_PADDING = Rule(
    "fixed-output-padding",
    "the output padding of a transposed convolution is the same at every size",
    rivals=(
        common(
            "an output padding that is computed to restore the size before a stride",
            "follow-upstream",
        ),
    ),
    example="output_padding=[1] stays, and (n + 1)//2 becomes 2*((n + 1)//2)",
)

# Resize

RESIZE_KEEPS_CHANNELS = Rule(
    "resize-keeps-channels",
    "a Resize does not change the batch or the channels",
    rivals=(rare("a Resize of the channels"),),
    example="sizes [0,0,8,8] become [batch,3,8,8]",
)
RESIZE_BY_SCALE = Rule(
    "resize-by-scale",
    "a Resize by a constant scale uses that scale at every size",
    rivals=(COMPUTED_SCALE,),
    example="scales [1,1,2,2] stay",
)
SCALE_FROM_SIZES = Rule(
    "scale-from-sizes",
    "a Resize's scale was computed by dividing the wanted size by the input size",
    rivals=(rare("a fixed scale", "resize-by-scale"),),
    example="a scale of 2 before an Add with [m] becomes the size m",
)
RESIZE_TO_MULTIPLE = Rule(
    "resize-to-multiple",
    "a Resize of an input that did nothing at export rounds its sides to a multiple",
    rivals=(
        FIXED_SIZE,
        common("another multiple or rounding, or none", "resize-to-multiple", "follow-upstream"),
    ),
    example="at n = 8, Resize to 8 becomes 4*(n//4), or is rounded up",
    is_opt_in=True,
)
NO_ANTIALIAS = Rule(
    "no-antialias",
    "a Resize from JAX that enlarged its input at export shrinks a larger one without antialiasing",
    rivals=(common("antialiasing, which does nothing where a Resize enlarges", "antialias"),),
    example="a linear Resize to 12 works for every n, and not only up to 12",
)
ANTIALIAS = Rule(
    "antialias",
    "a Resize from JAX that enlarged its input at export antialiases where it shrinks a larger one",
    rivals=(common("a Resize that never antialiases", "no-antialias"),),
    example="a linear Resize to 12 gets antialias=1",
)
LARGEST_SIBLING = Rule(
    "largest-sibling",
    "feature maps that are resized to one size and joined take the size of the largest",
    rivals=(common("any other common size"),),
    example="[n] and [n//2], both resized to 0 and joined, become [n]",
)
NEAREST_FIT = Rule(
    "nearest-fit",
    "a size is the nearest upstream dim among those that would fit",
    rivals=(rare("a size that differs by less than a stride"),),
    example="a size u with (u + 1)//2 == (n + 1)//2 becomes n",
)
ANNOTATION = Rule(
    "annotation",
    "the declared shape is right where nothing else gives the size",
    rivals=(rare("a false annotation"),),
    example="Resize to 0 whose output is declared [n] becomes n",
)

# Pools

WHOLE_MAP = Rule(
    "whole-map",
    "a pooling kernel that covered the whole feature map covers it at every size",
    rivals=(common("a fixed kernel that covered the map by chance", "fixed-kernel"),),
    example="AveragePool(kernel 6) becomes GlobalAveragePool",
)
FIXED_KERNEL = Rule(
    "fixed-kernel",
    "a pooling kernel is the same at every size",
    rivals=(
        common("an adaptive pool to a fixed number of cells", "adaptive-pool", "whole-map"),
        COMPUTED_KERNEL,
    ),
    example="AveragePool(kernel 3, stride 3) stays",
)
HALVING_POOL = Rule(
    "halving-pool",
    "a pool with a kernel and a stride of 2 halves the feature map at every size",
    rivals=(ADAPTIVE_HALVING, ANY_FORMULA),
    example="MaxPool(kernel 2, stride 2) stays",
)
ADAPTIVE_POOL = Rule(
    "adaptive-pool",
    "a pool is adaptive, and gives the same number of cells at every size",
    rivals=(common("a fixed kernel", "fixed-kernel", "halving-pool"), CELLS_FROM_SIZE, ANY_FORMULA),
    example="AveragePool(kernel 3, stride 3) becomes an adaptive pool to 2 cells",
)
SHRINKING_POOL = Rule(
    "shrinking-pool",
    "a pool is adaptive, and gives as many cells as its kernel would",
    rivals=(common("a fixed kernel", "fixed-kernel", "halving-pool"),),
    example="MaxPool(kernel 3, stride 3) becomes an adaptive pool to n//3 cells",
    is_opt_in=True,
)

# Counts

COVERED_BY_BLOCKS = Rule(
    "covered-by-blocks",
    "the image to which blocks are added up is as large as they cover",
    rivals=(rare("an image with a remainder that no block covers", "follow-upstream"),),
    example="Col2Im of n blocks of 4 with a stride of 2, to 14, becomes 2*n + 2",
)
WHOLE_SIGNAL = Rule(
    "whole-signal",
    "a Fourier transform covers its whole signal at every length",
    rivals=(common("a fixed length, to which the signal is cut or padded", "literal-stays"),),
    example="dft_length=6 becomes n",
)
TOPK_SORTS = Rule(
    "topk-sorts",
    "a TopK whose k equalled the length of its axis sorts the whole axis at every size",
    rivals=(common("a fixed k that equalled the axis by chance", "topk-at-most"),),
    example="k=6 becomes n",
)
TOPK_AT_MOST = Rule(
    "topk-at-most",
    "a TopK keeps its k, and takes the whole axis when that is shorter",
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
    "sequence lengths that all equalled the export length mean the whole sequence",
    rivals=(rare("a fixed number of steps"),),
    example="an LSTM's sequence_lens=[6] is dropped",
)
DROPPED_EXPAND = Rule(
    "dropped-expand",
    "a tensor that lacks a dim which was 1 at export is repeated along that dim",
    rivals=(VARIED_ALONG_UNIT,),
    example="a token [1,4] that is joined to [m,4], with m=1 at export, is expanded to m",
)
SHARED_REPEAT = Rule(
    "shared-repeat",
    "a tensor that does not vary along an axis is broadcast to the length that each node needs",
    rivals=(rare("two tensors that differ at other sizes, merged by a simplifier"),),
    example="one mask [n,m] for queries of two lengths becomes [1,m]",
)
OUTPUT_BY_CHANCE = Rule(
    "output-by-chance",
    "a static output dim equalled an input dim by chance, and does not follow it",
    rivals=(common("an output size that follows the input in a way that no node shows"),),
    example="x[n] gives y[6] through a weight, and y stays [6]",
)
