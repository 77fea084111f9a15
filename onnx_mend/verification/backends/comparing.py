"""Compiles a model once with a backend, and compares it with onnxruntime at several sizes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import os
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.errors import RunError
from onnx_mend.execution.runner import Runner
from onnx_mend.execution.workers import Outputs
from onnx_mend.ir_utils.files import save_model, write_atomically
from onnx_mend.ir_utils.graph.nodes import RANDOM_NORMAL, RANDOM_UNIFORM, is_standard, model_nodes
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.backends.choosing import Backend, backend_named
from onnx_mend.verification.backends.module import BackendError, CompiledModule, OutOfTime
from onnx_mend.verification.backends.reducing import Piece, Reducer
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.quieting import at_their_means, unquietable_node
from onnx_mend.verification.records import CheckRecord
from onnx_mend.verification.results import CheckResult, Feeds, Sizes, format_sizes
from onnx_mend.verification.session import Session

FilePath: TypeAlias = "str | os.PathLike[str]"

DEFAULT_TIME_LIMIT = 1800.0
"""Seconds. A model of a few thousand nodes with dynamic dims takes minutes to compile."""

_ENOUGH_SIZES = 4


def allowing_for_the_compile(options: VerifyOptions, asked: float | None) -> VerifyOptions:
    """The options with the time limit that the user asked for, or else a compiler's default."""
    return dataclasses.replace(options, time_limit=DEFAULT_TIME_LIMIT if asked is None else asked)


def verify_with_backend(
    name: str,
    model: ir.Model,
    options: VerifyOptions,
    reference: ir.Model | None = None,
    reproducer: FilePath | None = None,
) -> list[CheckResult]:
    """One result each for import, compile and comparison. onnxruntime runs `reference`, or `model`.

    Raises UsageError if the compiler is not installed, or the options' inputs do not fit the model.
    """
    backend, reference = backend_named(name), reference or model
    is_random = any(
        is_standard(node, *RANDOM_NORMAL, *RANDOM_UNIFORM) for node in model_nodes(model)
    )
    quiet = is_random and not any(map(unquietable_node, (model, reference)))
    with (
        Runner(options.time_limit, options.custom_ops) as runner,
        at_their_means(model) if quiet else contextlib.nullcontext(),
    ):
        tested = ModelUnderTest(model, runner, ShapeAnalysis(model).run(), quiet=quiet)
        trial = _Trial(name, backend, Session(tested, options), options, reproducer)
        results = trial.build()
        if results[-1].status == "passed":
            truth = tested if reference is model else ModelUnderTest(reference, runner, quiet=quiet)
            return [*results, trial.compare(truth)]
        rest = trial.check_names[len(results) :]
        return results + [CheckResult(it, "skipped", f"{results[-1].name} failed") for it in rest]


class _Trial:
    """One model in one backend."""

    def __init__(
        self,
        name: str,
        backend: Backend,
        session: Session,
        options: VerifyOptions,
        reproducer: FilePath | None,
    ) -> None:
        self.check_names = [f"{name}-{it}" for it in ("import", "compile", "equals-onnxruntime")]
        self._backend, self._session, self._options = backend, session, options
        self._reproducer, self._tested = reproducer, session.tested
        self._module = self._new_module(self._tested.model, options.time_limit)
        session.activity = f"running {self._module.compiler}"
        if unfed := session.maker.stand_ins:
            session.obstacle = (
                f"no values of the type of {unfed[0]!r} can be given to {self._module.compiler}"
            )

    def build(self) -> list[CheckResult]:
        """The results of the import and the compile, up to the first that fails."""
        module, (importing, compiling, _) = self._module, self.check_names
        results: list[CheckResult] = []
        try:
            self._options.announce(f"importing into {module.compiler}")
            module.import_model()
            results.append(CheckResult(importing, "passed", module.import_detail))
            self._options.announce(f"compiling with {module.compiler}")
            module.compile()
            results.append(CheckResult(compiling, "passed", module.compile_detail))
        except BackendError as error:
            detail, node = self._located(error, None)
            results.append(CheckResult(self.check_names[len(results)], "failed", detail, node=node))
        return results

    def compare(self, truth: ModelUnderTest) -> CheckResult:
        """The result of running the compiled model."""
        session, name = self._session, self.check_names[2]
        record = CheckRecord(name)
        try:
            unjudged = self._run_at_sizes(truth, record)
            is_equal = record.supported_at and not record.failure
            if is_equal and session.widen_inputs(record.supported_at[0]):
                record.supported_at.clear()
                unjudged = self._run_at_sizes(truth, record)
        except RunError as error:
            return CheckResult(name, "failed", f"{error}; allow more with --time-limit")
        if record.supported_at:
            record.leave_out(unjudged | session.variation.unmoved, truth.output_names)
        held = "with random operators held at their means, " if truth.is_quiet else ""
        result = record.verdict(f"{held}the outputs are equal", "no sizes are valid")
        if (
            result.status == "skipped"
        ):  # whoever asks for a backend must not take this for a success
            return CheckResult(name, "failed", f"nothing was compared: {result.detail}")
        return result

    def _run_at_sizes(self, truth: ModelUnderTest, record: CheckRecord) -> dict[str, str]:
        """Enters each comparison, and returns the outputs that could not be judged."""
        session, unjudged = self._session, dict(truth.random_outputs)
        for seed, sizes in enumerate(_plan(session)):
            try:
                feeds = session.feeds(sizes, seed)
                expected = truth.run(feeds)
            except RunError as error:
                if error.kind == "time":
                    raise
                record.obstacle = (
                    f"onnxruntime does not run the model at {format_sizes(sizes)}: {error}"
                )
                continue
            session.variation.observe(expected)
            try:
                unjudged = _judge(self._module, expected, feeds, truth, self._tested)
            except BackendError as error:
                detail, node = self._located(error, feeds)
                record.fail(detail, sizes, node)
                break
            record.supported_at.append(sizes)
            if len(record.supported_at) == _ENOUGH_SIZES:
                break
        return unjudged

    def _located(self, error: BackendError, feeds: Feeds | None) -> tuple[str, str | None]:
        """A failure's text and its node. Writes the reproducer, if one is asked for."""
        named = None if isinstance(error, _OtherValues) else error.node
        if isinstance(error, OutOfTime) or (named and self._reproducer is None):
            return str(error), error.node
        self._options.announce("searching for the node that fails")
        reducer = Reducer(self._tested, feeds, functools.partial(self._fails_alike, error))
        reducer.search(named, is_thorough=self._reproducer is not None)
        detail, node = str(error), error.node
        if reducer.culprit is not None and not named:
            detail, node = f"{reducer.culprit.op_type}: {detail}", reducer.culprit.name
        if self._reproducer is not None:
            detail += f"; {_write(reducer.smallest, self._reproducer)}"
        return detail, node

    def _fails_alike(self, error: BackendError, piece: Piece) -> bool:
        """Whether a piece does not compile either, or does not run, or gives other values too."""
        module, feeds = self._new_module(piece.model, self._module.time_left), None
        try:
            module.import_model()
            module.compile()
            if (feeds := piece.feeds) is not None:
                truth = ModelUnderTest(piece.model, self._tested.runner)
                _judge(module, truth.run(feeds), feeds, truth, truth)
        except OutOfTime:
            raise
        except BackendError as own:
            return feeds is piece.feeds and type(own) is type(error)
        return False

    def _new_module(self, model: ir.Model, time_limit: float) -> CompiledModule:
        return self._backend(model, self._tested.runner.scratch.new_folder(), time_limit)


class _OtherValues(BackendError):
    """An output differs. Its node is the one that gives it, which may be innocent."""


def inputs_file(reproducer: FilePath) -> str:
    """Where the inputs of a reproducer go."""
    return f"{os.fspath(reproducer)}.npz"


def _write(piece: Piece, path: FilePath) -> str:
    save_model(piece.model, path)
    said = f"wrote {path}, with {len(piece.model.graph)} of the nodes"
    if not piece.feeds:
        return said
    arrays: dict[str, Any] = dict(piece.feeds)
    np.savez(content := io.BytesIO(), **arrays)
    write_atomically(inputs_file(path), content.getvalue())
    return f"{said}, and its inputs {inputs_file(path)}"


def _plan(session: Session) -> Iterator[Sizes]:
    """Batch 1 first: a compiler's faults often show only at 1, or only above it."""
    space, usual = session.space, session.space.new_sizes()
    single = space.near(usual[0], dict.fromkeys(space.row_dims[:1], 1)) if usual else None
    return session.candidates(single, session.given_sizes())


def _judge(
    module: CompiledModule,
    expected: Outputs,
    feeds: Feeds,
    truth: ModelUnderTest,
    compiled: ModelUnderTest,
) -> dict[str, str]:
    """The outputs that cannot be compared. Raises BackendError for one that differs."""
    actual, unjudged = module.run(feeds), dict(truth.random_outputs)
    for name, value in expected.items():
        if name not in actual:
            raise _OtherValues(f"the output {name} is missing")
        found = (
            None
            if name in unjudged
            else truth.difference(name, actual[name], value, expected.values())
        )
        if found is not None and truth.is_noise(found, feeds):
            unjudged[name] = f"rounding alone changes {name} as much"
        elif found is not None:
            raise _OtherValues(f"in {module.compiler}, {found}", compiled.producer_of(name))
    return unjudged
