"""Breaks healthy models, such as ONNX's operator cases, in every way, and counts the outcomes."""

import random
from collections import Counter

import numpy as np
from onnx import numpy_helper

import onnx_mend
from onnx_mend.ir_utils.graph.nodes import RANDOM
from tests.malformed.damage import (
    DAMAGES,
    graphs_of,
    in_a_body,
    in_a_function,
    opset_of,
    raised_opset,
)
from tests.malformed.judge import (
    ASKED,
    NO_KERNEL,
    RIGHT,
    UNHARMED,
    copy_of,
    is_close,
    judge,
    results_of,
)
from tests.shapes.test_conformance import content_of

CONVERSION = "--opset"
GOOD = (RIGHT, ASKED, UNHARMED, NO_KERNEL, "not convertible")


def exported(case):
    """The model with its inputs after the first as constants, as in an export, and its feeds."""
    model, feeds = copy_of(case.model), {}
    model.ir_version = max(model.ir_version, 4)
    for index, (value, data) in enumerate(zip(list(model.graph.input), case.data_sets[0][0])):
        content = content_of(data)
        if value.type.HasField("tensor_type"):
            content = np.asarray(content)
        if index and value.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(content, value.name))
            model.graph.input.remove(value)
        else:
            feeds[value.name] = content
    return model, feeds


def outcomes_of(case):
    """The outcome for each damage. Empty for a case that is random, or that does not run here."""
    model, feeds = exported(case)
    return outcomes_for(model, feeds, random.Random(case.name))


def outcomes_for(model, feeds, dice):
    """Breaks the model in each way: as it is or at an older opset, and plain or wrapped."""
    operators = {node.op_type for graph in graphs_of(model) for node in graph.node}
    if operators & {*RANDOM, "Dropout"} or (wanted := results_of(model, feeds)) is None:
        return {}
    outcomes, forms = {}, [model]
    if opset_of(model) > 9:
        outcomes[CONVERSION], older = _converted(model, dice, feeds, wanted)
        forms += [older] if older else []
    for damage in DAMAGES:
        healthy = copy_of(forms[-1] if damage is raised_opset else dice.choice(forms))
        if wrap := dice.choice([None, None, in_a_body, in_a_function]):
            wrap(wrapped := copy_of(healthy))
            healthy = healthy if results_of(wrapped, feeds) is None else wrapped
        damage(broken := copy_of(healthy), dice)
        is_same = broken == healthy
        outcomes[damage.__name__] = UNHARMED if is_same else judge(healthy, broken, feeds, wanted)
    return outcomes


def _converted(model, dice, feeds, wanted):
    """The outcome of converting to an older opset and back, and the older model."""
    older = None
    for opset in (dice.randint(9, min(opset_of(model) - 1, 19)), opset_of(model)):
        passes = f"convert-opset{{version={opset}}}"
        result = onnx_mend.run_passes(older or model, passes, force=True)
        actual = results_of(result.to_proto(), feeds) if result.ok else None
        if actual is None:  # onnxruntime lacks kernels at old opsets too
            return "not convertible", older
        if not is_close(actual, wanted, 1e-3):
            return f"wrong: other results at opset {opset}", None
        older = older or result.to_proto()
    return RIGHT, older


def tally(outcomes):
    """From the outcomes of each model: the counts for each damage, and those that are not good."""
    counts, faults = {}, {}
    for name, found in outcomes:
        for damage, outcome in found.items():
            counts.setdefault(damage, Counter())[outcome.partition(":")[0]] += 1
            if outcome not in GOOD:
                faults[name, damage] = outcome
    return counts, faults
