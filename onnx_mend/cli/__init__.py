"""The command line: a thin layer over the library. It imports nothing heavy until it must."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence

from onnx_mend.cli import process
from onnx_mend.cli.arguments import parse_arguments
from onnx_mend.cli.console import Console
from onnx_mend.cli.installation import overwritten_runtime
from onnx_mend.ir_utils.errors import MendError, PassError

EXIT_FAULT = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
DEBUG_VARIABLE = "ONNX_MEND_DEBUG"


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status.

    Without `argv` it is the program itself, and tunes the interpreter for one short run.
    """
    owns_process = argv is None
    words = sys.argv[1:] if argv is None else list(argv)
    console = Console(as_json="--json" in words)
    try:
        with console:
            status = _dispatch(words, console, owns_process)
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        status, kind, message = _explain(error, words)
        is_unplaced = status == EXIT_FAULT and console.subject  # bad input names its own file
        console.fail(kind, f"{console.subject}: {message}" if is_unplaced else message)
    if owns_process:
        process.prepare_exit()
    return status


def _dispatch(words: list[str], console: Console, owns_process: bool) -> int:
    try:
        arguments = parse_arguments(words)
    except SystemExit:  # --help and --version, which have printed their text
        console.print()
        return 0
    console.quiet, console.subject = arguments.quiet, getattr(arguments, "model", None)
    if owns_process and not arguments.quiet and (advice := overwritten_runtime()):
        console.dump(f"warning: {advice}")
    with contextlib.ExitStack() as exits:
        workers = None
        if arguments.command == "verify" or getattr(arguments, "no_verify", None) is False:
            from onnx_mend.execution.workers import shared_workers

            workers = exits.enter_context(shared_workers())
            workers.get()  # it imports onnxruntime while we import onnx
        if owns_process:
            process.prepare_work()
            exits.enter_context(process.own_stdout())
        if workers is not None:
            workers.expect(arguments.model)  # only now, or three would share two cores
        from onnx_mend.cli.commands import COMMANDS

        failure = COMMANDS[arguments.command](arguments, console)
    if failure is None:
        return 0
    console.error(failure)
    return EXIT_FAULT


def _explain(error: BaseException, words: list[str]) -> tuple[int, str, str]:
    """The exit status, the kind for --json, and the message."""
    if isinstance(error, KeyboardInterrupt):
        return EXIT_INTERRUPTED, "Interrupted", "interrupted"
    if isinstance(error, MemoryError):
        return EXIT_FAULT, "MemoryError", "out of memory; --no-verify needs the least"
    if isinstance(error, PassError):
        advice = f" (--skip-pass {error.pass_name} switches it off)"
        return EXIT_FAULT, "PassError", f"{error}{'' if words[0] == 'check' else advice}"
    if isinstance(error, MendError):
        return EXIT_BAD_INPUT, type(error).__name__, str(error)
    advice = f"This is a bug in onnx-mend; set {DEBUG_VARIABLE}=1 to see where"
    return EXIT_FAULT, "InternalError", f"{type(error).__name__}: {error}. {advice}"
