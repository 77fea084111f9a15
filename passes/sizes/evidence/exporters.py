"""What an exporter writes differently for two sources that compute the same at the sample.

Each trace was read off the exporter's own code. A tool that fills in default attributes erases a
trace, and forges none.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.passes.rules import contents, sizes
from onnx_mend.passes.rules.rule import Rival, Rule
from onnx_mend.passes.sizes.evidence.variances import is_bessel_correction, is_in_jax_variance

_REWRITER = re.compile(r"onnx(runtime)?\.|onnx-quantizer")
_GRAPH_NAMES = {
    "tf2onnx": "tf2onnx",
    "jax_model": "jax2onnx",
    "main_graph|torch.jit": "pytorch",
}
_POOLS = ("AveragePool", "MaxPool")
_FIXED = (sizes.FIXED_KERNEL, sizes.HALVING_POOL)
_ADAPTIVE = (sizes.ADAPTIVE_POOL, sizes.WHOLE_MAP)
_POOL_MODULE = re.compile(r"torch\.nn\.modules\.pooling\.(Adaptive)?(?:Avg|Max)Pool")
_POOL_CALL = re.compile(r"(adaptive_)?(?:avg|max)_pool\dd\(")
# TFLite turns a Pad into SAME where the two agree at the export's size, and joins their names.
_MERGED_PAD = re.compile(r"(^|[/;])Pad(V2)?_?\d*(;|$)")
_OUTPUT = re.compile(r"(Identity|(Stateful)?PartitionedCall)[_:\d]*")
_STATISTIC = re.compile(r"(aten|prims)\.(mean|std|var|std_mean|var_mean)\.")
# The decomposition of an adaptive pool always passes a stride too.
_KERNEL_ALONE = re.compile(r"pool\dd\.default\]\(args = \(%\w+, \[[\d, ]+\]\)")
_AS_DECOMPOSED = re.compile(
    r"max_pool\dd_with_indices|avg_pool\dd\.default\]\(args = \(%\w+, (\[[\d, ]+\]), \1\)"
)


@dataclass(frozen=True)
class Trace:
    """What one node shows of its source."""

    shows: tuple[Rule, ...]
    rules_out: tuple[Rule, ...]
    refutes: tuple[Rival, ...] = ()


_STATISTIC_TRACE = Trace((contents.MEAN,), (contents.NUMBER_BY_CHANCE,))


def _exporter_of(model: ir.Model) -> str | None:
    """The tools of onnx and onnxruntime sign what they rewrite, and keep the graph's name."""
    if not _REWRITER.match(model.producer_name or ""):
        return model.producer_name
    named = (it for name, it in _GRAPH_NAMES.items() if re.search(name, model.graph.name or ""))
    return next(named, None)


def is_from_tensorflow(model: ir.Model) -> bool:
    """Whether the exporter knew each size, and wrote SAME as pads and target sizes as scales."""
    return _exporter_of(model) in ("tf2onnx", "keras2onnx")


def is_from_jax(model: ir.Model) -> bool:
    """JAX computes SAME's pads and every slice's end itself, before any exporter sees them."""
    return _exporter_of(model) == "jax2onnx"


def is_from_pytorch(model: ir.Model) -> bool:
    """Whether one of its two exporters wrote the file."""
    return _exporter_of(model) == "pytorch"


def is_pool_module(node: ir.Node) -> bool:
    """Whether the pool was a layer, whose kernel was set before any size was known."""
    modules = node.metadata_props.get("pkg.torch.onnx.class_hierarchy", "")
    return bool(_POOL_MODULE.search(modules))


def may_be_adaptive(model: ir.Model, node: ir.Node) -> bool:
    """`interpolate(mode="area")` is. So may be a pool that lacks an attribute of a fixed one.

    That proves nothing, as a converter or an optimiser may drop a default. Nor does a call of the
    form that dynamo decomposes an adaptive pool into.
    """
    is_recent = is_from_pytorch(model) and model.opset_imports.get("", 0) >= 10
    usual = "ceil_mode" if node.op_type == "MaxPool" else "pads"
    is_bare = is_recent and usual not in node.attributes
    is_decomposed = _AS_DECOMPOSED.search(node.metadata_props.get("pkg.torch.onnx.fx_node", ""))
    return is_bare or bool(is_decomposed) or calls(node, "interpolate")


def was_adaptive(model: ir.Model, node: ir.Node) -> bool:
    """Whether the exporter shows that it computed the pool's kernel from the size of the map."""
    trace = trace_at(model, node)
    return sizes.ADAPTIVE_POOL in trace.shows if trace else calls(node, "interpolate")


def calls(node: ir.Node, function: str) -> bool:
    """Whether dynamo made the node for a line of source that calls a function of this pattern."""
    return bool(re.search(rf"(?:{function})\(", _source_line(node)))


def trace_at(model: ir.Model, node: ir.Node) -> Trace | None:
    """What the exporter left at the node, if it tells readings apart."""
    if _exporter_of(model) == "tf2onnx":
        return _by_tf2onnx(model, node)
    if is_from_jax(model):
        return _STATISTIC_TRACE if is_in_jax_variance(node) else None
    if "pkg.torch.onnx.class_hierarchy" in node.metadata_props:
        return _by_dynamo(node)
    return _by_torchscript(node) if is_from_pytorch(model) else None


def _by_torchscript(node: ir.Node) -> Trace | None:
    """`_adaptive_pool` writes a kernel and strides alone. `_avg_pool` always adds pads."""
    if is_bessel_correction(node):
        return _STATISTIC_TRACE
    if node.op_type != "AveragePool" or "auto_pad" in node.attributes:
        return None
    if set(node.attributes) == {"kernel_shape", "strides"}:
        return Trace(_ADAPTIVE, _FIXED)
    return _fixed_pool(is_module=False) if "pads" in node.attributes else None


def _by_dynamo(node: ir.Node) -> Trace | None:
    """The metadata names the modules around the node, its operator, and the line of source."""
    modules = node.metadata_props["pkg.torch.onnx.class_hierarchy"]
    if _STATISTIC.search(modules):
        return _STATISTIC_TRACE
    if node.op_type not in _POOLS:
        return None
    if module := _POOL_MODULE.search(modules):
        refutes = (sizes.CELLS_FROM_SIZE, sizes.ANY_FORMULA)
        return Trace(_ADAPTIVE, _FIXED, refutes) if module[1] else _fixed_pool(is_module=True)
    if _KERNEL_ALONE.search(node.metadata_props.get("pkg.torch.onnx.fx_node", "")):
        return _fixed_pool(is_module=False)
    calls = set(_POOL_CALL.findall(_source_line(node)))
    if len(calls) != 1:
        return None
    return Trace(_ADAPTIVE, _FIXED) if calls.pop() else _fixed_pool(is_module=False)


def _source_line(node: ir.Node) -> str:
    return node.metadata_props.get("pkg.torch.onnx.stack_trace", "").rpartition("\n")[2]


def _fixed_pool(is_module: bool) -> Trace:
    """A function's kernel may still be the map's own size. A module's was set before it ran."""
    if is_module:
        return Trace(_FIXED, _ADAPTIVE, (sizes.COMPUTED_KERNEL, sizes.ANY_FORMULA))
    return Trace((*_FIXED, sizes.WHOLE_MAP), (sizes.ADAPTIVE_POOL,))


def _by_tf2onnx(model: ir.Model, node: ir.Node) -> Trace | None:
    """`add_padding` writes pads for SAME and none for VALID. A merged Pad adds `auto_pad`."""
    if node.op_type not in ("Conv", *_POOLS) or "auto_pad" in node.attributes:
        return None
    is_renamed = any(node.name == it.name for it in model.graph.outputs)  # as TFLite's last one is
    if is_renamed or _MERGED_PAD.search(node.name or "") or _OUTPUT.fullmatch(node.name or ""):
        return None
    # Keras has no adaptive pool that becomes one node.
    if "pads" in node.attributes:
        return Trace((sizes.SAME_PADDING, *_FIXED), (sizes.FIXED_PADDING, sizes.ADAPTIVE_POOL))
    return Trace((sizes.FIXED_PADDING, *_FIXED), (sizes.SAME_PADDING, sizes.ADAPTIVE_POOL))
