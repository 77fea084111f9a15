"""Whether `repair` brings back the results of a model that was broken."""

import numpy as np
import onnx

import onnx_mend
from tests.malformed.damage import opset_of
from tests.support import run

RIGHT, ASKED, UNHARMED = "right", "right after --assume", "still loads"
NO_KERNEL = "valid, and onnxruntime has no kernel"


def copy_of(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def results_of(model, feeds):
    """None if the checker or onnxruntime rejects the model."""
    try:
        onnx.checker.check_model(model, full_check=True)
        return run(model, **feeds)
    except Exception:
        return None


def judge(healthy, broken, feeds, wanted, tolerance=1e-4):
    """One of the four outcomes above, or what went wrong. Verification would catch `invalid`."""
    if results_of(broken, feeds) is not None:
        return UNHARMED
    try:
        options = {"verify": False, "force": True, "skip_passes": ["runnable"]}
        outcome, result = RIGHT, onnx_mend.repair(broken, **options)
        if doubts := _truth(healthy, result):
            outcome = ASKED
            result = onnx_mend.repair(broken, **options, assume=doubts)
    except onnx_mend.MendError as error:
        return f"crashed: {error}"
    if not result.ok:
        return f"refused: {result.errors[0]}"
    repaired = result.to_proto()
    try:
        onnx.checker.check_model(repaired, full_check=True)
        actual = run(repaired, **feeds)
    except Exception as error:
        return NO_KERNEL if "NOT_IMPLEMENTED" in str(error) else f"invalid: {error}"
    if not is_close(actual, wanted, tolerance):
        return "wrong: other results"
    return outcome if result.repairs else "unreported: it was mended in silence"


def _truth(healthy, result):
    """What the user knows: the opset that the model had."""
    changes = {"RoiAlign": 16, "DFT": 20}
    nodes = {node.name: node for node in result.model.graph.all_nodes()}
    doubtful = (it.node for it in result.diagnostics if it.code == "opset-ambiguous")
    types = {name: nodes[name].op_type if name in nodes else None for name in doubtful}
    return [
        f"{'later' if opset_of(healthy) >= changes.get(op_type, 13) else 'earlier'}-opset:{name}"
        for name, op_type in types.items()
    ]


def is_close(actual, wanted, tolerance):
    if isinstance(wanted, list):
        pairs = zip(actual, wanted, strict=True)
        return len(actual) == len(wanted) and all(is_close(*it, tolerance) for it in pairs)
    if not isinstance(wanted, np.ndarray) or wanted.dtype.kind != "f":
        return (
            np.array_equal(actual, wanted) and np.asarray(actual).dtype == np.asarray(wanted).dtype
        )
    if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
        return False
    tolerance = max(tolerance, 1e-2 if wanted.dtype == np.float16 else 0)
    scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3))
    return np.allclose(actual, wanted, tolerance, tolerance * scale, equal_nan=True)
