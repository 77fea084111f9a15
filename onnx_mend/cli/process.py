"""Start-up and exit of the `onnx-mend` program. The library never does any of this."""

from __future__ import annotations

import contextlib
import gc
import importlib
import logging
import os
import signal
import sys
import types
from collections.abc import Iterator
from typing import NoReturn

from onnx_mend.ir_utils.graph.internals import SYMPY_IMPORTER

# A graph is many small objects that all stay alive, so collecting often finds nothing.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000

_ENDING_SIGNALS = [it for it in signal.Signals if it.name in ("SIGHUP", "SIGTERM")]

# Importing onnx_ir imports sympy, which nearly doubles the time of a short run. onnx_ir needs it
# only for arithmetic on dims, and we do that ourselves.
_DEFERRED = ("sympy", SYMPY_IMPORTER)


def prepare_work() -> None:
    """Sets the interpreter up for one run, and imports onnx_ir without `_DEFERRED`."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # Otherwise numpy starts a thread and reserves a buffer for each core, and we need none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Unwinding, as for Ctrl-C, removes temporary files and ends child processes.
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, _unwind)
    # The passes ask onnxruntime for its schemas, in this process.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Libraries log tracebacks of errors that they handle, and Python's fallback would print them.
    logging.getLogger().addHandler(logging.NullHandler())
    stand_ins = [_StandIn(name) for name in _DEFERRED if name not in sys.modules]
    sys.modules.update({module.__name__: module for module in stand_ins})
    try:
        importlib.import_module("onnx_ir")
    finally:
        for module in stand_ins:
            module.withdraw()


def _unwind(*_: object) -> NoReturn:
    """A closing terminal hangs up twice, and the second must not cut the tidying short."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextlib.contextmanager
def own_stdout() -> Iterator[None]:
    """Leaves standard output to `sys.stdout`. ONNX's checker prints its warnings there from C++."""
    shared = sys.__stdout__
    if shared is None or sys.stdout is not shared:  # it is closed, or a caller captures it
        yield
        return
    shared.flush()
    descriptor = shared.fileno()
    with open(os.dup(descriptor), "w", encoding=shared.encoding) as own:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)
        try:
            with contextlib.redirect_stdout(own):
                yield
        finally:
            os.dup2(own.fileno(), descriptor)


def prepare_exit() -> None:
    """Spares the interpreter from taking graphs apart just before the system frees them."""
    gc.freeze()


class _StandIn(types.ModuleType):
    """Imports the real module when an attribute is first used, and forwards to it.

    importlib's LazyLoader cannot do this: the `import` statement itself sets it off.
    """

    def withdraw(self) -> None:
        """Leaves the name to the real module, so that later imports get that."""
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]

    def __getattr__(self, name: str) -> object:
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)
