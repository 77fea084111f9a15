"""`python -m onnx_mend` is the `onnx-mend` command."""

import sys

from onnx_mend.cli import main

sys.exit(main())
