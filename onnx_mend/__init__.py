"""Repair broken ONNX exports, restore their dynamic dims, and prepare them for MLIR and IREE.

Each name is imported on first use, so that `onnx-mend --help` loads neither numpy nor onnx.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx_mend.api import check_contract as check_contract
    from onnx_mend.api import contract_of as contract_of
    from onnx_mend.api import inspect as inspect
    from onnx_mend.api import manifest_of as manifest_of
    from onnx_mend.api import run_passes as run_passes
    from onnx_mend.api import verify as verify
    from onnx_mend.contracts import Contract as Contract
    from onnx_mend.contracts import load_contract as load_contract
    from onnx_mend.diagnosing import check as check
    from onnx_mend.exporting import export as export
    from onnx_mend.ir_utils.diagnostics import Diagnostic as Diagnostic
    from onnx_mend.ir_utils.diagnostics import Grade as Grade
    from onnx_mend.ir_utils.diagnostics import Limit as Limit
    from onnx_mend.ir_utils.diagnostics import Severity as Severity
    from onnx_mend.ir_utils.errors import MendError as MendError
    from onnx_mend.ir_utils.errors import ModelError as ModelError
    from onnx_mend.ir_utils.errors import PassError as PassError
    from onnx_mend.ir_utils.errors import UsageError as UsageError
    from onnx_mend.ir_utils.errors import WriteError as WriteError
    from onnx_mend.ir_utils.files import load_model as load_model
    from onnx_mend.ir_utils.files import save_model as save_model
    from onnx_mend.ir_utils.rewriting.shape_builder import ShapeBuilder as ShapeBuilder
    from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis as ShapeAnalysis
    from onnx_mend.ir_utils.shapes.facts import Fact as Fact
    from onnx_mend.ir_utils.shapes.operation import Operation as Operation
    from onnx_mend.ir_utils.shapes.registry import ShapeRules as ShapeRules
    from onnx_mend.passes.base import Pass as Pass
    from onnx_mend.passes.base import PassContext as PassContext
    from onnx_mend.passes.hooks import Hook as Hook
    from onnx_mend.passes.manager import PassManager as PassManager
    from onnx_mend.passes.pipeline_text import parse_pipeline as parse_pipeline
    from onnx_mend.repairing import repair as repair
    from onnx_mend.results import Diagnosis as Diagnosis
    from onnx_mend.results import RepairError as RepairError
    from onnx_mend.results import Result as Result
    from onnx_mend.verification import Verdict as Verdict

_EXPORTS = {
    "api": ("check_contract", "contract_of", "inspect", "manifest_of", "run_passes", "verify"),
    "contracts": ("Contract", "load_contract"),
    "diagnosing": ("check",),
    "exporting": ("export",),
    "ir_utils.diagnostics": ("Diagnostic", "Grade", "Limit", "Severity"),
    "ir_utils.errors": ("MendError", "ModelError", "PassError", "UsageError", "WriteError"),
    "ir_utils.files": ("load_model", "save_model"),
    "ir_utils.rewriting.shape_builder": ("ShapeBuilder",),
    "ir_utils.shapes.analysis": ("ShapeAnalysis",),
    "ir_utils.shapes.facts": ("Fact",),
    "ir_utils.shapes.operation": ("Operation",),
    "ir_utils.shapes.registry": ("ShapeRules",),
    "passes.base": ("Pass", "PassContext"),
    "passes.hooks": ("Hook",),
    "passes.manager": ("PassManager",),
    "passes.pipeline_text": ("parse_pipeline",),
    "repairing": ("repair",),
    "results": ("Diagnosis", "RepairError", "Result"),
    "verification": ("Verdict",),
}

if not TYPE_CHECKING:  # A type checker that saw __getattr__ would accept any misspelt name.
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
