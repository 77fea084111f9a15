"""Reads pipelines such as `a,b{option=1},repeat{max=4}(c,d)`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NoReturn

from onnx_mend.ir_utils.errors import UsageError, suggest
from onnx_mend.passes.base import Pass
from onnx_mend.passes.options import WORD, create_pass, parse_value
from onnx_mend.passes.pipeline import DEFAULT_ROUNDS, Pipeline, Repeat, Step
from onnx_mend.passes.registry import PIPELINE_NAMES, all_passes, pipeline_text

MAX_NESTING = 16

_QUOTED = r'"(?:[^"]|"")*"'
_TOKEN = re.compile(rf"{WORD}|{_QUOTED}|\S")


def parse_pipeline(text: str, passes: Iterable[type[Pass]] = ()) -> Pipeline:
    """The pipeline that the text describes. It may also name the classes in `passes`."""
    return _Parser(text, tuple(passes)).parse()


def passes_named(names: Iterable[str], pipeline: Pipeline) -> set[str]:
    """The passes of `pipeline` that these names pick. A named pipeline picks all of its own."""
    present = set(pipeline.names())
    picked: set[str] = set()
    for name in [names] if isinstance(names, str) else names:
        if name not in present and name not in PIPELINE_NAMES:
            raise UsageError(f"this pipeline has no pass {name!r}. {suggest(name, present)}")
        picked.update([name] if name in present else parse_pipeline(name).names())
    return picked


class _Parser:
    def __init__(self, text: str, extra: Collection[type[Pass]]) -> None:
        self._extra = extra
        found = [(match.group(), match.start()) for match in _TOKEN.finditer(text)]
        self._tokens = [("", len(text)), *reversed(found)]

    def parse(self) -> Pipeline:
        pipeline = self._steps(0) if self._peek() else Pipeline()
        if self._peek():
            self._fail("',' or the end")
        return pipeline

    def _steps(self, depth: int) -> Pipeline:
        steps = list(self._step(depth))
        while self._accept(","):
            steps.extend(self._step(depth))
        return Pipeline(tuple(steps))

    def _step(self, depth: int) -> tuple[Step, ...]:
        name = self._take(WORD, "the name of a pass")
        options = self._options()
        if name == "repeat":
            return (self._repeat(options, depth),)
        if name in PIPELINE_NAMES:
            if options:
                raise UsageError(f"{name} is a pipeline, and takes no options")
            return parse_pipeline(pipeline_text(name)).steps
        return (create_pass(self._find(name), options),)

    def _repeat(self, options: dict[str, str], depth: int) -> Repeat:
        if depth >= MAX_NESTING:
            raise UsageError(f"a pipeline may nest repeat groups {MAX_NESTING} deep at most")
        rounds = parse_value(options.pop("max", str(DEFAULT_ROUNDS)), int, "max of repeat")
        if options or rounds < 1:
            raise UsageError("repeat takes one option, max, which is 1 or more")
        self._take(r"\(", "'('")
        body = Pipeline() if self._peek() == ")" else self._steps(depth + 1)
        self._take(r"\)", "',' or ')'")
        return Repeat(body, rounds)

    def _options(self) -> dict[str, str]:
        options: dict[str, str] = {}
        if not self._accept("{"):
            return options
        while not self._accept("}"):
            name = self._take(WORD, "the name of an option, or '}'").replace("_", "-")
            if name in options:
                raise UsageError(f"the option {name} is given twice")
            self._take("=", "'='")
            options[name] = self._take(f"{WORD}|{_QUOTED}", "a value")
            self._accept(",")
        return options

    def _find(self, name: str) -> type[Pass]:
        for kind in all_passes(self._extra):
            if kind.name == name:
                return kind
        known = [*(kind.name for kind in all_passes(self._extra)), *PIPELINE_NAMES, "repeat"]
        raise UsageError(
            f"no pass is named {name!r}. {suggest(name, known)} See `onnx-mend opt --list`."
        )

    def _peek(self) -> str:
        return self._tokens[-1][0]

    def _accept(self, token: str) -> bool:
        if self._peek() != token:
            return False
        self._tokens.pop()
        return True

    def _take(self, pattern: str, wanted: str) -> str:
        if not re.fullmatch(pattern, self._peek()):
            self._fail(wanted)
        return self._tokens.pop()[0]

    def _fail(self, wanted: str) -> NoReturn:
        token, offset = self._tokens[-1]
        found = repr(token) if token else "the end"
        raise UsageError(
            f"cannot read the pipeline at column {offset + 1}: expected {wanted}, found {found}"
        )
