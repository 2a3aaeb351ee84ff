"""The image losses that all style transfer models share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from stylekit.models.encoders import Features, VggEncoder
from stylekit.ops.image import compute_gram
from training.losses import features as feature_losses
from training.losses import pixels as pixel_losses
from training.losses.pixels import blend_with_partner
from training.losses.stvae import compute_content_l1_loss, compute_gram_loss

FEATURE_LOSS_NAMES = (
    "gram",
    "subject_gram",
    "energy",
    "nearest_neighbor",
    "content",
    "content_l1",
    "style_adversarial",
    "style_discriminator",
)
PIXEL_LOSS_NAMES = ("ssim", "detail", "coarse_ssim", "face_structure", "patch_coverage", "checkerboard", "range")
COLOR_LOSS_NAMES = ("palette", "local_affine_color")
FACE_CONTENT_WEIGHT = 0.7  # added to the weight of the positions on faces in `content`
# At abstraction 0 and 1: the limits above which `content_hinge` applies, and the minimum for `face_structure`.
CONTENT_LIMITS, COARSE_SSIM_LIMITS, FACE_CORRELATIONS = (0.6, 0.72), (0.52, 0.66), (0.86, 0.76)


@dataclass(frozen=True)
class ContentTargets:
    image: Tensor  # (B, 3, H, W)
    relu4_1: Tensor  # of the loss network
    face_mask: Tensor  # (B, 1, H/8, W/8)
    subject_mask: Tensor  # (B, 1, H/8, W/8)


@dataclass(frozen=True)
class StyleTargets:
    image: Tensor  # (B, 3, h, w)
    grams: list[Tensor]  # relu1_1 to relu5_1
    moments: list[Tensor]  # relu2_1 to relu5_1, (B, 2, C)
    relu2_1: Tensor
    relu3_1: Tensor
    relu4_1: Tensor


@dataclass(frozen=True)
class Targets:
    content: ContentTargets
    style: StyleTargets
    partner_weight: Tensor  # (B,): see `blend_with_partner`
    abstraction: Tensor  # (B,)
    luminance_detail: Tensor  # (B, 1, H, W)
    patch_detail: Tensor  # (B, 3, H, W): the composite's detail times the patch strength


def interpolate_weights(knots: Sequence[float], abstraction: Tensor) -> Tensor:
    """Return the piecewise linear function of `abstraction` that has the values `knots` at even steps from 0 to 1."""
    position = abstraction * (len(knots) - 1)
    return torch.stack([value * (1 - (position - index).abs()).relu() for index, value in enumerate(knots)]).sum(0)


def compute_feature_losses(
    names: Collection[str], vgg: VggEncoder, discriminators: nn.ModuleDict, image: Tensor, targets: Targets
) -> tuple[dict[str, Tensor], Features]:
    """Return those of FEATURE_LOSS_NAMES that are in `names`, and the features of `image`."""
    features, content, style, partner_weight = vgg(image), targets.content, targets.style, targets.partner_weight
    target_grams, losses = [blend_with_partner(gram, partner_weight) for gram in style.grams], {}
    if "gram" in names or "energy" in names:
        grams = [compute_gram(level) for level in features.list_levels()]
        losses["gram"] = compute_gram_loss(grams, target_grams)
        losses["energy"] = feature_losses.compute_energy_loss(grams[:4], target_grams[:4])
    if "subject_gram" in names:
        grams = [feature_losses.compute_masked_gram(level, content.subject_mask) for level in features.list_levels(4)]
        coverage = content.subject_mask.mean((1, 2, 3)) / feature_losses.SUBJECT_FRACTION
        losses["subject_gram"] = compute_gram_loss(grams, target_grams[:4]) * coverage.clamp_max(1)
    if "nearest_neighbor" in names:
        levels = (features.relu3_1, style.relu3_1, 5), (features.relu4_1, style.relu4_1, 1)
        distances = [feature_losses.compute_nearest_neighbor_loss(x, y, partner_weight > 0, n) for x, y, n in levels]
        losses["nearest_neighbor"] = torch.stack(distances).mean(0)
    if "content" in names:
        pair = vgg.remove_scales(features.relu4_1), vgg.remove_scales(content.relu4_1)
        losses["content"] = feature_losses.compute_correlation_loss(*pair, 1 + FACE_CONTENT_WEIGHT * content.face_mask)
    if "content_l1" in names:
        losses["content_l1"] = compute_content_l1_loss(features.relu4_1, content.relu4_1)
    if "style_discriminator" in names:
        pairs = [x(getattr(features, name), getattr(style, name), partner_weight) for name, x in discriminators.items()]
        losses["style_adversarial"] = torch.stack([generator_loss for generator_loss, _ in pairs]).mean(0)
        losses["style_discriminator"] = torch.stack([discriminator_loss for _, discriminator_loss in pairs]).mean(0)
    return losses, features


def compute_pixel_losses(names: Collection[str], image: Tensor, targets: Targets) -> dict[str, Tensor]:
    """Return those of PIXEL_LOSS_NAMES and COLOR_LOSS_NAMES that are in `names`."""
    content = targets.content
    functions: dict[str, Callable[[], Tensor]] = {
        "ssim": lambda: pixel_losses.compute_ssim_loss(image, content.image),
        "detail": lambda: pixel_losses.compute_detail_loss(image, content.image),
        "coarse_ssim": lambda: pixel_losses.compute_coarse_ssim_loss(image, content.image),
        "face_structure": lambda: pixel_losses.compute_face_structure_loss(
            image, content.image, content.face_mask, interpolate_weights(FACE_CORRELATIONS, targets.abstraction)
        ),
        "patch_coverage": lambda: pixel_losses.compute_patch_coverage_loss(
            image, targets.patch_detail, targets.luminance_detail
        ),
        "checkerboard": lambda: pixel_losses.compute_checkerboard_loss(image),
        "range": lambda: pixel_losses.compute_range_loss(image),
        "palette": lambda: pixel_losses.compute_palette_loss(image, targets.style.image, targets.partner_weight),
        "local_affine_color": lambda: pixel_losses.compute_local_affine_color_loss(image, content.image),
    }
    return {name: function() for name, function in functions.items() if name in names}


def compute_content_hinge_loss(content_loss: Tensor, coarse_ssim_loss: Tensor, abstraction: Tensor) -> Tensor:
    """Penalize only the samples that keep too little content. With a bold style, the composite alone would win."""
    content_limit, coarse_limit = (interpolate_weights(x, abstraction) for x in (CONTENT_LIMITS, COARSE_SSIM_LIMITS))
    return (content_loss - content_limit).relu() + 0.5 * (coarse_ssim_loss - coarse_limit).relu()
