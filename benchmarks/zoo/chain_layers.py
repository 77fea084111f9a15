"""Layers that can follow one another in any order, as each keeps the rank and 8 channels."""

import math
from collections.abc import Callable
from typing import Any

import torch
from size_modules import attend, forbid, offsets, rotate
from torch import Tensor, arange, cat, nn
from torch.nn import functional as fn

CHANNELS = 8
Body = Callable[..., Tensor]
"""A function of the `Layer`, its input, and the input's height and width or its length."""


class Layer(nn.Module):
    """One body, with the weights that any body may use. An exporter drops the others."""

    def __init__(self, body: Body, is_image: bool) -> None:
        super().__init__()
        self.body, self.is_image = body, is_image
        conv: Any = nn.Conv2d if is_image else nn.Conv1d
        transposed: Any = nn.ConvTranspose2d if is_image else nn.ConvTranspose1d
        self.same, self.valid = conv(CHANNELS, CHANNELS, 3, 1, 1), conv(CHANNELS, CHANNELS, 3)
        self.down, self.patch = conv(CHANNELS, CHANNELS, 3, 2, 1), conv(CHANNELS, CHANNELS, 2, 2)
        self.up, self.flow = transposed(CHANNELS, CHANNELS, 4, 2, 1), conv(CHANNELS, 2, 1)
        self.halve, self.quarter = conv(2 * CHANNELS, CHANNELS, 1), conv(4 * CHANNELS, CHANNELS, 1)
        self.widen, self.norm = conv(CHANNELS, 4 * CHANNELS, 1), nn.GroupNorm(2, CHANNELS)
        self.dense, self.pairs = nn.Linear(CHANNELS, CHANNELS), nn.Linear(2 * CHANNELS, CHANNELS)
        self.gru = nn.GRU(CHANNELS, CHANNELS, batch_first=True)
        self.heads = nn.MultiheadAttention(CHANNELS, 2, batch_first=True)
        self.token = nn.Parameter(torch.empty(1, 1, CHANNELS))
        self.table = nn.Parameter(torch.empty((1, CHANNELS, 5, 5) if is_image else (600, CHANNELS)))

    def forward(self, x: Tensor) -> Tensor:
        return self.body(self, x, *(x.shape[2:] if self.is_image else x.shape[1:2]))


def resize(x: Tensor, *size: int) -> Tensor:
    return fn.interpolate(x, size, mode="bilinear")


def as_tokens(x: Tensor, mix: Callable[[Tensor], Tensor]) -> Tensor:
    return mix(x.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(x.shape)


def in_windows(x: Tensor, h: int, w: int, side: int) -> Tensor:
    cells = x.reshape(-1, CHANNELS, h // side, side, w // side, side).permute(0, 2, 4, 3, 5, 1)
    mixed = attend(cells.reshape(-1, side * side, CHANNELS))
    cells = mixed.reshape(-1, h // side, w // side, side, side, CHANNELS)
    return cells.permute(0, 5, 1, 3, 2, 4).reshape(x.shape)


def in_padded_windows(m: Layer, x: Tensor, h: int, w: int) -> Tensor:
    x = fn.pad(x, (0, (5 - w % 5) % 5, 0, (5 - h % 5) % 5))
    return in_windows(x, x.shape[2], x.shape[3], 5)[:, :, :h, :w]


def by_rows(m: Layer, x: Tensor, h: int, w: int) -> Tensor:
    rows = attend(x.permute(0, 2, 3, 1).reshape(-1, w, CHANNELS))
    return rows.reshape(-1, h, w, CHANNELS).permute(0, 3, 1, 2)


def warp(m: Layer, x: Tensor, h: int, w: int) -> Tensor:
    ys, xs = torch.meshgrid(arange(h), arange(w), indexing="ij")
    across, down = (torch.stack([xs, ys]) + m.flow(x)).unbind(1)
    grid = torch.stack([2 * across / (w - 1) - 1, 2 * down / (h - 1) - 1], -1)
    return fn.grid_sample(x, grid, align_corners=True)


def turn(m: Layer, x: Tensor, h: int, w: int) -> Tensor:
    theta = torch.eye(2, 3) + 0.1 * x.mean((2, 3))[:, :6].reshape(-1, 2, 3)
    return fn.grid_sample(x, fn.affine_grid(theta, list(x.shape), False), align_corners=False)


def by_strips(m: Layer, x: Tensor, h: int, w: int) -> Tensor:
    strips = cat([x.mean(3), x.mean(2)], 2).cumsum(2).sigmoid()
    down, across = strips.split([h, w], 2)
    return x * down[..., None] * across[:, :, None]


def gram(m: Layer, x: Tensor, h: int, w: int) -> Tensor:
    rows = x.flatten(2)
    return (rows @ rows.transpose(1, 2) / (h * w) @ rows).reshape(x.shape)


def quarters(x: Tensor) -> Tensor:
    return cat([x[:, :, down::2, across::2] for down in (0, 1) for across in (0, 1)], 1)


IMAGE_LAYERS: dict[str, Body] = {
    "conv": lambda m, x, h, w: m.same(x).tanh(),
    "valid": lambda m, x, h, w: m.valid(x),
    "down": lambda m, x, h, w: m.down(x),
    "patch": lambda m, x, h, w: m.patch(x),
    "up": lambda m, x, h, w: m.up(x),
    "norm": lambda m, x, h, w: m.norm(x),
    "pool": lambda m, x, h, w: fn.max_pool2d(x, 2),
    "blur": lambda m, x, h, w: fn.avg_pool2d(x, 3, 2, 1),
    "adaptive": lambda m, x, h, w: fn.adaptive_avg_pool2d(x, 4),
    "context": lambda m, x, h, w: x + resize(fn.adaptive_avg_pool2d(x, 2), h, w),
    "gate": lambda m, x, h, w: x * fn.adaptive_avg_pool2d(x, 1).sigmoid(),
    "double": lambda m, x, h, w: fn.interpolate(x, scale_factor=2),
    "skip": lambda m, x, h, w: m.halve(cat([x, resize(m.down(x), h, w)], 1)),
    "cropped": lambda m, x, h, w: x + m.up(m.down(x))[:, :, :h, :w],
    "shuffle": lambda m, x, h, w: fn.pixel_shuffle(m.widen(x), 2),
    "unshuffle": lambda m, x, h, w: m.quarter(fn.pixel_unshuffle(x, 2)),
    "focus": lambda m, x, h, w: m.quarter(quarters(x)),
    "reflect": lambda m, x, h, w: m.valid(fn.pad(x, (1, 1, 1, 1), "reflect")),
    "wrap": lambda m, x, h, w: m.valid(fn.pad(x, (1, 1, 1, 1), "circular")),
    "trim": lambda m, x, h, w: x[:, :, 1:-1, 1:-1],
    "edges": lambda m, x, h, w: x[..., 1:] - x[..., :-1],
    "mirror": lambda m, x, h, w: cat([x, x.flip(3)], 3),
    "swap": lambda m, x, h, w: x.transpose(2, 3),
    "roll": lambda m, x, h, w: x.roll((2, 2), (2, 3)),
    "centre": lambda m, x, h, w: x.roll((h // 2, w // 2), (2, 3)),
    "tokens": lambda m, x, h, w: as_tokens(x, attend),
    "windows": lambda m, x, h, w: in_windows(x, h, w, 2),
    "padded": in_padded_windows,
    "rows": by_rows,
    "table": lambda m, x, h, w: x + resize(m.table, h, w),
    "ramp": lambda m, x, h, w: x + torch.linspace(-1, 1, w),
    "mean": lambda m, x, h, w: x - x.sum((2, 3), True) / (h * w),
    "deviation": lambda m, x, h, w: x / (x.std((2, 3), keepdim=True) + 1),
    "softmax": lambda m, x, h, w: x.flatten(2).softmax(2).reshape(x.shape) * (h * w),
    "strips": by_strips,
    "gram": gram,
    "warp": warp,
    "turn": turn,
}


def along(layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return layer(x.transpose(1, 2)).transpose(1, 2)


def in_blocks(m: Layer, x: Tensor, n: int) -> Tensor:
    x = fn.pad(x, (0, 0, 0, (7 - n % 7) % 7))
    return attend(x.reshape(-1, 7, CHANNELS)).reshape(x.shape)[:, :n]


def with_summary(m: Layer, x: Tensor, n: int) -> Tensor:
    summary = along(m.down, x)
    return attend(cat([summary, x], 1))[:, summary.shape[1] :]


def sinusoids(m: Layer, x: Tensor, n: int) -> Tensor:
    angles = arange(n)[:, None] * torch.exp(arange(4) * -math.log(10000) / 4)
    return x + cat([angles.sin(), angles.cos()], 1)


def relative_shift(m: Layer, x: Tensor, n: int) -> Tensor:
    scores = fn.pad(x @ m.table[:n].T, (1, 0)).reshape(-1, n + 1, n)
    return attend(x, scores[:, 1:])


SEQUENCE_LAYERS: dict[str, Body] = {
    "dense": lambda m, x, n: m.dense(x).tanh(),
    "valid": lambda m, x, n: along(m.valid, x),
    "down": lambda m, x, n: along(m.down, x),
    "up": lambda m, x, n: along(m.up, x),
    "norm": lambda m, x, n: along(m.norm, x),
    "causal": lambda m, x, n: along(m.valid, fn.pad(x, (0, 0, 2, 0))),
    "cropped": lambda m, x, n: x + along(m.up, along(m.down, x))[:, :n],
    "pool": lambda m, x, n: along(lambda it: fn.avg_pool1d(it, 2), x),
    "stack": lambda m, x, n: m.pairs(x.reshape(-1, n // 2, 2 * CHANNELS)),
    "thin": lambda m, x, n: x[:, ::2],
    "repeat": lambda m, x, n: x.repeat_interleave(2, 1),
    "gru": lambda m, x, n: m.gru(x)[0],
    "heads": lambda m, x, n: m.heads(x, x, x, need_weights=False)[0],
    "masked": lambda m, x, n: attend(x, forbid(offsets(n) < 0)),
    "alibi": lambda m, x, n: attend(x, -0.25 * offsets(n).abs()),
    "rotary": lambda m, x, n: attend(rotate(x, arange(n))),
    "relative": relative_shift,
    "blocks": in_blocks,
    "summary": with_summary,
    "token": lambda m, x, n: cat([m.token.expand(x.shape[0], 1, CHANNELS), x], 1),
    "rest": lambda m, x, n: x[:, 1:],
    "shift": lambda m, x, n: fn.pad(x, (0, 0, 1, 0))[:, :-1],
    "last": lambda m, x, n: x + x[:, -1:],
    "flip": lambda m, x, n: x.flip(1),
    "roll": lambda m, x, n: x.roll(3, 1),
    "both": lambda m, x, n: cat([x, m.dense(x)], 1),
    "table": lambda m, x, n: x + m.table[:n],
    "sinusoids": sinusoids,
    "running": lambda m, x, n: x.cumsum(1) / arange(1, n + 1)[:, None],
    "mean": lambda m, x, n: x - x.sum(1, True) / n,
    "linear": lambda m, x, n: x @ (x.transpose(1, 2) @ x / n),
    "root": lambda m, x, n: x + x.sum(1, True) / n**0.5,
}
