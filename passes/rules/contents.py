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
OWN_ROW = Rule(
    "own-row",
    "indices that were computed for a batch of 1 point into their own row",
    rival="indices into the first row alone",
    example="indices i into [m*n], with m=1 at export, become i + n*Range(m)",
)
MEAN = Rule(
    "mean",
    "a sum, or a row of scores, that is divided by its number of terms stays so",
    rival="a fixed divisor that equalled the length by chance",
    example="ReduceSum(x)/6 becomes ReduceSum(x)/n",
    risk=Risk.RISKY,
)
NUMBER_BY_CHANCE = Rule(
    "number-by-chance",
    "a number in arithmetic that equals an input dim does so by chance",
    rival="a number that was computed from the size",
    example="x*6 stays",
    risk=Risk.RISKY,
)
