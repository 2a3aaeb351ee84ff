"""Masks that follow a photo's edges at any output size.

Near its outline a coarse mask is unreliable. There, the mask is regressed on the photo's color, locally, from the
reliable pixels on both sides: a guided filter (He et al., 2010) with weights. The coefficients are smooth, so they
are fitted at a small size and applied to each full-size pixel, which recovers hair and exact edges.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from stylekit.io.arrays import convert_to_tensor
from stylekit.ops.image import blur_gaussian
from stylekit.postprocess.resampling import Box, resample_tile
from stylekit.sizes import limit_area, resize_image

FIT_SIDE = 512  # the regression sees this many pixels squared
CELL_SIDE = 4  # its coefficients have this stride
COLOR_VARIANCE_FLOOR = 2e-4
RELIABLE_MARGIN = 0.02  # a pixel is reliable if its whole neighborhood is this close to 0 or to 1
OUTLINE_AFFINITY = 12  # confidence starts to fall at two thirds of the tolerance from the outline
MIN_SUPPORT = 0.02  # the weight that each side needs in a window for full confidence
UNEXPLAINED, EXPLAINED = 0.45, 0.8  # confidence rises from 0 to 1 between these values of R squared


@dataclass(frozen=True)
class CoarseMask:
    image: Image.Image  # gray, stretched over the photo
    tolerance: float  # the possible error of its outline, as a fraction of the square root of the photo's area
    opacity: float = 1.0  # multiplies the result


@dataclass(frozen=True)
class FittedMask:
    prior: Tensor  # (1, 1, H, W): the coarse mask
    confidence: Tensor  # (1, 1, h, w): the weight of the regression against `prior`
    coefficients: Tensor  # (1, 4, h / CELL_SIDE, w / CELL_SIDE): for red, green, blue and a constant

    def compute_tile(self, photo: Image.Image, box: Box) -> Tensor:
        """Return `box` of the mask at the size of `photo`, as (1, 1, height, width) in 0..1."""
        colors = convert_to_tensor(photo.crop(box), self.prior.device)
        slopes, offset = resample_tile(self.coefficients, photo.size, box).split([3, 1], 1)
        # Stretching makes noise in the colors saturate, so that no faint halo remains on either side.
        estimate = (0.5 + 1.4 * ((slopes * colors).sum(1, keepdim=True) + offset - 0.5)).clamp_(0, 1)
        prior, confidence = (resample_tile(x, photo.size, box) for x in (self.prior, self.confidence))
        return prior.lerp(estimate, confidence)


def fit_mask(mask: CoarseMask, photo: Image.Image, device: torch.device) -> FittedMask:
    """`photo` is RGB, at any size."""
    guide = limit_area(photo, FIT_SIDE)
    colors, labels = (convert_to_tensor(resize_image(x, guide.size), device) for x in (guide, mask.image))
    radius = max(1, round(mask.tolerance * math.sqrt(guide.width * guide.height)))
    inside, outside = ((_dilate(x, radius) < RELIABLE_MARGIN).float() for x in (1 - labels, labels))
    sigma = max(1.0, 1.5 * radius / CELL_SIDE)

    def average(values: Tensor) -> Tensor:
        """Return local means, as (h, w, channels)."""
        cells = F.adaptive_avg_pool2d(values, (math.ceil(guide.height / CELL_SIDE), math.ceil(guide.width / CELL_SIDE)))
        return blur_gaussian(cells, sigma)[0].permute(1, 2, 0)

    # Both sides get equal weight, so the regression is Fisher's discriminant between their colors.
    moments = torch.cat([torch.ones_like(labels), colors, (colors[:, :, None] * colors[:, None]).flatten(1, 2)], 1)
    sums = torch.stack([average(moments * side) for side in (inside, outside)])
    support = sums[..., :1]
    means, squares = (sums[..., 1:] / support.clamp_min(1e-6)).split([3, 9], -1)
    covariance = (squares.unflatten(-1, (3, 3)) - means[..., None] * means[..., None, :]).mean(0)
    difference = means[0] - means[1]
    direction = torch.linalg.solve(covariance + COLOR_VARIANCE_FLOOR * torch.eye(3, device=device), difference)
    separation = (direction * difference).sum(-1, keepdim=True)  # the squared Mahalanobis distance
    slopes = direction / separation.clamp_min(1)
    offset = 0.5 - (slopes * means.mean(0)).sum(-1, keepdim=True)
    explained = ((separation / (separation + 4) - UNEXPLAINED) / (EXPLAINED - UNEXPLAINED)).clamp(0, 1)
    confidence = explained * (support.amin(0) / MIN_SUPPORT).clamp(0, 1)
    coefficients, confidence = torch.cat([slopes, offset, confidence], -1).permute(2, 0, 1)[None].split([4, 1], 1)
    confidence = F.interpolate(confidence, labels.shape[2:], mode="bilinear") * (1 - inside - outside)
    # Far from the coarse outline, a similar color is more likely a coincidence.
    smooth = blur_gaussian(labels, radius / 2)
    confidence = confidence * (OUTLINE_AFFINITY * smooth * (1 - smooth)).clamp(0, 1)
    prior = convert_to_tensor(mask.image, device)
    return FittedMask(prior, confidence, coefficients.contiguous())


def _dilate(mask: Tensor, radius: int) -> Tensor:
    size = 2 * radius + 1
    return F.max_pool2d(F.max_pool2d(mask, (1, size), 1, (0, radius)), (size, 1), 1, (radius, 0))
