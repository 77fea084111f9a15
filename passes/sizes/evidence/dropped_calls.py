"""Calls that dynamo's optimiser dropped or merged, because they did nothing at the export's size.

Each node keeps the text of the call that it came from, and that still names its old arguments.
"""

from __future__ import annotations

import itertools
import re

import onnx_ir as ir

_NAME = re.compile(r"%(\w+)")
_PAD = re.compile(r"(pad|constant_pad_nd)(_\d+)?")
_CUT = re.compile(r"(alias|narrow|slice)(_\d+)?")  # an index that takes all is traced as `alias`
_CONVOLUTION = re.compile(r"aten\.conv(?:\dd|olution)\.default\]\(args = \((.*?)\)")
_LIST = re.compile(r"\[(\d{1,9}(?:, \d{1,9})*)\]")


def pads_before_merging(node: ir.Node) -> list[int] | None:
    """A convolution's own pads, if its input was a Pad that is gone."""
    call, arguments = _CONVOLUTION.search(_call(node)), _names(node)[1:]
    if not call or not arguments or not _PAD.fullmatch(arguments[0]):
        return None
    if arguments[0] == _call_name(node.inputs[0]):
        return None
    _, own, *_ = *_LIST.findall(call[1]), "0", "0"  # strides come first, and defaults are left out
    count = len(node.attributes.get_ints("strides", ()))
    return list(itertools.islice(itertools.cycle(map(int, own.split(","))), 2 * count))


def inputs_after_dropped_cut(node: ir.Node) -> list[ir.Value]:
    """The inputs that stand in for an argument which is gone, if that was a cut."""
    own, *arguments = _names(node) or [""]
    sources = {value: _call_name(value) for value in node.inputs if value is not None}
    if own in sources.values():  # the call became several nodes, and this is not the first
        return []
    if not any(_CUT.fullmatch(it) and it not in sources.values() for it in arguments):
        return []
    return [value for value, name in sources.items() if name not in arguments]


def _call(node: ir.Node) -> str:
    return node.metadata_props.get("pkg.torch.onnx.fx_node", "")


def _names(node: ir.Node) -> list[str]:
    """That of the call, and then those of its arguments."""
    return _NAME.findall(_call(node))


def _call_name(value: ir.Value | None) -> str | None:
    source = value.producer() if value else None
    return next(iter(_names(source) if source else ()), value.name if value else None)
