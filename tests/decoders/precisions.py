"""A graph as a converter leaves it: each float32 value passes through float16 or int16."""

import numpy as np
import onnx_ir as ir

from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis

_STEP = 2.0**-9
# Converters leave the settings of these operators alone, and quantisers leave masks alone.
_DATA_ONLY_FIRST = ("Pad", "Range", "Resize", "Upsample")


def in_float16(model):
    return _converted(model, _through_float16)


def in_qdq(model):
    return _converted(model, _through_int16)


def _through_float16(value, _):
    narrow = ir.node("Cast", [value], {"to": ir.DataType.FLOAT16})
    return [narrow, ir.node("Cast", narrow.outputs, {"to": ir.DataType.FLOAT})]


def _through_int16(value, settings):
    narrow = ir.node("QuantizeLinear", [value, *settings], domain="com.microsoft")
    return [narrow, ir.node("DequantizeLinear", [*narrow.outputs, *settings], domain=narrow.domain)]


def _converted(original, round_trip):
    model = ir.from_proto(ir.to_proto(original))
    graph, analysis = model.graph, ShapeAnalysis(model).run()
    model.opset_imports["com.microsoft"] = 1
    settings = [
        ir.Value(name=name, const_value=ir.tensor(np.asarray(number), name=name))
        for name, number in (("step", np.float32(_STEP)), ("zero_point", np.int16(0)))
    ]
    for value in settings:
        graph.register_initializer(value)
    for node in list(graph):
        for index, value in enumerate(
            node.inputs[: 1 if node.op_type in _DATA_ONLY_FIRST else None]
        ):
            if value is not None and _is_data(analysis.fact(value)) and node.op_type != "Where":
                added = round_trip(value, settings)
                for count, new in enumerate(added):
                    new.name = new.outputs[0].name = f"{node.name}.{index}.{count}"
                node.prepend(added)
                node.replace_input_with(index, added[-1].outputs[0])
    return model


def _is_data(fact):
    return fact.dtype == ir.DataType.FLOAT and fact.elements is None
