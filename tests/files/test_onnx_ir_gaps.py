"""Each gap in onnx-ir that `carried.py` works around is still there.

When one of these fails, delete the workaround that its name gives, and raise the floor of onnx-ir.
"""

import numpy as np
import onnx_ir as ir
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.files.models import perceptron


def round_trip(proto):
    return ir.to_proto(ir.from_proto(proto))


def annotate(proto, value, key):
    annotation = proto.graph.quantization_annotation.add(tensor_name=value)
    annotation.quant_parameter_tensor_names.add(key=key, value="up")


def test_disguise_type_for_a_map():
    proto, values = perceptron(), helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    proto.graph.output[0].type.CopyFrom(helper.make_map_type_proto(TensorProto.INT64, values))
    with pytest.raises(ir.serde.SerdeError):
        round_trip(proto)


def test_disguise_type_for_a_shape_without_an_element_type():
    proto = perceptron()
    proto.graph.output[0].type.tensor_type.ClearField("elem_type")
    assert not round_trip(proto).graph.output[0].type.tensor_type.HasField("shape")


def test_disguise_attribute():
    parts = (numpy_helper.from_array(it, "s") for it in (np.float32([1]), np.int64([0])))
    proto = perceptron()
    sparse = helper.make_attribute("weights", helper.make_sparse_tensor(*parts, [4]))
    proto.graph.node[0].attribute.append(sparse)
    with pytest.raises(ir.serde.SerdeError):
        round_trip(proto)


def test_disguise_repeated_keys():
    proto = perceptron()
    for name in ("first", "second"):
        proto.metadata_props.add(key="source", value=name)
    assert len(round_trip(proto).metadata_props) == 1


def test_merge_quantization_annotations():
    proto = perceptron()
    for key in ("SCALE_TENSOR", "ZERO_POINT_TENSOR"):
        annotate(proto, "hidden", key)
    (annotation,) = round_trip(proto).graph.quantization_annotation
    assert len(annotation.quant_parameter_tensor_names) == 1


def test_restore_quantization_tensors_for_an_annotation_that_is_written_twice():
    proto = perceptron()
    proto.graph.output.append(proto.graph.input[0])
    annotate(proto, "x", "SCALE_TENSOR")
    assert len(round_trip(proto).graph.quantization_annotation) == 2
