"""AesStyler's generator (Figure 2). docs/models.md lists the departures from the paper."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.models.aesstyler.codebook import Codebook, CodebookConfig
from stylekit.models.aesstyler.usaesa import HIDDEN_WIDTH, USAesA, normalize_instance
from stylekit.models.aesthetics.backbones import INPUT_SIZE, AestheticBranch
from stylekit.models.decoder import DecoderFeatures
from stylekit.models.encoders import Features
from stylekit.models.interface import ContentEncoding, StyleTransferConfig, StyleTransferModel
from stylekit.models.layers import zero_parameters
from stylekit.models.linear_transform import LevelPair
from stylekit.models.statistics import compute_summary
from stylekit.ops.image import flatten_spatial, unflatten_spatial

ATTENTION_DEPTHS = (3, 4, 5)  # relu3_1, relu4_1 and relu5_1


@dataclass(frozen=True)
class AesStylerConfig(StyleTransferConfig):
    keys: int = 24  # attention reads at most keys x keys positions of the style
    query_stride: int = 1  # the content's stacks at relu3_1 and relu4_1 are pooled by this
    focus: float = 0.1  # scales the style stacks, and so the logits of phases 2 and 3; at 0 attention is uniform
    entries: int = 1000  # of the codebook
    grid: int = 3  # the side of the codebook's value maps
    universal: bool = True  # false is Table 3's "w/o UAC"
    specific: bool = True  # false is "w/o TANet"; both false is "w/o USAesA"


@dataclass(frozen=True)
class StyleFeatures:
    summary: Tensor  # (B, S), standardized
    coloring: LevelPair  # (B, rank, rank)
    stacks: list[Tensor]  # F_s^{1:x}, normalized: (B, positions, C) per attention level
    levels: list[Tensor]  # F_s^x: (B, C, keys, keys) per attention level
    specific: list[Tensor]  # F_a: five maps of (B, C, h, w)
    universal: list[Tensor]  # F_u: five maps of (B, C, grid, grid)


@dataclass(frozen=True)
class GuidedStyle:
    summary: Tensor  # (B, S), standardized
    summary_offset: Tensor  # (B, S), added at guidance 1
    coloring: LevelPair  # (B, rank, rank)
    stacks: list[Tensor]  # as in `StyleFeatures`
    values: list[Tensor]  # F_s^x: (B, positions, C) per attention level
    value_offsets: list[Tensor]  # f_as(F_as), added at guidance 1


def stack_levels(features: Features) -> list[Tensor]:
    """Return F^{1:x} for each attention level: all levels up to x, pooled to its size and concatenated."""
    stack, *deeper_levels = features.list_levels()
    stacks = [stack]
    for level in deeper_levels:
        stacks.append(torch.cat([F.avg_pool2d(stacks[-1], stacks[-1].shape[2] // level.shape[2]), level], 1))
    return [stacks[depth - 1] for depth in ATTENTION_DEPTHS]


class AesStyler(StyleTransferModel[StyleFeatures, GuidedStyle, DecoderFeatures]):
    config: AesStylerConfig
    supports_guidance = True
    encoder_depth = 5

    def __init__(self, config: AesStylerConfig) -> None:
        super().__init__(config)
        widths, aesthetic_widths = self.encoder.widths, AestheticBranch.widths
        self.aesthetic_branch = AestheticBranch().requires_grad_(False)
        self.codebook = Codebook(CodebookConfig(config.backbone, config.entries, config.grid, widths[3]))
        self.adapters = nn.ModuleList(nn.Linear(width, width) for width in aesthetic_widths)
        self.attentions = nn.ModuleList(
            USAesA(widths[x - 1], sum(widths[:x]), aesthetic_widths[x - 1], sum(aesthetic_widths[:x]))
            for x in ATTENTION_DEPTHS
        )
        self.merge = zero_parameters(nn.Linear(widths[4], widths[3], bias=False))
        self.to_summary = nn.Sequential(
            nn.Linear(sum(widths[2:]), HIDDEN_WIDTH),
            zero_parameters(nn.Linear(HIDDEN_WIDTH, len(self.summary_standardizer.mean), bias=False)),
        )

    def compute_attention_queries(self, features: Features) -> list[Tensor]:
        *decoded, deepest = stack_levels(features)
        stacks = *(F.avg_pool2d(x, self.config.query_stride) for x in decoded), deepest
        return [unflatten_spatial(normalize_instance(flatten_spatial(x)), x) for x in stacks]

    def compute_style_statistics(self, image: Tensor, features: Features) -> StyleFeatures:
        def subsample(level: Tensor) -> Tensor:
            return F.interpolate(level, [min(self.config.keys, side) for side in level.shape[2:]], mode="nearest-exact")

        return StyleFeatures(
            self.summary_standardizer(compute_summary(image, features.list_levels(4))),
            self.linear_transform.compute_coloring(features),
            [self.config.focus * normalize_instance(flatten_spatial(subsample(x))) for x in stack_levels(features)],
            [subsample(features.list_levels()[depth - 1]) for depth in ATTENTION_DEPTHS],
            self.aesthetic_branch(F.interpolate(image, (INPUT_SIZE, INPUT_SIZE), mode="bilinear", antialias=True)),
            self.codebook(Codebook.compute_keys(self.encoder.remove_scales(features.relu4_1))),
        )

    def embed_style(self, statistics: StyleFeatures) -> GuidedStyle:
        """Phases 1 and 2 of USAesA."""
        specific, universal = (
            [unflatten_spatial(adapter(flatten_spatial(x)), x) for adapter, x in zip(self.adapters, maps, strict=True)]
            for maps in (statistics.specific, statistics.universal)
        )
        guided, offsets = [], []
        levels = zip(ATTENTION_DEPTHS, self._list_attentions(), statistics.stacks, statistics.levels, strict=True)
        for depth, attention, stack, level in levels:
            guided.append(self._guide_level(attention, specific[:depth], universal[:depth], stack, level))
            offsets.append(attention.f_as(guided[-1]))
        summary_offset = self.to_summary(torch.cat([x.mean(1) for x in guided], 1))
        values = [flatten_spatial(level) for level in statistics.levels]
        return GuidedStyle(statistics.summary, summary_offset, statistics.coloring, statistics.stacks, values, offsets)

    def compute_code(self, content: ContentEncoding, style: GuidedStyle, guidance: Tensor) -> DecoderFeatures:
        """Phase 3 of USAesA."""
        assert content.attention_queries is not None
        amount = guidance[:, None] * (self.config.universal or self.config.specific)
        queries, normalized = content.attention_queries, self.normalize_content(content, style.coloring, style.values)
        offsets = [amount[..., None] * offset for offset in style.value_offsets]
        levels = zip(self.attentions, queries, normalized, style.stacks, style.values, offsets, strict=True)
        relu3_1, relu4_1, relu5_1 = (attention(*arguments) for attention, *arguments in levels)
        merged = unflatten_spatial(self.merge(flatten_spatial(relu5_1)), relu5_1)
        relu4_1 = relu4_1 + F.interpolate(merged, scale_factor=2, mode="bilinear")
        return self.decoder.project_features(relu3_1, relu4_1, style.summary + amount * style.summary_offset)

    def transform(self, content: ContentEncoding, code: DecoderFeatures) -> DecoderFeatures:
        return code

    def normalize_content(self, content: ContentEncoding, coloring: LevelPair, values: list[Tensor]) -> list[Tensor]:
        """Return Norm(F_c) of equation 10 per attention level.

        Attention restores only each channel's mean and standard deviation, so the two levels that the decoder reads
        first get the style's channel correlations.
        """
        assert content.attention_queries is not None
        *decoded_values, deepest_values = values
        zero_means = LevelPair(*(torch.zeros_like(x[:, 0]) for x in decoded_values))
        colored = zip(self.linear_transform(content.statistics, coloring, zero_means), decoded_values, strict=True)
        normalized = [x / ((y.var(1) + 1e-12).sqrt() + 0.02)[..., None, None] for x, y in colored]
        return [*normalized, content.attention_queries[-1][:, -deepest_values.shape[2] :]]

    def _list_attentions(self) -> list[USAesA]:
        return [attention for attention in self.attentions if isinstance(attention, USAesA)]

    def _guide_level(
        self, attention: USAesA, specific: Sequence[Tensor], universal: Sequence[Tensor], stack: Tensor, level: Tensor
    ) -> Tensor:
        """Return F_as on the grid of the style's `level`."""
        specific, universal = (
            [flatten_spatial(F.interpolate(x, level.shape[2:], mode="bilinear")) for x in maps]
            for maps in (specific, universal)
        )
        source = specific if self.config.specific else universal
        source_stack, enhanced = torch.cat(source, 2), source[-1]
        if self.config.specific and self.config.universal:
            enhanced = attention.enhance_aesthetic_features(
                torch.cat(universal, 2), universal[-1], source_stack, enhanced
            )
        enhanced = F.layer_norm(enhanced, enhanced.shape[2:])
        return attention.guide_style_features(source_stack, enhanced, stack, flatten_spatial(level))
