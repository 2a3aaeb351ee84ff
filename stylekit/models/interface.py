"""The stages that every style transfer model has, and the records between them."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylekit.errors import StylekitError
from stylekit.models.autoencoder import AutoencoderConfig, build_decoder, build_encoder
from stylekit.models.decoder import Controls, DecoderFeatures, sample_decoder_noise
from stylekit.models.encoders import Features
from stylekit.models.layers import Standardizer
from stylekit.models.linear_transform import ContentStatistics, LevelPair, LinearTransform
from stylekit.models.patch_fusion import PatchInputs, smooth_detail
from stylekit.models.statistics import get_summary_size
from stylekit.ops.image import CELL_SIZE, FrequencyBands, compute_luminance_detail, split_frequency_bands
from stylekit.ops.tree import expand_batch
from stylekit.patches.compositing import composite_patches
from stylekit.patches.descriptors import compute_patch_descriptors, compute_saliency
from stylekit.patches.matching import match_patches

SIZE_MULTIPLE, MIN_SIZE = 16, 32  # of image sides; relu5_1 is at 1/16 size
DEFAULT_ABSTRACTION, DEFAULT_GUIDANCE = 0.6, 0.5
FULL_SMOOTHING_ABSTRACTION = 0.6  # `smooth_detail` fades in up to this
Statistics = TypeVar("Statistics")  # a model's record of a style, computed without trainable parameters
Embedding = TypeVar("Embedding")  # the same after the trainable layers that do not depend on the content
Code = TypeVar("Code")  # a style for one content image; the weighted sum of several codes is their blend


@dataclass(frozen=True)
class StyleTransferConfig(AutoencoderConfig):
    rank: int = 256  # the side of the whitening and coloring matrices
    ridge: float = 0.1  # added to the eigenvalues before whitening, as a fraction of their mean
    style_scale: float = 1.0  # of the style image, for the encoder
    smooth_detail: bool = False  # with `patches`: whether `abstraction` removes the photo's finest detail, off faces
    match_spectrum: bool = False  # whether the pipeline applies `postprocess.spectrum` to this model's output
    match_colors: bool = False  # the same for `postprocess.color.match_colors`


@dataclass(frozen=True)
class ContentEncoding:
    statistics: ContentStatistics
    luminance_detail: Tensor  # (B, 1, H, W)
    descriptors: Tensor | None  # (B, D, H/8, W/8), if the model uses patches
    attention_queries: list[Tensor] | None = None  # (B, C, h, w) per level, if the model uses attention


@dataclass(frozen=True)
class PatchSource:
    descriptors: Tensor  # (B, D, H/8, W/8)
    exclusion_mask: Tensor  # (B, 1, H/8, W/8): 1 on the style's subject, which must not be copied
    bands: FrequencyBands


@dataclass(frozen=True)
class StyleEncoding(Generic[Statistics]):
    statistics: Statistics
    patch_source: PatchSource | None


class StyleTransferModel(nn.Module, Generic[Statistics, Embedding, Code]):
    """A model implements the four abstract methods. Except in `forward`, image sides are multiples of SIZE_MULTIPLE."""

    supports_guidance: ClassVar[bool] = False
    encoder_depth: ClassVar[int] = 4

    def __init__(self, config: StyleTransferConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = build_encoder(config, self.encoder_depth)
        self.decoder = build_decoder(config, self.encoder)
        self.linear_transform = LinearTransform(self.encoder.widths[2:4], config.rank, config.ridge)
        self.summary_standardizer = Standardizer(get_summary_size(self.encoder.widths[:4]))

    def compute_style_statistics(self, image: Tensor, features: Features) -> Statistics:
        raise NotImplementedError

    def embed_style(self, statistics: Statistics) -> Embedding:
        raise NotImplementedError

    def compute_code(self, content: ContentEncoding, style: Embedding, guidance: Tensor) -> Code:
        """`guidance` is (B,) in 0..1."""
        raise NotImplementedError

    def transform(self, content: ContentEncoding, code: Code) -> DecoderFeatures:
        raise NotImplementedError

    def compute_attention_queries(self, features: Features) -> list[Tensor] | None:
        return None

    def forward(self, content: Tensor, style: Tensor, **controls: float) -> Tensor:
        """Stylize `content` (B, 3, H, W) with `style` (B or 1, 3, h, w). All images are in 0..1, of any size.

        `controls` are the keyword arguments of `stylize_encodings`. The result has the shape of `content` and is
        differentiable. The choice of patches is a constant in the gradient.
        """
        _check_batches(content, style)
        batch_size, _, height, width = content.shape
        content_encoding = self.encode_content(_pad_to_valid_size(content))
        style_encoding = expand_batch(self.encode_style(_pad_to_valid_size(style)), batch_size)
        return self.stylize_encodings(content_encoding, style_encoding, **controls)[..., :height, :width].clamp(0, 1)

    def stylize_encodings(
        self,
        content: ContentEncoding,
        style: StyleEncoding[Statistics],
        *,
        abstraction: float = DEFAULT_ABSTRACTION,
        patch_strength: float = 1.0,
        guidance: float = DEFAULT_GUIDANCE,
    ) -> Tensor:
        controls, composite = make_controls(content, abstraction, patch_strength), None
        code = self.compute_code(
            content, self.embed_style(style.statistics), torch.full_like(controls.abstraction, guidance)
        )
        if (source := style.patch_source) and content.descriptors is not None and patch_strength > 0:
            indices = match_patches(content.descriptors, source.descriptors, source.exclusion_mask)
            composite = composite_patches(indices, source.bands)
        return self.decode(content, self.transform(content, code), composite, controls)

    def encode_content(self, image: Tensor) -> ContentEncoding:
        features = self.encoder(image)
        return ContentEncoding(
            self.linear_transform.compute_content_statistics(features),
            compute_luminance_detail(image),
            compute_patch_descriptors(image.detach()) if self.config.patches else None,
            self.compute_attention_queries(features),
        )

    def encode_style(self, image: Tensor, encoder_input: Tensor | None = None) -> StyleEncoding[Statistics]:
        """`encoder_input` replaces `resize_style(image)`, if the caller has a faster way to compute it."""
        features, source = self.encoder(self.resize_style(image) if encoder_input is None else encoder_input), None
        if self.config.patches:
            saliency = compute_saliency(image, features.relu4_1.detach())
            source = PatchSource(compute_patch_descriptors(image.detach()), saliency, split_frequency_bands(image))
        return StyleEncoding(self.compute_style_statistics(image, features), source)

    def resize_style(self, image: Tensor) -> Tensor:
        size = [
            max(MIN_SIZE, SIZE_MULTIPLE * round(x * self.config.style_scale / SIZE_MULTIPLE)) for x in image.shape[2:]
        ]
        return F.interpolate(image, size, mode="bicubic", antialias=True).clamp(0, 1)

    def project_skips(self, content: ContentEncoding) -> LevelPair | None:
        skip_connections = self.decoder.skip_connections
        return skip_connections.project_content(content.statistics.centered) if skip_connections else None

    def decode(
        self,
        content: ContentEncoding,
        features: DecoderFeatures,
        composite: FrequencyBands | None,
        controls: Controls,
        skips: LevelPair | None = None,
    ) -> Tensor:
        """Return the image, not clamped. `composite` may be None at patch strength 0. `skips` saves `project_skips`."""
        patches = None
        if self.config.patches:
            if composite is None:
                layers = content.luminance_detail, controls.face_mask
                composite = FrequencyBands(*(torch.zeros_like(x).expand(-1, 3, -1, -1) for x in layers))
            strength, detail = controls.patch_strength[:, None, None, None], content.luminance_detail
            if self.config.smooth_detail:
                amount = (controls.abstraction / FULL_SMOOTHING_ABSTRACTION).clamp_max(1)[:, None, None, None]
                detail = smooth_detail(detail, amount * (1 - controls.face_mask))
            patches = PatchInputs(composite, strength, detail, skips or self.project_skips(content))
        return self.decoder(features, controls, patches)


AnyModel = StyleTransferModel[Any, Any, Any]


def make_controls(content: ContentEncoding, abstraction: float, patch_strength: float) -> Controls:
    """Return the same controls for every sample of `content`, with an empty face mask."""
    face_mask = torch.zeros_like(content.luminance_detail[..., ::CELL_SIZE, ::CELL_SIZE])
    abstractions, patch_strengths = (
        face_mask.new_full((len(face_mask),), value) for value in (abstraction, patch_strength)
    )
    return Controls(abstractions, patch_strengths, face_mask, sample_decoder_noise(face_mask))


def _check_batches(content: Tensor, style: Tensor) -> None:
    for name, image in (("content", content), ("style", style)):
        if not (isinstance(image, Tensor) and image.is_floating_point() and image.ndim == 4 and image.shape[1] == 3):
            actual = f"{image.dtype} {tuple(image.shape)}" if isinstance(image, Tensor) else type(image).__name__
            raise StylekitError(f"`{name}` must be a floating-point tensor of shape (B, 3, H, W); got {actual}.")
    if len(style) not in (1, len(content)):
        raise StylekitError(f"The batch size of `style` must be 1 or {len(content)}; got {len(style)}.")


def _pad_to_valid_size(image: Tensor) -> Tensor:
    bottom, right = (max(MIN_SIZE - side, -side % SIZE_MULTIPLE) for side in image.shape[2:])
    return F.pad(image, (0, right, 0, bottom), mode="replicate")
