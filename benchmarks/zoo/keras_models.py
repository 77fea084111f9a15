"""Keras networks, channels last, exported by tf2onnx."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from architecture import Architecture, Feeds, Input, Signature, images, sequences
from keras import layers
from numpy.typing import NDArray


class KerasSource:
    exporters: Sequence[str] = ("tf2onnx",)

    def __init__(self, architecture: Architecture[Any]) -> None:
        keras.utils.set_random_seed(0)
        self.model = architecture.build()
        rng = np.random.default_rng(0)
        for weight in self.model.trainable_weights:
            if len(weight.shape) == 1:  # biases start at zero, and the exporter would drop them
                weight.assign_add(rng.normal(0, 0.3, weight.shape).astype("float32"))

    def run(self, feeds: Feeds) -> list[NDArray[Any]]:
        return [self.model(*feeds.values()).numpy()]

    def export(self, exporter: str, signature: Signature, dynamic: bool) -> onnx.ModelProto:
        ((name, spec),) = signature.inputs.items()
        dims = spec.shape if dynamic else spec.fixed(signature.sample).shape
        shape = [None if isinstance(dim, str) else dim for dim in dims]
        function = tf.function(lambda x: {"output": self.model(x)})
        model: onnx.ModelProto
        model, _ = tf2onnx.convert.from_function(
            function, [tf.TensorSpec(shape, spec.dtype, name)], opset=17
        )
        return model


def conv(filters: int, strides: int = 1) -> Any:
    return layers.Conv2D(filters, 3, strides, padding="same", activation="relu")


def classifier() -> Any:
    """SAME padding at stride 2 depends on the parity of each side."""
    image = keras.Input((None, None, 3))
    x = layers.DepthwiseConv2D(3, 2, padding="same")(conv(8, 2)(image))
    gate = layers.Reshape((1, 1, 8))(layers.GlobalAveragePooling2D()(x))
    x = layers.MaxPooling2D(3, 2, padding="same")(x * layers.Dense(8, activation="sigmoid")(gate))
    return keras.Model(image, layers.Dense(5)(layers.GlobalAveragePooling2D()(x)))


def unet() -> Any:
    image = keras.Input((None, None, 3))
    fine = conv(8)(image)
    middle = conv(8, 2)(fine)
    x = layers.UpSampling2D(interpolation="bilinear")(conv(8, 2)(middle))
    x = layers.Conv2DTranspose(8, 3, 2, padding="same")(layers.concatenate([x, middle]))
    return keras.Model(image, conv(1)(layers.UpSampling2D()(x + fine)))


def lstm() -> Any:
    features = keras.Input((None, 8))
    x = layers.Bidirectional(layers.LSTM(8, return_sequences=True))(features)
    return keras.Model(features, layers.Dense(5)(x))


def attention() -> Any:
    features = keras.Input((None, 8))
    x = layers.Dense(16)(features)
    x = x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True)
    return keras.Model(features, layers.Dense(5)(layers.LayerNormalization()(x)))


FEATURES = {"features": Input(("batch", "seq", 8))}

ARCHITECTURES = [
    Architecture("keras-classifier", classifier, images(1, 32, 32, 5, nhwc=True)),
    Architecture("keras-lstm", lstm, sequences(FEATURES, 1, seq=8)),
    Architecture("keras-unet", unet, images(1, 16, 16, 4, nhwc=True)),
    Architecture("keras-attention", attention, sequences(FEATURES, 2, seq=16)),
]
