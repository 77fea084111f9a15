"""The command line: a thin layer over the library. It imports nothing heavy until it must."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence

from onnx_mend.cli import process
from onnx_mend.cli.arguments import parse_arguments
from onnx_mend.cli.console import Console
from onnx_mend.cli.failures import DEBUG_VARIABLE, EXIT_FAULT, Failed, explain
from onnx_mend.cli.installation import overwritten_runtime


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status.

    Without `argv` it is the program itself, and tunes the interpreter for one short run.
    """
    owns_process = argv is None
    words = sys.argv[1:] if argv is None else list(argv)
    console = Console(as_json="--json" in words)
    try:
        with console:
            failed = _dispatch(words, console, owns_process)
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        failed = explain(error, can_skip_passes=words[:1] != ["check"])
        if failed.status == EXIT_FAULT and console.subject:  # bad input names its own file
            failed = failed._replace(message=f"{console.subject}: {failed.message}")
    if failed is not None:
        console.fail(failed)
    if owns_process:
        process.prepare_exit()
    return 0 if failed is None else failed.status


def _dispatch(words: list[str], console: Console, owns_process: bool) -> Failed | None:
    try:
        arguments = parse_arguments(words)
    except SystemExit:  # --help and --version, which have printed their text
        console.print()
        return None
    console.quiet, console.subject = arguments.quiet, getattr(arguments, "model", None)
    if owns_process and not arguments.quiet and (advice := overwritten_runtime()):
        console.dump(f"warning: {advice}")
    with contextlib.ExitStack() as exits:
        workers = None
        runs_models = arguments.command == "verify" or not getattr(arguments, "no_verify", True)
        if runs_models and console.subject is not None:
            from onnx_mend.execution.workers import shared_workers

            workers = exits.enter_context(shared_workers())
            workers.get()  # it imports onnxruntime while we import onnx
        if owns_process:
            process.prepare_work()
            exits.enter_context(process.own_stdout())
        if workers is not None:
            workers.expect(arguments.model)  # only now, or three would share two cores
        from onnx_mend.cli.commands import COMMANDS

        return COMMANDS[arguments.command](arguments, console)
