"""Gives the source's true outputs at any sizes, on inputs that suit the model."""

from __future__ import annotations

import dataclasses
import itertools
import math

import numpy as np
import onnx_ir as ir

from onnx_mend.execution.runner import Runner
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.learning.outline import Outline
from onnx_mend.passes.request import Example
from onnx_mend.sources.source import NotTaken, Source
from onnx_mend.verification.examples import as_example
from onnx_mend.verification.feeds import SPANS, refit
from onnx_mend.verification.models import ModelUnderTest
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import Feeds, Sizes, format_sizes
from onnx_mend.verification.session import Session
from onnx_mend.verification.variation import is_nan

NAME = "the source"
_USUAL_SIDES = (64, 32, 96)
_MOST_ELEMENTS, _ELEMENTS_BY_SAMPLE = 1 << 19, 64


class Oracle:
    """Call `meet` with a model first: its nodes tell what its inputs hold."""

    def __init__(self, source: Source, options: VerifyOptions, runner: Runner) -> None:
        self.source, self.options, self.runner = source, options, runner
        self.sample: Sizes = {}
        self.is_sample_free = False
        """Whether the sample is only our own choice, at which the model need not be right."""
        self._session: Session | None = None
        self._examples: dict[tuple[int, ...], Example | None] = {}

    def start(self, outline: Outline, feeds: Feeds) -> None:
        """Takes the first inputs that the source is known to take."""
        self.outline, self._first = outline, feeds
        self.sample = outline.sizes({name: it.shape for name, it in feeds.items()})

    def meet(self, model: ir.Model, sample: Sizes | None = None) -> None:
        """Raises UsageError if the source is not of the model's kind."""
        if self._session is not None:
            return
        self._types = {it.name: it.dtype for it in model.graph.outputs}
        session = self._session = self._session_of(model, sample or self.sample)
        if session.maker.obstacle is not None:
            raise UsageError(f"the source cannot be run: {session.maker.obstacle}")
        if self.source.given is None:
            self._bind(session)
        elif self._run(session.maker.make(self.sample)) is None:  # it needs values like its own
            options = dataclasses.replace(self.options, inputs=self.source.given)
            session = self._session = Session(session.tested, options, sample=self.sample)
        for span in SPANS if session.maker.spanned else ():
            outputs = self._run(session.maker.make(self.sample)) or {}
            if not any(map(is_nan, outputs.values())):
                break
            session.maker.span = span

    def like_the_sample(self, sizes: Sizes) -> Feeds:
        """The first inputs, cut or repeated. They serve where only the sizes matter."""
        shapes = self.outline.shapes(sizes)
        return {
            name: refit(array, shapes[name]) if array.size else np.zeros(shapes[name], array.dtype)
            for name, array in self._first.items()
        }

    def takes(self, sizes: Sizes) -> bool:
        """Whether the source runs at these sizes."""
        if self._session is None:
            return self._run(self.like_the_sample(sizes)) is not None
        return self.example(sizes) is not None

    def example(self, sizes: Sizes, seed: int = 0) -> Example | None:
        """A run of the source, or None if it raises."""
        assert self._session is not None
        key = (seed, *(sizes[name] for name in self.sample))
        if key not in self._examples:
            self.options.announce(f"running the source at {format_sizes(sizes)}")
            feeds = self._session.maker.make(sizes, seed)
            self._examples[key] = self._as_example(feeds, self._run(feeds))
        return self._examples[key]

    def given_example(self) -> Example | None:
        """A run on the arguments of `export`, if there are any."""
        given = self.source.given
        return None if given is None else self._as_example(given, self._run(given))

    def is_too_large(self, sizes: Sizes) -> bool:
        """Whether the inputs alone put a run out of reach."""
        own, usual = (
            sum(map(math.prod, self.outline.shapes(it).values())) for it in (sizes, self.sample)
        )
        return own > max(_MOST_ELEMENTS, _ELEMENTS_BY_SAMPLE * usual)

    def _run(self, feeds: Feeds) -> Feeds | None:
        try:
            return self.source.run(feeds)
        except NotTaken:
            return None

    def _as_example(self, feeds: Feeds, outputs: Feeds | None) -> Example | None:
        if outputs is None:
            return None
        if self.source.is_exported_as_typed:
            return Example(NAME, feeds, outputs)
        converted = {
            name: array.astype(dtype.numpy()) if (dtype := self._types[name]) else array
            for name, array in outputs.items()
        }
        return Example(NAME, feeds, converted)

    def _session_of(self, model: ir.Model, sample: Sizes) -> Session:
        tested = ModelUnderTest(model, self.runner, ShapeAnalysis(model).run())
        session = Session(tested, self.options, sample=sample)
        ranges = {  # whole numbers that index no table, such as time steps
            name: (int(array.min()), int(array.max()))
            for name, array in (self.source.given or {}).items()
            if array.dtype.kind in "iu" and array.size and array.max() > 1
            if session.maker.holds_data(name) and not session.maker.roles[name].rows
        }
        options = dataclasses.replace(
            self.options, input_ranges=ranges | {**self.options.input_ranges}
        )
        return Session(tested, options, sample=sample) if ranges else session

    def _bind(self, session: Session) -> None:
        """Looks for sizes that the source takes, the sample first."""
        model, known = session.tested.model, session.space.sample
        outline, first_error = Outline.of(model), None
        self.is_sample_free = len(known) < len(outline.names)
        leading = {str(shape[0]) for shape in outline.inputs.values() if len(shape) > 1}
        sides = itertools.cycle(_USUAL_SIDES)
        usual = {it: 2 if it in leading else next(sides) for it in outline.names} | known
        for sizes in session.candidates(
            session.given_sizes(), session.space.near(usual, known), usual
        ):
            feeds = session.maker.make(sizes)
            try:
                self.source.bind(feeds, outline.outputs)
            except NotTaken as error:
                first_error = first_error or f"at {format_sizes(sizes)}, it raises {error}"
                continue
            try:
                as_example(NAME, feeds, self.source.run(feeds), model)
            except UsageError as error:
                raise UsageError(f"the source does not fit the model: {error}") from error
            self.start(outline, feeds)
            return
        raise UsageError(
            f"the source takes none of the inputs that were made for it: {first_error}. "
            "Give some with --inputs."
        )
