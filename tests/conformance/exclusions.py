"""The cases that do not pass, and why. Each must still fail in just the way that is listed."""

import re
from dataclasses import dataclass

from tests.conformance.variants import AS_THEY_ARE, CONSTANT, SYMBOLIC


@dataclass(frozen=True)
class Exclusion:
    variant: str
    cases: str
    fault: str
    reason: str


EXCLUSIONS = [
    *(
        Exclusion(
            variant,
            r"test_affine_grid_\w+_expanded",
            r"found a fault: limit: \[1\] -> a scalar",
            "ONNX's definition of AffineGrid gives Range a vector, which its schema forbids",
        )
        for variant in (AS_THEY_ARE, CONSTANT)
    ),
    Exclusion(
        CONSTANT,
        "test_negative_pad_axes",
        "found a fault: the constant 'axes' is INT32",
        "ONNX's checker takes constant axes of a Pad as int64 only",
    ),
    Exclusion(
        SYMBOLIC,
        r"test_scan9_(sum|multi_state)",
        r"found a fault: next is declared \[2\]",
        "the Scan body still declares the static size, which is reported and mended",
    ),
]


def exclusion_for(name, variant, faults):
    """The exclusion that explains all of a case's faults, if there is one."""
    for exclusion in EXCLUSIONS:
        is_meant = exclusion.variant == variant and re.fullmatch(exclusion.cases, name)
        if is_meant and faults and all(re.match(exclusion.fault, fault) for fault in faults):
            return exclusion
    return None
