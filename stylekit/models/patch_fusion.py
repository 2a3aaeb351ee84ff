"""The decoder's layers that read a patch composite and combine it with the decoded image."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.models.layers import ReflectConv2d, zero_parameters
from stylekit.models.linear_transform import LevelPair
from stylekit.ops.image import CELL_SIZE, FrequencyBands, blur_box, make_vector, split_frequency_bands, upsample_cells

GATE_BIASES = (0.2, 0.0, -1.0, -0.5)  # for the decoded, composite and content detail, and for the composite colors
MAX_DETAIL_GAIN = 1.25
SMOOTHED_DETAIL_GAIN = 1.5  # restores the contrast of edges


@dataclass(frozen=True)
class PatchInputs:
    composite: FrequencyBands  # (B, 3, H, W); `strength` has not been applied
    strength: Tensor  # (B, 1, 1, 1) in 0..1
    luminance_detail: Tensor  # (B, 1, H, W), of the content
    skips: LevelPair | None  # from `SkipConnections.project_content`


def smooth_detail(detail: Tensor, amount: Tensor) -> Tensor:
    """Remove the finest octave of the photo's `detail`, (B, 1, H, W), by `amount`, (B, 1, H/8, W/8) in 0..1.

    That octave is what looks photographic, while shapes are recognized by the coarser ones.
    """
    blurred = F.interpolate(F.avg_pool2d(detail, 4, 2, 1, count_include_pad=False), scale_factor=2, mode="bilinear")
    return detail.lerp(SMOOTHED_DETAIL_GAIN * blurred, upsample_cells(amount))


class PatchFusion(nn.Module):
    """Embeds the composite, and predicts per position how much of it goes into the output."""

    def __init__(self, quarter_width: int, half_width: int) -> None:
        super().__init__()
        self.color_embedding = zero_parameters(nn.Conv2d(3, quarter_width, 1))
        self.detail_embedding = zero_parameters(nn.Conv2d(3, quarter_width, 4, 4))
        self.fine_detail_embedding = zero_parameters(nn.Conv2d(3, half_width, 2, 2))
        self.gates = nn.Sequential(nn.Conv2d(quarter_width, 32, 1), nn.SiLU(), zero_parameters(ReflectConv2d(32, 4)))

    def embed_at_quarter_size(self, patches: PatchInputs) -> Tensor:
        colors = F.interpolate(patches.strength * (4 * patches.composite.colors - 2), scale_factor=2, mode="bilinear")
        return self.detail_embedding(4 * patches.strength * patches.composite.detail) + self.color_embedding(colors)

    def embed_at_half_size(self, patches: PatchInputs) -> Tensor:
        return self.fine_detail_embedding(4 * patches.strength * patches.composite.detail)

    def forward(self, decoded: Tensor, quarter: Tensor, patches: PatchInputs, color_gate: Tensor | None) -> Tensor:
        """`color_gate` is the fraction of the composite's lowest frequencies to remove, (B, 1, H/8, W/8)."""
        gates = (self.gates(quarter).float() + make_vector(GATE_BIASES, decoded)[:, None, None]).sigmoid().contiguous()
        decoded_gain, composite_gain, content_gain = (MAX_DETAIL_GAIN * gates[:, :3]).split(1, 1)
        bands = split_frequency_bands(decoded)
        color_offset = patches.strength * (patches.composite.colors - bands.colors)
        if color_gate is not None:
            color_offset = color_offset - color_gate * blur_box(color_offset, 2, passes=2)
        image = upsample_cells(bands.colors.addcmul(color_offset, F.avg_pool2d(gates[:, 3:], CELL_SIZE // 4)))
        for gain, detail in (
            (decoded_gain, bands.detail),
            (patches.strength * composite_gain, patches.composite.detail),
            (content_gain, patches.luminance_detail),
        ):
            image.addcmul_(upsample_cells(gain, 4), detail)
        return image


class SkipConnections(nn.Module):
    """Gives the deepest blocks the embedded composite and the content features before the linear transformation."""

    def __init__(self, input_widths: Sequence[int], eighth_width: int, quarter_width: int) -> None:
        super().__init__()
        self.content3 = zero_parameters(nn.Conv2d(input_widths[0], quarter_width, 1))
        self.content4 = zero_parameters(nn.Conv2d(input_widths[1], eighth_width, 1))
        self.guide_embedding = zero_parameters(nn.Conv2d(quarter_width, eighth_width, 2, 2))
        self.color_gate = nn.Sequential(
            nn.Conv2d(quarter_width, 16, 1), nn.SiLU(), zero_parameters(ReflectConv2d(16, 1))
        )

    def project_content(self, centered: LevelPair) -> LevelPair:
        """The result does not depend on the style, so it is computed once per content image."""
        return LevelPair(self.content3(centered.relu3_1), self.content4(centered.relu4_1))

    def embed_guide(self, guide: Tensor) -> Tensor:
        return self.guide_embedding(guide.relu())

    def predict_color_gate(self, quarter: Tensor) -> Tensor:
        return self.color_gate(F.avg_pool2d(quarter, 2)).float().sub(1).sigmoid()
