"""TOSA, through torch-mlir."""

from __future__ import annotations

import onnx_ir as ir

from onnx_mend.passes.lowering.base import is_integer
from onnx_mend.passes.lowering.operators import (
    comparing,
    conv_transpose,
    elementwise,
    indexing,
    pools,
    products,
    reductions,
    wide_integers,
)
from onnx_mend.passes.lowering.sampling import by_gather
from onnx_mend.passes.targets.common_gaps import LACKS
from onnx_mend.passes.targets.static_gaps import STATIC_GAPS
from onnx_mend.passes.targets.target import Gap, has, works_on
from onnx_mend.passes.targets.torch_mlir import assemble_dialect, dialect_target

_INT64 = ir.DataType.INT64
_GAPS = (
    *STATIC_GAPS,
    Gap(
        "ConvTranspose",
        "gives a {op} that MLIR's own lowering of TOSA rejects",
        conv_transpose.as_conv,
    ),
    Gap("GridSample", LACKS, by_gather.grid_sample),
    Gap("MaxPool", "rejects {op} with dilations", pools.max_pool, pools.is_dilated),
    Gap(
        "IsInf",
        "ignores the sign that {op} detects",
        elementwise.is_infinite,
        elementwise.detects_one_sign,
        is_silent=True,
    ),
    Gap(
        "Div",
        "multiplies by the reciprocal, so that 41/41 is rounded down to 0",
        elementwise.exact_quotient,
        elementwise.is_rounded_next,
        is_silent=True,
    ),
    Gap(
        "Slice",
        "rejects a {op} whose result is empty",
        None,
        lambda node, analysis: 0 in (analysis.fact(node.outputs[0]).shape or ()),
    ),
    Gap(
        "ReduceMax ReduceMin",
        "starts {op} from the largest finite number, and so never gives an infinity",
        reductions.extreme_or_infinity,
        reductions.may_stay_infinite,
        is_silent=True,
    ),
    Gap(
        "Add Sub",
        "computes {op} of int64 in int32",
        wide_integers.sum_along_an_axis,
        wide_integers.may_leave_int32,
        is_silent=True,
    ),
    Gap(
        "Mod",
        "takes the sign of a {op} from a product that may overflow",
        elementwise.floored_remainder,
        wide_integers.floors_wide_operands,
        is_silent=True,
    ),
    Gap(
        "Mod",
        "multiplies by the reciprocal, so that 41 mod 41 is 41",
        elementwise.truncated_remainder,
        elementwise.takes_a_floats_remainder,
        is_silent=True,
    ),
    Gap(
        "ArgMax ArgMin",
        "rounds integers to float32 in {op}",
        wide_integers.place_of_the_extreme,
        wide_integers.may_tie_as_floats,
        is_silent=True,
    ),
    Gap("Neg", "rejects {op} of int64", elementwise.negate, works_on(_INT64)),
    Gap("ArgMin", "rejects {op} of int64", reductions.least_integer, works_on(_INT64)),
    Gap("Relu", "rejects {op} of integers", elementwise.relu, is_integer),
    Gap("TopK", "rejects {op} of integers", comparing.top_k, is_integer),
    Gap(
        "TopK", "rejects a long {op}, or takes minutes", comparing.top_k, comparing.takes_many_picks
    ),
    Gap("LRN", LACKS, reductions.local_response),
    Gap("Acos Acosh Asin Asinh Atanh", LACKS, elementwise.by_formula),
    Gap(
        "Conv",
        "rejects a {op} with groups in 3-D",
        products.conv_by_group,
        products.has_groups_in_3d,
    ),
    Gap(
        "Conv",
        "rejects a {op} with 32 groups or more",
        products.conv_by_group,
        products.has_many_groups,
    ),
    Gap(
        "ScatterElements",
        "rejects {op} with {form}",
        indexing.scatter_elements,
        has("reduction", "add", "mul"),
    ),
    Gap(
        "ScatterND",
        "rejects {op} with {form}",
        comparing.scatter_nd,
        has("reduction", "add", "mul", "max", "min"),
    ),
)
TARGET = dialect_target("tosa", _GAPS, needs_static_shapes=True)
PASSES, PIPELINE = assemble_dialect(TARGET)
