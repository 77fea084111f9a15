"""Fits a source at one size, and runs the programs at others, in numpy and in onnxruntime."""

import functools

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.sizes.generators.content import Context
from onnx_mend.passes.sizes.generators.fitting import fit

H, W, N = map(dims.symbol, "hwn")


def size_of(sizes):
    return functools.partial(dims.evaluate, sizes=sizes)


def made(source, sizes, dtype=np.float32):
    array = source(**sizes)
    return array.astype(dtype) if array.dtype.kind == "f" else array


def fitted(source, shape, sizes, dtype=np.float32, **context):
    known = Context(size_of(sizes), image_dims={"h", "w"}, **context)
    return fit(made(source, sizes, dtype), shape, known)


def emitted(program, sizes, opset=17):
    """The program's result in onnxruntime, from an input that has the sizes as its dims."""
    x = ir.val("x", ir.DataType.FLOAT, list(sizes))
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": opset}, name="generated")
    rewriter = Rewriter(ir.Model(graph, ir_version=8))
    result = rewriter.add("Identity", program.term.emit(rewriter))
    result.dtype = program.term.dtype
    graph.outputs.append(result)
    session = ort.InferenceSession(ir.to_proto(rewriter.model).SerializeToString())
    return session.run(None, {"x": np.zeros(list(sizes.values()), np.float32)})[0]


def gives(got, wanted):
    tolerance = 4e-3 if wanted.dtype == np.float16 else 2e-5
    is_alike = (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    return is_alike and np.allclose(got, wanted, rtol=tolerance, atol=tolerance)
