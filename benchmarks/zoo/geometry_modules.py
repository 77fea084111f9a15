"""Networks that compute with coordinates, frames, points and volumes."""

import torch
from architecture import Architecture, Input, Signature, images, sequences
from image_modules import Pyramid, cell_grid, conv
from torch import Tensor, nn
from torch.nn import functional


class Ssd(nn.Module):
    """Two priors a cell, whose centres are divided by the size of their map."""

    def __init__(self) -> None:
        super().__init__()
        self.pyramid, self.head = Pyramid(), nn.Conv2d(8, 16, 3, padding=1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        cells, priors = [], []
        for level in self.pyramid(image):
            cells.append(self.head(level).permute(0, 2, 3, 1).flatten(1))
            x, y = (cell_grid(level) + 0.5).unbind(-1)
            centres = torch.stack((x / level.shape[3], y / level.shape[2]), -1)
            priors.append(centres.repeat(1, 1, 2).view(-1, 2))
        boxes = torch.cat(cells, 1).view(image.shape[0], -1, 8)
        return torch.cat(priors) + 0.1 * boxes[..., :2], boxes[..., 2:].softmax(-1)


class SpatialTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.locate = conv(3, 8, 2), nn.Linear(8, 6)

    def forward(self, image: Tensor) -> Tensor:
        theta = self.locate(self.stem(image).mean((2, 3))).view(-1, 2, 3)
        grid = functional.affine_grid(theta, list(image.shape), align_corners=False)
        return functional.grid_sample(image, grid, align_corners=False)


class Spectrogram(nn.Module):
    """Overlapping frames of a reflected signal, multiplied by a basis."""

    def __init__(self) -> None:
        super().__init__()
        self.basis = nn.Linear(16, 16, bias=False)

    def forward(self, signal: Tensor) -> Tensor:
        padded = functional.pad(signal[:, None], (8, 8), mode="reflect")[:, 0]
        parts: Tensor = self.basis(padded.unfold(1, 16, 8))
        power = parts.view(signal.shape[0], parts.shape[1], 8, 2).square().sum(-1)
        return power.log1p().transpose(1, 2)


class PointNet(nn.Module):
    """A learned alignment, and a global feature repeated for every point."""

    def __init__(self) -> None:
        super().__init__()
        self.align, self.local = nn.Conv1d(3, 9, 1), nn.Conv1d(3, 16, 1)
        self.head = nn.Conv1d(32, 4, 1)

    def forward(self, cloud: Tensor) -> Tensor:
        batch, _, points = cloud.shape
        turn = self.align(cloud).amax(2) + torch.eye(3).view(1, 9).repeat(batch, 1)
        local = self.local(torch.bmm(turn.view(-1, 3, 3), cloud)).relu()
        whole = local.amax(2, keepdim=True).repeat(1, 1, points)
        scores: Tensor = self.head(torch.cat((local, whole), 1)).transpose(1, 2)
        return scores.reshape(-1, 4).log_softmax(-1).view(batch, points, 4)


class VolumeUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.head = nn.Conv3d(1, 4, 3, padding=1), nn.Conv3d(12, 2, 1)
        self.down = nn.Sequential(nn.MaxPool3d(2), nn.Conv3d(4, 8, 3, padding=1))
        self.norm = nn.GroupNorm(2, 8)

    def forward(self, volume: Tensor) -> Tensor:
        skip = self.stem(volume).relu()
        up = functional.interpolate(self.norm(self.down(skip)), skip.shape[2:], mode="trilinear")
        labels: Tensor = self.head(torch.cat((skip, up), 1))
        return labels


VOLUMES = Signature(
    {"volume": Input(("batch", 1, "depth", "height", "width"))},
    [
        dict(zip(("batch", "depth", "height", "width"), sizes))
        for sizes in [(1, 8, 8, 8), (3, 6, 10, 12), (2, 9, 5, 7)]
    ],
)
SIGNALS = sequences({"signal": Input(("batch", "samples"))}, 1, samples=120)
CLOUDS = sequences({"cloud": Input(("batch", 3, "points"))}, 3, points=16)

GEOMETRY_MODULES: list[Architecture[nn.Module]] = [
    Architecture("ssd", Ssd, images(1, 32, 32, 5)),
    Architecture("spatial-transformer", SpatialTransformer, images(2, 16, 16, 3), script_opset=20),
    Architecture("spectrogram", Spectrogram, SIGNALS),
    Architecture("pointnet", PointNet, CLOUDS),
    Architecture("unet-3d", VolumeUNet, VOLUMES, zeroable=True),
]
