"""AesStyler's losses (equations 11 to 14)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.models.aesthetics.backbones import INPUT_SIZE
from stylekit.models.aesthetics.probes import Scorer
from stylekit.models.statistics import compute_moments
from stylekit.ops.image import blur_box, flatten_spatial
from training.losses.discriminator import run_convolutions


def compute_aesthetic_loss(scorer: Scorer, image: Tensor) -> Tensor:
    """Equation 11, at a random size, without the border, and with the gradient restricted to the low frequency band.

    These keep the generator from raising the score with adversarial textures or with a dark border. The gradient also
    leaves each channel's mean and standard deviation unchanged, since `match_colors` would undo that change.
    """
    std, mean = torch.std_mean(image, (2, 3), keepdim=True)
    image = (image - mean) * ((std.detach() + 0.01) / (std + 0.01)) + mean.detach()
    colors, margins = blur_box(image, 3, passes=2), torch.randint(image.shape[2] // 16, image.shape[2] // 8 + 1, (4,))
    image = F.pad(colors + (image - colors).detach(), (-margins).tolist())
    side = min(INPUT_SIZE, min(256, image.shape[2]) * int(torch.randint(5, 9, ())) // 8)
    image = F.interpolate(image, (side, side), mode="bilinear", antialias=True)
    return -scorer.compute_scores(image)


class AestheticDiscriminator(nn.Sequential):
    """D_aes of equation 12: distinguishes paintings from results, patch by patch, on relu3_1."""

    def __init__(self) -> None:
        super().__init__(
            nn.Conv2d(256, 64, 1), nn.LeakyReLU(0.2), nn.Conv2d(64, 64, 3, 2), nn.LeakyReLU(0.2), nn.Conv2d(64, 1, 3)
        )

    def compute_losses(self, fake: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Return the generator's non-saturating loss and the discriminator's loss."""
        generator_loss = F.softplus(-run_convolutions(self, fake, detach_weights=True).float())
        losses = generator_loss, F.softplus(-self(real).float()), F.softplus(self(fake.detach()).float())
        generator_loss, real_loss, fake_loss = (loss.mean((1, 2, 3)) for loss in losses)
        return generator_loss, real_loss + fake_loss


def stack_moments(levels: Sequence[Tensor]) -> list[Tensor]:
    """Return each level's channel means and standard deviations, (B, 2, C)."""
    return [torch.stack(compute_moments(level), 1) for level in levels]


def compute_global_style_loss(moments: Sequence[Tensor], target_moments: Sequence[Tensor]) -> Tensor:
    """Equation 13, on the `stack_moments` of relu2_1 to relu5_1."""
    pairs = zip(moments, target_moments, strict=True)
    return torch.stack([(x - y).square().mean(2).add(1e-8).sqrt().sum(1) for x, y in pairs]).sum(0)


def compute_local_feature_loss(levels: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """Equation 14. `targets` are the outputs of the parameter-free attention, (B, positions, C)."""
    pairs = zip(levels, targets, strict=True)
    return torch.stack([(flatten_spatial(x).float() - y).square().mean((1, 2)).sqrt() for x, y in pairs]).sum(0)
