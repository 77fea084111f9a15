"""Measures what `iree-explicit-reshape` costs in IREE's run time.

    python -m benchmarks.iree_reshape [--batch 4] [--length 64]

One transformer layer is written in two ways that give the same results. The first only splits and
joins heads, which IREE gets right as it is. The second also merges batch and length around each
dense layer, as GPT-2's export does, which IREE gets right only after the rewrite.
"""

from __future__ import annotations

import argparse
import tempfile

import numpy as np
import onnx
import onnxruntime

import onnx_mend
from benchmarks.iree_timing import compiled, fastest_calls

WIDTH, HEADS, ROUNDS = 128, 4, 25
VARIANTS = {
    "heads only, as it is": (False, "annotate"),
    "heads only, default": (False, "iree-explicit-reshape,annotate"),
    "heads only, everywhere=true": (False, "iree-explicit-reshape{everywhere=true},annotate"),
    "merged rows, default": (True, "iree-explicit-reshape,annotate"),
    "merged rows, everywhere=true": (True, "iree-explicit-reshape{everywhere=true},annotate"),
}


def layer(merges_rows: bool) -> onnx.ModelProto:
    def dense(source: str, name: str) -> str:
        if not merges_rows:
            return f"{name} = MatMul({source}, w_{name})"
        return f"""{name}_in = Reshape({source}, rows) {name}_out = MatMul({name}_in, w_{name})
            {name} = Reshape({name}_out, shape)"""

    def heads(name: str, order: list[int]) -> str:
        return f"""{dense("x", name)} {name}_split = Reshape({name}, split)
            {name}_heads = Transpose<perm={order}>({name}_split)"""

    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18]>
        layer (float[batch, length, {WIDTH}] x) => (float[batch, length, {WIDTH}] y) {{
            shape = Shape(x)
            {heads("q", [0, 2, 1, 3])} {heads("k", [0, 2, 3, 1])} {heads("v", [0, 2, 1, 3])}
            scores = MatMul(q_heads, k_heads) weights = Softmax(scores)
            mixed = MatMul(weights, v_heads) swapped = Transpose<perm=[0, 2, 1, 3]>(mixed)
            joined = Reshape(swapped, join) {dense("joined", "o")} attended = Add(x, o)
            {dense("attended", "up")} active = Relu(up) {dense("active", "down")}
            y = Add(attended, down)
        }}""")
    random = np.random.default_rng(0)
    constants = {
        "rows": np.array([-1, WIDTH]),
        "split": np.array([0, 0, HEADS, WIDTH // HEADS]),
        "join": np.array([0, 0, WIDTH]),
    }
    for name in ("q", "k", "v", "o", "up", "down"):
        constants[f"w_{name}"] = random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in constants.items())
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=64)
    args = parser.parse_args()
    shape = (args.batch, args.length, WIDTH)
    feeds = {"x": np.random.default_rng(1).standard_normal(shape, np.float32)}
    (expected,) = onnxruntime.InferenceSession(layer(True).SerializeToString()).run(None, feeds)
    with tempfile.TemporaryDirectory() as scratch:
        modules, rewrites = [], {}
        for label, (merges_rows, passes) in VARIANTS.items():
            result = onnx_mend.run_passes(layer(merges_rows), f"remove-dead-code,{passes}")
            modules.append(compiled(result.model, scratch))
            np.testing.assert_allclose(modules[-1].run(feeds)["y"], expected, rtol=1e-3, atol=1e-4)
            rewrites[label] = len(result.diagnostics)
        fastest = fastest_calls(modules, feeds, ROUNDS)
    print(f"{'':30}{'rewritten':>10}{'ms':>8}{'ratio':>7}")
    for label, best in zip(VARIANTS, fastest):
        print(f"{label:30}{rewrites[label]:10}{best:8.2f}{best / fastest[0]:7.2f}")


if __name__ == "__main__":
    main()
