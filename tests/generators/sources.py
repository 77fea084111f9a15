"""Tensors as the models' own code computes them, as functions of the sizes."""

import numpy as np


def grid(h, w):
    return np.meshgrid(np.arange(h), np.arange(w), indexing="ij")


def powers(count, base=10_000.0):
    return (base ** (-np.arange(count) / count)).astype(np.float32)


def interleaved(angles):
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(*angles.shape[:-1], -1)


def halves(angles):
    return np.concatenate([np.sin(angles), np.cos(angles)], -1)


def corner_grid(h, w):
    return np.stack(np.meshgrid(np.linspace(-1, 1, w), np.linspace(-1, 1, h)), -1)


def centre_grid(h, w):
    y, x = grid(h, w)
    return np.stack([(2 * x + 1) / w - 1, (2 * y + 1) / h - 1], -1)


def pixel_grid(h, w):
    return np.stack(grid(h, w)[::-1]) * 1.0


def levels(h, w):
    return [(h // stride, w // stride, stride) for stride in (1, 2, 4)]


def anchor_points(h, w):
    return np.concatenate([pixel_grid(a, b).reshape(2, -1) + 0.5 for a, b, _ in levels(h, w)], 1)


def strides(h, w):
    return np.concatenate([np.full((1, a * b), 8.0 * stride) for a, b, stride in levels(h, w)], 1)


def anchor_boxes(h, w):
    y, x = grid(h, w)
    corners = np.array([[-11, -6, 11, 6], [-8, -8, 8, 8]])
    return (np.stack([x, y, x, y], -1)[:, :, None] * 8.0 + corners).reshape(-1, 4)


def anchor_logits(h, w):
    boxes = np.concatenate([(centre_grid(h, w) + 1) / 2, np.full((h, w, 2), 0.05)], -1)
    is_valid = ((boxes > 0.01) & (boxes < 0.99)).all(-1, keepdims=True)
    return np.where(is_valid, np.log(boxes / (1 - boxes)), np.inf).reshape(-1, 4)


def detr_sine(h, w, centre=1.0):
    y, x = grid(h, w)
    turns = [(y + centre) / (h + 1e-6), (x + centre) / (w + 1e-6)]
    table = [interleaved(2 * np.pi * turn[..., None] * powers(16)) for turn in turns]
    return np.concatenate(table, -1).transpose(2, 0, 1)


def level_sine(h, w):
    return detr_sine(h, w) + np.random.default_rng(0).standard_normal((64, 1, 1))


def plain_sine(h, w):
    return np.concatenate([halves(np.outer(side, powers(8))) for side in grid(h, w)], -1)


def column_major_sine(h, w):
    return plain_sine(w, h)


def rescaled_sine(h, w, trained=16):
    y, x = grid(h, w)
    sides = (x / w * trained, y / h * trained)
    return np.concatenate([halves(np.outer(side, powers(8))) for side in sides], -1)


def cropped_sine(h, w):
    table = rescaled_sine(32, 32, 12).reshape(32, 32, -1)
    return table[(32 - h) // 2 :, (32 - w) // 2 :][:h, :w].reshape(h * w, -1)


def centred_rotary(h, w):
    angles = 2 * np.pi * centre_grid(h, w)[..., ::-1, None] * powers(4, 100)
    return np.cos(np.tile(angles.reshape(h * w, -1), 2))


def shift_mask(h, w, window=4, shift=2):
    regions = np.zeros((h * window, w * window))
    cuts = (slice(0, -window), slice(-window, -shift), slice(-shift, None))
    for number, (rows, columns) in enumerate((a, b) for a in cuts for b in cuts):
        regions[rows, columns] = number
    cells = regions.reshape(h, window, w, window).swapaxes(1, 2).reshape(h * w, -1)
    return np.where(cells[:, None] != cells[:, :, None], -100.0, 0.0)


def framed(h, w):
    return np.pad(np.ones((h - 2, w - 2)), 1)


def tiled(h, w):
    return np.tile(np.random.default_rng(0).normal(size=(3, 2, 2)), (1, h, w))[:, :h, :w]


def pooled_distances(h, w):
    return np.arange(2 * h)[:, None] - 2 * np.arange(h) + 2 * (h - 1)


def cell_offsets(h, w):
    cells = np.indices((h, w)).reshape(2, -1)
    return abs(cells[:, :, None] - cells[:, None])


def manhattan_decay(h, w):
    return cell_offsets(h, w).sum(0) * np.array([-0.25, -0.125])[:, None, None]


def offset_numbers(h, w):
    rows, columns = cell_offsets(h, w)
    return rows * w + columns


def rotary(n, frequencies=None, wave=np.cos):
    frequencies = powers(16, 500_000) if frequencies is None else frequencies
    return wave(np.tile(np.outer(np.arange(n, dtype=np.float32), frequencies), 2))


def scaled_rotary(n):
    return rotary(n, powers(8) / np.float32([1, 1, 1, 2.7, 8, 8, 8, 8]), np.sin)


def sinusoid(n):
    return interleaved(np.outer(np.arange(n), powers(12)))


def fairseq_sinusoid(n):
    return halves(np.outer(np.arange(n) + 2, np.exp(np.arange(8) * -np.log(10_000) / 7)))


def relative_sinusoid(n):
    return interleaved(np.outer(np.arange(n - 1, -n, -1), powers(8)))


def distances(n):
    return np.arange(n) - np.arange(n)[:, None]


def causal(n):
    return np.where(distances(n) > 0, -65504.0, 0.0)


def sliding(n):
    return (distances(n) <= 0) & (distances(n) > -4)


def slopes():
    return 2.0 ** -np.arange(1, 5)[:, None, None]


def symmetric_alibi(n):
    return -slopes() * abs(distances(n))


def causal_alibi(n):
    return np.where(distances(n) > 0, -65504.0, slopes() * np.arange(n))


def clipped(n):
    return distances(n).clip(-5, 3) + 5


def t5_buckets(n):
    length = abs(distances(n))
    spread = np.log(np.maximum(length, 1, dtype=np.float32) / 8) / np.float32(np.log(128 / 8))
    wide = np.minimum(8 + (spread * 8).astype(np.int64), 15)
    return np.where(length < 8, length, wide) + 16 * (distances(n) > 0)
