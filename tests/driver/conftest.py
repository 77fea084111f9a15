from typing import NamedTuple

import pytest

from onnx_mend.cli import main
from onnx_mend.cli.failures import DEBUG_VARIABLE


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(DEBUG_VARIABLE, raising=False)
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.setattr("onnx_mend.cli.console._SECONDS_BETWEEN_LOG_LINES", 3600)
    return lambda *words: Outcome(main(list(map(str, words))), *capsys.readouterr())
