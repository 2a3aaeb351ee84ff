"""Universal and Style-specific Aesthetic-Guided Attention, USAesA (AesStyler section 3.2), at one level.

The style's feature maps are (B, positions, channels), so a 1x1 convolution is a linear layer. A stack is the paper's
F^{1:x}.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.models.layers import zero_parameters
from stylekit.ops.image import flatten_spatial, unflatten_spatial
from stylekit.ops.linalg import compute_mean

HIDDEN_WIDTH, CORRECTION_RANK = 64, 32


def normalize_instance(positions: Tensor) -> Tensor:
    """The large epsilon keeps the noise of an almost uniform image small."""
    centered = positions - compute_mean(positions)
    return centered * (compute_mean(centered.square()) + 0.02).rsqrt()


def compute_attention_moments(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """Return the attention-weighted mean M and standard deviation S of `value` (equations 5, 7 and 9)."""
    center = value.mean(1, keepdim=True)  # centering reduces the cancellation in E[V^2] - M^2
    powers = torch.cat([value - center, (value - center).square()], 2)
    # `scaled_dot_product_attention` has no fused CPU kernel for unequal widths, and its subnormal weights are slow.
    logits = query @ (key.mT * query.shape[2] ** -0.5)
    mean, square = (logits.maximum(logits.amax(2, keepdim=True) - 30).softmax(2) @ powers).chunk(2, 2)
    return mean + center, (square.float() - mean.float().square()).clamp_min(1e-4).sqrt().to(mean.dtype)


def apply_parameter_free_attention(
    content_stack: Tensor, content: Tensor, style_stack: Tensor, style: Tensor
) -> Tensor:
    """USAesA* of equation 14. The stacks and `content` are already normalized.

    `content_stack`, `content` and the result are (B, C, h, w). The stack may be smaller than the other two.
    """
    moments = compute_attention_moments(flatten_spatial(content_stack), style_stack, style)
    mean, std = (
        F.interpolate(unflatten_spatial(x, content_stack), content.shape[2:], mode="bilinear") for x in moments
    )
    return torch.addcmul(mean, std, content)


class LowRankResidual(nn.Module):
    """A 1x1 convolution stored as the identity plus a low-rank correction that is initialized to zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.Linear(width, CORRECTION_RANK)
        self.up = zero_parameters(nn.Linear(CORRECTION_RANK, width, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.up(self.down(x))


class USAesA(nn.Module):
    """The layers have the paper's names. At initialization, `forward` equals `apply_parameter_free_attention`."""

    def __init__(self, width: int, stack_width: int, aesthetic_width: int, aesthetic_stack_width: int) -> None:
        super().__init__()
        self.f_u, self.f_a1, self.f_a3 = (nn.Linear(aesthetic_stack_width, HIDDEN_WIDTH) for _ in range(3))
        self.f_a2, self.f_ua = LowRankResidual(aesthetic_width), nn.Linear(aesthetic_width, width)
        self.f_s1, self.f_s2 = nn.Linear(stack_width, HIDDEN_WIDTH), LowRankResidual(width)
        self.f_c, self.f_s3, self.f_s4 = (LowRankResidual(size) for size in (stack_width, stack_width, width))
        self.f_as = nn.Sequential(
            nn.Linear(width, HIDDEN_WIDTH), zero_parameters(nn.Linear(HIDDEN_WIDTH, width, bias=False))
        )

    def enhance_aesthetic_features(
        self, universal_stack: Tensor, universal: Tensor, specific_stack: Tensor, specific: Tensor
    ) -> Tensor:
        """Phase 1, equations 3 to 6: return F_ua."""
        query, key = self.f_u(normalize_instance(universal_stack)), self.f_a1(normalize_instance(specific_stack))
        mean, std = compute_attention_moments(query, key, self.f_a2(specific))
        return std * universal + mean

    def guide_style_features(
        self, aesthetic_stack: Tensor, enhanced: Tensor, style_stack: Tensor, style: Tensor
    ) -> Tensor:
        """Phase 2, equations 7 and 8: return F_as."""
        query, key = self.f_a3(normalize_instance(aesthetic_stack)), self.f_s1(style_stack)
        mean, std = compute_attention_moments(query, key, self.f_s2(style))
        return std * self.f_ua(enhanced) + mean

    def forward(
        self, content_stack: Tensor, content: Tensor, style_stack: Tensor, style: Tensor, guided: Tensor
    ) -> Tensor:
        """Phase 3, equations 9 and 10: return F_cs. `guided` is guidance * f_as(F_as), and is added to F_s."""
        query = unflatten_spatial(self.f_c(flatten_spatial(content_stack)), content_stack)
        return apply_parameter_free_attention(query, content, self.f_s3(style_stack), self.f_s4(style) + guided)
