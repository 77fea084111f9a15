"""What the compilers share: how a case fails, the key of its run, and a safe place to run."""

import functools
import hashlib
import multiprocessing
import os
import resource
import signal
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import subgraphs

_CPU_SECONDS = 20


class Miss(Exception):
    """The compiler failed at a stage: import, compile, run or values."""

    def __init__(self, stage, detail):
        super().__init__(stage, " ".join(str(detail).split())[:200])


def key_of(proto):
    """Names do not reach the compiler, so they do not count."""
    model = ir.from_proto(proto)
    numbers = {}

    def describe(value):
        if value is None or value in numbers:
            return numbers.get(value)
        numbers[value] = len(numbers)
        content = value.const_value.tobytes() if value.is_initializer() else None
        return str(value.type), str(value.shape), content

    parts = [sorted(model.opset_imports.items()), *map(describe, model.graph.inputs)]
    for node in ir.traversal.RecursiveGraphIterator(model.graph):
        plain = [it for it in node.attributes.values() if it.type is not ir.AttributeType.GRAPH]
        parts += [node.op_identifier(), *map(describe, (*node.inputs, *node.outputs))]
        parts += [ir.serde.serialize_attribute(it).SerializeToString() for it in plain]
        parts += [describe(it) for body in subgraphs(node) for it in (*body.inputs, *body.outputs)]
    parts += map(describe, model.graph.outputs)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def in_a_worker(function, *arguments):
    """The function's result. Raises ChildProcessError if it aborts the worker, or never ends."""
    try:
        return _worker().submit(_in_limited_time, function, *arguments).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        raise ChildProcessError("it crashed, or gave no answer") from None


@functools.cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _silence)


def _silence():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _in_limited_time(function, *arguments):
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    return function(*arguments)
