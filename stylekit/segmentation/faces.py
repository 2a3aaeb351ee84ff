"""The network that segments faces and predicts their boxes. It locates faces and does not identify them."""

from dataclasses import dataclass
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.models.encoders import DistilledEncoder
from stylekit.ops.image import blur_box

CONTENT_INPUT_SIDE = 160  # the input has about this many pixels squared
STYLE_INPUT_SIDE = 96  # only a large face is recognizable in a patch composite
MIN_PROBABILITY, MAX_PROBABILITY = 0.35, 0.7  # mapped to mask values 0 and 1
MIN_CENTER_CONFIDENCE, MAX_CENTER_CONFIDENCE = 0.7, 0.8  # mapped to the factors 0 and 1 on the mask's probability
CENTER_WINDOW_RADIUS = 6  # in cells
INITIAL_CENTER_LOGIT = -4.0


@dataclass(frozen=True)
class FaceSegmenterConfig:
    slim: tuple[int, int, int, int] = (16, 48, 64, 96)
    width: int = 64
    # What the encoder's output is normalized over. With "position", a face's outputs depend only on its surroundings.
    norm_type: Literal["image", "position"] = "image"
    has_trained_centers: bool = False  # if so, the mask is kept only around confident centers


@dataclass(frozen=True)
class FaceMaps:
    """Predictions for each cell of 8 x 8 pixels."""

    mask_logits: Tensor  # (B, 1, H/8, W/8): the cell is on a face
    center_logits: Tensor  # (B, 1, H/8, W/8): the cell is near a face's center
    offsets: Tensor  # (B, 2, H/8, W/8): x and y from the cell's center to the face's, in face widths and heights
    log_sizes: Tensor  # (B, 2, H/8, W/8): the logarithms of the face's width and height in cells


class FaceSegmenter(nn.Module):
    """A distilled encoder, then a U-Net with two more levels."""

    def __init__(self, config: FaceSegmenterConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.encoder = DistilledEncoder(config.slim)
        norm = nn.GroupNorm(1, width) if config.norm_type == "image" else _PositionNorm(width)
        self.input = nn.Sequential(nn.Conv2d(config.slim[3], width, 1), norm)
        self.down = nn.ModuleList(nn.Sequential(*_make_layer(width, 2), *_make_layer(width)) for _ in range(2))
        self.up = nn.ModuleList(nn.Sequential(*_make_layer(width)) for _ in range(2))
        self.output = nn.Conv2d(width, 1, 1)
        self.box_output = nn.Conv2d(width, 5, 1)

    def forward(self, image: Tensor) -> FaceMaps:
        """`image` is (B, 3, H, W), with sides that are multiples of 8."""
        levels = [self.input(self.encoder(image).relu4_1)]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        x = levels.pop()
        for stage, level in zip(self.up, reversed(levels), strict=True):
            x = stage(level + F.interpolate(x, level.shape[2:], mode="bilinear"))
        centers, offsets, log_sizes = self.box_output(x).float().split((1, 2, 2), 1)
        return FaceMaps(self.output(x).float(), centers + INITIAL_CENTER_LOGIT, offsets, log_sizes)

    def predict_mask(self, image: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Return a soft mask, (B, 1, *shape) in 0..1."""
        maps = self(image)
        probability = F.interpolate(maps.mask_logits, shape, mode="bilinear").sigmoid()
        if self.config.has_trained_centers:
            confidence = F.max_pool2d(
                maps.center_logits, 2 * CENTER_WINDOW_RADIUS + 1, 1, CENTER_WINDOW_RADIUS
            ).sigmoid()
            factor = (confidence - MIN_CENTER_CONFIDENCE) / (MAX_CENTER_CONFIDENCE - MIN_CENTER_CONFIDENCE)
            probability = probability * F.interpolate(factor.clamp(0, 1), shape, mode="bilinear")
        return blur_box(((probability - MIN_PROBABILITY) / (MAX_PROBABILITY - MIN_PROBABILITY)).clamp(0, 1), 1)


class _PositionNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _make_layer(width: int, stride: int = 1) -> tuple[nn.Module, ...]:
    return nn.Conv2d(width, width, 3, stride, 1), nn.SiLU()
