"""Networks in Keras 3. Each is a function that applies layers to one input."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from architecture import VOCABULARY, Architecture, Signature
from keras import layers, ops

from frameworks.signatures import (
    AUDIO,
    FEATURES,
    FEATURES_IN_FOURS,
    IMAGE,
    IMAGE_IN_EIGHTS,
    TOKENS,
)

Network = Callable[[Any], Any]
FAMILIES: list[Architecture[Any]] = []


def family(signature: Signature) -> Callable[[Network], Network]:
    (spec,) = signature.inputs.values()

    def add(network: Network) -> Network:
        def build() -> Any:
            shape = [None if isinstance(dim, str) else dim for dim in spec.shape[1:]]
            x = keras.Input(shape, dtype=spec.dtype)
            return keras.Model(x, network(x))

        FAMILIES.append(
            Architecture(f"keras-{network.__name__.replace('_', '-')}", build, signature)
        )
        return network

    return add


def conv(x: Any, filters: int = 6, strides: int = 1, padding: str = "same") -> Any:
    layer = layers.Conv2D if len(x.shape) == 4 else layers.Conv1D
    return layer(filters, 3, strides, padding, activation="relu")(x)


def classes(x: Any) -> Any:
    pool = layers.GlobalAveragePooling2D if len(x.shape) == 4 else layers.GlobalAveragePooling1D
    return layers.Dense(5)(pool()(x))


def resized_like(x: Any, other: Any, method: str) -> Any:
    resize = layers.Lambda(
        lambda pair: tf.image.resize(pair[0], tf.shape(pair[1])[1:3], method),
        (None, None, x.shape[3]),
    )
    return resize([x, other])


def of_frames(x: Any, function: Network, width: int) -> Any:
    return layers.Lambda(function, (None, width))(x)


@family(IMAGE)
def same_pools(x: Any) -> Any:
    x = layers.AveragePooling2D(2, padding="same")(conv(x))
    return conv(layers.MaxPooling2D(2, padding="same")(conv(x)))


@family(IMAGE)
def inception(x: Any) -> Any:
    x = conv(x, strides=2, padding="valid")
    pooled = layers.AveragePooling2D(3, 2, "same")(x)
    return classes(layers.concatenate([pooled, conv(x, strides=2)]))


@family(IMAGE)
def resnet(x: Any) -> Any:
    x = layers.Conv2D(6, 7, 2)(layers.ZeroPadding2D(3)(x))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(layers.BatchNormalization()(x)))
    return classes(layers.Conv2D(6, 1, 2)(x) + conv(conv(x, strides=2)))


@family(IMAGE)
def efficientnet(x: Any) -> Any:
    x = layers.DepthwiseConv2D(5, 2, "same", activation="swish")(conv(x, strides=2))
    gate = layers.Reshape((1, 1, 6))(layers.GlobalAveragePooling2D()(x))
    return classes(x * layers.Conv2D(6, 1, activation="sigmoid")(gate))


@family(IMAGE)
def dilated(x: Any) -> Any:
    x = layers.SeparableConv2D(6, 3, padding="same", dilation_rate=2)(conv(x, strides=2))
    return layers.Conv2D(2, 3, padding="same", dilation_rate=3)(x)


@family(IMAGE)
def group_norm(x: Any) -> Any:
    return conv(layers.GroupNormalization(2)(conv(x, strides=2)))


@family(IMAGE)
def nearest_autoencoder(x: Any) -> Any:
    x = conv(layers.MaxPooling2D(padding="same")(conv(x)))
    return conv(layers.UpSampling2D()(x), 3)


@family(IMAGE)
def transposed_autoencoder(x: Any) -> Any:
    x = layers.Conv2DTranspose(6, 3, 2, "same")(conv(conv(x, strides=2), strides=2))
    return layers.Conv2DTranspose(3, 4, 2, "same")(x)


@family(IMAGE_IN_EIGHTS)
def nearest_unet(x: Any) -> Any:
    fine = conv(x)
    middle = conv(layers.MaxPooling2D()(fine))
    x = layers.UpSampling2D()(conv(layers.MaxPooling2D()(middle)))
    x = layers.UpSampling2D()(conv(layers.concatenate([x, middle])))
    return conv(layers.concatenate([x, fine]), 2)


@family(IMAGE)
def bilinear_upscaler(x: Any) -> Any:
    return conv(layers.UpSampling2D(interpolation="bilinear")(conv(x)), 3)


@family(IMAGE)
def feature_pyramid(x: Any) -> Any:
    fine = conv(x, strides=2)
    middle = conv(fine, strides=2)
    middle += resized_like(conv(middle, strides=2), middle, "nearest")
    return conv(fine + resized_like(middle, fine, "nearest"))


@family(IMAGE)
def segmenter(x: Any) -> Any:
    return resized_like(conv(conv(x, strides=2), 4, 2), x, "bilinear")


@family(IMAGE)
def cropped_residual(x: Any) -> Any:
    x = conv(x)
    return layers.Cropping2D(2)(x) + conv(conv(x, padding="valid"), padding="valid")


@family(IMAGE)
def reflect_padded(x: Any) -> Any:
    x = conv(ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect"), padding="valid")
    mean, variance = ops.moments(x, (1, 2), keepdims=True)
    return (x - mean) / ops.sqrt(variance + 1e-3)


@family(IMAGE)
def sub_pixel(x: Any) -> Any:
    return layers.Lambda(lambda y: tf.nn.depth_to_space(y, 2), (None, None, 3))(conv(x, 12))


@family(IMAGE)
def detector(x: Any) -> Any:
    fine = conv(conv(x, strides=2), strides=2)
    heads = [layers.Conv2D(8, 1)(level) for level in (fine, conv(fine, strides=2))]
    return layers.concatenate([layers.Reshape((-1, 4))(head) for head in heads], 1)


@family(IMAGE)
def row_reader(x: Any) -> Any:
    columns = ops.max(conv(conv(x, strides=2), strides=2), 1)
    return layers.Dense(5)(layers.GRU(6, return_sequences=True)(columns))


@family(FEATURES)
def stacked_lstm(x: Any) -> Any:
    return layers.Dense(5)(layers.LSTM(6)(layers.LSTM(7, return_sequences=True)(x)))


@family(FEATURES)
def stacked_gru(x: Any) -> Any:
    x = layers.GRU(7, return_sequences=True, reset_after=False)(x)
    return layers.Dense(5)(layers.GRU(6, return_sequences=True)(x))


@family(FEATURES)
def two_way_gru(x: Any) -> Any:
    return layers.Dense(5)(layers.Bidirectional(layers.GRU(6))(conv(x, padding="valid")))


@family(FEATURES)
def two_way_lstm(x: Any) -> Any:
    x = layers.Bidirectional(layers.LSTM(6, return_sequences=True))(x)
    return layers.Dense(5)(layers.GlobalMaxPooling1D()(x))


@family(FEATURES)
def backward_rnn(x: Any) -> Any:
    return layers.SimpleRNN(6, return_sequences=True, go_backwards=True)(x)


@family(FEATURES)
def encoder_decoder(x: Any) -> Any:
    memory, state = layers.GRU(6, return_sequences=True, return_state=True)(x)
    x = layers.GRU(6, return_sequences=True)(x, initial_state=state)
    return layers.Dense(5)(layers.Attention()([x, memory]))


@family(FEATURES)
def pooled_rnn(x: Any) -> Any:
    x = layers.MaxPooling1D()(conv(x))
    return classes(layers.SimpleRNN(6, return_sequences=True)(x))


@family(TOKENS)
def masked_lstm(x: Any) -> Any:
    return layers.Dense(5)(layers.LSTM(6)(layers.Embedding(VOCABULARY, 8, mask_zero=True)(x)))


@family(TOKENS)
def language_gru(x: Any) -> Any:
    x = layers.GRU(6, return_sequences=True)(layers.Embedding(VOCABULARY, 8)(x))
    return layers.Dense(VOCABULARY)(x)


@family(TOKENS)
def text_cnn(x: Any) -> Any:
    x = layers.Embedding(VOCABULARY, 8)(x)
    found = [layers.GlobalMaxPooling1D()(layers.Conv1D(6, size)(x)) for size in (2, 3, 5)]
    return layers.Dense(5)(layers.concatenate(found))


@family(FEATURES)
def transformer(x: Any) -> Any:
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    return classes(x + layers.Dense(8)(layers.Dense(12, activation="relu")(x)))


@family(FEATURES)
def causal_attention(x: Any) -> Any:
    return layers.Dense(5)(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))


@family(FEATURES)
def additive_attention(x: Any) -> Any:
    return classes(layers.AdditiveAttention()([conv(x), conv(x, strides=2)]))


@family(FEATURES_IN_FOURS)
def signal_autoencoder(x: Any) -> Any:
    x = layers.UpSampling1D()(conv(layers.AveragePooling1D(2)(conv(x, strides=2))))
    return layers.Conv1DTranspose(8, 3, 2, "same")(x)


@family(FEATURES)
def wavenet(x: Any) -> Any:
    for rate in (1, 2, 4):
        x += layers.Conv1D(8, 2, padding="causal", dilation_rate=rate, activation="tanh")(x)
    return layers.Dense(5)(x[:, -1])


@family(AUDIO)
def spectrogram(x: Any) -> Any:
    x = of_frames(x, lambda y: tf.abs(tf.signal.stft(y, 64, 32)), 33)
    return conv(ops.log(x + 1))


@family(AUDIO)
def framed_energy(x: Any) -> Any:
    return layers.Dense(5)(of_frames(x, lambda y: tf.signal.frame(y, 60, 24), 60) ** 2)


@family(AUDIO)
def padded_frames(x: Any) -> Any:
    return layers.Dense(5)(of_frames(x, lambda y: tf.signal.frame(y, 50, 20, pad_end=True), 50))


@family(AUDIO)
def raw_audio(x: Any) -> Any:
    x = layers.Conv1D(6, 25, 10, "same")(ops.expand_dims(x, -1))
    return classes(conv(layers.MaxPooling1D(4)(x)))
