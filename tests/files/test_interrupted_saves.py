"""Whenever a save stops, the path holds the old model or the new one, whole."""

import errno
import itertools
import os
import shutil
import signal

import numpy as np
import pytest

from onnx_mend.ir_utils.errors import WriteError
from onnx_mend.ir_utils.files import load_model, save_model, write_atomically
from tests.files.models import expected, names_in, output_of, perceptron, write, write_external

NEW = 5
STEPS = ["replace", "link", "unlink", "fsync"]


def write_model(path, external, seed=0):
    return write_external(path, seed) if external else write(path, perceptron(seed))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def version_at(path):
    output = output_of(path)
    (seed,) = [seed for seed in (0, NEW) if np.allclose(output, expected(seed), atol=1e-3)]
    return seed


def around_each_step(patch, action):
    """Call ``action`` before and after every call that changes the folder."""

    def wrap(function):
        def wrapped(*args, **kwargs):
            action("before")
            function(*args, **kwargs)
            action("after")

        return wrapped

    for name in STEPS:
        patch.setattr(os, name, wrap(getattr(os, name)))


@pytest.fixture(params=itertools.product([False, True], repeat=2), ids=str)
def case(request, tmp_path):
    """A function that writes the old model, and the new model; each with or without data."""
    old_external, new_external = request.param
    new = load_model(write_model(tmp_path / "source" / "n.onnx", new_external, NEW))
    return lambda folder: write_model(folder / "m.onnx", old_external), new


def test_a_kill_at_any_step(tmp_path, monkeypatch, case):
    write_old, new = case
    path, snapshots = write_old(tmp_path / "work"), []

    def snapshot(_):
        snapshots.append(shutil.copytree(path.parent, tmp_path / f"at{len(snapshots)}"))

    with monkeypatch.context() as patch:
        around_each_step(patch, snapshot)
        save_model(new, path)
    versions = [version_at(folder / path.name) for folder in snapshots]
    assert versions == sorted(versions)
    assert (versions[0], versions[-1]) == (0, NEW)


@pytest.mark.parametrize(
    "failure", [KeyboardInterrupt(), OSError(errno.EIO, "I/O error")], ids=repr
)
def test_a_failure_at_any_step(tmp_path, monkeypatch, case, failure):
    write_old, new = case
    versions = set()
    for failing_step in itertools.count():
        path = write_old(tmp_path / f"work{failing_step}")
        before, steps = contents(path.parent), itertools.count()

        def fail(moment, steps=steps, failing_step=failing_step):
            possible = moment == "before" or isinstance(failure, KeyboardInterrupt)
            if possible and next(steps) == failing_step:
                raise failure

        with monkeypatch.context() as patch:
            around_each_step(patch, fail)
            try:
                save_model(new, path)
                allowed = [NEW]
            except WriteError:
                allowed = [0]
            except KeyboardInterrupt:
                allowed = [0, NEW]
        version = version_at(path)
        versions.add(version)
        assert version in allowed
        assert version == NEW or contents(path.parent) == before
        if next(steps) <= failing_step:
            break
    assert versions == {0, NEW}


@pytest.fixture
def disk_full_at():
    """Make the kernel refuse to let any file grow past a size."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    def attempt(size, function, *args):
        handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            function(*args)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
            signal.signal(signal.SIGXFSZ, handler)

    return attempt


@pytest.mark.usefixtures("both_readers")
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("size", [0, 2000, 4095], ids=["at once", "midway", "last byte"])
def test_a_full_disk_while_saving_onto_the_input(tmp_path, disk_full_at, external, size):
    path = write_model(tmp_path / "m.onnx", external)
    model, before = load_model(path), contents(tmp_path)
    for target in (path, tmp_path / "other.onnx"):
        with pytest.raises(WriteError, match="Check the free space"):
            disk_full_at(size, save_model, model, target)
        assert contents(tmp_path) == before
    save_model(model, path)
    assert version_at(path) == 0


def test_a_full_disk_while_writing_a_report(tmp_path, disk_full_at):
    path = write(tmp_path / "report.html", b"old")
    with pytest.raises(WriteError):
        disk_full_at(10, write_atomically, path, bytes(11))
    assert (names_in(tmp_path), path.read_bytes()) == (["report.html"], b"old")
