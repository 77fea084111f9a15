"""`python -m onnx_mend` is the `onnx-mend` command."""

import sys

from onnx_mend.cli import main, run

if sys.orig_argv[1:3] == ["-m", "onnx_mend"]:
    run()
sys.exit(main())  # a script that runs us as a module lives on
