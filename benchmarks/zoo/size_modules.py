"""Small modules that compute from their sizes, as model code does."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from architecture import Architecture, Input, Signature
from torch import Tensor, arange, nn
from torch.nn import functional as fn

Body = Callable[..., Any]


class Sized(nn.Module):
    """A first layer, and then a function of its result, its sizes and some learned tensors."""

    def __init__(self, body: Body, is_image: bool) -> None:
        super().__init__()
        self.body, self.is_image = body, is_image
        self.stem = nn.Conv2d(3, 8, 3, padding=1) if is_image else nn.Linear(5, 8)
        self.table = nn.Parameter(torch.empty(1, 8, 6, 6) if is_image else torch.empty(400, 8))
        self.down = nn.Conv2d(8, 8, 3, 2, 1) if is_image else nn.Conv1d(8, 8, 4, 2)
        self.up = nn.ConvTranspose2d(8, 8, 3, 2, 1) if is_image else nn.GRU(8, 8, batch_first=True)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.cached: Tensor | None = None

    def forward(self, x: Tensor) -> Any:
        x = self.stem(x).tanh()
        return self.body(self, x, *(x.shape[2:] if self.is_image else x.shape[1:2]))


def attend(x: Tensor, bias: Tensor | float = 0, scale: Any = 0.35) -> Tensor:
    return (x @ x.transpose(1, 2) * scale + bias).softmax(-1) @ x


def offsets(n: int) -> Tensor:
    return arange(n)[:, None] - arange(n)


def forbid(mask: Tensor) -> Tensor:
    return torch.zeros(mask.shape).masked_fill(mask, float("-inf"))


def rotate(x: Tensor, positions: Tensor, base: float = 10000) -> Tensor:
    angles = positions[:, None] * base ** (-arange(4) / 4)
    a, b = x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1)


def cached_mask(m: Sized, x: Tensor, n: int) -> Tensor:
    if m.cached is None or m.cached.shape[0] < n:
        m.cached = torch.full((n, n), -1e9).triu(1)
    return attend(x, m.cached[:n, :n])


def local_blocks(m: Sized, x: Tensor, n: int) -> Tensor:
    rest = n % 12
    if rest:
        x = fn.pad(x, (0, 0, 0, 12 - rest))
    y = attend(x.reshape(-1, 12, 8)).reshape(x.shape)
    return y[:, : -(12 - rest)] if rest else y


def halving(m: Sized, x: Tensor, n: int) -> Tensor:
    for _ in range(3):
        if x.shape[1] % 2:
            x = fn.pad(x, (0, 0, 0, 1))
        x = x[:, ::2] - x[:, 1::2] / 2
    return x


def by_period(m: Sized, x: Tensor, n: int) -> Tensor:
    period = max(2, round(math.sqrt(n)))
    rows = math.ceil(n / period)
    y = fn.pad(x, (0, 0, 0, rows * period - n)).reshape(len(x), rows, period, 8)
    return (y - y.mean(1, keepdim=True)).flatten(1, 2)[:, :n]


def valid_length(m: Sized, x: Tensor, n: int) -> Tensor:
    length = n
    for _ in range(2):
        length = max(1, math.ceil((length - 4) / 2) + 1)
    y = fn.pad(x.transpose(1, 2), (0, ((length - 1) * 2 + 3) * 2 + 4 - n))
    return m.down(m.down(y).tanh())


def written_in_place(m: Sized, x: Tensor, n: int) -> Tensor:
    y = torch.zeros(len(x), n + n // 3, 8)
    y[:, :n] = x
    y[:, n // 3 :] += x / 2
    return y


def spectral(m: Sized, x: Tensor, n: int) -> Tensor:
    spectrum = torch.fft.rfft(x, dim=1)
    return torch.fft.irfft(spectrum * (arange(n // 2 + 1) < n // 5)[:, None], n=n, dim=1)


def long_convolution(m: Sized, x: Tensor, n: int) -> Tensor:
    kernel = torch.fft.rfft(torch.exp(-arange(n) / 5)[:, None], n=2 * n, dim=0)
    return torch.fft.irfft(torch.fft.rfft(x, n=2 * n, dim=1) * kernel, n=2 * n, dim=1)[:, :n]


def skewed(m: Sized, x: Tensor, n: int) -> Tensor:
    scores = fn.pad(x @ m.table[:n].T, (1, 0)).reshape(len(x), n + 1, n)[:, 1:]
    return scores.softmax(-1) @ x


def overlap_add(m: Sized, x: Tensor, n: int) -> Tensor:
    return fn.fold(x.transpose(1, 2), (1, (n - 1) * 4 + 8), (1, 8), stride=(1, 4)).flatten(1)


SEQUENCES: dict[str, Body] = {
    "cached-mask": cached_mask,
    "local-blocks": local_blocks,
    "halving": halving,
    "by-period": by_period,
    "valid-length": valid_length,
    "written-in-place": written_in_place,
    "spectral": spectral,
    "long-convolution": long_convolution,
    "skewed": skewed,
    "overlap-add": overlap_add,
    "entropy-scale": lambda m, x, n: attend(x, scale=math.log(n, 512)),
    "scale-past-training": lambda m, x, n: attend(
        x, scale=0.35 * max(1, math.log(n) / math.log(48))
    ),
    "ntk": lambda m, x, n: rotate(x, arange(n), 1e4 if n <= 80 else 1e4 * (n / 20 - 3) ** (4 / 3)),
    "squeezed-positions": lambda m, x, n: rotate(x, arange(n) * min(1, 50 / n)),
    "xpos": lambda m, x, n: x * 0.9 ** ((arange(n) - n // 2) / 64)[:, None],
    "window-if-long": lambda m, x, n: attend(x, forbid(offsets(n).abs() > 20) if n > 100 else 0),
    "late-window": lambda m, x, n: attend(x, forbid(offsets(n).abs() > 256) if n > 1500 else 0),
    "root-window": lambda m, x, n: attend(x, forbid(offsets(n).abs() > math.isqrt(n))),
    "no-self": lambda m, x, n: attend(x, -1e4 * torch.eye(n)),
    "log-buckets": lambda m, x, n: attend(x, -(offsets(n).abs() + 1).log() / math.log(n + 1)),
    "causal-module": lambda m, x, n: m.attention(x, x, x, attn_mask=offsets(n) < 0)[0],
    "landmarks": lambda m, x, n: (
        fn.pad(x, (0, 0, -n % 6, 0)).reshape(len(x), 6, -1, 8).sum(2) / math.ceil(n / 6)
    ),
    "keep-best": lambda m, x, n: x.topk(max(1, int(n * 0.35)), 1).values,
    "drop-worst": lambda m, x, n: x.sort(1).values[:, math.ceil(n * 0.1) :].mean(1),
    "percentile": lambda m, x, n: x.kthvalue(1 + round(0.25 * (n - 1)), 1).values,
    "last-seventy": lambda m, x, n: x[:, -70:] if n > 70 else x,
    "at-least-fifty": lambda m, x, n: fn.pad(x, (0, 0, 0, 50 - n)) if n < 50 else x,
    "fixed-length": lambda m, x, n: (
        x[:, :72] if n >= 72 else torch.cat([x, x.new_zeros(len(x), 72 - n, 8)], 1)
    ),
    "centre-forty": lambda m, x, n: x[:, max(0, (n - 40) // 2) :][:, :40],
    "looped": lambda m, x, n: x.repeat(1, math.ceil(200 / n), 1)[:, :200],
    "thirds": lambda m, x, n: torch.stack([it.mean(1) for it in x.tensor_split(3, 1)], 1),
    "two-halves": lambda m, x, n: torch.cat(x.split([n // 2, n - n // 2], 1)[::-1], 1),
    "chunked": lambda m, x, n: torch.cat([attend(it) for it in x.split(48, 1)], 1),
    "stepwise": lambda m, x, n: torch.stack([x[:, : step + 1].mean(1) for step in range(n)], 1),
    "doubling-scan": lambda m, x, n: sum(
        x.roll(2**it, 1) for it in range(max(1, math.ceil(math.log2(n))))
    ),
    "recurrent-last": lambda m, x, n: m.up(x)[0][:, n - 1] / n**0.25,
    "trend": lambda m, x, n: fn.avg_pool1d(
        x.transpose(1, 2), n // 5 | 1, 1, (n // 5 | 1) // 2, count_include_pad=False
    ),
    "ten-bins": lambda m, x, n: fn.adaptive_avg_pool1d(x.transpose(1, 2), 10),
    "time-stretch": lambda m, x, n: fn.interpolate(x.transpose(1, 2), int(n * 1.1), mode="linear"),
    "frame-rate": lambda m, x, n: fn.interpolate(x.transpose(1, 2), scale_factor=0.6),
    "sampled-frames": lambda m, x, n: x[:, torch.linspace(0, n - 1, 6).long()],
    "numpy-window": lambda m, x, n: x * torch.from_numpy(np.hanning(n)).float()[:, None],
    "listed-decay": lambda m, x, n: x * torch.tensor([0.95**it for it in range(n)])[:, None],
    "stretched-table": lambda m, x, n: (
        x + fn.interpolate(m.table[:16].T[None], n, mode="linear", align_corners=True)[0].T
    ),
    "length-feature": lambda m, x, n: x.mean(1) + torch.tensor([n / 100, math.log(n)]).repeat(4),
    "unbiased": lambda m, x, n: (x - x.mean(1, keepdim=True)).square().sum(1) / max(n - 1, 1),
    "at-training-length": lambda m, x, n: x + (m.table[:n] if n != 77 else 0),
}


def windows(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    size, shift = (min(h, w), 0) if min(h, w) <= 6 else (6, 3)
    y = fn.pad(x, (0, -w % size, 0, -h % size)).roll((-shift, -shift), (2, 3))
    rows, columns = y.shape[2] // size, y.shape[3] // size
    cells = y.reshape(-1, 8, rows, size, columns, size).permute(0, 2, 4, 3, 5, 1)
    cells = attend(cells.reshape(-1, size * size, 8)).reshape(cells.shape)
    return (
        cells.permute(0, 5, 1, 3, 2, 4).reshape(y.shape).roll((shift, shift), (2, 3))[..., :h, :w]
    )


def skips(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    maps = [x]
    for _ in range(3):
        maps.append(m.down(maps[-1]).tanh())
    y = maps.pop()
    for skip in reversed(maps):
        y = fn.interpolate(y, scale_factor=2)
        if y.shape != skip.shape:
            y = fn.interpolate(y, skip.shape[2:], mode="bilinear")
        y = y + skip
    return y


def same_padding(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    down, across = (max((math.ceil(it / 3) - 1) * 3 + 5 - it, 0) for it in (h, w))
    pads = across // 2, across - across // 2, down // 2, down - down // 2
    return fn.max_pool2d(fn.pad(x, pads), 5, 3)


def letterbox(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    ratio = 40 / max(h, w)
    rows, columns = max(1, round(h * ratio)), max(1, round(w * ratio))
    y = fn.interpolate(x, (rows, columns), mode="bilinear")
    return fn.pad(y, (0, 40 - columns, 0, 40 - rows))


def warp(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    rows, columns = torch.meshgrid(arange(h), arange(w), indexing="ij")
    across = 2 * (columns + x[:, 0]) / max(w - 1, 1) - 1
    down = 2 * (rows + x[:, 1]) / max(h - 1, 1) - 1
    return fn.grid_sample(x, torch.stack([across, down], -1), align_corners=True)


def shift_regions(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    regions, bands = torch.zeros(h, w), (slice(0, -4), slice(-4, -2), slice(-2, None))
    for number, (rows, columns) in enumerate((a, b) for a in bands for b in bands):
        regions[rows, columns] = number
    return x + regions


def learned_grid(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    if (h, w) == (6, 6):
        return x + m.table
    return x + fn.interpolate(m.table, scale_factor=((h + 0.1) / 6, (w + 0.1) / 6), mode="bicubic")


def pyramid(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    bins = (fn.adaptive_avg_pool2d(x, it) for it in (1, 3, 6))
    return sum((fn.interpolate(it, (h, w), mode="bilinear", align_corners=True) for it in bins), x)


def global_filter(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    gains = fn.interpolate(m.table, (h, w // 2 + 1), mode="bilinear")
    return torch.fft.irfft2(torch.fft.rfft2(x, norm="ortho") * gains, (h, w), norm="ortho")


def cut_out(m: Sized, x: Tensor, h: int, w: int) -> Tensor:
    y = x.clone()
    y[..., h // 3 : 2 * h // 3, w // 3 : 2 * w // 3].mul_(0.25)
    return y


IMAGES: dict[str, Body] = {
    "windows": windows,
    "skips": skips,
    "same-padding": same_padding,
    "letterbox": letterbox,
    "warp": warp,
    "shift-regions": shift_regions,
    "learned-grid": learned_grid,
    "pyramid": pyramid,
    "global-filter": global_filter,
    "cut-out": cut_out,
    "back-to-size": lambda m, x, h, w: m.up(m.down(x), output_size=(h, w)) + x,
    "reflect-to-ten": lambda m, x, h, w: m.down(fn.pad(x, (0, -w % 10, 0, -h % 10), "reflect")),
    "next-multiple": lambda m, x, h, w: fn.pad(x, (0, 16 - w % 16, 0, 16 - h % 16), "replicate"),
    "square-canvas": lambda m, x, h, w: (
        fn.pad(x, (0, h - w, 0, 0)) if h > w else fn.pad(x, (0, 0, 0, w - h))
    ),
    "landscape": lambda m, x, h, w: m.down(x.transpose(2, 3) if h > w else x),
    "shrink-by-area": lambda m, x, h, w: fn.avg_pool2d(x, 2) if h * w > 2500 else x,
    "huge-only": lambda m, x, h, w: x[..., ::2, ::2] if max(h, w) > 700 else x,
    "pixel-budget": lambda m, x, h, w: fn.interpolate(
        x, (math.ceil(h * 0.75), math.ceil(w * 0.75)), mode="area"
    ),
    "round-to-eight": lambda m, x, h, w: fn.interpolate(
        x, (max(8, round(h / 8) * 8), max(8, round(w / 8) * 8)), mode="bicubic"
    ),
    "blur-by-side": lambda m, x, h, w: fn.avg_pool2d(x, max(1, min(h, w) // 8)),
    "whole-map": lambda m, x, h, w: fn.max_pool2d(x, (h, w)).flatten(1),
    "strips": lambda m, x, h, w: fn.adaptive_max_pool2d(x, (5, 1)),
    "mostly-centre": lambda m, x, h, w: x[
        ..., int(h * 0.15) : int(h * 0.85) + 1, int(w * 0.15) : int(w * 0.85) + 1
    ],
    "centre-square": lambda m, x, h, w: x[..., max(h - w, 0) // 2 :, max(w - h, 0) // 2 :][
        ..., : min(h, w), : min(h, w)
    ],
    "quadrant-swap": lambda m, x, h, w: x.roll((h // 2, w // 2), (2, 3)),
    "map-norm": lambda m, x, h, w: fn.layer_norm(x, (8, h, w)),
    "style": lambda m, x, h, w: x.flatten(2) @ x.flatten(2).transpose(1, 2) / float(8 * h * w),
    "channel-attention": lambda m, x, h, w: attend(x.flatten(2), scale=1 / math.sqrt(h * w)),
    "soft-argmax": lambda m, x, h, w: (
        x.flatten(2).softmax(2)
        @ torch.cartesian_prod(torch.linspace(-1, 1, h), torch.linspace(-1, 1, w))
    ),
    "peak": lambda m, x, h, w: torch.stack(
        [x.flatten(2).argmax(2) // w / h, x.flatten(2).argmax(2) % w / w], -1
    ),
    "boxes": lambda m, x, h, w: x.mean((2, 3))[:, :4].sigmoid() * x.new_tensor([w, h, w, h]),
    "clamped-boxes": lambda m, x, h, w: (x[:, :2] * 90).clamp(0, w - 1),
    "vignette": lambda m, x, h, w: (
        x
        * torch.exp(
            -((arange(h)[:, None] - h / 2) ** 2 + (arange(w) - w / 2) ** 2)
            / (0.1 * (h * h + w * w))
        )
    ),
    "aspect": lambda m, x, h, w: x * math.sqrt(w / h),
    "hardest-pixels": lambda m, x, h, w: x.flatten(2).topk(min(300, h * w // 4 + 1)).values,
    "patches": lambda m, x, h, w: fn.fold(
        fn.unfold(x, 3, padding=1).softmax(1), (h, w), 3, padding=1
    ),
    "grid-of-four": lambda m, x, h, w: fn.unfold(x, (h // 4, w // 4), stride=(h // 4, w // 4)).amax(
        2
    ),
    "affine": lambda m, x, h, w: fn.grid_sample(
        x,
        fn.affine_grid(x.mean((2, 3))[:, :6].reshape(-1, 2, 3), [len(x), 8, h, w], False),
        align_corners=False,
    ),
    "tiled-table": lambda m, x, h, w: x + m.table.repeat(1, 1, h // 6 + 1, w // 6 + 1)[..., :h, :w],
    "grouped-shift": lambda m, x, h, w: torch.cat(
        [it.roll(n - 2, 3) for n, it in enumerate(x.chunk(4, 1))], 1
    ),
    "checkerboard": lambda m, x, h, w: x * ((arange(h * w).reshape(h, w) // w + arange(w)) % 2),
    "side-by-side": lambda m, x, h, w: x[..., : w // 2] - x[..., w - w // 2 :].flip(3),
    "at-native-size": lambda m, x, h, w: x if (h, w) == (48, 48) else fn.interpolate(x, (48, 48)),
}


def _signature(shape: tuple[int | str, ...], *sizes: tuple[int, ...]) -> Signature:
    """The last two sizes are extreme, and may be refused."""
    names = [it for it in shape if isinstance(it, str)]
    bindings = [dict(zip(names, it)) for it in sizes]
    return Signature({"x": Input(shape)}, bindings[:-2], tuple(bindings[-2:]))


_SEQUENCE = _signature(
    ("batch", "length", 5),
    *[(1, 64), (2, 91), (3, 37), (1, 128), (2, 77), (1, 13), (1, 333), (1, 1), (1, 2003)],
)
_IMAGE = _signature(
    ("batch", 3, "height", "width"),
    *[(1, 32, 32), (2, 45, 37), (1, 24, 40), (1, 48, 48), (3, 19, 27), (1, 67, 130)],
    *[(1, 2, 5), (1, 811, 53)],
)

SIZE_MODULES: list[Architecture[nn.Module]] = [
    Architecture(name, functools.partial(Sized, body, is_image), _IMAGE if is_image else _SEQUENCE)
    for is_image, bodies in ((False, SEQUENCES), (True, IMAGES))
    for name, body in bodies.items()
]
