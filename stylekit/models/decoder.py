"""The decoder that all models share: relu3_1 and relu4_1 features in, an image out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.models.layers import NormalizedResidualBlock, ReflectConv2d, ResidualBlock, zero_parameters
from stylekit.models.patch_fusion import PatchFusion, PatchInputs, SkipConnections
from stylekit.ops.linalg import disable_autocast
from stylekit.ops.noise import NoiseStream, sample_noise

NOISE_CHANNELS = 4
CONTROL_SCALE = 3.0


@dataclass(frozen=True)
class DecoderFeatures:
    quarter: Tensor  # (B, widths[1], H/4, W/4): relu3_1 after the decoder's `input3`
    eighth: Tensor  # (B, widths[0], H/8, W/8): relu4_1 after its `input4`
    summary: Tensor  # (B, S), the standardized style summary


@dataclass(frozen=True)
class Controls:
    abstraction: Tensor  # (B,) in 0..1
    patch_strength: Tensor  # (B,) in 0..1
    face_mask: Tensor  # (B, 1, H/8, W/8) in 0..1
    noise: Tensor  # (B, NOISE_CHANNELS, H/4, W/4), standard normal: the source of texture where patches are off


def sample_decoder_noise(face_mask: Tensor, seed: Tensor | int = 0) -> Tensor:
    """Return `Controls.noise` for the size of `face_mask`. All samples of a batch get the same noise."""
    batch_size, _, height, width = face_mask.shape
    noise = sample_noise((1, NOISE_CHANNELS, 2 * height, 2 * width), seed, NoiseStream.DECODER, face_mask.device)
    return noise.expand(batch_size, -1, -1, -1)


class ControlEncoder(nn.Module):
    """Embeds `Controls` in the condition vector and in the features at 1/4 size. It is initialized to zero."""

    def __init__(self, condition_width: int, quarter_width: int) -> None:
        super().__init__()
        self.to_condition = zero_parameters(nn.Linear(2, condition_width, bias=False))
        self.to_features = zero_parameters(nn.Conv2d(3 + NOISE_CHANNELS, quarter_width, 1, bias=False))

    def forward(self, controls: Controls) -> tuple[Tensor, Tensor]:
        noise_scale = 1 - controls.patch_strength
        scalars = CONTROL_SCALE * torch.stack([controls.abstraction, noise_scale], 1)
        maps = [
            scalars[..., None, None].expand(-1, -1, *controls.noise.shape[2:]),
            F.interpolate(CONTROL_SCALE * controls.face_mask, scale_factor=2, mode="bilinear"),
            noise_scale[:, None, None, None] * controls.noise,
        ]
        inputs = torch.cat(maps, 1).contiguous(memory_format=torch.channels_last)
        return self.to_condition(scalars), self.to_features(inputs)


class OutputHead(nn.Module):
    """Nearest-neighbor upsampling by 2, then two 3x3 convolutions.

    They are evaluated at the input size, with each 2x2 block of pixels as channels, which is several times as fast.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(width, width, 3), nn.Conv2d(width, 3, 3)

    def forward(self, x: Tensor) -> Tensor:
        with disable_autocast(x):
            # Along one axis, pixel i of a block reads pixel p of block t through tap k if i + k = 2t + p.
            taps = torch.eye(4, device=x.device).unfold(1, 3, 1).transpose(0, 1).unflatten(1, (2, 2))
            weight1 = torch.einsum("itpk,jurl,ockl->oijctu", taps, taps, self.conv1.weight).flatten(0, 2)
            weight2 = (
                torch.einsum("itpk,jurl,ockl->oijcprtu", taps, taps, self.conv2.weight).flatten(3, 5).flatten(0, 2)
            )
            x = F.pad(x, (1, 1, 1, 1), mode="replicate")
        bias1, bias2 = (
            conv.get_parameter("bias")[:, None].expand(-1, 4).flatten() for conv in (self.conv1, self.conv2)
        )
        blocks = F.conv2d(F.conv2d(x, weight1, bias1).relu_(), weight2, bias2)
        # `F.pixel_shuffle`, in one copy from channels-last to planes
        return blocks.float().unflatten(1, (3, 2, 2)).permute(0, 1, 4, 2, 5, 3).flatten(4).flatten(2, 3)


class DecoderStage(nn.Module):
    """The blocks at one size, then a convolution to the width of the next."""

    def __init__(
        self, widths: tuple[int, int], depth: int, normalized_depth: int, hidden_fraction: float, condition_width: int
    ) -> None:
        super().__init__()
        block_widths = widths[0], max(1, round(hidden_fraction * widths[0])), condition_width
        self.blocks = nn.ModuleList(ResidualBlock(*block_widths) for _ in range(depth))
        self.normalized_blocks = nn.ModuleList(NormalizedResidualBlock(*block_widths) for _ in range(normalized_depth))
        self.projection = ReflectConv2d(*widths)

    def forward(self, x: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features before and after the projection."""
        for block in (*self.blocks, *self.normalized_blocks):
            x = block(x, condition)
        return x, self.projection(x)


@dataclass(frozen=True)
class DecoderConfig:
    widths: tuple[int, int, int, int] = (192, 128, 48, 16)  # channels at 1/8, 1/4, 1/2 and full size
    depths: tuple[int, int, int] = (2, 2, 1)  # `ResidualBlock`s at the first three sizes
    normalized_depths: tuple[int, int, int] = (0, 0, 0)  # the `NormalizedResidualBlock`s after them
    hidden_fractions: tuple[float, float, float] = (1.0, 1.0, 1.0)  # the blocks' hidden channels, relative to `widths`
    patches: bool = False  # whether it takes a patch composite
    skip_connections: bool = False  # with `patches`: whether it has `SkipConnections`


class Decoder(nn.Module):
    def __init__(self, config: DecoderConfig, input_widths: Sequence[int], summary_size: int) -> None:
        """`input_widths` are those of relu3_1 and relu4_1."""
        super().__init__()
        eighth, quarter, half, full = config.widths
        self.condition = nn.Sequential(
            nn.Linear(summary_size, eighth), nn.SiLU(), nn.Linear(eighth, eighth), nn.LayerNorm(eighth), nn.SiLU()
        )
        self.input3, self.input4 = nn.Conv2d(input_widths[0], quarter, 1), nn.Conv2d(input_widths[1], eighth, 1)
        shapes = zip(
            pairwise(config.widths), config.depths, config.normalized_depths, config.hidden_fractions, strict=True
        )
        self.stages = nn.ModuleList(DecoderStage(*shape, eighth) for shape in shapes)
        self.output_head = OutputHead(full)
        self.control_encoder = ControlEncoder(eighth, quarter)
        self.patch_fusion = PatchFusion(quarter, half) if config.patches else None
        has_skips = config.patches and config.skip_connections
        self.skip_connections = SkipConnections(input_widths, eighth, quarter) if has_skips else None

    def project_features(self, relu3_1: Tensor, relu4_1: Tensor, summary: Tensor) -> DecoderFeatures:
        return DecoderFeatures(self.input3(relu3_1), self.input4(relu4_1), summary)

    def forward(
        self, features: DecoderFeatures, controls: Controls | None = None, patches: PatchInputs | None = None
    ) -> Tensor:
        """Return (B, 3, H, W) in float32, not clamped. A decoder with `config.patches` needs `patches`."""
        fusion, skips = self.patch_fusion, self.skip_connections
        eighth_stage, quarter_stage, half_stage = self.stages
        condition = self.condition(features.summary.asinh())  # bold styles are many standard deviations from the mean
        eighth, quarter = features.eighth, features.quarter  # they may be cached, so are not changed in place
        guide = fusion.embed_at_quarter_size(patches) if fusion and patches else None
        if controls:
            control_condition, control_features = self.control_encoder(controls)
            condition = condition + control_condition
            guide = control_features if guide is None else guide.add_(control_features)
        if guide is not None:
            quarter = quarter + guide
            if skips and patches and patches.skips:
                eighth = skips.embed_guide(guide).add_(patches.skips.relu4_1).add_(eighth)
                quarter += patches.skips.relu3_1
        upsampled = F.interpolate(eighth_stage(eighth, condition)[1], scale_factor=2, mode="bilinear")
        quarter, projected = quarter_stage(upsampled.to(quarter.dtype).add_(quarter), condition)
        half = F.interpolate(projected, scale_factor=2)
        if fusion and patches:
            half += fusion.embed_at_half_size(patches)
        image = self.output_head(half_stage(half, condition)[1]).add_(0.5)
        if fusion and patches:
            image = fusion(image, quarter, patches, skips.predict_color_gate(quarter) if skips else None)
        return image
