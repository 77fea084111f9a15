"""The gaps in arithmetic on dynamic sizes, which the importer redoes on scalars of its own."""

from __future__ import annotations

from onnx_mend.passes.lowering.operators import generators
from onnx_mend.passes.lowering.shapes import backward_slices, signed_sizes, size_lists
from onnx_mend.passes.targets.target import Gap, LegalizeStep

_GAPS = (
    Gap(
        "Div Mod",
        "may round a {op} of negative sizes the wrong way",
        signed_sizes.whichever_way,
        signed_sizes.may_round_otherwise,
        is_silent=True,
    ),
    Gap(
        "Range",
        "gives an empty {op} a negative length",
        generators.empty_from_its_start,
        generators.may_end_before_its_start,
        is_silent=True,
    ),
    Gap(
        "Slice",
        "picks the wrong sizes in a backward {op} of a shape",
        backward_slices.slice_by_gather,
        size_lists.reverses_a_part,
        is_silent=True,
    ),
    Gap(
        "Cast",
        "leaves out a {op} of a size to a boolean",
        size_lists.is_not_zero,
        size_lists.takes_sizes_for_truth,
        is_silent=True,
    ),
    Gap(
        "Equal",
        "takes a size that is compared with 0 to be larger",
        size_lists.neither_is_larger,
        size_lists.asks_whether_empty,
    ),
)
SIZE_ARITHMETIC = LegalizeStep(
    "size-arithmetic",
    "size-arithmetic",
    "Write the arithmetic on sizes in forms that stay right on the compiler's own scalars.",
    _GAPS,
    is_precaution=True,
)
