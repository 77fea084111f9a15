"""Small image networks, each built around one idiom that bakes a size into an export."""

import torch
from architecture import Architecture, images
from torch import Tensor, nn
from torch.nn import functional


def conv(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, 3, stride, padding=dilation, dilation=dilation)
    return nn.Sequential(layer, nn.SiLU())


def cell_grid(features: Tensor) -> Tensor:
    """The (x, y) of each cell, as [height, width, 2]."""
    sides = [torch.arange(side, dtype=torch.float32) for side in features.shape[2:]]
    y, x = torch.meshgrid(*sides, indexing="ij")
    return torch.stack((x, y), -1)


class Pyramid(nn.Module):
    """Feature maps of 8 channels at strides 4 and 8."""

    strides = (4, 8)

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = nn.Sequential(conv(3, 8, 2), conv(8, 8, 2)), conv(8, 8, 2)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(image)
        return fine, self.coarse(fine)


class YoloV8(nn.Module):
    """Anchors concatenated over levels, and box sides as distributions over four bins."""

    def __init__(self) -> None:
        super().__init__()
        self.pyramid, self.head = Pyramid(), nn.Conv2d(8, 19, 1)
        self.expectation = nn.Conv2d(4, 1, 1, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        batch, levels = image.shape[0], self.pyramid(image)
        grids = [cell_grid(level).view(-1, 2) + 0.5 for level in levels]
        anchors = torch.cat(grids).T
        strides = torch.cat([torch.full_like(g[:, 0], s) for g, s in zip(grids, Pyramid.strides)])
        cells = torch.cat([self.head(level).view(batch, 19, -1) for level in levels], 2)
        bins, classes = torch.split(cells, [16, 3], 1)
        bins = bins.view(batch, 4, 4, cells.shape[2]).transpose(1, 2).softmax(1)
        near, far = self.expectation(bins).view(batch, 4, cells.shape[2]).chunk(2, 1)
        boxes = torch.cat((anchors + (far - near) / 2, near + far), 1) * strides
        return torch.cat((boxes, classes.sigmoid()), 1)


class YoloV5(nn.Module):
    """Boxes decoded by assigning to slices, which exports as ScatterND."""

    def __init__(self) -> None:
        super().__init__()
        self.pyramid, self.head = Pyramid(), nn.Conv2d(8, 18, 1)
        self.anchors = nn.Parameter(torch.empty(2, 1, 3, 1, 1, 2))

    def forward(self, image: Tensor) -> Tensor:
        boxes = []
        for index, level in enumerate(self.pyramid(image)):
            batch, _, height, width = level.shape
            cells = self.head(level).view(batch, 3, 6, height, width)
            y = cells.permute(0, 1, 3, 4, 2).contiguous().sigmoid()
            y[..., :2] = (y[..., :2] * 2 - 0.5 + cell_grid(level)) * Pyramid.strides[index]
            y[..., 2:4] = (y[..., 2:4] * 2) ** 2 * self.anchors[index]
            boxes.append(y.view(batch, -1, 6))
        return torch.cat(boxes, 1)


class ShuffleNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.classifier = conv(3, 16, 2), nn.Linear(16, 5)
        self.branches = nn.ModuleList([conv(8, 8), conv(8, 8)])

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        for branch in self.branches:
            kept, changed = x.chunk(2, 1)
            x = torch.cat((kept, branch(changed)), 1)
            batch, channels, height, width = x.shape
            x = x.view(batch, 2, channels // 2, height, width).transpose(1, 2)
            x = x.reshape(batch, -1, height, width)
        logits: Tensor = self.classifier(x.mean((2, 3)))
        return logits


class SuperResolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.PixelUnshuffle(2), conv(12, 48), nn.PixelShuffle(4))

    def forward(self, image: Tensor) -> Tensor:
        detail: Tensor = self.body(image)
        return detail + functional.interpolate(image, scale_factor=2, mode="bilinear")


class PaddedUNet(nn.Module):
    """Pads each upsampled map to the size of its skip connection."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv(3, 8)
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), conv(8, 8)) for _ in range(2))
        self.up = nn.ModuleList(conv(16, 8) for _ in range(2))

    def forward(self, image: Tensor) -> Tensor:
        x: Tensor = self.stem(image)
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, skip in zip(self.up, reversed(skips)):
            x = functional.interpolate(x, scale_factor=2)
            dy, dx = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = functional.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])
            x = up(torch.cat((skip, x), 1))
        return x


class FeaturePyramid(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pyramid, self.top = Pyramid(), conv(8, 8, 2)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        levels = self.pyramid(image)
        merged = [self.top(levels[-1])]
        for level in reversed(levels):
            merged.append(level + functional.interpolate(merged[-1], size=level.shape[2:]))
        return tuple(merged)


class DeepLab(nn.Module):
    """Atrous branches beside a pooled one, then a resize to the input's size."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.head = nn.Sequential(conv(3, 8, 2), conv(8, 8, 2)), conv(24, 4)
        self.branches = nn.ModuleList(conv(8, 8, dilation=rate) for rate in (1, 3))
        self.pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1))

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        pooled = functional.interpolate(self.pooled(x), size=x.shape[2:], mode="bilinear")
        x = self.head(torch.cat([*(branch(x) for branch in self.branches), pooled], 1))
        return functional.interpolate(x, size=image.shape[2:], mode="bilinear")


class CoordConv(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = conv(5, 8, 2)

    def forward(self, image: Tensor) -> Tensor:
        batch, _, height, width = image.shape
        y = torch.linspace(-1, 1, height).view(1, 1, -1, 1).expand(batch, 1, height, width)
        x = torch.linspace(-1, 1, width).view(1, 1, 1, -1).expand(batch, 1, height, width)
        features: Tensor = self.body(torch.cat((image, x, y), 1))
        return features


class DiffusionBlock(nn.Module):
    """GroupNorm and attention over pixels, with the heads folded into the batch."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(3, 16, 2), nn.GroupNorm(4, 16), conv(16, 16, 2))
        self.qkv = nn.Sequential(nn.GroupNorm(2, 16), nn.Conv2d(16, 48, 1))

    def forward(self, image: Tensor) -> Tensor:
        x: Tensor = self.stem(image)
        batch, _, height, width = x.shape
        query, key, value = self.qkv(x).reshape(batch * 2, 24, height * width).chunk(3, 1)
        weights = (torch.einsum("bct,bcs->bts", query, key) / 8**0.5).softmax(-1)
        return x + torch.einsum("bts,bcs->bct", weights, value).reshape(x.shape)


class Detr(nn.Module):
    """Learned queries that attend to a flattened map, batch second."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.queries = nn.Conv2d(3, 16, 8, 8), nn.Parameter(torch.empty(6, 1, 16))
        self.transformer = nn.Transformer(16, 2, 1, 1, 32)

    def forward(self, image: Tensor) -> Tensor:
        cells = self.stem(image).flatten(2).permute(2, 0, 1)
        objects: Tensor = self.transformer(cells, self.queries.repeat(1, image.shape[0], 1))
        return objects.transpose(0, 1)


class Mixer(nn.Module):
    """A dense layer across the 16 patches of a 32 by 32 image."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 8, 8)
        self.across_patches, self.across_channels = nn.Linear(16, 16), nn.Linear(16, 16)

    def forward(self, image: Tensor) -> Tensor:
        x: Tensor = self.stem(image).flatten(2)
        x = (x + functional.gelu(self.across_patches(x))).transpose(1, 2)
        return (x + functional.gelu(self.across_channels(x))).mean(1)


IMAGE_MODULES: list[Architecture[nn.Module]] = [
    Architecture("yolo-v8", YoloV8, images(1, 32, 32, 8)),
    Architecture("yolo-v5", YoloV5, images(1, 24, 32, 8)),
    Architecture("shufflenet", ShuffleNet, images(2, 16, 16, 3)),
    Architecture("super-resolution", SuperResolution, images(1, 12, 12, 2)),
    Architecture("padded-unet", PaddedUNet, images(1, 27, 27, 3)),
    Architecture("fpn", FeaturePyramid, images(1, 32, 32, 5), zeroable=True),
    Architecture("deeplab", DeepLab, images(1, 33, 33, 7)),
    Architecture("coordconv", CoordConv, images(1, 16, 16, 3)),
    Architecture("diffusion-block", DiffusionBlock, images(2, 16, 16, 4)),
    Architecture("detr", Detr, images(1, 32, 32, 8)),
    Architecture("mlp-mixer", Mixer, images(1, 32, 32, 8), fixed_grid=True),
]
