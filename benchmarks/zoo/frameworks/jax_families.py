"""Networks in JAX and Flax. Each is a function of one input, whose layers are made as it runs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from architecture import VOCABULARY, Architecture, Signature
from flax import linen as nn

from frameworks.signatures import AUDIO, FEATURES, IMAGE, IMAGE_IN_EIGHTS, TOKENS

Network = Callable[[Any], Any]
FAMILIES: list[Architecture[Network]] = []


def family(signature: Signature) -> Callable[[Network], Network]:
    def add(network: Network) -> Network:
        name = f"jax-{network.__name__.replace('_', '-')}"
        FAMILIES.append(Architecture(name, lambda: network, signature))
        return network

    return add


def conv(x: Any, features: int = 6, stride: int = 1, padding: str = "SAME") -> Any:
    return nn.relu(nn.Conv(features, (3,) * (x.ndim - 2), stride, padding)(x))


def halved(x: Any) -> Any:
    return nn.max_pool(x, window_shape=(2, 2), strides=(2, 2))


def resized(x: Any, height: int, width: int, method: str) -> Any:
    return jax.image.resize(x, (x.shape[0], height, width, x.shape[3]), method)


def attend(q: Any, k: Any, v: Any, bias: Any = 0) -> Any:
    return nn.softmax(jnp.einsum("bqd,bkd->bqk", q, k) / q.shape[-1] ** 0.5 + bias) @ v


@family(IMAGE)
def densenet(x: Any) -> Any:
    x = conv(x, stride=2)
    x = nn.avg_pool(jnp.concatenate([x, conv(x)], -1), window_shape=(2, 2), strides=(2, 2))
    return nn.Dense(5)(conv(x).mean((1, 2)))


@family(IMAGE)
def convnext(x: Any) -> Any:
    x = nn.Conv(8, (4, 4), 4, "VALID")(x)
    y = nn.LayerNorm()(nn.Conv(8, (7, 7), feature_group_count=8)(x))
    x = x + nn.Dense(8)(nn.gelu(nn.Dense(12)(y)))
    return nn.Dense(5)(jnp.mean(x, (1, 2)))


@family(IMAGE)
def instance_norm(x: Any) -> Any:
    x = conv(x)
    return conv((x - x.mean((1, 2), keepdims=True)) / (jnp.std(x, (1, 2), keepdims=True) + 1e-3))


@family(IMAGE)
def group_norm(x: Any) -> Any:
    x = nn.GroupNorm(2)(conv(x, stride=2))
    return conv(nn.max_pool(x, window_shape=(3, 3), strides=(2, 2), padding="SAME"))


@family(IMAGE)
def cbam(x: Any) -> Any:
    x = conv(x)
    x *= nn.sigmoid(nn.Dense(6)(x.mean((1, 2)) + x.max((1, 2))))[:, None, None]
    maps = jnp.concatenate([x.mean(-1, keepdims=True), x.max(-1, keepdims=True)], -1)
    return x * nn.sigmoid(nn.Conv(1, (5, 5))(maps))


@family(IMAGE)
def nearest_unet(x: Any) -> Any:
    fine = conv(x)
    middle = conv(fine, stride=2)
    x = resized(conv(middle, stride=2), *middle.shape[1:3], "nearest")
    x = resized(conv(jnp.concatenate([x, middle], -1)), *fine.shape[1:3], "nearest")
    return nn.Conv(2, (1, 1))(jnp.concatenate([x, fine], -1))


@family(IMAGE)
def bilinear_unet(x: Any) -> Any:
    fine = conv(x)
    x = resized(conv(halved(fine)), *fine.shape[1:3], "bilinear")
    return nn.Conv(2, (1, 1))(jnp.concatenate([x, fine], -1))


@family(IMAGE)
def nearest_upscaler(x: Any) -> Any:
    return conv(resized(conv(x), 2 * x.shape[1], 2 * x.shape[2], "nearest"), 3)


@family(IMAGE)
def segmenter(x: Any) -> Any:
    logits = nn.Conv(4, (1, 1))(conv(conv(x, stride=2), stride=2))
    return resized(logits, *x.shape[1:3], "bilinear")


@family(IMAGE_IN_EIGHTS)
def transposed_unet(x: Any) -> Any:
    fine = conv(x)
    x = nn.ConvTranspose(6, (2, 2), (2, 2))(conv(halved(fine)))
    return conv(jnp.concatenate([x, fine], -1), 2)


@family(IMAGE)
def repeat_decoder(x: Any) -> Any:
    return conv(jnp.repeat(jnp.repeat(conv(x, stride=2), 2, 1), 2, 2), 3)


@family(IMAGE)
def pixel_shuffle(x: Any) -> Any:
    rows, height, width, _ = x.shape
    x = conv(x, 12).reshape(rows, height, width, 2, 2, 3).transpose(0, 1, 3, 2, 4, 5)
    return x.reshape(rows, 2 * height, 2 * width, 3)


def padded_twice(x: Any, mode: str) -> Any:
    x = nn.Conv(6, (7, 7), padding="VALID")(jnp.pad(x, ((0, 0), (3, 3), (3, 3), (0, 0)), mode))
    return conv(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), mode), 3, padding="VALID")


@family(IMAGE)
def reflect_padded(x: Any) -> Any:
    return padded_twice(x, "reflect")


@family(IMAGE)
def edge_padded(x: Any) -> Any:
    return padded_twice(x, "edge")


@family(IMAGE)
def symmetric_padded(x: Any) -> Any:
    return padded_twice(x, "symmetric")


@family(IMAGE)
def circular_conv(x: Any) -> Any:
    return conv(nn.Conv(6, (5, 5), padding="CIRCULAR")(x), 3, padding="CIRCULAR")


@family(IMAGE)
def gradients(x: Any) -> Any:
    down, across = x[:, 1:, :-1] - x[:, :-1, :-1], x[:, :-1, 1:] - x[:, :-1, :-1]
    return conv(jnp.concatenate([down, across], -1))


@family(IMAGE)
def cropped_residual(x: Any) -> Any:
    x = conv(x)
    return x[:, 2:-2, 2:-2] + conv(conv(x, padding="VALID"), padding="VALID")


@family(IMAGE)
def periodic_laplacian(x: Any) -> Any:
    neighbours = sum(jnp.roll(x, step, axis) for step in (1, -1) for axis in (1, 2))
    return conv(neighbours - 4 * x)


@family(IMAGE)
def boundary_values(x: Any) -> Any:
    return conv(x).at[:, 0].set(0.0).at[:, -1].set(1.0)


@family(IMAGE)
def interior_update(x: Any) -> Any:
    return x.at[:, 1:-1, 1:-1].set(conv(x, 3, padding="VALID"))


@family(IMAGE)
def coordinate_conv(x: Any) -> Any:
    ramps = (jnp.linspace(0, 1, size) for size in x.shape[1:3])
    grid = jnp.stack(jnp.meshgrid(*ramps, indexing="ij"), -1)
    return conv(jnp.concatenate([x, jnp.broadcast_to(grid, (*x.shape[:3], 2))], -1))


@family(IMAGE)
def soft_argmax(x: Any) -> Any:
    x = conv(x, 4, 2)
    heat = nn.softmax(x.reshape(x.shape[0], -1, 4), 1).reshape(x.shape)
    rows, columns = (jnp.arange(size, dtype=x.dtype) for size in heat.shape[1:3])
    return jnp.stack([heat.sum(2).mT @ rows, heat.sum(1).mT @ columns], -1)


@family(IMAGE)
def gram_matrix(x: Any) -> Any:
    x = conv(x, stride=2)
    cells = x.reshape(x.shape[0], -1, x.shape[3])
    return cells.mT @ cells / cells.shape[1]


@family(IMAGE_IN_EIGHTS)
def focus(x: Any) -> Any:
    return conv(jnp.concatenate([x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)], -1))


@family(IMAGE)
def non_local(x: Any) -> Any:
    x = conv(conv(x, stride=2), stride=2)
    cells = x.reshape(x.shape[0], -1, x.shape[3])
    return x + nn.MultiHeadDotProductAttention(2)(cells).reshape(x.shape)


@family(FEATURES)
def gru(x: Any) -> Any:
    weights = nn.Embed(6, 12).embedding

    def step(state: Any, row: Any) -> tuple[Any, Any]:
        gate, new = jnp.split(row + state @ weights, 2, -1)
        return (state + nn.sigmoid(gate) * (jnp.tanh(new) - state),) * 2

    steps = nn.Dense(12)(x).swapaxes(0, 1)
    return nn.Dense(5)(jax.lax.scan(step, jnp.zeros((x.shape[0], 6)), steps)[1][-1])


@family(FEATURES)
def linear_recurrence(x: Any) -> Any:
    def step(state: Any, row: Any) -> tuple[Any, Any]:
        return (0.9 * state + row,) * 2

    x = nn.Dense(6)(x)
    return jax.lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1))[1].swapaxes(0, 1)


@family(FEATURES)
def wavenet(x: Any) -> Any:
    for dilation in (1, 2, 4):
        gates = nn.Conv(16, (2,), padding="CAUSAL", kernel_dilation=dilation)(x)
        values, gate = jnp.split(gates, 2, -1)
        x += jnp.tanh(values) * nn.sigmoid(gate)
    return x


@family(FEATURES)
def token_shift(x: Any) -> Any:
    before = jnp.pad(x, ((0, 0), (1, 0), (0, 0)))[:, :-1]
    return nn.Dense(6)(0.7 * x + 0.3 * before)


@family(FEATURES)
def statistics_pooling(x: Any) -> Any:
    x = conv(x, padding="VALID")
    return nn.Dense(5)(jnp.concatenate([x.mean(1), x.std(1), x.var(1, ddof=1)], -1))


@family(FEATURES)
def running_mean(x: Any) -> Any:
    return nn.Dense(6)(jnp.cumsum(x, axis=1) / jnp.arange(1, x.shape[1] + 1)[:, None])


@family(FEATURES)
def deltas(x: Any) -> Any:
    return conv(jnp.concatenate([x[:, 2:], jnp.diff(x, axis=1)[:, 1:], jnp.diff(x, 2, 1)], -1))


@family(FEATURES)
def pointnet(x: Any) -> Any:
    x = nn.relu(nn.Dense(6)(x))
    whole = jnp.broadcast_to(x.max(1, keepdims=True), x.shape)
    return nn.Dense(5)(jnp.concatenate([x, whole], -1))


@family(FEATURES)
def distance_bias(x: Any) -> Any:
    steps = jnp.arange(x.shape[1])
    return attend(nn.Dense(6)(x), nn.Dense(6)(x), x, -0.25 * abs(steps[:, None] - steps))


@family(FEATURES)
def rotary(x: Any) -> Any:
    angles = jnp.arange(x.shape[1])[:, None] * 100.0 ** -(jnp.arange(3) / 3)

    def turned(y: Any) -> Any:
        a, b, cos, sin = *jnp.split(y, 2, -1), jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    return attend(turned(nn.Dense(6)(x)), turned(nn.Dense(6)(x)), x)


@family(TOKENS)
def bert(x: Any) -> Any:
    mask = nn.make_attention_mask(x > 0, x > 0)
    x = nn.Embed(VOCABULARY, 8)(x) + nn.Embed(64, 8)(jnp.arange(x.shape[1]))
    x = nn.LayerNorm()(x + nn.MultiHeadDotProductAttention(2)(x, mask=mask))
    return nn.Dense(5)(x[:, 0])


@family(TOKENS)
def causal_decoder(x: Any) -> Any:
    mask = nn.make_causal_mask(x)
    x = nn.Embed(VOCABULARY, 8)(x)
    return nn.Dense(VOCABULARY)(x + nn.MultiHeadDotProductAttention(2)(nn.RMSNorm()(x), mask=mask))


@family(AUDIO)
def filter_bank(x: Any) -> Any:
    starts = 24 * jnp.arange((x.shape[1] - 60) // 24 + 1)
    frames = x[:, starts[:, None] + jnp.arange(60)]
    return jnp.log(nn.Dense(6)(frames * jnp.hanning(60)) ** 2 + 1)
