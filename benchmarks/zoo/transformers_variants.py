"""Less common transformers architectures, chosen for the ways in which they use their sizes."""

from dataclasses import replace

from architecture import TOKENS, VOCABULARY, Input, Signature, images, sequences, text
from transformers_models import (
    BART,
    ENCODER,
    GROUPED,
    NO_CACHE,
    SPEECH,
    STAGES,
    TEXT,
    Config,
    library,
    speech,
    translation,
)

HEADS: Config = {"vocab_size": VOCABULARY, "d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 32}
T5: Config = {"vocab_size": VOCABULARY, "d_model": 16, "d_kv": 8, "d_ff": 32}
TRANSCRIBER = {key: value for key, value in BART.items() if key != "max_position_embeddings"} | {
    "max_source_positions": 12,
    "max_target_positions": 32,
    "pad_token_id": 1,
}
PATCHES = ENCODER | {"image_size": 32, "patch_size": 8}
RESNET: Config = {"embedding_size": 8, "depths": [1, 1], "hidden_sizes": [8, 16]}
BACKBONE = RESNET | {"model_type": "resnet", "layer_type": "basic", "out_indices": [1, 2]}


def transcription(features: tuple[int | str, ...], batch: int, **lengths: int) -> Signature:
    decoder = replace(TOKENS, shape=("batch", "target"))
    inputs = {"input_features": Input(features), "decoder_input_ids": decoder}
    return sequences(inputs, batch, **lengths)


def batches(name: str, batch: int, *shape: int) -> Signature:
    """Sizes for a model whose weights fix everything but the batch."""
    return Signature({name: Input(("batch", *shape))}, [{"batch": n} for n in (batch, 3, 5)])


TEXT_VARIANTS = [
    library("xlnet", "XLNetModel", text(2, 8), HEADS | {"n_layer": 1}, use_mems=False),
    library(
        "convbert",
        "ConvBertModel",
        text(1, 9),
        TEXT | {"embedding_size": 16, "num_attention_heads": 4},
    ),
    library(
        "mobilebert",
        "MobileBertModel",
        text(2, 16),
        TEXT | {"embedding_size": 8, "intra_bottleneck_size": 8, "num_feedforward_networks": 1},
    ),
    library("squeezebert", "SqueezeBertModel", text(1, 16), TEXT | {"embedding_size": 16}),
    library(
        "modernbert",
        "ModernBertModel",
        text(1, 16),
        TEXT | {"num_hidden_layers": 2, "local_attention": 24, "pad_token_id": 0},
    ),
    library("big-bird", "BigBirdModel", text(2, 32), TEXT | {"attention_type": "original_full"}),
    library("layoutlm", "LayoutLMModel", text(4, 12), TEXT | {"max_2d_position_embeddings": 8}),
    library("nystromformer", "NystromformerModel", text(2, 10), TEXT | {"conv_kernel_size": 5}),
    library("falcon", "FalconModel", text(2, 8), TEXT, **NO_CACHE),
    library("mpt", "MptModel", text(1, 16), TEXT | {"max_seq_len": 32}, **NO_CACHE),
    library(
        "codegen",
        "CodeGenModel",
        text(4, 8),
        TEXT | {"hidden_size": 32, "num_attention_heads": 4, "rotary_dim": 4},
        **NO_CACHE,
    ),
    library(
        "gemma2",
        "Gemma2Model",
        text(2, 16),
        GROUPED | {"head_dim": 8, "sliding_window": 14},
        **NO_CACHE,
    ),
    library(
        "gpt-neo",
        "GPTNeoModel",
        text(1, 16),
        TEXT | {"attention_types": [[["local"], 1]], "window_size": 14},
        **NO_CACHE,
    ),
    library("m2m100", "M2M100Model", translation(2, 16, 8), BART, **NO_CACHE),
    library(
        "t5",
        "T5Model",
        translation(1, 10, 10),
        T5 | {"num_layers": 1, "num_heads": 2},
        **NO_CACHE,
    ),
    library(
        "whisper",
        "WhisperModel",
        transcription(("batch", 8, 24), 1, target=12),
        TRANSCRIBER | {"num_mel_bins": 8},
        **NO_CACHE,
    ),
    library(
        "speech2text",
        "Speech2TextModel",
        transcription(("batch", "frames", 8), 2, frames=32, target=8),
        TRANSCRIBER | {"input_feat_per_channel": 8, "conv_channels": 16},
        **NO_CACHE,
    ),
    library("wavlm", "WavLMModel", speech(1, 170), SPEECH | {"num_buckets": 16}),
    library("sew", "SEWModel", speech(2, 320), SPEECH),
    library(
        "ast",
        "ASTModel",
        batches("input_values", 2, 16, 16),
        ENCODER
        | {"max_length": 16, "num_mel_bins": 16, "patch_size": 4}
        | {"frequency_stride": 4, "time_stride": 4},
    ),
]

VISION_VARIANTS = [
    replace(library("deit", "DeiTModel", images(2, 32, 32, 8), PATCHES), fixed_grid=True),
    replace(
        library(
            "siglip",
            "SiglipVisionModel",
            images(1, 32, 48, 8),
            PATCHES,
            interpolate_pos_encoding=True,
        ),
        resizes_table=True,
        zeroable=True,
    ),
    library(
        "efficientnet",
        "EfficientNetModel",
        images(1, 128, 128, 24),
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
    ),
    library("regnet", "RegNetModel", images(2, 32, 32, 7), RESNET | {"groups_width": 4}),
    library(
        "focalnet",
        "FocalNetModel",
        images(1, 32, 32, 8),
        STAGES | {"embed_dim": 8, "focal_levels": [2, 2], "focal_windows": [3, 3]},
    ),
    library(
        "swiftformer",
        "SwiftFormerModel",
        images(1, 32, 32, 8),
        {"depths": [1, 1], "embed_dims": [8, 16], "downsamples": [True, True]},
    ),
    library(
        "swin2sr",
        "Swin2SRForImageSuperResolution",
        images(1, 16, 16, 4),
        {"image_size": 16, "embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4}
        | {"upsampler": "pixelshuffledirect"},
    ),
    replace(
        library(
            "upernet",
            "UperNetForSemanticSegmentation",
            images(1, 32, 32, 8),
            {"backbone_config": BACKBONE, "hidden_size": 8, "pool_scales": [1]}
            | {"use_auxiliary_head": False},
        ),
        zeroable=True,
    ),
    library(
        "videomae",
        "VideoMAEModel",
        batches("pixel_values", 2, 4, 3, 16, 16),
        PATCHES | {"image_size": 16, "num_frames": 4},
    ),
    library(
        "conditional-detr",
        "ConditionalDetrModel",
        images(1, 32, 32, 8),
        BART | {"backbone_config": BACKBONE, "num_queries": 16},
    ),
]
