"""The cases that do not pass, and why. Each must still fail in just the way that is listed."""

import re
from dataclasses import dataclass

from tests.conformance.variants import SYMBOLIC


@dataclass(frozen=True)
class Exclusion:
    variant: str
    cases: str
    fault: str
    reason: str


EXCLUSIONS = [
    Exclusion(
        SYMBOLIC,
        r"test_attention_3d_\w*with_past_and_present\w*_expanded",
        r"RepairError: (Concat_\d+: needs d\d_1 to equal 3|Expand_\d+: nothing in the graph says)",
        "the cache's head axis is made symbolic, and the graph has a literal number of heads",
    ),
    Exclusion(
        SYMBOLIC,
        r"test_center_crop_pad_\w+_expanded",
        r"RepairError: Max_\d+: needs \d to equal d1_0",
        "the length of the `shape` input is made symbolic, and the graph works at one length only",
    ),
    Exclusion(
        SYMBOLIC,
        r"test_scan9_(sum|multi_state)",
        "found a fault: the inputs were relabelled",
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
