"""Layout changes and filters for (B, C, H, W) tensors."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

CELL_SIZE = 8  # pixels per position of relu4_1, of the patch descriptors and of the low frequency band
LUMINANCE_WEIGHTS = (0.299, 0.587, 0.114)
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class FrequencyBands:
    """An image as `detail + upsample_cells(colors)`."""

    detail: Tensor  # (B, C, H, W)
    colors: Tensor  # (B, C, H/8, W/8)


def make_vector(values: tuple[float, ...], like: Tensor) -> Tensor:
    """Return `values` on the device of `like`. `torch.tensor` would copy from the host, which synchronizes a GPU."""
    return torch.stack([like.new_full((), value) for value in values])


def flatten_spatial(features: Tensor) -> Tensor:
    """(B, C, H, W) to (B, H*W, C). It does not copy a channels-last tensor."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


def unflatten_spatial(positions: Tensor, like: Tensor) -> Tensor:
    """The inverse of `flatten_spatial`, with the height and width of `like`."""
    return positions.unflatten(1, like.shape[2:]).permute(0, 3, 1, 2)


def normalize_imagenet(image: Tensor) -> Tensor:
    """Return a channels-last tensor. It operates on whole rows, since three channels are too few to vectorize."""
    mean, std = (make_vector(values, image).repeat(image.shape[3]) for values in (IMAGENET_MEAN, IMAGENET_STD))
    rows = image.permute(0, 2, 3, 1).flatten(2)
    return (rows - mean).div_(std).unflatten(2, (-1, 3)).permute(0, 3, 1, 2)


def compute_luminance(image: Tensor) -> Tensor:
    """(B, 3, H, W) to (B, 1, H, W), by ITU-R BT.601."""
    red, green, blue = LUMINANCE_WEIGHTS
    return (image[:, :1] * red).add_(image[:, 1:2], alpha=green).add_(image[:, 2:], alpha=blue)


def compute_gradients(image: Tensor) -> Tensor:
    """(B, C, H, W) to (B, 2C, H, W): the vertical, then the horizontal forward differences."""
    return torch.cat([F.pad(image.diff(dim=2), (0, 0, 0, 1)), F.pad(image.diff(dim=3), (0, 1))], 1)


def blur_box(image: Tensor, radius: int, passes: int = 1) -> Tensor:
    for _ in range(passes):
        image = F.avg_pool2d(F.pad(image, (radius,) * 4, mode="replicate"), 2 * radius + 1, 1)
    return image


def make_gaussian_matrix(size: int, std: float, device: torch.device) -> Tensor:
    """Return the (size, size) matrix that blurs one axis. Its entries are bounded below, since subnormals are slow."""
    axis = torch.arange(size, device=device) * (0.5**0.5 / std)
    return (axis[:, None] - axis).square_().clamp_max_(20).neg_().softmax(1)


def blur_gaussian(image: Tensor, std: float) -> Tensor:
    """The cost does not depend on `std`, and suits sides of up to a few hundred."""
    vertical, horizontal = (make_gaussian_matrix(size, std, image.device) for size in image.shape[2:])
    return vertical @ image @ horizontal.T


def downsample_to_cells(image: Tensor) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(image, CELL_SIZE // 2), 4, 2, 1, count_include_pad=False)


def upsample_cells(cells: Tensor, scale: int = CELL_SIZE) -> Tensor:
    """Bilinear, by an even `scale`. On a CPU, blending whole rows is three times as fast as `F.interpolate`."""
    rows = F.interpolate(F.pad(cells, (0, 0, 1, 1), mode="replicate"), scale_factor=(1, scale), mode="bilinear")
    fractions = (torch.arange(scale, device=rows.device, dtype=rows.dtype)[:, None] + 0.5) / scale
    return rows[:, :, :-1, None].lerp(rows[:, :, 1:, None], fractions).flatten(2, 3)[:, :, scale // 2 : -scale // 2]


def split_frequency_bands(image: Tensor) -> FrequencyBands:
    image = image.contiguous()
    colors = downsample_to_cells(image)
    return FrequencyBands(image - upsample_cells(colors), colors)


def merge_frequency_bands(bands: FrequencyBands) -> Tensor:
    return bands.detail + upsample_cells(bands.colors)


def compute_luminance_detail(image: Tensor) -> Tensor:
    """Return the high frequency band in gray, (B, 1, H, W), divided by the contrast of the low frequency band."""
    bands = split_frequency_bands(image.contiguous().mean(1, keepdim=True))
    return bands.detail / (4 * bands.colors.std((2, 3), keepdim=True) + 0.2)


def compute_gram(features: Tensor) -> Tensor:
    """Return the Gram matrices divided by the number of positions, (B, C, C) in float32."""
    positions = flatten_spatial(features)
    if positions.dtype == torch.float16:  # the plain sum would overflow
        positions = positions * positions.shape[1] ** -0.5
        return (positions.mT @ positions).float()
    return (positions.mT @ positions).float() / positions.shape[1]
