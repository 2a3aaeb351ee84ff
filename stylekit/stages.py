"""The pipeline's stages at the working size, as functions of tensors alone. None of them synchronizes a GPU.

Photos come in batches. Styles and settings have batch size 1, and apply to every photo.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from stylekit.models.decoder import Controls
from stylekit.models.interface import AnyModel, ContentEncoding, PatchSource
from stylekit.models.linear_transform import LevelPair
from stylekit.models.stvae.model import StVae
from stylekit.models.stvae.variation import Gaussian
from stylekit.ops.image import CELL_SIZE, FrequencyBands, make_vector
from stylekit.ops.linalg import disable_autocast
from stylekit.ops.noise import NoiseStream, sample_noise
from stylekit.ops.tree import compute_weighted_sum, expand_batch
from stylekit.patches.blending import blend_composites, compute_selection_logits, compute_selection_masks
from stylekit.patches.compositing import composite_patches
from stylekit.patches.faces import attenuate_patches_on_faces
from stylekit.patches.matching import match_patches
from stylekit.postprocess.color import (
    ColorMoments,
    extract_low_band,
    limit_gamut,
    match_colors,
    measure_color_moments,
    measure_gamut,
)
from stylekit.postprocess.skin import Skin, equalize_face_contrast, find_skin
from stylekit.postprocess.spectrum import match_spectrum, measure_power
from stylekit.segmentation.faces import FaceSegmenter

LETTERING_WEIGHT = 4.0  # in the exclusion mask; a patch is penalized by its mean, and one character covers little of it


@dataclass(frozen=True)
class EncodedPhoto:
    content: ContentEncoding
    skips: LevelPair | None
    face_mask: Tensor  # (B, 1, H/8, W/8)
    colors: Tensor  # (B, 3, H/8, W/8)
    skin: Skin | None  # None if no photo of the batch has a face


@dataclass(frozen=True)
class StyleLimits:
    """What the decoder's output is corrected toward. Those of a blend are the weighted sum."""

    gamut: Tensor
    power: Tensor | None  # if the model's config has `match_spectrum`
    colors: ColorMoments | None  # of the low band, if the model's config has `match_colors`


@dataclass(frozen=True)
class EncodedStyle:
    embedding: Any  # the model's own record
    patch_source: PatchSource | None = None
    limits: StyleLimits | None = None  # None for a style without an image


@dataclass(frozen=True)
class PatchLayer:
    """One style's patches for a batch of photos."""

    indices: Tensor  # (B, 2, H/16 + 1, W/16 + 1)
    composite: FrequencyBands
    selection_logits: Tensor  # (B, 1, H/8, W/8)


def encode_photo(model: AnyModel, image: Tensor, face_mask: Tensor | None) -> EncodedPhoto:
    colors, skin = F.avg_pool2d(image, CELL_SIZE).contiguous(), None
    if face_mask is None:
        face_mask = torch.zeros_like(colors[:, :1])
    else:
        image, skin = equalize_face_contrast(image, face_mask), find_skin(image, face_mask)
    content = model.encode_content(image)
    return EncodedPhoto(content, model.project_skips(content), face_mask, colors, skin)


def encode_style(
    model: AnyModel,
    segmenter: FaceSegmenter,
    image: Tensor,
    encoder_input: Tensor,
    segmenter_input: Tensor,
    lettering_mask: Tensor | None,
) -> EncodedStyle:
    image = image.contiguous()
    encoding = model.encode_style(image, encoder_input)
    if source := encoding.patch_source:
        excluded = source.exclusion_mask + segmenter.predict_mask(segmenter_input, source.exclusion_mask.shape[2:])
        source = replace(
            source, exclusion_mask=excluded if lettering_mask is None else excluded + LETTERING_WEIGHT * lettering_mask
        )
    limits = StyleLimits(
        measure_gamut(image),
        measure_power(image) if model.config.match_spectrum else None,
        measure_color_moments(extract_low_band(image)) if model.config.match_colors else None,
    )
    return EncodedStyle(model.embed_style(encoding.statistics), source, limits)


def compute_code(model: AnyModel, photo: EncodedPhoto, embedding: Any, guidance: Tensor) -> Any:
    return model.compute_code(photo.content, embedding, guidance)


def sample_variation(model: StVae, posterior: Gaussian, seed: Tensor) -> Gaussian:
    noise = sample_noise(posterior.mean.shape, seed, NoiseStream.POSTERIOR, seed.device)
    return replace(posterior, mean=model.variation.sample_variation(posterior, noise))


def synthesize_patches(photo: EncodedPhoto, style: EncodedStyle, seed: Tensor) -> PatchLayer:
    source = expand_batch(style.patch_source, len(photo.colors))
    assert photo.content.descriptors is not None and source is not None
    indices = match_patches(photo.content.descriptors, source.descriptors, source.exclusion_mask, seed)
    composite = composite_patches(indices, source.bands)
    if photo.skin:
        composite = attenuate_patches_on_faces(composite, photo.face_mask, photo.colors)
    return PatchLayer(indices, composite, compute_selection_logits(composite.detail))


def blend_patch_layers(layers: Sequence[PatchLayer], weights: Tensor) -> FrequencyBands:
    """`weights` is (K, 1)."""
    masks = compute_selection_masks([layer.selection_logits for layer in layers], weights)
    return blend_composites([layer.composite for layer in layers], masks, weights)


def decode_image(
    model: AnyModel, photo: EncodedPhoto, code: Any, composite: FrequencyBands | None, controls: Controls
) -> Tensor:
    features, controls = model.transform(photo.content, code), expand_batch(controls, len(photo.colors))
    return model.decode(photo.content, features, composite, controls, photo.skips).clamp_(0, 1)


def predict_limits(model: StVae, code: Gaussian) -> StyleLimits:
    """Decode the limits from the latent, except the gamut, which is that of all colors."""
    assert model.target_regression is not None
    with disable_autocast(code.mean):
        colors, power = model.target_regression(model.variation.decode(code.mean).summary)
    gamut, config = make_vector((-1.0, -1.0, 1.0, 1.0), power).view(1, 2, 2, 1, 1), model.config
    return StyleLimits(gamut, power if config.match_spectrum else None, colors if config.match_colors else None)


def apply_style_limits(
    image: Tensor, face_mask: Tensor, limits: Sequence[StyleLimits], weights: Tensor, amount: Tensor
) -> Tensor:
    """`weights` is (K, 1), and `amount` is (1,) in 0..1."""
    blended = compute_weighted_sum(limits, weights)
    if blended.colors is not None:
        image = match_colors(image, blended.colors, face_mask, amount)
    if blended.power is not None:
        image = match_spectrum(image, blended.power, amount)
    return limit_gamut(image, blended.gamut, amount).clamp_(0, 1)
