"""Small models, and the means to verify one against another."""

import numpy as np

from onnx_mend.execution.runner import Runner
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.restoration import RestoredDims
from onnx_mend.verification import VerifyOptions
from onnx_mend.verification.repair import Verifier
from tests.support import noise, parse


def verdicts(original, repaired, options=None, sample=(), dynamic_form=None, **context):
    """Each check's result, by name."""
    options = options or VerifyOptions()
    restored = RestoredDims(sample=dict(sample), dynamic_form=dynamic_form)
    with Runner(options.time_limit) as runner:
        verifier = Verifier(original, options, runner)
        results = verifier.check(repaired, PassContext(restored=restored, **context))
    return {result.name: result for result in results}


def failed(results):
    return [name for name, result in results.items() if result.status == "failed"]


def ints(*values):
    return np.array(values, np.int64)


def unary(body, shape="batch, 4", out=None, **constants):
    """A model from `x` to `y`, whose dims are unknown unless `out` gives them."""
    out = out or ", ".join("?" for _ in shape.split(","))
    return parse(f"g (float[{shape}] x) => (float[{out}] y) {{ {body} }}", **constants)


FIRST_ROWS = "positions = Slice(table, zero, length, zero)"
LAST_ROWS = "start = Neg(length) positions = Slice(table, start, far, zero)"


def encoder(shape, positions=FIRST_ROWS, mask="mask", tail="y = Identity(mixed)", rank=3):
    """One attention layer under a mask, over a position table of 16 rows."""
    return parse(
        f"""g (int64[{shape}] ids, int64[{shape}] mask) => (float[{",".join("?" * rank)}] y) {{
            length = Shape<start=1>(ids)
            {positions}
            words = Gather(vocabulary, ids)
            states = Add(words, positions)
            keys = Transpose<perm=[0,2,1]>(states)
            scores = MatMul(states, keys)
            first_mask = Slice(mask, zero, one, zero)
            wide_mask = Unsqueeze({mask}, one)
            live = Cast<to=9>(wide_mask)
            masked = Where(live, scores, lowest)
            weights = Softmax(masked)
            mixed = MatMul(weights, states)
            {tail}
        }}""",
        table=noise(16, 4, seed=1) / 2,
        vocabulary=noise(30, 4, seed=2) / 2,
        kernel=noise(4, 4, 3, seed=3),
        lowest=np.float32(-1e9),
        zero=ints(0),
        one=ints(1),
        far=ints(1000),
    )
