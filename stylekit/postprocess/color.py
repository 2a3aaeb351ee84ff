"""The color modes, and the correction of a result's colors. Images are (B, 3, H, W) in 0..1."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from stylekit.ops.image import (
    blur_gaussian,
    compute_luminance,
    downsample_to_cells,
    flatten_spatial,
    make_vector,
    unflatten_spatial,
    upsample_cells,
)
from stylekit.ops.linalg import compute_covariance, compute_matrix_sqrt, disable_autocast

# Orthonormal rows: brightness, then two chroma axes.
OPPONENT_AXES = (*[3**-0.5] * 3, 2**-0.5, 0.0, -(2**-0.5), 6**-0.5, -2 * 6**-0.5, 6**-0.5)
MIN_CONTRAST_GAIN, MAX_CONTRAST_GAIN = 0.8, 3.0
ROUNDING_RIDGE = 1e-6  # keeps a covariance that is computed from raw moments positive definite
PALETTE_RIDGE = 3e-4  # keeps the noise of a gray or uniform photo from being amplified into color
LOW_BAND_STD, FACE_CORRECTION_STD = 1.0, 8.0  # in cells


@dataclass(frozen=True)
class ColorMoments:
    """Raw moments, so a weighted sum describes the mixture of the palettes. Their average would have less contrast."""

    mean: Tensor  # (B, 3, 1)
    second_moment: Tensor  # (B, 3, 3)

    @classmethod
    def from_covariance(cls, mean: Tensor, covariance: Tensor) -> Self:
        return cls(mean, covariance + ROUNDING_RIDGE * torch.eye(3, device=mean.device) + mean * mean.mT)

    def compute_covariance(self) -> Tensor:
        return self.second_moment - self.mean * self.mean.mT


def make_opponent_axes(like: Tensor) -> Tensor:
    return make_vector(OPPONENT_AXES, like).view(3, 3)


def project_colors(image: Tensor, axes: Tensor) -> Tensor:
    with disable_autocast(image):
        return (axes @ image.contiguous().flatten(2)).unflatten(2, image.shape[2:])


def measure_gamut(style: Tensor) -> Tensor:
    """Return the minimum and maximum on the two chroma axes, (B, 2, 2 axes, 1, 1)."""
    chroma = project_colors(style[..., ::3, ::3], make_opponent_axes(style)[1:])
    return torch.stack(chroma.flatten(2).aminmax(dim=2), 1)[..., None, None]


def limit_gamut(image: Tensor, gamut: Tensor, amount: Tensor | float = 1.0) -> Tensor:
    """Remove hues that the style lacks, such as a tint in a pencil drawing."""
    axes = make_opponent_axes(image)[1:]
    chroma = project_colors(image, axes)
    return project_colors(chroma.clamp(*gamut.unbind(1)).sub_(chroma), amount * axes.T).add_(image)


def match_luminance(stylized: Tensor, photo: Tensor) -> Tensor:
    """Return `stylized` in gray, with the mean luminance of `photo` and about its contrast or more."""
    gray = compute_luminance(stylized)
    (std, mean), (target_std, target_mean) = torch.std_mean(gray), torch.std_mean(compute_luminance(photo))
    gain = (target_std / (std + 1e-4)).clamp(MIN_CONTRAST_GAIN, MAX_CONTRAST_GAIN)
    return ((gray - mean) * gain + target_mean).expand(-1, 3, -1, -1)


def replace_chroma(stylized: Tensor, photo: Tensor) -> Tensor:
    """Return the luminance of `stylized` with the chroma of `photo`."""
    return photo + (compute_luminance(stylized) - compute_luminance(photo))


def measure_color_moments(image: Tensor) -> ColorMoments:
    return ColorMoments.from_covariance(image.mean((2, 3))[..., None], compute_covariance(flatten_spatial(image)))


def fit_color_transform(image: Tensor, target: ColorMoments) -> Tensor:
    """Return the (B, 3, 4) affine maps that move the colors of each `image` least to give them the moments `target`."""
    covariance = compute_covariance(flatten_spatial(image))
    inverse_root = compute_matrix_sqrt(covariance, PALETTE_RIDGE, inverse=True)
    root = covariance @ inverse_root + PALETTE_RIDGE * inverse_root
    matrix = inverse_root @ compute_matrix_sqrt(root @ target.compute_covariance() @ root.mT) @ inverse_root
    return torch.cat([matrix, target.mean - matrix @ image.mean((2, 3))[..., None]], 2)


def apply_color_transform(image: Tensor, transform: Tensor) -> Tensor:
    return unflatten_spatial(flatten_spatial(image) @ transform[..., :3].mT + transform[:, None, :, 3], image)


def extract_low_band(image: Tensor) -> Tensor:
    """Return (B, 3, H/8, W/8): the frequencies that `postprocess.spectrum` does not change."""
    with disable_autocast(image):
        return blur_gaussian(downsample_to_cells(image), LOW_BAND_STD)


def match_colors(image: Tensor, target: ColorMoments, face_mask: Tensor, amount: Tensor | float = 1.0) -> Tensor:
    """Give the low band of `image` the moments `target`. Mapping whole pixels would also scale the strokes.

    Where `face_mask` (B, 1, H/8, W/8) is 1 the correction is blurred, since it would turn shading into hues.
    """
    with disable_autocast(image):
        colors = extract_low_band(image)
        correction = apply_color_transform(colors, fit_color_transform(colors, target)).contiguous() - colors
        correction = correction.lerp(blur_gaussian(correction, FACE_CORRECTION_STD), face_mask)
        return upsample_cells(amount * correction).add_(image)
