"""Rules for the content of folded tensors and numbers. In the examples, `n` was 6 at export."""

from onnx_mend.passes.rules.rule import Risk, Rule

UNIFORM = Rule(
    "uniform",
    "a tensor that is the same along an axis is repeated",
    rival="a tensor that starts to vary past the sample",
    example="zeros [6,4] become zeros [n,4]",
)
LENGTHS = Rule(
    "lengths",
    "an integer tensor that is filled with a length holds that length",
    rival="a fixed number that equalled the length by chance",
    example="[6,6] becomes [n,n]",
    risk=Risk.RISKY,
)
LINEAR = Rule(
    "linear",
    "a tensor that is linear in its indices goes on so",
    rival="positions that are clipped or wrap around past the sample",
    example="[0,1,2,3,4,5] becomes Range(n)",
)
BAND = Rule(
    "band",
    "a mask that compares two indices goes on so",
    rival="a sliding window that is longer than the sample",
    example="a lower triangle [6,6] becomes row >= column over [n,n]",
    risk=Risk.RISKY,
)
TABLE = Rule(
    "table",
    "a table over a sequence is cut to the sequence's length",
    rival="a table whose rows depend on the length",
    example="positions [6,4] become positions[:n], with the limit n <= 6",
)
RELATIVE_POSITIONS = Rule(
    "relative-positions",
    "a table of 2n-1 or 2n rows beside a sequence of n holds relative positions",
    rival="a table of a fixed size",
    example="a table [11,4] becomes its middle 2*n - 1 rows",
)
INDICES_WALK = Rule(
    "indices-walk",
    "indices that walk along a whole axis do so at every size",
    rival="a fixed list of indices",
    example="Gather by [5,4,3,2,1,0] becomes n - 1 - Range(n)",
)
FIXED_INDICES = Rule(
    "fixed-indices",
    "indices that cover only a part of an axis are meant as they are",
    rival="indices that were computed from the length",
    example="Gather by [0,1,2] stays",
    risk=Risk.RISKY,
)
MEAN = Rule(
    "mean",
    "a sum, or a row of scores, that is scaled by its number of terms stays so",
    rival="a fixed divisor that equalled the length by chance",
    example="ReduceSum(x)/6 becomes ReduceSum(x)/n, and a variance's 5 becomes n - 1",
    risk=Risk.RISKY,
)
NUMBER_BY_CHANCE = Rule(
    "number-by-chance",
    "a number that an input dim would give, or that scales a sum over one, is meant as it is",
    rival="a number that was computed from the size",
    example="x*6 stays",
    risk=Risk.RISKY,
)
NORMALISED = Rule(
    "normalised",
    "coordinates that span a round range do so at every size",
    rival="a fixed step that happens to end at a round number",
    example="[1/12,3/12,...,11/12] becomes (Range(n) + 0.5)/n",
)
NORMALISED_ENDS = Rule(
    "normalised-ends",
    "coordinates whose first and last are round numbers keep those at every size",
    rival="a fixed step that happens to end at a round number",
    example="[-1,-0.6,...,1] becomes 2*Range(n)/(n - 1) - 1, with the limit n >= 2",
)
BY_LONGER_SIDE = Rule(
    "by-longer-side",
    "both coordinates of a grid are divided by its longer side",
    rival="each divided by its own side, which is the same on a square",
    example="x/6 and y/6 become x/max(h,w) and y/max(h,w)",
    risk=Risk.OPT_IN,
)
BY_SHORTER_SIDE = Rule(
    "by-shorter-side",
    "both coordinates of a grid are divided by its shorter side",
    rival="each divided by its own side, which is the same on a square",
    example="x/6 and y/6 become x/min(h,w) and y/min(h,w)",
    risk=Risk.OPT_IN,
)
GRID_AXES = Rule(
    "grid-axes",
    "coordinates in the shape of an upstream map have its height and then its width",
    rival="a grid of a fixed size, or a transposed one",
    example="a grid [6,6,2] beside a map of 6 by 6 becomes [h,w,2]",
    risk=Risk.RISKY,
)
COLUMN_MAJOR = Rule(
    "column-major",
    "a flattened grid of positions runs down the columns",
    rival="one that runs along the rows, which is the same on a square but for its channels",
    example="the cell p of [36,64] is at (p // h, p % h), and not at (p // w, p % w)",
    risk=Risk.RISKY,
)
SINE_GRID = Rule(
    "sine-grid",
    "sines and cosines of a cell's row and column go on so",
    rival="positions that are rescaled to the grid of the training, or a table that is resampled",
    example="a table [6*4,64] becomes sin and cos of Range(h) and Range(w) times its frequencies",
    risk=Risk.RISKY,
)
CENTRE_CROP = Rule(
    "centre-crop",
    "a sine grid that starts past 0 is the middle of a larger one",
    rival="a grid that starts at a fixed cell",
    example="the rows 5 to 10 become (16 - h)//2 + Range(h)",
    risk=Risk.OPT_IN,
)
ANCHOR_LOGITS = Rule(
    "anchor-logits",
    "the logits of cell centres go on so, and are invalid within 0.01 of the edge",
    rival="another margin, of which a small grid shows nothing",
    example="anchors [36,4] become logit((Range(w) + 0.5)/w) and so on, with the limit w <= 49",
)
SHIFT_MASK = Rule(
    "shift-mask",
    "the mask of shifted windows masks only in their last row and column",
    rival="a mask that was built for one grid and is never rebuilt",
    example="a mask [3*3,49,49] becomes one of its four kinds of window for each window",
)
POOL_DIVISOR = Rule(
    "pool-divisor",
    "a constant that is the share of each pooling window on the image stays so",
    rival="a weight that equals those shares by chance",
    example="[1,1,1,1,1,0.5] after a padded AveragePool becomes [1,...,1,0.5] of length n",
)
BORDER = Rule(
    "border",
    "a tensor that is the same but for a narrow border keeps that border",
    rival="a border that is a share of the size",
    example="[0,1,1,1,1,0] becomes [0,1,...,1,0] of length n",
    risk=Risk.RISKY,
)
PERIODIC = Rule(
    "periodic",
    "a tile that is repeated across an image goes on so",
    rival="a fixed number of tiles that grow with the image",
    example="[a,b,a,b,a,b] becomes [a,b][Range(n) % 2]",
)
UPSAMPLED_TABLE = Rule(
    "upsampled-table",
    "a table that is exactly a smaller one, upsampled, is upsampled from that at every size",
    rival="a table that was upsampled once, before the training",
    example="a table [56,56,8] of rank 7 becomes bicubic(table [7,7,8]) at [h,w]",
)
INTERPOLATE_POSITIONS = Rule(
    "interpolate-positions",
    "a learned position table is resampled to the image's grid",
    rival="another filter, a crop, or a model that takes one size only",
    example="a table [1 + 6*6,48] becomes its first row and bicubic(the others) at [h,w]",
    risk=Risk.OPT_IN,
)
CROP_TO_PATCHES = Rule(
    "crop-to-patches",
    "an image under a grid of positions loses the pixels past its last whole patch",
    rival="a pad up to whole patches, which the export dropped",
    example="positions over h//16 rows serve every h, and not only multiples of 16",
)
CONTINUE_TABLES = Rule(
    "continue-tables",
    "a table that follows a formula goes on so past its end",
    rival="a sliding window or another rotary scale that begins past the sample",
    example="cos [6,8] becomes cos(Range(n) times its frequencies), with no limit",
    risk=Risk.OPT_IN,
)
SIZE_NUMBER = Rule(
    "size-number",
    "a number that a side gives, in coordinates or too odd to be chosen, follows that side",
    rival="a fixed number that matched by chance",
    example="x*(2/47) before a GridSample over 48 columns becomes x*(2/(w - 1))",
    risk=Risk.RISKY,
)
WIDTH_FIRST = Rule(
    "width-first",
    "a number that either side of a square gives is the width, and a list starts with the width",
    rival="the height",
    example="boxes*[48,48,48,48] becomes boxes*[w,h,w,h]",
    risk=Risk.OPT_IN,
)
HEIGHT_FIRST = Rule(
    "height-first",
    "a number that either side of a square gives is the height, and a list starts with the height",
    rival="the width",
    example="boxes*[48,48,48,48] becomes boxes*[h,w,h,w]",
    risk=Risk.OPT_IN,
)
