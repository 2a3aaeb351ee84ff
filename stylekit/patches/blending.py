"""Blend the patch composites of several styles by selecting among them, since their average has less contrast."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from stylekit.ops.image import CELL_SIZE, FrequencyBands, blur_box, upsample_cells
from stylekit.ops.tree import compute_weighted_sum

TEMPERATURE = 0.03
ENERGY_RADIUS = 5  # cells; with a smaller one, strokes are cut short and the blend resembles a cross-fade
GUMBEL_STD = 1.28  # with Gumbel noise, the argmax of log(weight) + noise has probability `weight`


def compute_selection_logits(detail: Tensor) -> Tensor:
    """Return (B, 1, H/8, W/8): the local log energy of a composite's detail, standardized over the image."""
    energy = F.avg_pool2d(detail.square().mean(1, keepdim=True), CELL_SIZE)
    log_energy = blur_box((energy + 1e-5).log(), ENERGY_RADIUS)
    variance, mean = torch.var_mean(log_energy, (2, 3), keepdim=True)
    return GUMBEL_STD * (log_energy - mean) / ((variance + 1e-12).sqrt() + 1e-3)


def compute_selection_masks(logits: Sequence[Tensor], weights: Tensor) -> Tensor:
    """Return (B, K, H/8, W/8) for K styles with `weights` (K, B). The squares sum to 1, which preserves contrast.

    The style with the locally strongest strokes is selected, over an area about equal to its weight. The masks are
    continuous in `weights` and independent of the order of the styles.
    """
    masks = ((weights.T[..., None, None].log() + torch.cat(list(logits), 1)) / TEMPERATURE).softmax(1)
    return masks * masks.square().sum(1, keepdim=True).rsqrt()


def blend_composites(composites: Sequence[FrequencyBands], masks: Tensor, weights: Tensor) -> FrequencyBands:
    """Select the detail by `masks` from `compute_selection_masks`, and average the colors by `weights` (K, B)."""
    first_mask, *other_masks = upsample_cells(masks).split(1, 1)
    detail = composites[0].detail * first_mask
    for composite, mask in zip(composites[1:], other_masks, strict=True):
        detail.addcmul_(composite.detail, mask)
    return FrequencyBands(detail, compute_weighted_sum([composite.colors for composite in composites], weights))
