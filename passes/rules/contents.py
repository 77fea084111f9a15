"""Rules for the content of folded tensors and numbers. In the examples, `n` was 6 at export."""

from onnx_mend.passes.rules.rule import Agrees, Rival, Rule, common, rare, stepwise

# Rivals that several rules share, or that a generator may rule out or find a sign of

LONGER_WINDOW = Rival(
    "a sliding window that is longer than the export length",
    is_common=True,
    agrees=Agrees.UP_TO_SAMPLE,
    denied_by="continue-tables",
)
LATER_CHANGE = Rival(
    "a sliding window, a rotary scaling or a resampling that begins past the export length",
    is_common=True,
    agrees=Agrees.UP_TO_SAMPLE,
    denied_by="continue-tables",
)
SCALED_TABLE = rare("a table that was stretched or scaled to the length, or starts at a length")
FIXED_SPAN = rare("a ramp that spans the same range at every length")
FIXED_OFFSET = rare("a fixed offset into a table that was made for the export length")
OTHER_CENTRE = rare("a centre crop that starts at `size//2 - n//2`")
WHOLE_POSITIONS = rare("positions that are rounded down after they are scaled to the size")
FIXED_COUNT = rare("a fixed number of indices that are spread over the axis")
ONE_SIDE = rare("coordinates that are both divided by the longer side, or by the shorter one")
GROWING_BAND = rare("a band whose width is a fraction of the length")
OTHER_CORNER = rare("a diagonal that follows the other ends of two sequences")
LONGER_SIDE = rare("whichever side is longer")
SHORTER_SIDE = rare("whichever side is shorter")
RESIZE_RATIO = rare("the ratio of a Resize's sizes, which is another at other sizes")
GROWING_FRAMES = rare("frames whose length is a share of the axis")
OTHER_FILTER = rare("the same filter with antialiasing, or without")
VALUE_FROM_SIZE = rare("a value that was computed from the size")
OTHER_FUNCTION = rare("a number that is some other function of the size")
COMPUTED_INDICES = stepwise("indices that were computed from the length")
PADDED_PATCHES = common("a pad up to whole patches, which the export dropped")
FIXED_NUMBER = common("a fixed number that matched the size", "number-by-chance")

UNIFORM = Rule(
    "uniform",
    "a constant that does not vary along an axis is repeated to the new length",
    rivals=(
        rare("a tensor that varies past the export size, or a value that depends on the size"),
    ),
    example="zeros [6,4] become zeros [n,4]",
)
LENGTHS = Rule(
    "lengths",
    "an integer tensor that was filled with the length holds the length at every size",
    rivals=(common("a fixed number that equalled the length by chance", "uniform", "lengths"),),
    example="[6,6] becomes [n,n]",
)
LINEAR = Rule(
    "linear",
    "a constant that changes by equal steps along an axis continues with the same step",
    rivals=(rare("positions that are clipped, wrap around or are scaled to the length"),),
    example="[0,1,2,3,4,5] becomes Range(n)",
)
BAND = Rule(
    "band",
    "a triangular or banded mask keeps the same diagonals at every length",
    rivals=(LONGER_WINDOW, GROWING_BAND),
    example="a lower triangle [6,6] becomes row >= column over [n,n]",
)
TABLE = Rule(
    "table",
    "a table with one row for each position is cut to the length of the sequence",
    rivals=(SCALED_TABLE,),
    example="positions [6,4] become positions[:n], with the limit n <= 6",
)
RELATIVE_POSITIONS = Rule(
    "relative-positions",
    "a table of 2n-1 or 2n rows for a sequence of length n holds relative positions",
    rivals=(rare("a table of a fixed size"),),
    example="a table [11,4] becomes its middle 2*n - 1 rows",
)
INDICES_WALK = Rule(
    "indices-walk",
    "indices that covered a whole axis cover it in the same pattern at every size",
    rivals=(rare("a fixed list of indices"),),
    example="Gather by [5,4,3,2,1,0] becomes n - 1 - Range(n)",
)
FIXED_INDICES = Rule(
    "fixed-indices",
    "indices that cover only part of an axis are the same at every size",
    rivals=(COMPUTED_INDICES, rare("a few indices that depend on the length")),
    example="Gather by [0,1,2] stays",
)
MEAN = Rule(
    "mean",
    "a sum or a row of scores is scaled by its number of terms at every size",
    rivals=(FIXED_NUMBER,),
    example="ReduceSum(x)/6 becomes ReduceSum(x)/n, and a variance's 5 becomes n - 1",
)
NUMBER_BY_CHANCE = Rule(
    "number-by-chance",
    "a number that could have been computed from an input dim is a true constant",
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
    "coordinates that span a round range, such as 0 to 1, span it at every size",
    rivals=(rare("a fixed step that happens to end at a round number"),),
    example="[1/12,3/12,...,11/12] becomes (Range(n) + 0.5)/n",
)
NORMALISED_ENDS = Rule(
    "normalised-ends",
    "coordinates that start and end at round numbers keep both ends at every size",
    rivals=(rare("a fixed step that happens to end at a round number"),),
    example="[-1,-0.6,...,1] becomes 2*Range(n)/(n - 1) - 1, with the limit n >= 2",
)
BY_LONGER_SIDE = Rule(
    "by-longer-side",
    "both coordinates of a grid are divided by its longer side",
    rivals=(rare("coordinates that are each divided by their own side"),),
    example="x/6 and y/6 become x/max(h,w) and y/max(h,w)",
    is_opt_in=True,
)
BY_SHORTER_SIDE = Rule(
    "by-shorter-side",
    "both coordinates of a grid are divided by its shorter side",
    rivals=(rare("coordinates that are each divided by their own side"),),
    example="x/6 and y/6 become x/min(h,w) and y/min(h,w)",
    is_opt_in=True,
)
GRID_AXES = Rule(
    "grid-axes",
    "a coordinate grid follows the height and width of the feature map that it matched",
    rivals=(common("a grid of a fixed size, or a transposed one", "literal-stays", "grid-axes"),),
    example="a grid [6,6,2] beside a map of 6 by 6 becomes [h,w,2]",
)
COLUMN_MAJOR = Rule(
    "column-major",
    "a flattened grid of positions is stored column by column",
    rivals=(common("a grid that is stored row by row, with its channels in another order"),),
    example="the cell p of [36,64] is at (p // h, p % h), and not at (p // w, p % w)",
)
SINE_GRID = Rule(
    "sine-grid",
    "a 2-D sinusoidal position table uses the same frequencies on a grid of any size",
    rivals=(common("positions that are rescaled to the training grid, or a resampled table"),),
    example="a table [6*4,64] becomes sin and cos of Range(h) and Range(w) times its frequencies",
)
CENTRE_CROP = Rule(
    "centre-crop",
    "a 2-D sinusoidal table that does not start at 0 is the centre of a larger one",
    rivals=(rare("a grid that starts at a fixed cell"),),
    example="the rows 5 to 10 become (16 - h)//2 + Range(h)",
    is_opt_in=True,
)
ANCHOR_LOGITS = Rule(
    "anchor-logits",
    "anchors are the logits of the cell centres, and are invalid within 0.01 of the edge",
    rivals=(rare("another margin, which a small grid does not reveal"),),
    example="anchors [36,4] become logit((Range(w) + 0.5)/w) and so on, with the limit w <= 49",
)
SHIFT_MASK = Rule(
    "shift-mask",
    "a shifted-window mask affects only the last row and the last column of windows",
    rivals=(rare("a mask that was built for one grid and is never rebuilt"),),
    example="a mask [3*3,49,49] becomes one of its four kinds of window for each window",
)
POOL_DIVISOR = Rule(
    "pool-divisor",
    "a constant after a padded pool is the fraction of each window that is not padding",
    rivals=(rare("a weight that equals those fractions by chance"),),
    example="[1,1,1,1,1,0.5] after a padded AveragePool becomes [1,...,1,0.5] of length n",
)
BORDER = Rule(
    "border",
    "a constant that varies only in a narrow border keeps the width of that border",
    rivals=(stepwise("a border whose width is a fraction of the size"),),
    example="[0,1,1,1,1,0] becomes [0,1,...,1,0] of length n",
)
PERIODIC = Rule(
    "periodic",
    "a pattern that repeats across an image keeps its period at every size",
    rivals=(rare("a fixed number of tiles that grow with the image"),),
    example="[a,b,a,b,a,b] becomes [a,b][Range(n) % 2]",
)
UPSAMPLED_TABLE = Rule(
    "upsampled-table",
    "a table that is an exact upsampling of a smaller one is upsampled anew for each size",
    rivals=(rare("a table that was upsampled only once, before training"),),
    example="a table [56,56,8] of rank 7 becomes bicubic(table [7,7,8]) at [h,w]",
)
INTERPOLATE_POSITIONS = Rule(
    "interpolate-positions",
    "a learned position table is resampled to the image's grid of patches",
    rivals=(rare("another filter, a crop, or a fixed image size"),),
    example="a table [1 + 6*6,48] becomes its first row and bicubic(the others) at [h,w]",
    is_opt_in=True,
)
FIRST_ROWS = Rule(
    "first-rows",
    "the patches of an image take the first rows of a position table, whatever their grid",
    rivals=(common("a table that is resampled unless it has a row for each patch"),),
    example="a table [1 + 6*6,48] becomes table[:1 + h*w], with the limit h*w <= 36",
    is_opt_in=True,
)
CROP_TO_PATCHES = Rule(
    "crop-to-patches",
    "the pixels beyond the last whole patch of an image are dropped",
    rivals=(PADDED_PATCHES,),
    example="patches of 16 give h//16 rows for every h, and not only for multiples of 16",
)
CONTINUE_TABLES = Rule(
    "continue-tables",
    "a table that follows a formula follows the same formula past its last row",
    rivals=(LATER_CHANGE,),
    example="cos [6,8] becomes cos(Range(n) times its frequencies), with no limit",
    is_opt_in=True,
)
SIZE_NUMBER = Rule(
    "size-number",
    "an unusual number or a coordinate scale that matches an image side depends on that side",
    rivals=(FIXED_NUMBER,),
    example="x*(2/47) before a GridSample over 48 columns becomes x*(2/(w - 1))",
)
WIDTH_FIRST = Rule(
    "width-first",
    "a number that matches both sides of a square is the width, and lists start with it",
    rivals=(common("the height in that place", "height-first"),),
    example="boxes*[48,48,48,48] becomes boxes*[w,h,w,h]",
    is_opt_in=True,
)
HEIGHT_FIRST = Rule(
    "height-first",
    "a number that matches both sides of a square is the height, and lists start with it",
    rivals=(common("the width in that place", "width-first"),),
    example="boxes*[48,48,48,48] becomes boxes*[h,w,h,w]",
    is_opt_in=True,
)
