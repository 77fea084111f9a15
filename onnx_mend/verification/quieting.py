"""Holds random operators at their means, so that two models can be compared."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

import onnx
import onnx_ir as ir

from onnx_mend.execution.images import Image
from onnx_mend.ir_utils.files.proto_walks import bodies_and_tensors
from onnx_mend.ir_utils.graph import nodes

_QUIETABLE = nodes.RANDOM_NORMAL | nodes.RANDOM_UNIFORM


def unquietable_node(model: ir.Model) -> ir.Node | None:
    """A random operator that cannot be held at its mean, if the model has one."""
    for node in nodes.model_nodes(model):
        is_training = nodes.is_standard(node, "Dropout") and len(node.inputs) > 2
        if is_training or nodes.is_standard(node, "Bernoulli", "Multinomial"):
            return node
    return None


def quieted(image: Image) -> Image:
    """The image with each distribution narrowed to a point."""
    return image.edited(_narrow)


@contextlib.contextmanager
def at_their_means(model: ir.Model) -> Iterator[None]:
    """Does the same to a model for a while. A clone of a large one would be slow."""
    saved = {
        node: dict(node.attributes)
        for node in nodes.model_nodes(model)
        if nodes.is_standard(node, *_QUIETABLE)
    }
    try:
        for node, attributes in saved.items():
            given = {k: it.value for k, it in attributes.items() if isinstance(it.value, float)}
            narrowed = _narrowed(node.op_type, given)
            node.attributes.update({k: ir.AttrFloat32(k, v) for k, v in narrowed.items()})
        yield
    finally:
        for node, attributes in saved.items():
            node.attributes.clear()
            node.attributes.update(attributes)


def _narrow(model: onnx.ModelProto) -> None:
    for node in [node for body in bodies_and_tensors(model)[0] for node in body.node]:
        if node.op_type in _QUIETABLE and not node.domain:
            given = {it.name: it.f for it in node.attribute if not it.ref_attr_name}
            narrowed = _narrowed(node.op_type, given)
            kept = [it for it in node.attribute if it.name not in narrowed]
            del node.attribute[:]
            node.attribute.extend(
                [*kept, *map(onnx.helper.make_attribute, narrowed, narrowed.values())]
            )


def _narrowed(op_type: str, given: Mapping[str, float]) -> dict[str, float]:
    if op_type in nodes.RANDOM_NORMAL:
        return {"scale": 1e-30}  # 0 aborts onnxruntime
    return dict.fromkeys(("low", "high"), (given.get("low", 0.0) + given.get("high", 1.0)) / 2)
