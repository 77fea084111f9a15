"""Boxes, each as its lowest and highest coordinates along the two axes."""

from onnxscript import opset17 as op
from onnxscript import script


@script()
def overlaps(top, left, bottom, right, its_top, its_left, its_bottom, its_right, limit):
    """Whether the intersection over the union is above the limit."""
    height = op.Min(bottom, its_bottom) - op.Max(top, its_top)
    width = op.Min(right, its_right) - op.Max(left, its_left)
    shared = height * width
    areas = (bottom - top) * (right - left) + (its_bottom - its_top) * (its_right - its_left)
    return (height > 0.0) & (width > 0.0) & (shared / (areas - shared) > limit)
