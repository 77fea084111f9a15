"""Reads the keywords `backend` and `reproducer`, and has the backend check a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import onnx_ir as ir

from onnx_mend.destinations import check_destination, files_of
from onnx_mend.ir_utils.errors import UsageError
from onnx_mend.keywords import BACKENDS, FilePath, check_choice
from onnx_mend.verification import CheckResult, VerifyOptions


@dataclass(frozen=True)
class Compilation:
    """A request to compile a model, and to compare it with onnxruntime."""

    backend: str
    reproducer: FilePath | None
    time_limit: float | None

    @classmethod
    def of(
        cls, backend: str, reproducer: FilePath | None, time_limit: float | None
    ) -> Compilation | None:
        """None for onnxruntime. Raises UsageError if the compiler is not installed."""
        check_choice("backend", backend, BACKENDS)
        if backend == "onnxruntime":
            if reproducer is not None:
                raise UsageError("--reproducer needs a compiler to fail, such as --backend iree")
            return None
        from onnx_mend.verification.backends.choosing import backend_named

        backend_named(backend)
        return cls(backend, reproducer, time_limit)

    def spare(self, given: Mapping[str, object], *models: ir.Model) -> None:
        """Refuses a reproducer that would replace one of these files, or of these models."""
        from onnx_mend.verification.backends.comparing import inputs_file

        for path in (self.reproducer, inputs_file(self.reproducer)) if self.reproducer else ():
            for files in (given, *map(files_of, models)):
                check_destination(path, files)

    def checks(
        self, model: ir.Model, options: VerifyOptions, reference: ir.Model | None = None
    ) -> list[CheckResult]:
        """The results of the import, the compile and the comparison."""
        from onnx_mend.verification.backends import comparing

        options = comparing.allowing_for_the_compile(options, self.time_limit)
        return comparing.verify_with_backend(
            self.backend, model, options, reference, self.reproducer
        )
