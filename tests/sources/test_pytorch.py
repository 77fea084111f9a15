"""`export` and `repair` with a torch.nn.Module. Without torch, these are skipped."""

import math

import numpy as np
import pytest

import onnx_mend
from tests.support import assert_close, run

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")

SEQUENCE = {"x": {0: "batch", 2: "n"}}
IMAGE = {"x": {0: "batch", 2: "height", 3: "width"}}


class Net(torch.nn.Module):
    def __init__(self, body, rank=1, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        layer = torch.nn.Conv1d if rank == 1 else torch.nn.Conv2d
        self.first, self.second, self.body = layer(2, 4, 1), layer(4, 4, 1), body

    def forward(self, x):
        x = self.second(self.first(x).tanh())
        return self.body(x, *x.shape[2:])


def assert_equals_module(result, module, shapes):
    proto = result.to_proto()
    for shape in shapes:
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        assert_close(run(proto, x=x.numpy())[0], module(x).detach().numpy(), atol=1e-4)


def pad_if_odd(x, n):
    for _ in range(3):
        x = F.pad(x, (0, 1)) if x.shape[2] % 2 else x
        x = x[..., ::2] - x[..., 1::2]
    return x


def pad_and_crop(x, n):
    rest = -n % 12
    y = (F.pad(x, (0, rest)) if rest else x).unflatten(2, (-1, 12)).softmax(3).flatten(2)
    return y[..., :-rest] if rest else y


SEQUENCES = {
    "plain": lambda x, n: x.flip(2) / n,
    "logarithm": lambda x, n: x * math.log(n + 1),
    "share": lambda x, n: x.topk(max(1, int(0.7 * n))).values,
    "pad-if-odd": pad_if_odd,
    "pad-and-crop": pad_and_crop,
    "branch": lambda x, n: x.sin() if n > 90 else x.cumsum(2),
    "one-size": lambda x, n: -x if n == 333 else x,
    "kernel": lambda x, n: F.avg_pool1d(x, n // 8 + 1, ceil_mode=True),
    "adaptive": lambda x, n: F.adaptive_max_pool1d(x, 5) + F.adaptive_avg_pool1d(x, 5),
    "windows": lambda x, n: x.unfold(2, n // 2 + 1, 2).sum(3),
    "tables": lambda x, n: x * torch.hann_window(n) + torch.linspace(-1, math.sqrt(n), n),
    "pieces": lambda x, n: torch.cat(x.split([n // 3, n - n // 3], 2)[::-1], 2).roll(int(n / 2), 2),
    "nearest": lambda x, n: F.interpolate(x, 46),
    "listed": lambda x, n: x.mean(2) * torch.tensor([n, 1 / n, 2, math.sqrt(n)]),
    "order": lambda x, n: (
        x.diff().median(2).values + x.quantile(0.3, 2) + x.kthvalue(n // 4 + 1).values
    ),
    "numpy-fill": lambda x, n: torch.cat(
        [x, torch.from_numpy(np.ones((len(x), 4, n + 5), "f"))], 2
    ),
    "wrapped": lambda x, n: F.pad(x, (1, int(n / 3)), "circular"),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_module_that_computes_from_its_length(name):
    module = Net(SEQUENCES[name])
    result = onnx_mend.export(module, (torch.zeros(1, 2, 48),), dynamic_axes=SEQUENCE)
    assert_equals_module(result, module, [(2, 2, n) for n in (7, 14, 48, 90, 91, 333)])
    assert result.proof.name == "TRUE_OUTPUTS"


IMAGES = {
    "longer-side": lambda x, h, w: F.interpolate(x, scale_factor=40 / max(h, w), mode="bicubic"),
    "landscape": lambda x, h, w: x.transpose(2, 3) if h > w else x,
    "patches": lambda x, h, w: F.unfold(F.layer_norm(x, (h, w)), (h // 4, w // 4), stride=3),
}


@pytest.mark.parametrize("name", IMAGES)
def test_a_module_that_computes_from_its_sides(name):
    module = Net(IMAGES[name], rank=2)
    result = onnx_mend.export(module, torch.randn(1, 2, 16, 16), dynamic_axes=IMAGE)
    assert_equals_module(result, module, [(2, 2, 13, 29), (1, 2, 41, 26), (1, 2, 16, 16)])


def test_a_long_fourier_transform_keeps_its_digits():
    module = Net(lambda x, n: torch.fft.irfft(torch.fft.rfft(x) * 2, n))
    result = onnx_mend.export(module, torch.randn(1, 2, 48), dynamic_axes=SEQUENCE)
    assert_equals_module(result, module, [(2, 2, 7), (1, 2, 4001)])


def test_a_recurrent_layer_is_recorded_at_any_length():
    class Recurrent(torch.nn.LSTM):
        def forward(self, x):
            return super().forward(x.permute(2, 0, 1))[0][-1] * math.log(x.shape[2] + 1)

    module = Recurrent(2, 3)
    result = onnx_mend.export(module, torch.randn(1, 2, 48), dynamic_axes=SEQUENCE)
    assert result.limits == []
    assert_equals_module(result, module, [(2, 2, 7), (1, 2, 333)])


def test_a_branch_that_is_too_far_to_run_becomes_a_limit():
    module = Net(lambda x, h, w: x / 2 if min(h, w) > 30000 else x, rank=2)
    result = onnx_mend.export(module, torch.randn(1, 2, 16, 16), dynamic_axes=IMAGE)
    assert [str(it) for it in result.limits] == ["min(height, width) <= 30000"]


def test_a_branch_on_the_longer_side_is_found_for_both_sides():
    def body(x, h, w):
        x = x.unfold(3, int(h) // 40 + 1, 1).unfold(2, int(w) // 40 + 1, 1)[..., 0, 0]
        return -x if max(int(h), int(w)) > 700 else x

    module = Net(body, rank=2)
    result = onnx_mend.export(module, torch.randn(1, 2, 16, 16), dynamic_axes=IMAGE)
    assert_equals_module(result, module, [(1, 2, 701, 50), (1, 2, 50, 701), (1, 2, 50, 700)])


def test_the_module_is_left_as_it_is_and_its_cache_misleads_nothing():
    class Cached(torch.nn.Module):
        ramp = None

        def forward(self, x):
            if self.ramp is None or len(self.ramp) < x.shape[2]:
                self.ramp = torch.arange(x.shape[2]) / 9
            return F.dropout(x, training=self.training) + self.ramp[: x.shape[2]]

    module = Cached()
    module(torch.ones(1, 2, 20))
    result = onnx_mend.export(module, torch.randn(1, 2, 8), dynamic_axes=SEQUENCE)
    assert (module.training, len(module.ramp)) == (True, 20)
    assert_equals_module(result, Cached().eval(), [(1, 2, 5), (3, 2, 77)])


def test_nested_arguments_and_results_get_their_own_names():
    class Nested(torch.nn.Module):
        def forward(self, tokens, state, *, scale=1):
            return {"joined": torch.cat([*state, tokens], 1) * scale, "none": None}

    result = onnx_mend.export(
        Nested(),
        (torch.ones(1, 3), [torch.ones(1, 5), torch.ones(1, 2)]),
        kwargs={"scale": 3},
        dynamic_axes={"state.0": {1: "past"}},
        dynamic_batch=True,
    )
    assert result.after.inputs == {
        "tokens": ("batch", 3),
        "state.0": ("batch", "past"),
        "state.1": ("batch", 2),
    }
    feeds = {
        "tokens": np.ones((2, 3), "f"),
        "state.0": np.ones((2, 0), "f"),
        "state.1": np.ones((2, 2), "f"),
    }
    assert list(result.after.outputs) == ["joined"]
    assert_close(run(result.to_proto(), **feeds)[0], np.full((2, 5), 3, "f"))


def test_an_input_of_which_only_the_shape_is_used_stays_an_input():
    class Like(torch.nn.Module):
        def forward(self, x, guide):
            return F.interpolate(x, int(guide.shape[2]), mode="linear")

    x, guide = torch.randn(1, 2, 8), torch.randn(1, 1, 20)
    result = onnx_mend.export(Like(), (x, guide), dynamic_axes={"guide": {2: "n"}})
    longer = torch.zeros(1, 1, 33)
    assert_close(run(result.to_proto(), x=x.numpy(), guide=longer.numpy())[0], Like()(x, longer))


def test_a_scripted_module():
    module = torch.jit.script(torch.nn.Sequential(torch.nn.Conv1d(2, 3, 3)))
    result = onnx_mend.export(
        module, torch.randn(1, 2, 8), input_names=["x"], dynamic_axes=SEQUENCE
    )
    assert_equals_module(result, module, [(2, 2, 13)])


def test_a_test_of_the_data_with_one_outcome_is_made_by_the_model():
    module = Net(lambda x, n: x / 255 if x.max() > 200 else x)
    module.first = module.second = torch.nn.Identity()
    module.forward = lambda x: module.body(x, 0)
    result = onnx_mend.export(module, torch.randn(1, 2, 8), dynamic_axes=SEQUENCE)
    assert [it.code for it in result.diagnostics] == ["data-guarded"]
    assert_equals_module(result, module, [(2, 2, 5)])
    with pytest.raises(Exception, match=r"needs the test at test_pytorch.py:\d+ is false"):
        run(result.to_proto(), x=np.full((1, 2, 3), 255, np.float32))


def test_a_number_that_python_reads_from_the_data_is_refused_with_its_line():
    module = Net(lambda x, n: x / math.log(float(x.abs().max()) + 2))
    with pytest.raises(onnx_mend.RepairError, match=r"test_pytorch.py:\d+: .* depends on the data"):
        onnx_mend.export(module, torch.randn(1, 2, 8), dynamic_axes=SEQUENCE)


def static_export(module, path, **options):
    options = {"input_names": ["x"], "output_names": ["y"], "dynamo": False, **options}
    torch.onnx.export(module, (torch.randn(1, 2, 48),), path, **options)
    return path


@pytest.mark.parametrize("axes", [None, SEQUENCE], ids=["static", "traced"])
def test_a_file_that_has_lost_a_branch_is_exported_again(axes, tmp_path):
    module = Net(SEQUENCES["branch"])
    path = static_export(module, tmp_path / "model.onnx", dynamic_axes=axes)
    result = onnx_mend.repair(path, source=module, dynamic_axes=SEQUENCE)
    assert result.repairs[0].code == "exported-again"
    assert list(result.after.outputs) == ["y"]
    assert_equals_module(result, module, [(2, 2, 90), (2, 2, 91)])


def test_a_module_with_other_weights_does_not_replace_the_file(tmp_path):
    path = static_export(Net(SEQUENCES["plain"]), tmp_path / "model.onnx")
    with pytest.raises(onnx_mend.RepairError, match="no export of this source"):
        onnx_mend.repair(path, source=Net(SEQUENCES["plain"], seed=1), dynamic_axes=SEQUENCE)


def test_no_exporter_prints(capfd):
    onnx_mend.export(Net(SEQUENCES["adaptive"]), torch.randn(1, 2, 48), dynamic_axes=SEQUENCE)
    assert capfd.readouterr() == ("", "")
