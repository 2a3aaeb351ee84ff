"""What patches are compared by, and which parts of a style image are excluded."""

import torch
import torch.nn.functional as F
from torch import Tensor

from stylekit.ops.image import CELL_SIZE, blur_gaussian, compute_luminance, flatten_spatial, unflatten_spatial
from stylekit.ops.linalg import compute_covariance, compute_mean, compute_whitening_matrix, disable_autocast

EDGE_STDS = (0.7, 1.7)  # the two scales of the edge features, in pixels at 1/4 size
MIN_GRADIENT = 0.04  # a weaker one has no direction
CHROMA_STD = 1.0  # cells; JPEG's chroma subsampling changes anything finer
COLOR_WEIGHT = 0.38  # relative to the edge features


def compute_patch_descriptors(image: Tensor) -> Tensor:
    """Return (B, D, H/8, W/8), whitened so that photos and paintings are comparable. The last 3 channels are colors.

    They are computed in float32 from low frequencies. An encoder's features would match as well, but compression noise
    and rounding perturb them several times as much, which visibly changes the patch assignment.
    """
    with disable_autocast(image):
        small = F.avg_pool2d(image, CELL_SIZE // 2).contiguous()
        gray = compute_luminance(small)
        gray = gray / (4 * gray.std((2, 3), keepdim=True) + 0.2)
        edges = torch.cat([_describe_edges(gray, std) for std in EDGE_STDS], 1)
        band = F.pixel_unshuffle(blur_gaussian(gray, 0.5) - blur_gaussian(gray, 2), 2)
        structure = _whiten(8 * torch.cat([F.avg_pool2d(edges, 2), 2 * band], 1), 0.03)
        structure = structure * (structure.square().sum(1, keepdim=True) + 0.3 * structure.shape[1]).rsqrt()
        colors = F.avg_pool2d(small, 2)
        colors = compute_luminance(colors) + blur_gaussian(colors - compute_luminance(colors), CHROMA_STD)
        return torch.cat([structure, COLOR_WEIGHT * _whiten(colors, 3e-3)], 1)


def _describe_edges(gray: Tensor, std: float) -> Tensor:
    """Return 6 channels, each growing as the square root of the contrast.

    They are the gradient, its orientation as the doubled angle, its magnitude, and a difference of Gaussians.
    """
    blurred = blur_gaussian(gray, std)
    y, x = (2.5 * std**0.75 * gradient for gradient in torch.gradient(blurred, dim=(2, 3)))
    scale = (x.square() + y.square() + MIN_GRADIENT**2) ** -0.25
    difference = 2 * (blurred - blur_gaussian(gray, 2 * std))
    orientation = torch.cat([x.square() - y.square(), 2 * x * y], 1) * scale**2
    return torch.cat([torch.cat([x, y, difference, orientation], 1) * scale, 1 / scale], 1)


def compute_saliency(image: Tensor, relu4_1: Tensor) -> Tensor:
    """Return (B, 1, H/8, W/8) in 0..1: high where features are rare within `image`, such as eyes or a single house."""
    positions = flatten_spatial(relu4_1)
    squares = (positions.float() - compute_mean(positions)).square()
    squares = squares / (squares.mean(1, keepdim=True) + 1e-3)
    rarity = unflatten_spatial(squares.norm(dim=2, keepdim=True), relu4_1)
    rarity = F.avg_pool2d(rarity, 3, 1, 1, count_include_pad=False)
    saliency = (rarity / (rarity.mean((2, 3), keepdim=True) + 1e-6) - 1.6).clamp(0, 1)
    return F.interpolate(saliency, [side // CELL_SIZE for side in image.shape[2:]], mode="bilinear")


def _whiten(features: Tensor, ridge: float) -> Tensor:
    positions = flatten_spatial(features)
    whitening = compute_whitening_matrix(compute_covariance(positions), 0.1, ridge)
    return unflatten_spatial((positions - compute_mean(positions)) @ whitening, features)
