"""What an exporter leaves strikes a rival out. With no such trace, the same graph is open."""

import numpy as np
import pytest

from tests.repair.support import assert_computes, limits, refusal, repaired
from tests.support import parse
from tests.text.oracles import adaptive_pool, max_pool, nearest

SIGNAL = {"x": [1, 1, "n"]}
MODULES = "pkg.torch.onnx.class_hierarchy"


def exported(body, producer="", metadata=None, length=12, **constants):
    model = parse(f"g (float[1,1,{length}] x) => (float[?,?,?] y) {{ {body} }}", **constants)
    model.producer_name = producer
    model.graph.outputs[0].producer().metadata_props.update(metadata or {})
    return model


def pool(more=""):
    return f"y = AveragePool <kernel_shape = [4], strides = [4] {more}> (x)"


def by_kernel(x):
    return x[..., : x.shape[2] // 4 * 4].reshape(1, 1, -1, 4).mean(3)


def by_cells(x):
    return adaptive_pool(x, 3)


FILLED_IN = ', pads = [0, 0], ceil_mode = 0, auto_pad = "NOTSET"'
LINE = 'File "net.py", line 7, in forward\n    y = F.{}(x, 3)'


def called(function):
    return {MODULES: "['Net']", "pkg.torch.onnx.stack_trace": LINE.format(function)}


@pytest.mark.parametrize(
    ("more", "metadata", "source"),
    [
        ("", None, by_cells),
        (FILLED_IN, {MODULES: "['Net', 'torch.nn.modules.pooling.AdaptiveAvgPool1d']"}, by_cells),
        (FILLED_IN, {MODULES: "['Net', 'torch.nn.modules.pooling.AvgPool1d']"}, by_kernel),
        (FILLED_IN, called("adaptive_avg_pool1d"), by_cells),
    ],
)
def test_pytorch_shows_whether_a_pool_was_adaptive(more, metadata, source):
    result = repaired(exported(pool(more), "pytorch", metadata), SIGNAL)
    assert_computes(result, source, (1, 1, 17), (1, 1, 24))


@pytest.mark.parametrize(
    ("more", "metadata"),
    [(", pads = [0, 0], ceil_mode = 0", None), (FILLED_IN, called("avg_pool1d"))],
)
def test_a_plain_call_is_no_adaptive_pool_but_may_compute_its_kernel(more, metadata):
    message = refusal(exported(pool(more), "pytorch", metadata), SIGNAL).message
    assert "computed from the size" in message and "adaptive" not in message
    many_cells = exported(pool(more), "pytorch", metadata, length=48)
    assert_computes(repaired(many_cells, SIGNAL), by_kernel, (1, 1, 17), (1, 1, 24))


def test_a_max_pool_without_a_ceil_mode_may_be_adaptive():
    assert "(adaptive-pool)" in refusal(exported(HALVING.format(""), "pytorch"), SIGNAL).message
    assert repaired(exported(HALVING.format(", ceil_mode = 0"), "pytorch"), SIGNAL).ok


@pytest.mark.parametrize(("more", "metadata"), [("", None), (FILLED_IN, called("interpolate"))])
def test_a_resize_by_area_to_half_is_neither_a_fixed_kernel_nor_fixed_cells(more, metadata):
    body = f"y = AveragePool <kernel_shape = [2], strides = [2] {more}> (x)"
    assert "[6] cells" in refusal(exported(body, "pytorch", metadata), SIGNAL).message


def test_dynamo_writes_chunks_of_a_fixed_size_as_a_count():
    body = "a, b, y = Split <axis = 2, num_outputs = 3> (x)"
    assert "(literal-stays)" in refusal(exported(body, "pytorch"), SIGNAL).message
    assert_computes(repaired(exported(body, "tf2onnx"), SIGNAL), lambda x: x[..., 12:], (1, 1, 18))


@pytest.mark.parametrize(("more", "producer"), [("", "other"), (FILLED_IN, "pytorch")])
def test_a_pool_with_no_trace_is_refused(more, producer):
    assert "(adaptive-pool)" in refusal(exported(pool(more), producer), SIGNAL).message


def test_the_user_may_overrule_a_trace():
    result = repaired(exported(pool(), "pytorch"), SIGNAL, assume="fixed-kernel")
    assert_computes(result, by_kernel, (1, 1, 17))


HALVING = "y = MaxPool <kernel_shape = [2], strides = [2] {}> (x)"


@pytest.mark.parametrize(("pads", "back"), [(", pads = [0, 0]", 1), ("", 0)])
def test_tf2onnx_writes_pads_for_same_alone(pads, back):
    result = repaired(exported(HALVING.format(pads), "tf2onnx"), SIGNAL)
    assert_computes(result, lambda x: max_pool(x, 2, 2, 0, back), (1, 1, 7), (1, 1, 13))


def test_tflite_writes_same_for_a_fixed_pad_too_and_keeps_its_name():
    body = "y = Conv <kernel_shape = [3], strides = [2], pads = [0, 1]> (x, w)"
    same, merged = (exported(body, "tf2onnx", w=np.ones((1, 1, 3), np.float32)) for _ in range(2))
    merged.graph[0].name = "net/conv/BiasAdd;net/conv/convolution;net/zero_padding/Pad;net/conv/w"
    assert limits(repaired(same, SIGNAL)) == []
    assert limits(repaired(merged, SIGNAL)) == ["n % 2 == 0"]


@pytest.mark.parametrize("name", ["y", "Identity", "StatefulPartitionedCall_1"])
def test_tflite_names_its_last_layer_after_the_output_and_so_hides_a_pad(name):
    body = f"[{name}] y = Conv <kernel_shape = [3], strides = [2], pads = [0, 1]> (x, w)"
    model = exported(body, "tf2onnx", w=np.ones((1, 1, 3), np.float32))
    assert limits(repaired(model, SIGNAL)) == ["n % 2 == 0"]


def test_tensorflow_may_compute_the_kernel_of_a_pyramid_level():
    assert "computed from the size" in refusal(exported(pool(), "tf2onnx"), SIGNAL).message
    many_cells = exported(pool(), "tf2onnx", length=48)
    assert_computes(repaired(many_cells, SIGNAL), by_kernel, (1, 1, 17), (1, 1, 24))


def test_jax_may_have_computed_same_pads_of_zero():
    result = repaired(exported(HALVING.format(", pads = [0, 0]"), "jax2onnx"), SIGNAL)
    assert limits(result) == ["n % 2 == 0"]


RESIZE = 'Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
THERE_AND_BACK = "half = MaxPool <kernel_shape = [2], strides = [2]> (x)\n y = " + RESIZE


def test_a_scale_from_tensorflow_was_a_size():
    model = exported(f'{THERE_AND_BACK} (half, "", by)', "tf2onnx", by=np.float32([1, 1, 2]))
    assert "(follow-upstream)" in refusal(model, SIGNAL).message


def test_sizes_from_pytorch_may_still_be_twice_those_of_the_map():
    x = np.arange(20, dtype=np.float32).reshape(1, 1, 20)
    example = {"x": x}, {"y": nearest(max_pool(x, 2, 2), 20)}
    model = exported(f'{THERE_AND_BACK} (half, "", "", to)', "pytorch", to=[1, 1, 12])
    assert limits(repaired(model, SIGNAL, examples=[example])) == ["n % 2 == 0"]


VARIANCE = """mean = ReduceMean(x)  centred = Sub(x, mean)  squares = Mul(centred, centred)
              biased = ReduceMean(squares)  total = Mul(biased, count)  y = Div(total, less)"""


def test_torchscript_corrects_a_variance_by_its_count():
    model = exported(VARIANCE, "pytorch", count=np.float32(12), less=np.float32(11))
    assert_computes(repaired(model, SIGNAL), lambda x: x.var(ddof=1, keepdims=True), (1, 1, 7))


@pytest.mark.parametrize(("producer", "less"), [("pytorch", 5), ("other", 11)])
def test_another_factor_of_a_variance_may_be_fixed(producer, less):
    model = exported(VARIANCE, producer, count=np.float32(12), less=np.float32(less))
    assert "(number-by-chance)" in refusal(model, SIGNAL).message


def test_dynamo_names_the_variance_that_a_divisor_belongs_to():
    body, metadata = "total = ReduceSum(x)\n y = Div(total, c)", {MODULES: "['prims.var.default']"}
    result = repaired(exported(body, "pytorch", metadata, c=np.float32(11)), SIGNAL)
    assert_computes(result, lambda x: x.sum(keepdims=True) / 6, (1, 1, 7))


@pytest.mark.parametrize(
    ("producer", "gain", "is_served"),
    [
        ("pytorch", [1.1523], False),  # as from torch.tensor([n**0.057])
        ("pytorch", 1.1523, False),
        ("other", [1.1523], False),
        ("other", 0.707, True),
    ],
)
def test_an_odd_factor_is_a_known_number_or_open(producer, gain, is_served):
    model = exported("y = Mul(x, c)", producer, c=np.float32(gain))
    assert repaired(model, SIGNAL, force=True).ok == is_served


@pytest.mark.parametrize(("shape", "pads"), [("1,1,12", [0, 0, 1]), ("1,1,12,6", [0, 0, 1, 1])])
def test_a_pad_of_its_own_before_a_stride_may_have_been_computed(shape, pads):
    rank = len(pads)
    body = f"wide = Pad(x, pads)  y = Conv <strides = {[2] * (rank - 2)}> (wide, w)"
    weight = np.ones((1, 1, *[4] * (rank - 2)), "f")
    unknown = ",".join("?" * rank)
    model = parse(
        f"g (float[{shape}] x) => (float[{unknown}] y) {{ {body} }}", pads=pads * 2, w=weight
    )
    model.producer_name = "pytorch"
    (limit,) = repaired(model, {"x": [1, 1, "n", 6][:rank]}).limits
    assert [n for n in range(8, 13) if limit.holds({"n": n})] == [8, 10, 12]


@pytest.mark.parametrize("tool", ["onnx.quantize", "onnxruntime.transformers"])
def test_the_exporter_is_known_after_a_tool_has_signed_the_file(tool):
    model = exported("y = MaxPool <kernel_shape = [2], strides = [2], pads = [0, 0]> (x)", tool)
    model.graph.name = "tf2onnx"

    def same(x):
        return max_pool(np.concatenate([x, x[..., -1:]], 2), 2, 2)

    assert_computes(repaired(model, SIGNAL), same, (1, 1, 7))
