"""Segmentation, detection, flow and generation: torchvision, smp, MONAI and diffusers."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from architecture import Input
from torch import Tensor, nn

from vision.family import IMAGE, Call, Family

VOLUME = {"volumes": Input(("batch", 1, 16, "height", "width"))}
PLANAR: dict[str, Any] = {"spatial_dims": 2, "in_channels": 3, "out_channels": 2}
BLOCKS: dict[str, Any] = {"block_out_channels": (8, 16), "norm_num_groups": 4}


def lazily(path: str, call: Callable[..., Any] | None = None, **config: Any) -> Callable[[], Call]:
    """Builds `package.Class(**config)` on demand, so that only that package need be installed."""
    package, _, name = path.rpartition(".")
    return lambda: Call(getattr(importlib.import_module(package), name)(**config), call)


def smp(class_name: str, side: int, step: int, **config: Any) -> Family:
    config |= {"encoder_name": "tu-test_resnet", "encoder_weights": None, "classes": 2}
    build = lazily(f"segmentation_models_pytorch.{class_name}", **config)
    return Family(f"smp-{class_name.lower()}", "smp", build, side, step)


def monai(class_name: str, side: int, step: int, **config: Any) -> Family:
    build = lazily(f"monai.networks.nets.{class_name}", **config)
    inputs = VOLUME if config["spatial_dims"] == 3 else {"images": IMAGE}
    return Family(f"monai-{class_name.lower()}", "monai", build, side, step, inputs)


def diffusers(
    class_name: str, side: int, step: int, call: Callable[..., Any], **config: Any
) -> Family:
    build = lazily(f"diffusers.{class_name}", call, **config)
    return Family(f"diffusers-{class_name.lower()}", "diffusers", build, side, step)


def torchvision(name: str, build: Callable[[], nn.Module], side: int, step: int) -> Family:
    return Family(f"tv-{name}", "torchvision", build, side, step)


def _steps(images: Tensor) -> Tensor:
    return images.mean((1, 2, 3)) + 10


def _context(images: Tensor) -> Tensor:
    return images[:, :, 0, :8]


def _swin(version: int) -> nn.Module:
    from torchvision.models import swin_transformer as swin

    blocks = {"block": swin.SwinTransformerBlockV2, "downsample_layer": swin.PatchMergingV2}
    options = blocks if version == 2 else {}
    module: nn.Module = swin.SwinTransformer([4, 4], 8, [2, 2], [1, 2], [4, 4], **options)
    return module


def _retinanet_boxes() -> nn.Module:
    from torchvision.models.detection import anchor_utils, image_list, retinanet

    levels = [nn.Conv2d(3, 8, 8, 8), nn.Conv2d(8, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 2, 1)]
    anchors = anchor_utils.AnchorGenerator(((16,), (32,), (64,)), ((0.5, 1.0),) * 3)

    def boxes(parts: nn.ModuleList, images: Tensor) -> Any:
        maps = [images]
        for level in parts[:-1]:
            maps.append(level(maps[-1]))
        listed = image_list.ImageList(images[:1], [(0, 0)])
        return parts[-1](maps[1:])["bbox_regression"] * 50 + anchors(listed, maps[1:])[0]

    return Call(nn.ModuleList([*levels, retinanet.RetinaNetHead(8, 2, 2)]), boxes)


def _raft() -> nn.Module:
    from torchvision.models.optical_flow import raft_small

    return Call(raft_small(), lambda raft, x: raft(x, torch.flip(x, [1]), num_flow_updates=1))


MODELS = "torchvision.models."
TORCHVISION = [
    torchvision("swin", lambda: _swin(1), 96, 16),
    torchvision("swin-v2", lambda: _swin(2), 96, 16),
    torchvision("retinanet", _retinanet_boxes, 160, 32),
    torchvision("raft", _raft, 160, 16),
    torchvision("shufflenet", lazily(MODELS + "shufflenet_v2_x0_5", num_classes=10), 128, 32),
    torchvision("squeezenet", lazily(MODELS + "squeezenet1_1", num_classes=10), 128, 16),
    torchvision(
        "lraspp",
        lazily(MODELS + "segmentation.lraspp_mobilenet_v3_large", weights_backbone=None),
        96,
        16,
    ),
]
SMP = [
    smp("FPN", 96, 32, decoder_pyramid_channels=32, decoder_segmentation_channels=32),
    smp("Linknet", 96, 32),
    smp("PAN", 192, 32),
    smp("Segformer", 96, 32, decoder_segmentation_channels=8),
    smp("Unet", 96, 32, decoder_channels=(16,) * 5, decoder_attention_type="scse"),
]
MONAI = [
    monai("AttentionUnet", 48, 4, channels=(4, 8, 8), strides=(2, 2), **PLANAR),
    monai("BasicUNet", 96, 16, features=(4,) * 6, **PLANAR),
    monai("SegResNet", 48, 8, spatial_dims=3, blocks_down=(1, 1, 1), blocks_up=(1, 1)),
    monai("DynUNet", 48, 4, kernel_size=(3, 3, 3), strides=(1, 2, 2), filters=(4, 8, 8),
          upsample_kernel_size=(2, 2), **PLANAR),
    monai("SwinUNETR", 192, 96, feature_size=12, window_size=3, depths=(2, 1, 1, 1), **PLANAR),
    monai("GlobalNet", 32, 0, image_size=(32, 32), spatial_dims=2, in_channels=3,
          num_channel_initial=4, depth=2),
]  # fmt: skip
DIFFUSERS = [
    diffusers("UNet2DModel", 24, 2, lambda net, x: net(x, _steps(x))[0], layers_per_block=1,
              down_block_types=("DownBlock2D", "AttnDownBlock2D"),
              up_block_types=("AttnUpBlock2D", "UpBlock2D"), **BLOCKS),
    diffusers("AutoencoderTiny", 48, 8, lambda net, x: net(x)[0],
              encoder_block_out_channels=(8,) * 4, decoder_block_out_channels=(8,) * 4,
              num_encoder_blocks=(1,) * 4, num_decoder_blocks=(1,) * 4),
    diffusers("VQModel", 24, 2, lambda net, x: net.decode(x, force_not_quantize=True)[0],
              down_block_types=("DownEncoderBlock2D",) * 2,
              up_block_types=("UpDecoderBlock2D",) * 2, **BLOCKS),
    diffusers("PixArtTransformer2DModel", 24, 2, lambda net, x: net(x, _context(x), _steps(x))[0],
              num_attention_heads=2, attention_head_dim=16, in_channels=3, num_layers=1,
              cross_attention_dim=8, sample_size=24, use_additional_conditions=False),
    diffusers("SD3Transformer2DModel", 24, 2,
              lambda net, x: net(x, _context(x), _context(x)[:, 0], _steps(x))[0],
              sample_size=24, in_channels=3, out_channels=3, num_layers=1, attention_head_dim=16,
              num_attention_heads=2, joint_attention_dim=8, caption_projection_dim=32,
              pooled_projection_dim=8, pos_embed_max_size=32),
]  # fmt: skip
DENSE = [*TORCHVISION, *SMP, *MONAI, *DIFFUSERS]
