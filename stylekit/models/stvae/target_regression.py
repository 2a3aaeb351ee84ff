"""Predicts a style's colors and spectrum from its summary, so that a latent alone can correct a result."""

import torch
from torch import Tensor, nn

from stylekit.ops.linalg import compute_matrix_sqrt, disable_autocast
from stylekit.postprocess.color import ColorMoments, extract_low_band, measure_color_moments
from stylekit.postprocess.spectrum import POWER_FLOOR, POWER_SHAPE, measure_power

TARGET_SHAPES = (3, 1), (3, 3), POWER_SHAPE  # the mean color, the root of the color covariance, and a root of the power
TARGET_SIZES = [torch.Size(shape).numel() for shape in TARGET_SHAPES]
POWER_ROOT = 4  # this root is predicted better than the power's logarithm
RIDGE = 0.03  # per sample; the summary has unit variance


class TargetRegression(nn.Module):
    """A linear map, fitted in closed form. Every output of it is a valid covariance and a valid spectrum."""

    weight: Tensor
    bias: Tensor

    def __init__(self, summary_size: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(summary_size, sum(TARGET_SIZES)))
        self.register_buffer("bias", torch.zeros(sum(TARGET_SIZES)))

    def fit(self, summaries: Tensor, batches: list[Tensor]) -> None:
        """`summaries` (N, S) are decoded from the latents of the N style images in `batches`."""
        with disable_autocast(summaries):
            targets, inputs = torch.cat([_measure_targets(images) for images in batches]), summaries - summaries.mean(0)
            ridge = RIDGE * len(inputs) * torch.eye(inputs.shape[1], device=inputs.device)
            self.weight = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ targets).contiguous()
            self.bias = targets.mean(0) - summaries.mean(0) @ self.weight

    def forward(self, summary: Tensor) -> tuple[ColorMoments, Tensor]:
        """Return the targets of `match_colors` and of `match_spectrum`."""
        with disable_autocast(summary):
            parts = (summary @ self.weight + self.bias).split(TARGET_SIZES, 1)
            mean, root, power_root = (x.unflatten(1, shape) for x, shape in zip(parts, TARGET_SHAPES, strict=True))
            power = (power_root.relu() ** POWER_ROOT).clamp_min(POWER_FLOOR)
            return ColorMoments.from_covariance(mean, root @ root.mT), power


def _measure_targets(images: Tensor) -> Tensor:
    colors = measure_color_moments(extract_low_band(images))
    targets = colors.mean, compute_matrix_sqrt(colors.compute_covariance()), measure_power(images) ** (1 / POWER_ROOT)
    return torch.cat([target.flatten(1) for target in targets], 1)
