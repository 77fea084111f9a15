"""mmcv's and mmdeploy's operators, against plain loops that do what their kernels do."""

import itertools

import numpy as np
import pytest

from tests.runnable.support import model_of, outputs_after_repair, warnings_of
from tests.support import assert_close, noise

X = noise(2, 4, 6, 7)


def replaced(call, results, feeds):
    """The outputs of one node on these inputs."""
    return outputs_after_repair(model_for(call, results, feeds), feeds, "foreign-operator")


def model_for(call, results, feeds):
    types = {"float32": "float", "int64": "int64"}
    inputs = ", ".join(f"{types[it.dtype.name]}{list(it.shape)} {k}" for k, it in feeds.items())
    node = f"{', '.join(it.split()[-1] for it in results)} = {call}({', '.join(feeds)})"
    text = f"g ({inputs}) => ({', '.join(results)}) {{ {node} }}"
    return model_of(text, 11, call.partition(".")[0])


def sample(image, y, x):
    """Bilinear, with zeros outside."""
    rows, columns = (
        np.maximum(1 - abs(np.arange(n) - at), 0) for n, at in zip(image.shape[-2:], (y, x))
    )
    return image @ columns @ rows


def boxes_of(*shape):
    low, sides = np.random.default_rng(0).uniform(0, 4, (2, *shape, 2)).astype(np.float32)
    return np.concatenate([low, low + sides + 0.2], -1)


def survivors(boxes, scores, most_overlap, offset=0):
    kept = []
    for at in np.argsort(-scores):
        area = np.prod(boxes[:, 2:] - boxes[:, :2] + offset, 1)
        sides = np.minimum(boxes[at, 2:], boxes[:, 2:]) - np.maximum(boxes[at, :2], boxes[:, :2])
        shared = np.prod(np.maximum(sides + offset, 0), 1)
        if not (shared / (area[at] + area - shared) > most_overlap)[kept].any():
            kept.append(at)
    return kept


def pooled(x, roi, scale, aligned, cells=(2, 3), ratio=2):
    x1, y1, x2, y2 = roi[1:] * scale - 0.5 * aligned
    height, width = (it if aligned else max(it, 1) for it in (y2 - y1, x2 - x1))
    ys, xs = (
        np.clip(start + (np.arange(n * ratio) + 0.5) * length / (n * ratio), 0, end - 1)
        for start, length, n, end in zip((y1, x1), (height, width), cells, x.shape[2:])
    )
    samples = np.array([[sample(x[int(roi[0])], y, at) for at in xs] for y in ys])
    return samples.reshape(cells[0], ratio, cells[1], ratio, -1).mean((1, 3)).transpose(2, 0, 1)


@pytest.mark.parametrize("domain", ["mmcv", "mmdeploy"])
def test_grid_sampler(domain):
    grid = noise(2, 1, 3, 2)
    call = f"{domain}.grid_sampler<interpolation_mode=0, padding_mode=0, align_corners=1>"
    (y,) = replaced(call, ["float[2,4,1,3] y"], {"x": X, "grid": grid})
    for row, at in itertools.product(range(2), range(3)):
        across, down = (grid[row, 0, at] + 1) / 2 * [6, 5]
        assert_close(y[row, :, 0, at], sample(X[row], down, across).astype(np.float32))


@pytest.mark.parametrize(
    "call",
    [
        "mmcv.MMCVDeformConv2d<padding=[1, 0], bias=0, im2col_step=32, groups=2, deform_groups=2,",
        "mmdeploy.MMCVDeformConv2d<padding=[1, 1, 0, 0], groups=2, deform_groups=2,",
        "mmdeploy.MMCVModulatedDeformConv2d<padding=[1, 0], groups=2, deform_groups=2,",
        "mmcv.MMCVModulatedDeformConv2d<padding=[1, 0], group=2, deformable_group=2,",
    ],
)
def test_deformable_convolution(call):
    offset, weight = noise(2, 24, 3, 5, seed=1), noise(2, 2, 3, 2, seed=2)
    mask, bias = np.ones((2, 12, 3, 5)), np.zeros(2)
    feeds = {"x": X, "offset": offset, "weight": weight}
    if "Modulated" in call:
        mask, bias = noise(2, 12, 3, 5, seed=3), noise(2)
        feeds = {"x": X, "offset": offset, "mask": mask, "weight": weight, "bias": bias}
    (y,) = replaced(f"{call} stride=[2, 1], dilation=[1, 2]>", ["float[2,2,3,5] y"], feeds)
    wanted = np.zeros_like(y) + bias[:, None, None].astype(np.float32)
    for row, group, i, j, ki, kj in np.ndindex(*y.shape, 3, 2):
        tap = group * 6 + ki * 2 + kj
        down, across = offset[row, 2 * tap : 2 * tap + 2, i, j]
        seen = sample(X[row, 2 * group :][:2], 2 * i - 1 + ki + down, j + 2 * kj + across)
        wanted[row, group, i, j] += seen @ weight[group, :, ki, kj] * mask[row, tap, i, j]
    assert_close(y, wanted)


ROIS = np.concatenate([np.float32([[0], [1]] * 4), boxes_of(8)], 1)
CELLS = "output_height=2, output_width=3, sampling_ratio=2"


@pytest.mark.parametrize("aligned", [0, 1])
def test_roi_align(aligned):
    call = f'mmcv.MMCVRoiAlign<{CELLS}, spatial_scale=0.5, mode="avg", aligned={aligned}>'
    (y,) = replaced(call, ["float[8,4,2,3] y"], {"x": X, "rois": ROIS})
    assert_close(y, np.float32([pooled(X, it, 0.5, aligned) for it in ROIS]))


def test_roi_align_by_maximum_has_no_equal():
    call = f'mmcv.MMCVRoiAlign<{CELLS}, spatial_scale=0.5, mode="max", aligned=1>'
    (warning,) = warnings_of(model_for(call, ["float[8,4,2,3] y"], {"x": X, "rois": ROIS}))
    assert "maximum" in warning


def test_roi_align_on_several_levels():
    maps = [noise(2, 4, 9, 9), X, noise(2, 4, 3, 3), noise(2, 4, 2, 2)]
    call = f"""mmdeploy.MMCVMultiLevelRoiAlign<{CELLS}, pool_mode=1, roi_scale_factor=1.0,
        finest_scale=1, featmap_strides=[1.0, 2.0, 4.0, 8.0], aligned=1>"""
    (y,) = replaced(call, ["float[8,4,2,3] y"], {"rois": ROIS, **dict(zip("abcd", maps))})
    levels = np.log2(np.sqrt(np.prod(ROIS[:, 3:] - ROIS[:, 1:3], 1))).clip(0).astype(int)
    assert 1 < len(set(levels)) < len(maps)
    assert_close(y, np.float32([pooled(maps[at], it, 0.5**at, 1) for it, at in zip(ROIS, levels)]))


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("boxes", [boxes_of(30), noise(30, 4) * 3], ids=["upright", "inverted"])
def test_suppression(boxes, offset):
    call, scores = f"mmcv.NonMaxSuppression<iou_threshold=0.3, offset={offset}>", noise(30, seed=4)
    (kept,) = replaced(call, ["int64[k] kept"], {"boxes": boxes, "scores": scores})
    assert kept.tolist() == survivors(boxes, scores, 0.3, offset)


@pytest.mark.parametrize(("own_boxes", "least", "keep"), [(1, 0.2, 5), (3, 0.2, 9), (1, 1.5, 9)])
def test_suppression_by_class(own_boxes, least, keep):
    boxes, scores = boxes_of(2, 20, own_boxes), noise(2, 20, 3)
    call = f"""mmdeploy.TRTBatchedNMS<num_classes=3, background_label_id=1, iou_threshold=0.2,
        score_threshold={least}, topk=6, keep_topk={keep}, is_normalized=0, clip_boxes=0>"""
    results = [f"float[2,{keep},5] found", f"int64[2,{keep}] labels"]
    found, labels = replaced(call, results, {"boxes": boxes, "scores": scores})
    for row in range(2):
        wanted = [(0, 0, 0, 0, 0, -1)] * keep
        for label in (0, 2):
            best = [
                it
                for it in np.argsort(-scores[row, :, label])[:6]
                if scores[row, it, label] > least
            ]
            own, theirs = boxes[row, best, label % own_boxes], scores[row, best, label]
            wanted += [(*own[it], theirs[it], label) for it in survivors(own, theirs, 0.2)]
        wanted = np.float32(sorted(wanted, key=lambda it: -it[4])[:keep])
        assert_close(found[row], wanted[:, :5])
        assert labels[row].tolist() == wanted[:, 5].tolist()


@pytest.mark.parametrize(("mode", "axis", "step"), [(0, 2, -1), (1, 2, 1), (2, 3, -1), (3, 3, 1)])
def test_corner_pool(mode, axis, step):
    (y,) = replaced(f"mmcv.MMCVCornerPool<mode={mode}>", ["float[2,4,6,7] y"], {"x": X})
    order = np.arange(X.shape[axis])[::step]
    assert_close(y, np.maximum.accumulate(X.take(order, axis), axis).take(order, axis))


def test_deformable_attention():
    value, places, weights = (
        noise(2, 8, 2, 3),
        noise(2, 3, 2, 2, 2, 2) / 2 + 0.5,
        noise(2, 3, 2, 2, 2),
    )
    shapes, starts = np.int64([[2, 3], [1, 2]]), np.int64([0, 6])
    feeds = {"value": value, "shapes": shapes, "starts": starts, "at": places, "weights": weights}
    call = "mmdeploy.MMCVMultiScaleDeformableAttention<im2col_step=64>"
    (y,) = replaced(call, ["float[2,3,6] y"], feeds)
    wanted = np.zeros((2, 3, 2, 3), np.float32)
    for index in np.ndindex(weights.shape):
        row, query, head, level, _ = index
        image = value[row, starts[level] :, head][: shapes[level].prod()].T.reshape(
            3, *shapes[level]
        )
        wanted[row, query, head] += weights[index] * sample(
            image, *places[index][::-1] * shapes[level] - 0.5
        )
    assert_close(y, wanted.reshape(2, 3, 6))


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.5)


POWERS = np.exp(X[0] @ X[1].transpose(0, 2, 1) / np.float32(7**0.5) + X[0, :1, :, :6])
ANCHORS, ORDER = noise(2, 4), np.int64([[3, 0], [1, 1]])
PLAIN_CASES = {
    "mmcv.cummin<dim=2>": ({"x": X}, np.minimum.accumulate(X, 2)),
    "mmdeploy.GatherTopk": ({"x": X, "order": ORDER}, X[[[0], [1]], ORDER]),
    "mmdeploy.AdaptiveAvgPool2d": (
        {"x": X, "size": np.int64([3, 1])},
        X.reshape(2, 4, 3, 1, 14).mean(4),
    ),
    "mmdeploy.LayerNorm<affine=1, epsilon=0.5>": (
        {"x": X, "gain": noise(7), "shift": noise(7, seed=1)},
        standardised(X, 3) * noise(7) + noise(7, seed=1),
    ),
    "mmdeploy.TRTInstanceNormalization<epsilon=0.5>": (
        {"x": X, "gain": noise(4), "shift": noise(4, seed=1)},
        standardised(X, (2, 3)) * noise(4, 1, 1) + noise(4, 1, 1, seed=1),
    ),
    "mmdeploy.ScaledDotProductAttentionTRT": (
        {"q": X[0], "k": X[1], "v": X[0], "mask": X[0, :1, :, :6]},
        POWERS / POWERS.sum(2, keepdims=True) @ X[0],
    ),
    "mmdeploy.GridPriorsTRT<stride_h=8, stride_w=4>": (
        {"anchors": ANCHORS, "rows": np.zeros(2, np.int64), "columns": np.zeros(3, np.int64)},
        np.float32([it + [4 * x, 8 * y] * 2 for y, x in np.ndindex(2, 3) for it in ANCHORS]),
    ),
}


@pytest.mark.parametrize("call", PLAIN_CASES)
def test_the_others(call):
    feeds, wanted = PLAIN_CASES[call]
    assert_close(replaced(call, [f"float{list(wanted.shape)} y"], feeds)[0], wanted)
