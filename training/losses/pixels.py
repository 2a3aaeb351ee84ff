"""Losses on pixels. Images are (B, 3, H, W) in 0..1 and float32; call these outside autocast."""

import torch
import torch.nn.functional as F
from torch import Tensor

from stylekit.ops.image import (
    CELL_SIZE,
    blur_box,
    compute_gradients,
    compute_luminance,
    flatten_spatial,
    split_frequency_bands,
)

UNIFORM_GRADIENT = 0.011  # the gradient of the content's luminance detail below which an area is uniform
UNIFORM_COVERAGE, DETAILED_COVERAGE = 0.85, 0.3  # the gain that the composite's detail should have in each kind of area
PALETTE_SAMPLE_COUNT, PALETTE_DIRECTION_COUNT = 2048, 8
SSIM_RADIUS = 5
SMALL_FACE_AREA = 0.02  # the fraction of the image at which a face's loss has half its weight


def clamp_with_inward_gradient(image: Tensor) -> Tensor:
    """Clamp to 0..1. Outside that range, only a gradient that leads back into it passes."""
    excess, alias = (image - image.clamp(0, 1)).detach(), image.view_as(image)
    if alias.requires_grad:
        alias.register_hook(lambda gradient: gradient * (gradient * excess >= 0))
    return alias - excess


def compute_range_loss(image: Tensor) -> Tensor:
    return (image - image.clamp(0, 1)).abs().mean((1, 2, 3))


def compute_ssim_map(prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gray-level SSIM (Wang et al. 2004) and the local variance of `target`, (B, H - 10, W - 10) each."""

    def make_window(size: int) -> Tensor:
        positions = torch.arange(size, device=target.device)
        offsets = positions - positions[SSIM_RADIUS:-SSIM_RADIUS, None]
        return F.normalize(torch.exp(-offsets.square() / 4.5) * (offsets.abs() <= SSIM_RADIUS), p=1, dim=1)

    x, y = compute_luminance(prediction)[:, 0], compute_luminance(target)[:, 0]
    moments = make_window(x.shape[1]) @ torch.stack([x, y, x * x, y * y, x * y]) @ make_window(x.shape[2]).T
    mean_x, mean_y, square_x, square_y, product = moments
    variance_x, variance_y = square_x - mean_x.square(), square_y - mean_y.square()
    luminance = (2 * mean_x * mean_y + 1e-4) / (mean_x.square() + mean_y.square() + 1e-4)
    return luminance * (2 * (product - mean_x * mean_y) + 9e-4) / (variance_x + variance_y + 9e-4), variance_y


def compute_ssim_loss(prediction: Tensor, target: Tensor) -> Tensor:
    return 1 - compute_ssim_map(prediction, target)[0].mean((1, 2))


def compute_coarse_ssim_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """SSIM at 1/4 size, where strokes average out and halos do not."""
    return compute_ssim_loss(F.avg_pool2d(prediction, 4), F.avg_pool2d(target, 4))


def compute_detail_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """1 - SSIM, only where `target` has detail. Plain SSIM also rewards leaving uniform areas without strokes."""
    ssim, variance = compute_ssim_map(prediction, target)
    return ((1 - ssim) * variance / (variance + 2e-4)).mean((1, 2))


def compute_face_structure_loss(prediction: Tensor, target: Tensor, face_mask: Tensor, minimum: Tensor) -> Tensor:
    """The amount by which the correlation of the band-passed luminance on faces is below `minimum`, (B,).

    Unlike SSIM, a correlation does not depend on contrast, so it protects dark faces as much as light ones.
    """
    x, y = (F.avg_pool2d(compute_luminance(image), 2) for image in (prediction, target))
    x, y = (image - blur_box(image, 2, passes=2) for image in (x, y))
    weights = F.interpolate(face_mask, x.shape[2:], mode="bilinear").square()
    covariance, variance_x, variance_y = ((weights * product).mean((1, 2, 3)) for product in (x * y, x * x, y * y))
    area = weights.mean((1, 2, 3))
    return (minimum - covariance * (variance_x * variance_y + 1e-16).rsqrt()).relu() * area / (area + SMALL_FACE_AREA)


def compute_patch_coverage_loss(prediction: Tensor, composite_detail: Tensor, luminance_detail: Tensor) -> Tensor:
    """The shortfall of the composite's detail in `prediction`, which the content loss alone would keep off edges."""

    def pool_locally(x: Tensor) -> Tensor:
        return F.avg_pool2d(F.avg_pool2d(x.mean(1, keepdim=True), CELL_SIZE // 2), 3, 1, 1, count_include_pad=False)

    uniformity = 1 / (1 + (pool_locally(compute_gradients(luminance_detail).square()) / UNIFORM_GRADIENT**2).square())
    target_gain = DETAILED_COVERAGE + (UNIFORM_COVERAGE - DETAILED_COVERAGE) * uniformity
    energy = pool_locally(composite_detail.square())
    # The content's own detail would count as the composite's wherever the two correlate.
    covariance = pool_locally((split_frequency_bands(prediction).detail - 0.7 * luminance_detail) * composite_detail)
    return ((target_gain * energy - covariance).relu() / (energy + 3e-4)).clamp_max(1).mean((1, 2, 3))


def compute_checkerboard_loss(image: Tensor) -> Tensor:
    """The amplitude of fine chroma patterns with the period of the decoder's grid, which gray SSIM cannot see."""
    chroma = image - image.mean(1, keepdim=True)
    fine = chroma[..., 4:-4, 4:-4] - F.avg_pool2d(chroma[..., 2:-2, 2:-2], 5, 1)
    return F.avg_pool2d(F.pixel_unshuffle(fine, 4), 5, 2).square().mean((1, 2, 3)).add(1e-7).sqrt()


def compute_local_affine_color_loss(prediction: Tensor, content: Tensor) -> Tensor:
    """The residual of a local affine fit from the content's low-frequency colors (as in Levin et al. 2008)."""

    def extract_windows(image: Tensor) -> Tensor:
        # Multiples of 4 give an odd number of cells, with which the windows reach all four sides.
        height, width = (4 * round(side / 24) for side in image.shape[2:])
        cells = F.avg_pool2d(F.adaptive_avg_pool2d(image, (height, width)), 4, 2)
        side = min(5, *cells.shape[2:])
        cells = cells.unfold(2, side, 2).unfold(3, side, 2).flatten(4)
        return (cells - cells.mean(4, keepdim=True)).permute(0, 2, 3, 1, 4) / side

    outputs, inputs = extract_windows(prediction), extract_windows(content)
    inverse = torch.linalg.inv_ex(inputs @ inputs.mT + 1e-4 * torch.eye(3, device=inputs.device)).inverse
    return (outputs - outputs @ inputs.mT @ (inverse @ inputs)).square().sum((3, 4)).add(1e-5).sqrt().mean((1, 2))


def compute_palette_loss(prediction: Tensor, style: Tensor, partner_weight: Tensor) -> Tensor:
    """The sliced Wasserstein distance to the barycenter of the colors of each style and its blend partner."""
    directions = F.normalize(torch.randn(PALETTE_DIRECTION_COUNT, 3, device=style.device), dim=1)

    def compute_quantiles(image: Tensor) -> Tensor:
        pixels = flatten_spatial(image)
        index = torch.linspace(0, pixels.shape[1] - 1, PALETTE_SAMPLE_COUNT, device=image.device).long()
        return (directions @ pixels.index_select(1, index).mT).sort().values

    return (
        (compute_quantiles(prediction) - blend_with_partner(compute_quantiles(style), partner_weight))
        .abs()
        .mean((1, 2))
    )


def blend_with_partner(values: Tensor, partner_weight: Tensor) -> Tensor:
    """In a batch, each sample's style is blended with that of the previous sample, which has `partner_weight` (B,)."""
    return values.lerp(values.roll(1, 0), partner_weight.view(-1, *[1] * (values.ndim - 1)).to(values.dtype))
