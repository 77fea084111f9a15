"""Contracts: which axes of a model must be dynamic, under which names, and up to what size."""

from onnx_mend.contracts.checking import check_contract
from onnx_mend.contracts.formats import Contract, load_contract
from onnx_mend.contracts.interface import describe
from onnx_mend.contracts.requesting import request_for
from onnx_mend.contracts.writing import contract_of, manifest_of

__all__ = [
    "Contract",
    "check_contract",
    "contract_of",
    "describe",
    "load_contract",
    "manifest_of",
    "request_for",
]
