"""The vision models of transformers."""

import re
from typing import Any

from torch import nn

from vision.family import Call, Family

Config = dict[str, Any]

ENCODER: Config = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
VIT = ENCODER | {"image_size": 48, "patch_size": 8}
RESNET: Config = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [8, 16, 16, 32],
    "depths": [1, 1, 1, 1],
    "layer_type": "basic",
}
DETR: Config = {"d_model": 32, "num_queries": 5} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
}
SWIN: Config = {"embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "window_size": 4}
INTERPOLATE: Config = {"interpolate_pos_encoding": True}


def resnet(*stages: int) -> Config:
    return {"backbone_config": RESNET | {"out_indices": list(stages)}}


def _last(outputs: Any) -> Any:
    """The output that depends on the most of the model."""
    names = ("last_hidden_state", "transformer_decoder_last_hidden_state")
    return next((outputs[name] for name in names if name in outputs), outputs[0])


def transformers_family(
    class_name: str, side: int, step: int, config: Config, smallest: int = 0, **options: Any
) -> Family:
    def build() -> nn.Module:
        from transformers_models import create

        return Call(create(class_name, config), lambda model, x: _last(model(x, **options)))

    name = "hf-" + re.sub("(Model|For[A-Z].*)$", "", class_name).lower()
    return Family(name, "transformers", build, side, step, smallest=smallest)


DETECTORS = [
    transformers_family("DetrModel", 192, 32, DETR | resnet(4)),
    transformers_family("ConditionalDetrModel", 192, 32, DETR | resnet(4)),
    transformers_family("TableTransformerModel", 192, 32, DETR | resnet(4)),
    transformers_family("DabDetrModel", 192, 32, DETR | resnet(4) | {"hidden_size": 32}),
    transformers_family(
        "DeformableDetrModel", 192, 32, DETR | resnet(3, 4) | {"num_feature_levels": 2}
    ),
    transformers_family(
        "MaskFormerModel",
        192,
        32,
        resnet(1, 2, 3, 4)
        | {"decoder_config": DETR | {"model_type": "detr"}}
        | {"fpn_feature_size": 32, "mask_feature_size": 32},
    ),
    transformers_family(
        "Mask2FormerModel",
        192,
        32,
        resnet(1, 2, 3, 4)
        | dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim"), 32)
        | {"encoder_feedforward_dim": 32, "dim_feedforward": 32, "num_attention_heads": 2}
        | {"encoder_layers": 1, "decoder_layers": 2, "num_queries": 5},
    ),
]
WINDOWED = [
    transformers_family("DonutSwinModel", 96, 32, SWIN | {"image_size": 96}, smallest=64),
    transformers_family("MaskFormerSwinModel", 96, 32, SWIN | {"image_size": 96}, smallest=64),
    transformers_family(
        "Swin2SRForImageSuperResolution",
        24,
        4,
        SWIN | {"image_size": 24, "depths": [2], "num_heads": [2]},
    ),
    transformers_family(
        "VitDetModel",
        48,
        8,
        VIT
        | {"pretrain_image_size": 32, "num_hidden_layers": 2}
        | {"window_block_indices": [0], "window_size": 4},
    ),
]
POSITION_TABLES = [
    transformers_family("SiglipVisionModel", 48, 8, VIT, **INTERPOLATE),
    transformers_family("IJepaModel", 48, 8, VIT, **INTERPOLATE),
    transformers_family("Dinov2WithRegistersModel", 48, 8, VIT | {"image_size": 64}),
    transformers_family("DINOv3ViTModel", 48, 8, VIT | {"num_register_tokens": 2}),
    transformers_family("Data2VecVisionModel", 48, 0, VIT | {"use_relative_position_bias": True}),
]
CONVOLUTIONAL = [
    transformers_family("MobileNetV1Model", 128, 32, {"depth_multiplier": 0.125}),
    transformers_family(
        "BitModel",
        128,
        32,
        {"embedding_size": 8, "hidden_sizes": [32, 32], "depths": [1, 1], "num_groups": 4}
        | {"global_padding": "same", "embedding_dynamic_padding": True},
    ),
    transformers_family("MobileViTV2Model", 128, 64, {"width_multiplier": 0.125}),
    transformers_family(
        "UperNetForSemanticSegmentation",
        192,
        192,
        resnet(1, 2, 3, 4) | {"hidden_size": 8, "use_auxiliary_head": False},
    ),
]
TRANSFORMERS = [*DETECTORS, *WINDOWED, *POSITION_TABLES, *CONVOLUTIONAL]
