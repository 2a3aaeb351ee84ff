"""Stylization at the working size: the stages in order, each cached under what it depends on."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
from PIL import Image
from torch import Tensor

from stylekit import stages
from stylekit.errors import StylekitError
from stylekit.io.arrays import convert_to_tensor
from stylekit.latents import resolve_latent
from stylekit.look import Look, Style
from stylekit.models.decoder import Controls, sample_decoder_noise
from stylekit.models.interface import AnyModel
from stylekit.models.stvae.model import StVae
from stylekit.ops.image import CELL_SIZE, FrequencyBands, make_vector
from stylekit.ops.tree import compute_weighted_sum, concatenate_batches, select_samples
from stylekit.postprocess.skin import adjust_skin_tone
from stylekit.postprocess.upscaling import StylizedImage
from stylekit.recoloring import transfer_colors
from stylekit.runtime import Runtime
from stylekit.segmentation.faces import CONTENT_INPUT_SIDE, STYLE_INPUT_SIDE, FaceSegmenter
from stylekit.sizes import WORKING_SIDE, compute_working_size
from stylekit.stages import EncodedPhoto, EncodedStyle, PatchLayer, StyleLimits
from stylekit.styles import StyleImage

Value = TypeVar("Value")
CompositeFilter = Callable[[FrequencyBands], FrequencyBands]  # from a video frame's patch composite to that to decode


@dataclass(frozen=True)
class WorkingImage:
    image: Image.Image  # RGB, with sides that the networks accept
    key: Hashable  # identifies it in the cache; None disables caching
    face_mask: Image.Image | None = None  # at 1/8 size; None if it has no face
    composite_filter: CompositeFilter | None = None  # of a video frame


class Stylizer:
    """Valid while the networks' weights do not change. Call its methods within a unit of work of `runtime`."""

    def __init__(self, model: AnyModel, face_segmenter: FaceSegmenter, runtime: Runtime) -> None:
        self.model, self.face_segmenter, self.runtime = model, face_segmenter, runtime
        # Training or replacing a network changes the key, and so invalidates its cache entries.
        self._model_key = model, face_segmenter, sum(parameter._version for parameter in model.parameters())

    def stylize_images(self, sources: Sequence[WorkingImage], look: Look) -> list[StylizedImage]:
        """`sources` have one size, and run as one batch. Only a batch of one is cached."""
        model, run, device = self.model, self.runtime.run_stage, self.runtime.device
        source_key = sources[0].key if len(sources) == 1 else None

        def memoize(key: Hashable, compute: Callable[[], Value]) -> Value:
            return (
                self.runtime.cache.get_or_compute((self._model_key, source_key, key), compute)
                if source_key
                else compute()
            )

        # 1. Encode the photos and the styles.
        photo = memoize("content", lambda: self._encode_photos(sources))
        parts, image_parts = look.normalize_weights(), look.normalize_image_weights()
        styles = {style.digest: self.encode_style(style, look.color_style) for style, _ in parts}
        colors_key = look.color_style and look.color_style.digest
        guidance, patch_strength = look.guidance * model.supports_guidance, look.compute_effective_patch_strength()
        scalars = make_vector((guidance, look.abstraction, patch_strength, look.skin_tone), photo.colors)
        guidances, abstractions, patch_strengths, skin_tones = scalars.split(1)
        seed = torch.full((), 0 if look.seed is None else look.seed + 1, device=device)

        # 2. Blend the styles' codes, and sample a variation.
        codes = [
            memoize(
                (digest, colors_key, guidance), partial(run, stages.compute_code, model, photo, x.embedding, guidances)
            )
            for digest, x in styles.items()
        ]
        code = codes[0] if len(codes) == 1 else compute_weighted_sum(codes, [weight for _, weight in parts])
        if look.seed is not None:
            code = run(stages.sample_variation, self.require_stvae("`seed`"), code, seed)

        # 3. Composite each style's patches, and select among them.
        layers: list[PatchLayer] = []
        composite = None
        if model.config.patches and patch_strength > 0:
            for style, _ in image_parts:
                synthesize = partial(run, stages.synthesize_patches, photo, styles[style.digest], seed)
                layers.append(memoize((style.digest, colors_key, "patches", look.seed), synthesize))
            image_weights = make_vector(tuple(weight for _, weight in image_parts), scalars)[:, None]
            composite = (
                layers[0].composite if len(layers) == 1 else run(stages.blend_patch_layers, layers, image_weights)
            )
            composite = _filter_composites(composite, sources)

        # 4. Decode.
        noise = memoize(("noise", look.seed), partial(run, sample_decoder_noise, photo.face_mask, seed))
        image = run(
            stages.decode_image,
            model,
            photo,
            code,
            composite,
            Controls(abstractions, patch_strengths, photo.face_mask, noise),
        )

        # 5. Correct the colors and the spectrum toward the styles, and restore the hues of skin.
        limits = [(x, weight) for style, weight in image_parts if (x := styles[style.digest].limits)]
        image = self._apply_limits(image, photo, limits, code, patch_strength)
        if photo.skin and look.skin_tone < 1:
            image = run(adjust_skin_tone, image, photo.skin, skin_tones)
        style_images, weights = [style for style, _ in image_parts], [weight for _, weight in image_parts]

        def select_result(index: int, source: WorkingImage) -> StylizedImage:
            result, face_mask, patches = select_samples((image, photo.face_mask, layers), slice(index, index + 1))
            if source.composite_filter or not layers:  # the texture of large sizes would flicker in a video
                return StylizedImage(result, face_mask)
            return StylizedImage(result, face_mask, style_images, patches, weights, patch_strength)

        return [select_result(index, source) for index, source in enumerate(sources)]

    def encode_style(self, style: Style, color_style: StyleImage | None = None) -> EncodedStyle:
        def encode() -> EncodedStyle:
            if not isinstance(style, StyleImage):
                return EncodedStyle(resolve_latent(style, self.require_stvae(f"The style '{style.name}'")))
            image = transfer_colors(style.image, color_style.image) if color_style else style.image
            sides = None, WORKING_SIDE * self.model.config.style_scale, STYLE_INPUT_SIDE
            inputs = [self._convert_image(image, side) for side in sides]
            lettering = style.exclusion_mask and self._convert_image(style.exclusion_mask)
            return self.runtime.run_stage(stages.encode_style, self.model, self.face_segmenter, *inputs, lettering)

        return self.runtime.cache.get_or_compute(
            (self._model_key, style.digest, color_style and color_style.digest), encode
        )

    def require_stvae(self, feature: str) -> StVae:
        if not isinstance(self.model, StVae):
            raise StylekitError(f"{feature} needs an ST-VAE model, such as stvae or stvae-fast.")
        return self.model

    def segment_faces(self, image: Image.Image) -> Image.Image | None:
        """Return `WorkingImage.face_mask` for a video frame at the working size, in which detections would flicker."""
        shape = image.height // CELL_SIZE, image.width // CELL_SIZE
        mask = self.runtime.run_stage(
            self.face_segmenter.predict_mask, self._convert_image(image, CONTENT_INPUT_SIDE), shape
        )
        levels = mask[0, 0].mul(255).byte().cpu().numpy()
        return Image.fromarray(levels) if levels.any() else None

    def _apply_limits(
        self,
        image: Tensor,
        photo: EncodedPhoto,
        parts: list[tuple[StyleLimits, float]],
        code: Any,
        patch_strength: float,
    ) -> Tensor:
        """Without patches all of ST-VAE's style comes from its latent, so the images' limits, `parts`, fade out."""
        run = self.runtime.run_stage
        if isinstance(self.model, StVae):
            parts = [(limits, patch_strength * weight) for limits, weight in parts]
            if self.model.target_regression and patch_strength < 1:
                parts.append((run(stages.predict_limits, self.model, code), 1 - patch_strength))
        if not (amount := sum(weight for _, weight in parts)):
            return image
        weights, amounts = make_vector((*(x / amount for _, x in parts), amount), image).split(len(parts))
        return run(stages.apply_style_limits, image, photo.face_mask, [x for x, _ in parts], weights[:, None], amounts)

    def _encode_photos(self, sources: Sequence[WorkingImage]) -> EncodedPhoto:
        images, face_masks = concatenate_batches([self._convert_image(x.image) for x in sources]), None
        if masks := [source.face_mask for source in sources if source.face_mask]:
            empty_mask = Image.new("L", masks[0].size)
            face_masks = concatenate_batches([self._convert_image(x.face_mask or empty_mask) for x in sources])
        return self.runtime.run_stage(stages.encode_photo, self.model, images, face_masks)

    def _convert_image(self, image: Image.Image, side: float | None = None) -> Tensor:
        """With `side`, at that working size."""
        return convert_to_tensor(image, self.runtime.device, compute_working_size(image.size, side) if side else None)


def _filter_composites(composites: FrequencyBands, sources: Sequence[WorkingImage]) -> FrequencyBands:
    samples = [select_samples(composites, slice(index, index + 1)) for index in range(len(sources))]
    pairs = zip(sources, samples, strict=True)
    return concatenate_batches([x.composite_filter(sample) if x.composite_filter else sample for x, sample in pairs])
