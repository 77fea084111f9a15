"""When two results count as equal."""

import numpy as np


def difference(outputs, trial):
    """The first difference from the trial's expected outputs, in words, or None."""
    for index, (actual, expected) in enumerate(zip(outputs, trial.expected, strict=True)):
        if actual.dtype.kind == "i" and actual.itemsize == expected.itemsize:
            actual = actual.view(expected.dtype)  # MLIR's integers have no sign
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            got, wanted = (f"{it.dtype}{list(it.shape)}" for it in (actual, expected))
            return f"{trial.label}: output {index} is {got}, not {wanted}"
        differs = ~_is_close(actual, expected)
        if trial.label != "recorded" and expected.dtype.kind == "f":
            differs &= np.isfinite(expected)  # an edge may lie outside the operator's domain
        if differs.any():
            first = f"{actual[differs][0]}, not {expected[differs][0]}"
            where = f"{differs.sum()} of {differs.size} in output {index}"
            return f"{trial.label}: {where}, such as {first}"
    return None


def _is_close(actual, expected):
    if expected.dtype.kind != "f":
        return np.asarray(actual == expected)
    slack = 10 if expected.dtype == np.float16 else 1
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    rtol, atol = slack * 1e-3, slack * max(2e-4 * scale, 1e-6)
    return np.asarray(np.isclose(actual, expected, rtol, atol, equal_nan=True))
