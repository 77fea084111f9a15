"""`check` on several models and folders."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import onnx_mend
from onnx_mend.cli.console import Console
from onnx_mend.cli.failures import DEBUG_VARIABLE, EXIT_BAD_INPUT, Failed, explain
from onnx_mend.cli.pool import each_file
from onnx_mend.ir_utils.diagnostics import Severity
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.report import brief, data, summary
from onnx_mend.report.text import Line, Toned, counted, shortened
from onnx_mend.results import Diagnosis, with_severity

_SUFFIXES = (".onnx", ".onnxtxt")
_LABELS = {
    "ok": Toned("ok    ", "good"),
    "faulty": Toned("faulty", "bad"),
    "not checked": Toned("error ", "bad"),
}
_SHORTEST_REMARK = 60
_DIED = Failed(
    "its process ended without an answer, as when memory runs out; try --jobs 1",
    kind="InternalError",
)


class _Checked(NamedTuple):
    file: str
    found: Diagnosis | Failed

    @property
    def status(self) -> int:
        return self.found.status if isinstance(self.found, Failed) else int(not self.found.ok)

    @property
    def verdict(self) -> str:
        if isinstance(self.found, Failed):
            return "not checked"
        return "ok" if self.found.ok else "faulty"

    @property
    def remark(self) -> str:
        if isinstance(found := self.found, Failed):
            return found.message.removeprefix(f"{self.file}: ")
        warnings = with_severity(found.diagnostics, Severity.WARNING)
        return brief.count_by_code(found.faults or warnings)

    def lines(self, verbose: bool, width: int) -> Iterator[Line]:
        found, remark = self.found, self.remark
        if not verbose:
            remark = shortened(remark, max(width - len(self.file) - 10, _SHORTEST_REMARK))
        yield [_LABELS[self.verdict], f"  {self.file}", f": {remark}" if remark else ""]
        if verbose and isinstance(found, Diagnosis) and found.diagnostics:
            yield from (["  ", *line] for line in summary.diagnosis_lines(found))

    def as_data(self) -> data.Json:
        found = self.found
        fields = found.as_data() if isinstance(found, Failed) else data.diagnosis_data(found)
        return {"model": self.file, "status": self.status, **fields}


def check_many(
    arguments: Namespace, keywords: Mapping[str, Any], console: Console
) -> Failed | None:
    """Prints a line for each model as soon as it is due, and then the total."""
    files, checked = _model_files(arguments.models), list[_Checked]()
    work, jobs = functools.partial(_check_one, keywords), arguments.jobs or os.cpu_count() or 1
    with contextlib.closing(each_file(work, files, jobs)) as answers:
        for number, file in enumerate(files, 1):
            console.progress(f"check {number:,} of {len(files):,}: {file}")
            checked.append(_Checked(file, next(answers) or _DIED))
            console.say(checked[-1].lines(arguments.verbose, console.width))
    counts = collections.Counter(it.verdict for it in checked)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _LABELS if counts[verdict])
    total = f"{counted(len(files), 'model')}: {tally}"
    worst = max(checked, key=lambda it: it.status)
    results = [it.as_data() for it in checked]
    console.show([[total]], {"ok": not worst.status, "results": results})
    if not worst.status:
        return None
    others = len(files) - counts["ok"] - 1
    more = f" (and {others:,} more did not pass)" if others else ""
    return Failed(f"{worst.file}: {worst.remark}{more}", worst.status)


def _check_one(keywords: Mapping[str, Any], file: str) -> Diagnosis | Failed:
    try:
        return onnx_mend.check(file, **keywords)
    except Exception as error:
        failed = explain(error, can_skip_passes=False)
        if os.environ.get(DEBUG_VARIABLE) and failed.status != EXIT_BAD_INPUT:
            raise
        return failed


def _model_files(paths: Sequence[str]) -> list[str]:
    """Each file once. Hidden folders are left out: a virtual environment has models of its own."""
    files = [file for path in paths for file in (_below(path) if os.path.isdir(path) else [path])]
    if not files:
        raise UsageError(f"there is no {' or '.join(_SUFFIXES)} file in {', '.join(paths)}")
    return list({os.path.abspath(file): file for file in files}.values())


def _below(top: str) -> Iterator[str]:
    unreadable: list[OSError] = []
    for folder, folders, names in os.walk(top, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        models = (it for it in sorted(names) if it.lower().endswith(_SUFFIXES) and it[0] != ".")
        yield from (os.path.join(folder, name) for name in models)
    yield from (error.filename for error in unreadable)  # so that each gets its line
