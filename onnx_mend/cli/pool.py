"""Calls one function on many files, in processes of which any may die."""

from __future__ import annotations

import contextlib
import multiprocessing
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeVar

from onnx_mend.cli import process
from onnx_mend.execution.workers import shared_workers

Answer = TypeVar("Answer")

_SECONDS_TO_TIDY_UP = 5


def each_file(
    work: Callable[[str], Answer], files: Sequence[str], jobs: int
) -> Generator[Answer | None, None, None]:
    """The answers in the order of the files; None where the process died, as of too little memory.

    concurrent.futures would give up on all the other files then.
    """
    context = multiprocessing.get_context("spawn")  # a fork would copy our threads' locks
    waiting = list(enumerate(files))[::-1]
    processes: list[BaseProcess] = []
    idle: list[Connection] = []
    busy: dict[Connection, int] = {}
    answers: dict[int, Answer | None] = {}
    try:
        for due in range(len(files)):
            while due not in answers:
                while waiting and len(busy) < jobs:
                    if not idle:
                        near, far = context.Pipe()
                        processes.append(context.Process(target=_serve, args=(far,)))
                        processes[-1].start()
                        far.close()
                        idle.append(near)
                    (index, file), pipe = waiting.pop(), idle.pop()
                    busy[pipe] = index
                    with contextlib.suppress(OSError):  # reading tells that it has died
                        pipe.send((work, file))
                ready = wait(list(busy))
                for pipe in [it for it in busy if it in ready]:
                    index = busy.pop(pipe)
                    try:
                        answers[index] = pipe.recv()
                        idle.append(pipe)
                    except (EOFError, OSError):
                        answers[index] = None
            yield answers.pop(due)
    finally:
        for child in processes:
            child.terminate()
        for child in processes:
            child.join(_SECONDS_TO_TIDY_UP)
            child.kill()


def _serve(pipe: Connection) -> None:
    """Works until the parent ends it, or is gone."""
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt), shared_workers():
        process.prepare_work()
        while True:
            work, file = pipe.recv()
            pipe.send(work(file))
