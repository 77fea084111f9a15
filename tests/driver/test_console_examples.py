"""Runs the `console` blocks of the docs, and holds each command to the output that is shown.

A command exits 0, unless it ends in `# exits N`. The lines under it must come in that order, and
`...` stands for any text.
"""

import re
import shlex
import shutil

import pytest

from tests.support import FIXTURES

BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    it for it in sorted(FIXTURES.parent.glob("docs/*.md")) if BLOCK.search(it.read_text("utf-8"))
]


def commands(page):
    """Each command's words, its exit status and its lines of output."""
    for block in BLOCK.findall(page.read_text("utf-8")):
        for entry in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
            command, *lines = entry.splitlines()
            command, _, status = command.partition("# exits")
            yield shlex.split(command), int(status or 0), [it for it in lines if it.strip(" .")]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_commands_of_a_page_print_what_it_shows(page, cli, tmp_path):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    for (program, *words), status, lines in commands(page):
        outcome = cli(*words)
        assert (program, outcome.status) == ("onnx-mend", status), outcome.err
        printed = iter(outcome.out.splitlines())
        for line in lines:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, it) for it in printed), f"{line}\n\n{outcome.out}"
