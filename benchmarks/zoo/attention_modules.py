"""Attention over images, in the forms that fold height and width into other axes."""

import torch
from architecture import Architecture, Signature, images
from image_modules import conv
from torch import Tensor, nn


def attend(qkv: Tensor) -> Tensor:
    query, key, value = qkv.chunk(3, -1)
    return (query @ key.transpose(-1, -2) / 8**0.5).softmax(-1) @ value


class MaxViT(nn.Module):
    """Attention within 4 by 4 blocks, then across a 4 by 4 grid."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.block, self.grid = conv(3, 8, 2), nn.Linear(8, 24), nn.Linear(8, 24)

    def forward(self, image: Tensor) -> Tensor:
        x: Tensor = self.stem(image).permute(0, 2, 3, 1)
        batch, height, width, channels = x.shape
        rows, columns = height // 4, width // 4
        blocks = x.reshape(batch, rows, 4, columns, 4, channels).transpose(2, 3)
        blocks = attend(self.block(blocks.reshape(-1, 16, channels)))
        x = x + blocks.view(-1, rows, columns, 4, 4, channels).transpose(2, 3).reshape(x.shape)
        grid = x.reshape(batch, 4, rows, 4, columns, channels).permute(0, 2, 4, 1, 3, 5)
        grid = attend(self.grid(grid.reshape(-1, 16, channels)))
        grid = grid.view(-1, rows, columns, 4, 4, channels).permute(0, 3, 1, 4, 2, 5)
        return x + grid.reshape(-1, height, width, channels)


class NonLocal(nn.Module):
    """Keys and values are pooled, and the scores are divided by their count."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv(3, 16, 2)
        self.pooled = nn.Sequential(nn.Conv2d(16, 32, 1), nn.MaxPool2d(2))

    def forward(self, image: Tensor) -> Tensor:
        x: Tensor = self.stem(image)
        key, value = self.pooled(x).view(x.shape[0], 32, -1).chunk(2, 1)
        scores = x.flatten(2).transpose(1, 2) @ key
        mixed: Tensor = value @ (scores / scores.shape[-1]).transpose(1, 2)
        return x + mixed.view(x.shape)


class CoordinateAttention(nn.Module):
    """Row and column means joined on one axis and split again, then CBAM's spatial gate."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.mix, self.gate = conv(3, 8, 2), nn.Conv2d(8, 8, 1), conv(2, 1)

    def forward(self, image: Tensor) -> Tensor:
        x: Tensor = self.stem(image)
        means = torch.cat((x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)), 2)
        rows, columns = self.mix(means).sigmoid().split([x.shape[2], x.shape[3]], 2)
        x = x * rows.expand_as(x) * columns.transpose(2, 3).expand_as(x)
        gate: Tensor = self.gate(torch.stack((x.mean(1), x.amax(1)), 1))
        return x * gate.sigmoid()


class RearrangedViT(nn.Module):
    """Every Reshape spells out all its sizes, as einops does; positions are a table's prefix."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.qkv = nn.Linear(48, 16), nn.Linear(16, 48)
        self.token = nn.Parameter(torch.empty(1, 1, 16))
        self.positions = nn.Parameter(torch.empty(1, 65, 16))

    def forward(self, image: Tensor) -> Tensor:
        batch, rows, columns = image.shape[0], image.shape[2] // 4, image.shape[3] // 4
        patches = image.reshape(batch, 3, rows, 4, columns, 4).permute(0, 2, 4, 3, 5, 1)
        x = self.embed(patches.reshape(batch, rows * columns, 48))
        count = rows * columns + 1
        x = torch.cat((self.token.expand(batch, 1, 16), x), 1) + self.positions[:, :count]
        heads = attend(self.qkv(x).reshape(batch, count, 2, 24).transpose(1, 2))
        return heads.transpose(1, 2).reshape(batch, count, 16)


def within_sample(batch: int, side: int, step: int) -> Signature:
    """Images with no more patches than the sample, past which a folded table ends."""
    signature = images(batch, side, side, step)
    *smaller, larger = signature.bindings
    wide = {"batch": 2, "height": side // 2, "width": side * 2}
    return Signature(signature.inputs, [*smaller[:2], wide], (larger,))


ATTENTION_MODULES: list[Architecture[nn.Module]] = [
    Architecture("maxvit", MaxViT, images(1, 32, 32, 8)),
    Architecture("non-local", NonLocal, images(1, 16, 16, 3)),
    Architecture("coordinate-attention", CoordinateAttention, images(2, 16, 16, 3)),
    Architecture("einops-vit", RearrangedViT, within_sample(1, 16, 4)),
]
