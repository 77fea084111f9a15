"""Exports the vision suite: OUT/<family>/model.onnx, with the cases `batch` and `full` in it."""

import sys

from vision.command import export_suite
from vision.dense_families import DENSE
from vision.geometry_families import GEOMETRY
from vision.held_out_families import HELD_OUT
from vision.timm_families import TIMM
from vision.transformers_families import TRANSFORMERS

if __name__ == "__main__":
    sys.exit(export_suite(__doc__, (*TIMM, *TRANSFORMERS, *DENSE, *GEOMETRY), HELD_OUT))
