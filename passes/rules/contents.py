"""Rules for the content of folded tensors and numbers. In the examples, `n` was 6 at export."""

from onnx_mend.passes.rules.rule import Agrees, Rival, Rule, common, rare, stepwise

# Rivals that several rules share, or that a generator may rule out or find a sign of

LONGER_WINDOW = Rival(
    "a sliding window that is longer than the sample",
    is_common=True,
    agrees=Agrees.UP_TO_SAMPLE,
    denied_by="continue-tables",
)
LATER_CHANGE = Rival(
    "a sliding window or another rotary scale that begins past the sample",
    is_common=True,
    agrees=Agrees.UP_TO_SAMPLE,
    denied_by="continue-tables",
)
SCALED_TABLE = rare("a table that was stretched or scaled to the length")
FIXED_SPAN = rare("a ramp that spans the same range at every length")
FIXED_COUNT = rare("a fixed number of indices that are spread over the axis")
OTHER_FILTER = rare("the same filter with antialiasing, or without")
VALUE_FROM_SIZE = rare("a value that was computed from the size")
OTHER_FUNCTION = rare("a number that is some other function of the size")
COMPUTED_INDICES = stepwise("indices that were computed from the length")
FIXED_NUMBER = common("a fixed number that matched the size", "number-by-chance")

UNIFORM = Rule(
    "uniform",
    "a tensor that is the same along an axis is repeated",
    rivals=(
        rare("a tensor that starts to vary past the sample, or a value that follows the size"),
    ),
    example="zeros [6,4] become zeros [n,4]",
)
LENGTHS = Rule(
    "lengths",
    "an integer tensor that is filled with a length holds that length",
    rivals=(common("a fixed number that equalled the length by chance", "uniform", "lengths"),),
    example="[6,6] becomes [n,n]",
)
LINEAR = Rule(
    "linear",
    "a tensor that is linear in its indices goes on so",
    rivals=(rare("positions that are clipped, wrap around or are scaled to the length"),),
    example="[0,1,2,3,4,5] becomes Range(n)",
)
BAND = Rule(
    "band",
    "a mask that compares two indices goes on so",
    rivals=(LONGER_WINDOW, rare("a band whose width is a share of the length")),
    example="a lower triangle [6,6] becomes row >= column over [n,n]",
)
TABLE = Rule(
    "table",
    "a table over a sequence is cut to the sequence's length",
    rivals=(SCALED_TABLE,),
    example="positions [6,4] become positions[:n], with the limit n <= 6",
)
RELATIVE_POSITIONS = Rule(
    "relative-positions",
    "a table of 2n-1 or 2n rows beside a sequence of n holds relative positions",
    rivals=(rare("a table of a fixed size"),),
    example="a table [11,4] becomes its middle 2*n - 1 rows",
)
INDICES_WALK = Rule(
    "indices-walk",
    "indices that walk along a whole axis do so at every size",
    rivals=(rare("a fixed list of indices"),),
    example="Gather by [5,4,3,2,1,0] becomes n - 1 - Range(n)",
)
FIXED_INDICES = Rule(
    "fixed-indices",
    "indices that cover only a part of an axis are meant as they are",
    rivals=(COMPUTED_INDICES, rare("a few indices that follow the length")),
    example="Gather by [0,1,2] stays",
)
MEAN = Rule(
    "mean",
    "a sum, or a row of scores, that is scaled by its number of terms stays so",
    rivals=(FIXED_NUMBER,),
    example="ReduceSum(x)/6 becomes ReduceSum(x)/n, and a variance's 5 becomes n - 1",
)
NUMBER_BY_CHANCE = Rule(
    "number-by-chance",
    "a number that an input dim would give, or that scales a sum over one, is meant as it is",
    rivals=(
        common(
            "a number that was computed from the size",
            "size-number",
            "mean",
            "width-first",
            "height-first",
        ),
        OTHER_FUNCTION,
    ),
    example="x*6 stays",
)
NORMALISED = Rule(
    "normalised",
    "coordinates that span a round range do so at every size",
    rivals=(rare("a fixed step that happens to end at a round number"),),
    example="[1/12,3/12,...,11/12] becomes (Range(n) + 0.5)/n",
)
NORMALISED_ENDS = Rule(
    "normalised-ends",
    "coordinates whose first and last are round numbers keep those at every size",
    rivals=(rare("a fixed step that happens to end at a round number"),),
    example="[-1,-0.6,...,1] becomes 2*Range(n)/(n - 1) - 1, with the limit n >= 2",
)
BY_LONGER_SIDE = Rule(
    "by-longer-side",
    "both coordinates of a grid are divided by its longer side",
    rivals=(rare("each divided by its own side, which is the same on a square"),),
    example="x/6 and y/6 become x/max(h,w) and y/max(h,w)",
    is_opt_in=True,
)
BY_SHORTER_SIDE = Rule(
    "by-shorter-side",
    "both coordinates of a grid are divided by its shorter side",
    rivals=(rare("each divided by its own side, which is the same on a square"),),
    example="x/6 and y/6 become x/min(h,w) and y/min(h,w)",
    is_opt_in=True,
)
GRID_AXES = Rule(
    "grid-axes",
    "coordinates in the shape of an upstream map have its height and then its width",
    rivals=(common("a grid of a fixed size, or a transposed one", "literal-stays", "grid-axes"),),
    example="a grid [6,6,2] beside a map of 6 by 6 becomes [h,w,2]",
)
COLUMN_MAJOR = Rule(
    "column-major",
    "a flattened grid of positions runs down the columns",
    rivals=(
        common("one that runs along the rows, which is the same on a square but for its channels"),
    ),
    example="the cell p of [36,64] is at (p // h, p % h), and not at (p // w, p % w)",
)
SINE_GRID = Rule(
    "sine-grid",
    "sines and cosines of a cell's row and column go on so",
    rivals=(
        common(
            "positions that are rescaled to the grid of the training, or a table that is resampled"
        ),
    ),
    example="a table [6*4,64] becomes sin and cos of Range(h) and Range(w) times its frequencies",
)
CENTRE_CROP = Rule(
    "centre-crop",
    "a sine grid that starts past 0 is the middle of a larger one",
    rivals=(rare("a grid that starts at a fixed cell"),),
    example="the rows 5 to 10 become (16 - h)//2 + Range(h)",
    is_opt_in=True,
)
ANCHOR_LOGITS = Rule(
    "anchor-logits",
    "the logits of cell centres go on so, and are invalid within 0.01 of the edge",
    rivals=(rare("another margin, of which a small grid shows nothing"),),
    example="anchors [36,4] become logit((Range(w) + 0.5)/w) and so on, with the limit w <= 49",
)
SHIFT_MASK = Rule(
    "shift-mask",
    "the mask of shifted windows masks only in their last row and column",
    rivals=(rare("a mask that was built for one grid and is never rebuilt"),),
    example="a mask [3*3,49,49] becomes one of its four kinds of window for each window",
)
POOL_DIVISOR = Rule(
    "pool-divisor",
    "a constant that is the share of each pooling window on the image stays so",
    rivals=(rare("a weight that equals those shares by chance"),),
    example="[1,1,1,1,1,0.5] after a padded AveragePool becomes [1,...,1,0.5] of length n",
)
BORDER = Rule(
    "border",
    "a tensor that is the same but for a narrow border keeps that border",
    rivals=(stepwise("a border that is a share of the size"),),
    example="[0,1,1,1,1,0] becomes [0,1,...,1,0] of length n",
)
PERIODIC = Rule(
    "periodic",
    "a tile that is repeated across an image goes on so",
    rivals=(rare("a fixed number of tiles that grow with the image"),),
    example="[a,b,a,b,a,b] becomes [a,b][Range(n) % 2]",
)
UPSAMPLED_TABLE = Rule(
    "upsampled-table",
    "a table that is exactly a smaller one, upsampled, is upsampled from that at every size",
    rivals=(rare("a table that was upsampled once, before the training"),),
    example="a table [56,56,8] of rank 7 becomes bicubic(table [7,7,8]) at [h,w]",
)
INTERPOLATE_POSITIONS = Rule(
    "interpolate-positions",
    "a learned position table is resampled to the image's grid",
    rivals=(rare("another filter, a crop, or a model that takes one size only"),),
    example="a table [1 + 6*6,48] becomes its first row and bicubic(the others) at [h,w]",
    is_opt_in=True,
)
CROP_TO_PATCHES = Rule(
    "crop-to-patches",
    "an image under a grid of positions loses the pixels past its last whole patch",
    rivals=(common("a pad up to whole patches, which the export dropped", "pad-to-window"),),
    example="positions over h//16 rows serve every h, and not only multiples of 16",
)
CONTINUE_TABLES = Rule(
    "continue-tables",
    "a table that follows a formula goes on so past its end",
    rivals=(LATER_CHANGE,),
    example="cos [6,8] becomes cos(Range(n) times its frequencies), with no limit",
    is_opt_in=True,
)
SIZE_NUMBER = Rule(
    "size-number",
    "a number that a side gives, in coordinates or too odd to be chosen, follows that side",
    rivals=(FIXED_NUMBER,),
    example="x*(2/47) before a GridSample over 48 columns becomes x*(2/(w - 1))",
)
WIDTH_FIRST = Rule(
    "width-first",
    "a number that either side of a square gives is the width, and a list starts with the width",
    rivals=(common("the height", "height-first"),),
    example="boxes*[48,48,48,48] becomes boxes*[w,h,w,h]",
    is_opt_in=True,
)
HEIGHT_FIRST = Rule(
    "height-first",
    "a number that either side of a square gives is the height, and a list starts with the height",
    rivals=(common("the width", "width-first"),),
    example="boxes*[48,48,48,48] becomes boxes*[h,w,h,w]",
    is_opt_in=True,
)
