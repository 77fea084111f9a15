"""Rules for a pad up to a multiple, and the crop after it. In the examples, `n` was 6 at export."""

from onnx_mend.passes.rules.rule import Rule, common, rare
from onnx_mend.passes.rules.sizes import CAP, PAD_TO_WINDOW

_OTHER_PAD = common(
    "another fill, or a pad up to a greater multiple",
    *("pad-reflect", "pad-zeros", "pad-edge", "pad-symmetric"),
)


def _padding(fill: str, filled_with: str, example: str) -> Rule:
    return Rule(
        f"pad-{fill}",
        f"the input is padded to a multiple with {filled_with}, and the output is cropped back",
        rivals=(_OTHER_PAD,),
        example=f"for a multiple of 6, [1,2,3,4] becomes {example}",
        is_opt_in=True,
    )


PAD_REFLECT = _padding("reflect", "its reflection", "[1,2,3,4,3,2]")
PAD_ZEROS = _padding("zeros", "zeros", "[1,2,3,4,0,0]")
PAD_EDGE = _padding("edge", "copies of its edge", "[1,2,3,4,4,4]")
PAD_SYMMETRIC = _padding("symmetric", "a flipped copy", "[1,2,3,4,4,3]")
DROPPED_PAD = common("a pad up to a multiple, or a crop back, that did nothing at export")
ROUNDED_OUTPUT = Rule(
    "rounded-output",
    "an output that was as large as the input at export is rounded to whole strides at other sizes",
    rivals=(DROPPED_PAD,),
    example="x[n] gives y[2*(n//2)] for every n, and not only for even ones",
)
CROP_BACK = Rule(
    "crop-back",
    "a Slice of an axis that was rounded up crops it back to the size that it had before",
    rivals=(CAP,),
    example="x[:12] of an axis of 4*((n + 1)//2) becomes x[:2*n]",
)
FIXED_FRONT = Rule(
    "fixed-front",
    "a crop or a pad that fits an axis to another size takes up the difference at one end",
    rivals=(common("one that is centred", "centred-cut"),),
    example="x[:8] of an axis of 4*((n + 3)//4) starts at 0 for every n",
)
OTHER_CROP = common("a source that keeps the other end of a longer input, or takes none")
PAD_CROPS = Rule(
    "pad-crops",
    "a pad up to a fixed size crops a longer axis, at the end that it fills",
    rivals=(OTHER_CROP,),
    example="a pad of 8 - n at the back keeps the first 8 steps of 11",
)
OTHER_ENDS = rare("a pad that comes first, or is shared between both ends")
SPARE_WINDOW = rare("a pad by a whole window where none is needed, as `k - n % k` gives")
FILLS = (PAD_TO_WINDOW, PAD_REFLECT, PAD_ZEROS, PAD_EDGE, PAD_SYMMETRIC)
