"""Places for a faulty graph, and the repair that must make it run."""

import numpy as np
import onnx
import pytest

import onnx_mend
from tests.malformed.damage import in_a_body, in_a_function
from tests.malformed.support import proto
from tests.support import run

EVERYWHERE = pytest.mark.parametrize("place", [None, in_a_body, in_a_function])


def model_of(text, opset=17, domain=None, **constants):
    """Keyword arguments become initializers."""
    imports = f'"" : {opset}' + (f', "{domain}" : 1' if domain else "")
    model = proto(text, imports=imports)
    for name, content in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(content), name))
    return model


def outputs_after_repair(model, feeds, code, place=None, **options):
    """The repair is reported under `code`, and its result passes the full checker."""
    if place is not None:
        place(model)
    result = onnx_mend.repair(model, **{"verify": False, **options})
    assert code in {it.code for it in result.repairs}, result.diagnostics
    onnx.checker.check_model(result.to_proto(), full_check=True)
    return run(result.to_proto(), **feeds)


def warnings_of(model, **options):
    result = onnx_mend.repair(model, **{"verify": False, **options})
    return [it.message for it in result.diagnostics if it.severity == "warning"]
