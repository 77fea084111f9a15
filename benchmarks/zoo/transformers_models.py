"""Architectures from the transformers library, at toy sizes."""

from dataclasses import replace
from typing import Any

import transformers
from architecture import (
    MASK,
    TOKENS,
    VOCABULARY,
    Architecture,
    Input,
    Signature,
    images,
    sequences,
    text,
)
from torch import Tensor, nn
from torch_source import Keywords

Config = dict[str, Any]

ENCODER: Config = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
TEXT = ENCODER | {"vocab_size": VOCABULARY, "max_position_embeddings": 64}
GROUPED = TEXT | {"hidden_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
BART: Config = {"vocab_size": VOCABULARY, "d_model": 16, "max_position_embeddings": 64} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
}
STAGES: Config = {"num_encoder_blocks": 2, "depths": [1, 1], "hidden_sizes": [8, 16]}
PYRAMID = STAGES | {"strides": [4, 2], "num_attention_heads": [1, 2], "mlp_ratios": [2, 2]}
SPEECH = ENCODER | {
    "conv_dim": [8, 8],
    "conv_kernel": [10, 3],
    "conv_stride": [5, 2],
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
}
NO_CACHE: Config = {"use_cache": False}


def create(class_name: str, config: Config) -> nn.Module:
    model_class = getattr(transformers, class_name)
    model: nn.Module = model_class(model_class.config_class(**config))
    return model


def library(
    name: str, class_name: str, signature: Signature, config: Config, **options: object
) -> Architecture[nn.Module]:
    def build() -> nn.Module:
        return Keywords(create(class_name, config), list(signature.inputs), **options)

    return Architecture(name, build, signature)


class CachedDecoder(nn.Module):
    """A decoder step that takes past keys and values and returns them extended."""

    def __init__(self) -> None:
        super().__init__()
        self.model = create("Qwen2Model", GROUPED)

    def forward(self, ids: Tensor, keys: Tensor, values: Tensor) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        cache.update(keys, values, 0)
        hidden = self.model(input_ids=ids, past_key_values=cache)[0]
        layer: Any = cache.layers[0]
        return hidden, layer.keys, layer.values


def speech(batch: int, samples: int) -> Signature:
    return sequences({"input_values": Input(("batch", "samples"))}, batch, samples=samples)


def translation(batch: int, seq: int, target: int) -> Signature:
    decoder = replace(TOKENS, shape=("batch", "target"))
    inputs = {"input_ids": TOKENS, "attention_mask": MASK, "decoder_input_ids": decoder}
    signature = sequences(inputs, batch, seq=seq, target=target)
    # Lengths that are equal at the sample must part somewhere.
    apart = {"batch": 2, "seq": seq - 1, "target": target - 5}
    return replace(signature, bindings=[*signature.bindings, apart])


PAST = Input(("batch", 2, "past", 8))

TEXT_MODELS = [
    library("roberta", "RobertaModel", text(1, 16), TEXT),
    library("albert", "AlbertModel", text(2, 12), TEXT | {"embedding_size": 8}),
    library("electra", "ElectraModel", text(1, 8), TEXT | {"embedding_size": 8}),
    library("mpnet", "MPNetModel", text(1, 20), TEXT),
    library("roformer", "RoFormerModel", text(2, 8), TEXT),
    library("opt", "OPTModel", text(1, 16), TEXT | {"ffn_dim": 32}, **NO_CACHE),
    library("bloom", "BloomModel", text(2, 14), TEXT, **NO_CACHE),
    library("gpt-neox", "GPTNeoXModel", text(1, 8), TEXT | {"rotary_pct": 0.5}, **NO_CACHE),
    library("gptj", "GPTJModel", text(1, 13), TEXT | {"rotary_dim": 4}, **NO_CACHE),
    # The window is wider than any padding: exporters disagree on a row that sees nothing.
    library("mistral", "MistralModel", text(1, 18), GROUPED | {"sliding_window": 14}, **NO_CACHE),
    library("bart", "BartModel", translation(1, 12, 12), BART, **NO_CACHE),
    library("phi", "PhiModel", text(2, 16), TEXT, **NO_CACHE),
    library("clip-text", "CLIPTextModel", text(1, 16), TEXT | {"eos_token_id": 2}),
    Architecture[nn.Module](
        "qwen2-past",
        CachedDecoder,
        sequences({"input_ids": TOKENS, "past_key": PAST, "past_value": PAST}, 1, seq=6, past=8),
    ),
    library("hubert", "HubertModel", speech(1, 400), SPEECH),
    library(
        "conformer",
        "Wav2Vec2ConformerModel",
        speech(2, 330),
        SPEECH | {"max_source_positions": 64, "conv_depthwise_kernel_size": 5},
    ),
]

VISION_MODELS = [
    library("convnext", "ConvNextModel", images(1, 32, 32, 8), STAGES | {"num_stages": 2}),
    library(
        "poolformer",
        "PoolFormerModel",
        images(2, 32, 32, 4),
        STAGES | {"patch_sizes": [7, 3], "strides": [4, 2], "padding": [2, 1]},
    ),
    library(
        "mobilenet-v2",
        "MobileNetV2ForImageClassification",
        images(1, 64, 64, 32),
        {"depth_multiplier": 0.1, "finegrained_output": False, "tf_padding": False},
    ),
    library(
        "cvt",
        "CvtModel",
        images(1, 64, 64, 16),
        {"embed_dim": [8, 16, 16], "num_heads": [1, 2, 2], "depth": [1, 2, 3]},
    ),
    replace(
        library(
            "levit",
            "LevitModel",
            images(2, 64, 64, 16),
            {
                "image_size": 64,
                "hidden_sizes": [16, 24, 32],
                "num_attention_heads": [2, 2, 2],
                "depths": [1, 1, 1],
                "key_dim": [8, 8, 8],
            },
        ),
        fixed_grid=True,
    ),
    replace(
        library(
            "clip-vision",
            "CLIPVisionModel",
            images(1, 32, 32, 8),
            ENCODER | {"image_size": 24, "patch_size": 8},
            interpolate_pos_encoding=True,
        ),
        resizes_table=True,
        zeroable=True,
    ),
    library(
        "pvt-v2",
        "PvtV2Model",
        images(1, 32, 32, 8),
        PYRAMID | {"patch_sizes": [7, 3], "sr_ratios": [2, 1]},
    ),
    replace(
        library(
            "beit",
            "BeitModel",
            images(1, 32, 32, 8),
            ENCODER | {"image_size": 32, "patch_size": 8, "use_relative_position_bias": True},
        ),
        fixed_grid=True,
    ),
    library(
        "glpn",
        "GLPNForDepthEstimation",
        images(1, 32, 48, 8),
        PYRAMID | {"patch_sizes": [7, 3], "sr_ratios": [2, 1], "decoder_hidden_size": 8},
    ),
    replace(
        library(
            "depth-anything",
            "DepthAnythingForDepthEstimation",
            images(1, 32, 32, 8),
            {
                "backbone_config": ENCODER
                | {"model_type": "dinov2", "num_hidden_layers": 2, "out_indices": [1, 2]}
                | {"image_size": 32, "patch_size": 8, "reshape_hidden_states": False},
                "patch_size": 8,
                "reassemble_hidden_size": 16,
                "reassemble_factors": [2, 1],
                "neck_hidden_sizes": [8, 16],
                "fusion_hidden_size": 8,
                "head_hidden_size": 8,
            },
        ),
        fixed_grid=True,
    ),
    library(
        "swin-v2",
        "Swinv2Model",
        images(1, 32, 32, 8),
        {"image_size": 32, "patch_size": 2, "embed_dim": 8, "window_size": 2}
        | {"depths": [1, 1], "num_heads": [2, 2]},
    ),
]
