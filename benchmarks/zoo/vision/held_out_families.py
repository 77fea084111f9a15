"""Families on which no rule is developed. Move one to its library's module before it steers one."""

from typing import Any

import torch
from torch import Tensor, nn

from vision.dense_families import BLOCKS, MODELS, PLANAR, diffusers, lazily, monai, smp, torchvision
from vision.family import Call
from vision.geometry_families import kornia_family
from vision.timm_families import HEADS, ONES, VIT, WIDTHS, timm_family
from vision.transformers_families import ENCODER, INTERPOLATE, resnet, transformers_family


def _feature_pyramid() -> nn.Module:
    from torchvision.ops import feature_pyramid_network as fpn

    def levels(parts: nn.ModuleList, images: Tensor) -> Any:
        fine = parts[0](images)
        return parts[2]({"fine": fine, "coarse": parts[1](fine)})

    pyramid = fpn.FeaturePyramidNetwork([8, 8], 8, fpn.LastLevelMaxPool())
    return Call(nn.ModuleList([nn.Conv2d(3, 8, 4, 4), nn.Conv2d(8, 8, 3, 2, 1), pyramid]), levels)


def _small_vgg() -> nn.Module:
    from torchvision.models import vgg

    model = vgg.VGG(vgg.make_layers([8, "M", 8, "M"]), init_weights=False)
    model.classifier = nn.Linear(8 * 7 * 7, 10)
    module: nn.Module = model
    return module


def _as_clip(network: nn.Module, images: Tensor) -> Any:
    return network(torch.stack([images, -images], 2))


def _per_row(images: Tensor) -> Tensor:
    return images.mean((1, 2, 3))


HELD_OUT = [
    timm_family("mobilenetv4_hybrid_medium", 128, 32),
    timm_family("rexnet_100", 128, 32),
    timm_family("hgnetv2_b0", 128, 32),
    timm_family("tresnet_m", 128, 32, layers=ONES, width_factor=0.25),
    timm_family("hrnet_w18_small", 128, 32),
    timm_family("gcresnext26ts", 128, 32),
    timm_family("lambda_resnet26t", 128, 32),
    timm_family("nextvit_small", 128, 32, depths=(1, 2, 5, 1)),
    timm_family("shvit_s1", 192, 64, depth=(1, 1, 1)),
    timm_family("repvit_m0_9", 128, 32, embed_dim=WIDTHS, depth=ONES),
    timm_family("caformer_s18", 128, 32),
    timm_family("naflexvit_base_patch16_gap", 96, 16, **VIT),
    timm_family("coat_tiny", 128, 0, img_size=128, serial_depths=ONES, parallel_depth=1),
    timm_family("volo_d1_224", 96, 0, img_size=96),
    timm_family("eca_halonext26ts", 256, 0),
    transformers_family("TextNetModel", 128, 32, {}),
    transformers_family(
        "PvtModel",
        96,
        32,
        {"image_size": 96, "depths": [1] * 4, "hidden_sizes": list(WIDTHS)}
        | {"num_attention_heads": list(HEADS)},
    ),
    transformers_family(
        "MLCDVisionModel", 48, 0, ENCODER | {"image_size": 48, "patch_size": 8}
    ),
    transformers_family(
        "DeiTModel", 48, 8, ENCODER | {"image_size": 48, "patch_size": 8}, **INTERPOLATE
    ),
    transformers_family(
        "RTDetrV2Model",
        192,
        32,
        resnet(2, 3, 4)
        | {"encoder_in_channels": [16, 16, 32], "decoder_in_channels": [32] * 3}
        | dict.fromkeys(("encoder_hidden_dim", "d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 32)
        | {"decoder_layers": 1, "num_queries": 5},
    ),
    transformers_family(
        "CLIPSegVisionModel", 48, 8, ENCODER | {"image_size": 48, "patch_size": 8}
    ),
    torchvision("feature-pyramid", _feature_pyramid, 96, 4),
    torchvision("vgg", _small_vgg, 112, 28),
    torchvision(
        "googlenet",
        lazily(MODELS + "googlenet", num_classes=10, aux_logits=False, init_weights=False),
        128,
        16,
    ),
    torchvision("video-resnet", lazily(MODELS + "video.mc3_18", _as_clip, num_classes=10), 48, 8),
    smp("UPerNet", 192, 192, decoder_channels=8),
    monai("VNet", 64, 16, spatial_dims=3, out_channels=2),
    monai("MedNeXt", 64, 16, init_filters=4, blocks_down=ONES, blocks_up=ONES, **PLANAR),
    monai("RegUNet", 48, 8, spatial_dims=2, in_channels=3, num_channel_initial=4, depth=2),
    diffusers("SanaTransformer2DModel", 24, 2,
              lambda net, x: net(x, x[:, :, 0, :8], _per_row(x) + 10)[0], in_channels=3,
              out_channels=3, num_attention_heads=2, attention_head_dim=8, num_layers=1,
              num_cross_attention_heads=2, cross_attention_head_dim=8, cross_attention_dim=16,
              caption_channels=8, sample_size=24),
    diffusers("AutoencoderKL", 24, 2, lambda net, x: net.decode(x)[0], latent_channels=3,
              down_block_types=("DownEncoderBlock2D",) * 2,
              up_block_types=("AttnUpDecoderBlock2D",) * 2, **BLOCKS),
    kornia_family("rotate", lambda k, x: k.geometry.rotate(x, _per_row(x) + 20)),
    kornia_family("rescale", lambda k, x: k.geometry.rescale(x, 0.75, antialias=True)),
    kornia_family("ssim", lambda k, x: k.metrics.ssim(x, torch.flip(x, [3]), 5)),
    kornia_family("yuv420", lambda k, x: k.color.yuv420_to_rgb(*k.color.rgb_to_yuv420(x))),
    kornia_family("total-variation", lambda k, x: k.losses.total_variation(x, reduction="mean")),
    kornia_family("nms", lambda k, x: k.geometry.nms2d(x, (3, 3))),
    kornia_family("elastic", lambda k, x: k.geometry.elastic_transform2d(x, x[:, :2], (5, 5))),
]  # fmt: skip
