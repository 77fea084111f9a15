"""What the expressions of text tests may call, beside `np`."""

import numpy as np

from tests.generators.sources import shift_mask  # noqa: F401


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def nearest(x, *sizes):
    """Resizes the last axes with asymmetric coordinates, rounded down."""
    for axis, size in enumerate(sizes, x.ndim - len(sizes)):
        x = x.take(np.arange(size) * x.shape[axis] // size, axis)
    return x


def max_pool(x, kernel, stride, front=0, back=0):
    """Along the last axis."""
    x = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (front, back)], constant_values=-np.inf)
    return np.lib.stride_tricks.sliding_window_view(x, kernel, -1)[..., ::stride, :].max(-1)


def adaptive_pool(x, cells, reduce=np.mean):
    """PyTorch's, along the last axis."""
    n = x.shape[-1]
    parts = [x[..., i * n // cells : -(-(i + 1) * n // cells)] for i in range(cells)]
    return np.stack([reduce(part, -1) for part in parts], -1)


def attend(x):
    """Self-attention with no projections."""
    return softmax(x @ x.swapaxes(-1, -2)) @ x


def in_windows(x, size):
    """A softmax over each window of rows."""
    return softmax(x.reshape(-1, size, x.shape[-1]), 1).reshape(x.shape)


def cells(height, width):
    """Each cell's row, and its column."""
    return np.indices((height, width))


def sine_grid(coordinates):
    """Four channels for each coordinate: two sines and their cosines."""
    waves = [(wave, frequency) for wave in (np.sin, np.cos) for frequency in (1, 0.1)]
    return np.stack([wave(side * frequency) for side in coordinates for wave, frequency in waves])


def stretch(table, width):
    """Linear interpolation of each row, with the corners aligned."""
    new, old = (np.linspace(0, 1, count) for count in (width, len(table[0])))
    return np.array([np.interp(new, old, row) for row in table])


def in_two_stages(x):
    """Scores within windows of 3, a pool, and scores within windows of 3 again."""
    windows = x.reshape(-1, 3, 1)
    small = max_pool(softmax(windows @ windows.swapaxes(1, 2)).ravel(), 5, 6).reshape(-1, 3, 1)
    return softmax(small @ small.swapaxes(1, 2))


def frames(x, length, hop, pad=0):
    """Along the last axis, after zeros at its end."""
    x = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, pad)])
    return np.lib.stride_tricks.sliding_window_view(x, length, -1)[..., ::hop, :]


def triangle_filter(x, size, antialias):
    """JAX's linear resize of the last axis."""
    ratio = x.shape[-1] / size
    gaps = abs(np.arange(x.shape[-1])[:, None] + 0.5 - (np.arange(size) + 0.5) * ratio)
    weights = np.maximum(1 - gaps / (max(ratio, 1) if antialias else 1), 0)
    return x @ (weights / weights.sum(0))


def with_block_sums(x):
    """Adds to each step the sum of its block of 4, weighted 1, 2, 3 and 4."""
    sums = x.reshape(*x.shape[:-1], -1, 4) @ np.arange(1, 5)
    return x + sums.repeat(4, -1)


def padded(network, x, multiple, mode, sides=1):
    """Pads the last axes to a multiple, and crops what the network gives."""
    amounts = [(0, -n % multiple * (axis >= x.ndim - sides)) for axis, n in enumerate(x.shape)]
    whole = np.pad(x, amounts, mode)
    result = network(whole)
    return result[tuple(slice(n * k // m) for n, m, k in zip(x.shape, whole.shape, result.shape))]


def centred(x):
    """Less the mean, which every padded entry moves."""
    return x - x.mean()
