"""mmcv's and mmdeploy's operators on boxes, which they give as x1, y1, x2, y2."""

from __future__ import annotations

import math

from onnx_ir import DataType

from onnx_mend.passes.runnable.drafting import require
from onnx_mend.passes.runnable.foreign.table import ForeignTable
from onnx_mend.passes.runnable.tensors import END, Tensor

TABLE = ForeignTable()
_INT64, _FLOAT = DataType.INT64, DataType.FLOAT


@TABLE.row("MMCVRoiAlign", pool_mode="mode")
def _roi_align(
    x: Tensor,
    rois: Tensor,
    *,
    output_height: int,
    output_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    mode: str = "avg",
) -> Tensor:
    """Each region starts with the number of its image."""
    require(mode == "avg", "ONNX's RoiAlign takes its maximum before it interpolates")
    return x.op(
        "RoiAlign",
        rois.cut(1, 1),
        rois.pick(1, 0).to(_INT64),
        output_height=output_height,
        output_width=output_width,
        spatial_scale=spatial_scale,
        sampling_ratio=max(sampling_ratio, 0),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )


@TABLE.row("MMCVMultiLevelRoiAlign")
def _multi_level_roi_align(
    rois: Tensor,
    maps: list[Tensor],
    *,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    featmap_strides: list[float],
    finest_scale: int,
    aligned: bool,
    roi_scale_factor: float = -1,
    pool_mode: int = 1,
) -> Tensor:
    """A region is pooled from the next map each time that its side doubles."""
    require(len(maps) == len(featmap_strides), "it has not one stride for each map")
    low, high = rois.cut(1, 1, 3), rois.cut(1, 3)
    side = (high - low).precise().reduce("ReduceProd", [1]).op("Sqrt") / finest_scale + 1e-6
    levels = rois.size(0).positions() * 0
    for level in range(1, len(maps)):
        levels += side.op("GreaterOrEqual", 2**level).to(_INT64)
    if roi_scale_factor > 0:
        centre, reach = (low + high) / 2, (high - low + 1) * (roi_scale_factor / 2) - 0.5
        low, high = centre - reach, centre + reach
    rois = rois.cut(1, 0, 1).op("Concat", low, high.op("Max", low), axis=1)
    pooled = maps[0].like(0).expand(rois.size(0), maps[0].size(1), output_height, output_width)
    for level, (x, stride) in enumerate(zip(maps, featmap_strides)):
        rows = levels.equals(level).op("NonZero").squeeze(0)
        part = _roi_align(
            x,
            rois.pick(0, rows),
            output_height=output_height,
            output_width=output_width,
            spatial_scale=1 / stride,
            sampling_ratio=sampling_ratio,
            aligned=aligned,
            mode="avg" if pool_mode else "max",
        )
        pooled = pooled.op("ScatterND", rows.unsqueeze(1), part)
    return pooled


def _survivors(
    boxes: Tensor, scores: Tensor, overlap: float, offset: int = 0, least: float | None = None
) -> Tensor:
    """ONNX's triples for [images, count, 4] and [images, 1, count].

    ONNX would turn an inverted box around. Here it overlaps nothing, as an empty one does.
    """
    boxes, scores = boxes.to(_FLOAT), scores.to(_FLOAT)
    low = boxes.cut(2, 0, 2)
    boxes = low.op("Concat", (boxes.cut(2, 2) + offset).op("Max", low), axis=2)
    return boxes.op("NonMaxSuppression", scores, [scores.size(2)], overlap, least)


@TABLE.row("NonMaxSuppression")
def _suppress(boxes: Tensor, scores: Tensor, *, iou_threshold: float, offset: int = 0) -> Tensor:
    return _survivors(boxes.unsqueeze(0), scores.unsqueeze(0, 1), iou_threshold, offset).pick(1, 2)


@TABLE.row("TRTBatchedNMS")
def _suppress_by_class(
    boxes: Tensor,
    scores: Tensor,
    *,
    iou_threshold: float,
    score_threshold: float,
    topk: int,
    keep_topk: int,
    background_label_id: int = -1,
    clip_boxes: bool = False,
    _num_classes: int = 0,
    _is_normalized: bool = False,
    _return_index: bool = False,
) -> list[Tensor]:
    """From [batch, count, 1 or classes, 4] and [batch, count, classes] to `keep_topk` detections.

    They are padded with zeros, and their labels and indices with -1.
    """
    require(keep_topk > 0 and score_threshold >= 0, "its keep_topk or its threshold is negative")
    require(boxes.static_size(2) == 1 or not _return_index, "each class has boxes of its own")
    batch, classes = scores.size(0), scores.size(2)
    count = scores.size(1).op("Min", topk if topk > 0 else END)
    best, origins = scores.move(1, 2).ops("TopK", 2, [count], axis=2)
    boxes = boxes.move(1, 2).expand(batch, classes, 1, 1)
    boxes = boxes.op("GatherElements", origins.unsqueeze(3).expand(4), axis=2)
    rows = best.reshape(batch * classes, 1, count)
    kept = _survivors(
        boxes.reshape(batch * classes, count, 4), rows, iou_threshold, 0, score_threshold
    )
    ranked = rows.like(-math.inf).expand(rows.sizes())
    ranked = ranked.op("ScatterND", kept, rows.op("GatherND", kept)).reshape(best.sizes())
    is_background = classes.positions().unsqueeze(1).equals(background_label_id)
    ranked = is_background.choose(-math.inf, ranked).reshape(batch, classes * count)
    top, places = ranked.op("Pad", [0, 0, 0, keep_topk], -math.inf).ops("TopK", 2, [keep_topk])
    is_real = top > -math.inf
    places = is_real.choose(places, 0)
    found = boxes.reshape(batch, classes * count, 4)
    found = found.op("GatherElements", places.unsqueeze(2).expand(4), axis=1)
    found = (found.op("Clip", 0, 1) if clip_boxes else found).op("Concat", top.unsqueeze(2), axis=2)
    origins = origins.reshape(batch, classes * count).op("GatherElements", places, axis=1)
    numbers = (is_real.choose(it, -1) for it in (places / count, origins))
    return [is_real.unsqueeze(2).choose(found, 0), *numbers]


@TABLE.row("GridPriorsTRT")
def _grid_priors(
    anchors: Tensor, rows: Tensor, columns: Tensor, *, stride_h: int, stride_w: int
) -> Tensor:
    """The anchors at each cell of a map that is as high and wide as the two vectors are long."""
    steps = ([0, stride_h] * 2, [stride_w, 0] * 2)
    down, across = (
        (it.size(0).positions().unsqueeze(1) * Tensor.constant(it.drafter, step)).to(anchors.dtype)
        for it, step in zip((rows, columns), steps)
    )
    return (down.unsqueeze(1, 2) + across.unsqueeze(1) + anchors).reshape(-1, 4)
