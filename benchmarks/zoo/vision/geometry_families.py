"""Filters and warps from kornia and MONAI, whose coordinates depend on the image's size."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from vision.family import Call, Family


def kornia_family(name: str, apply: Callable[[Any, Tensor], Any], step: int = 4) -> Family:
    def build() -> nn.Module:
        import kornia

        return Call(nn.Conv2d(3, 3, 3, padding=1), lambda conv, x: apply(kornia, conv(x)))

    return Family(f"kornia-{name}", "kornia", build, 40, step)


def _near_identity(images: Tensor) -> Tensor:
    return torch.eye(3) + images[:, :, 0, :3] * torch.tensor([[0.05], [0.05], [0.0005]])


def _flow_warp() -> nn.Module:
    from monai.networks.blocks import Warp

    warp = Warp()
    return Call(nn.Conv2d(3, 2, 3, padding=1), lambda conv, x: warp(x, conv(x)))


GEOMETRY = [
    kornia_family("soft-argmax", lambda k, x: k.geometry.spatial_soft_argmax2d(x)),
    kornia_family("conv-soft-argmax", lambda k, x: k.geometry.conv_soft_argmax2d(x)),
    kornia_family("pyramid", lambda k, x: k.geometry.pyrup(k.geometry.pyrdown(x))),
    kornia_family("median", lambda k, x: k.filters.median_blur(x, (3, 3))),
    kornia_family("max-blur-pool", lambda k, x: k.filters.max_blur_pool2d(x, 3)),
    kornia_family("dilation", lambda k, x: k.morphology.dilation(x, torch.ones(3, 3))),
    kornia_family("harris", lambda k, x: k.feature.harris_response(x)),
    kornia_family("patches", lambda k, x: k.contrib.extract_tensor_patches(x, 4, 4)),
    kornia_family(
        "homography",
        lambda k, x: k.geometry.homography_warp(x, _near_identity(x), x.shape[-2:]),
    ),
    kornia_family(
        "warp-perspective",
        lambda k, x: k.geometry.warp_perspective(x, _near_identity(x), x.shape[-2:]),
    ),
    kornia_family("depth-to-3d", lambda k, x: k.geometry.depth_to_3d(x[:, :1], _near_identity(x))),
    Family("monai-warp", "monai", _flow_warp, 40, 4),
]
