"""dynamo drops a pad that does nothing, and the next node still names it."""

import numpy as np

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import parse

SIGNAL = {"x": [1, 1, "n"]}
CALL = "%c : [num_users=1] = call_function[target=torch.ops.aten.conv1d.default](args = ({}))"


def traced(body, arguments, weight):
    model = parse(f"g (float[1,1,12] x) => (float[?,?,?] y) {{ {body} }}", w=np.float32([[weight]]))
    model.graph[0].metadata_props["pkg.torch.onnx.fx_node"] = CALL.format(arguments)
    return model


def patches(argument):
    return traced("y = Conv <strides = [4]> (x, w)", f"%{argument}, %p_w, None, [4]", [1, 0, 0, 0])


def test_patches_after_a_dropped_pad_are_served_where_none_is_partial():
    result = repaired(patches("pad"), SIGNAL)
    assert_computes(result, lambda x: x[..., ::4], (1, 1, 4), (1, 1, 20))
    assert limits(result) == ["n % 4 == 0"]
    assert limits(repaired(patches("x"), SIGNAL)) == []


def test_the_call_says_which_of_the_pads_are_the_layers_own():
    def layer(arguments):
        return traced("y = Conv <pads = [1, 1], strides = [1]> (x, w)", arguments, [0, 1, 0])

    assert "Conv_y/Pad" in str(refusal(layer("%pad_2, %p_w, None, [1], [1]"), SIGNAL))
    assert_computes(repaired(layer("%pad_2, %p_w"), SIGNAL), lambda x: x, (1, 1, 17))
