"""Exports the library suite: OUT/<family>/model.onnx, with the cases `batch` and `full` in it."""

import sys

from libraries.families import DEV, HELD_OUT
from vision.command import export_suite

if __name__ == "__main__":
    sys.exit(export_suite(__doc__, DEV, HELD_OUT))
