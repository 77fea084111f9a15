"""A batch that is held at 1 while the other dims are restored."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from onnx_mend.passes.request import SizeRequest
from onnx_mend.passes.rules.rule import Rule

_BATCH_NAME = re.compile(r"batch|^(n|b|bs|bsz|nb|num_(images|rows|samples))$", re.IGNORECASE)
_EXTENT_NAME = re.compile(
    r"seq|len|time|step|token|frame|height|width|depth|chan|past|source|target|src|tgt|^[tslhwc]$",
    re.IGNORECASE,
)


@dataclass
class HeldBatch:
    """What `hold-batch` leaves for `add-batch`."""

    name: str
    inputs: dict[str, int]
    """The batch axis of each input that has one."""
    outputs: dict[str, int] = field(default_factory=dict)
    """The batch axis of each output for which the file or the user names one."""
    size: int | None = None
    """The number that the batch is to be in the end."""
    cause: str | None = None
    """For a batch that was declared dynamic: the node that serves one row only."""
    rule: Rule | None = None
    """The assumption by which this dim is the batch."""
    is_second: bool = False
    """Whether the model has been given another batch, of other inputs, before this one."""


@dataclass
class HeldBatches:
    """The batches of one run, and the request as it was before they were taken out of it."""

    request: SizeRequest
    batches: list[HeldBatch]
    are_added: bool = False
    stacked_outputs: set[str] = field(default_factory=set)
    """Filled by `add-batch`: the outputs that gained a first axis."""


def is_batch_name(name: str) -> bool:
    """Whether people call a batch so."""
    return _BATCH_NAME.search(name) is not None


def is_extent_name(name: str) -> bool:
    """Whether people call a length, a side or a number of channels so."""
    return _EXTENT_NAME.search(name) is not None and not is_batch_name(name)
