"""Writes what two float16 converters make of some models. It needs onnxconverter-common.

    python benchmarks/float16_converters.py OUT MODEL.onnx ...

`python -m benchmarks.malformed --converted OUT` then repairs the results.
"""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

import onnx
from onnxconverter_common import float16 as common
from onnxruntime.transformers import float16 as runtime

CONVERTERS = {"common": common.convert_float_to_float16, "ort": runtime.convert_float_to_float16}
SETTINGS = {
    "plain": {},
    "keep-io": {"keep_io_types": True},
    "no-inference": {"keep_io_types": True, "disable_shape_infer": True},
    "blocked": {"op_block_list": ["Softmax", "LayerNormalization", "Resize", "Range", "Pow"]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for number, path in enumerate(arguments.models):
        folder = arguments.out / f"{number}-{path.parent.parent.name}-{path.parent.name}"
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(onnx.load(path), folder / "healthy.onnx")
        for name, convert in CONVERTERS.items():
            for label, options in SETTINGS.items():
                try:
                    onnx.save(convert(onnx.load(path), **options), folder / f"{name}-{label}.onnx")
                except Exception as error:  # the converter's own failure leaves nothing to mend
                    print(f"{path}: {name} {label}: {error!r:.80}")


if __name__ == "__main__":
    main()
