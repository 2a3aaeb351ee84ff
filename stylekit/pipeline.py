"""The pipeline: every stage from a photo and a look to the result. docs/architecture.md has the data flow."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, Unpack

import torch
from PIL import Image
from torch import Tensor

from stylekit.checkpoints.storage import CheckpointName
from stylekit.devices import DeviceName, DtypeName
from stylekit.errors import StylekitError
from stylekit.face_atlas import (
    FaceAtlas,
    RelativeBox,
    build_face_atlas,
    draw_ellipses,
    make_overlays,
    match_surroundings,
)
from stylekit.io.arrays import convert_to_tensor
from stylekit.io.images import ImageSource
from stylekit.latents import StyleLatent, compute_model_digest
from stylekit.look import Look, LookOptions, StyleSource, StyleSources, load_style
from stylekit.models.interface import AnyModel, StyleTransferModel
from stylekit.models.stvae.model import StVae
from stylekit.models.upsampler import Upsampler
from stylekit.ops.image import CELL_SIZE
from stylekit.ops.tree import compute_weighted_sum
from stylekit.photo import Photo
from stylekit.postprocess.color import fit_color_transform, match_luminance, measure_color_moments
from stylekit.postprocess.compositing import ImageLayer, Layer, PaletteLayer, TiledCompositor
from stylekit.postprocess.upscaling import StylizedImage, Upscaler
from stylekit.progress import Progress, make_subprogress
from stylekit.regions import RegionMaps, Regions
from stylekit.runtime import Runtime, run_serialized
from stylekit.segmentation.face_detection import detect_faces
from stylekit.segmentation.faces import FaceSegmenter
from stylekit.sizes import MASTER_SIDE
from stylekit.stylizer import Stylizer, WorkingImage

LAYER_PROGRESS = 0.85  # the fraction of a render's progress before compositing
MIN_FACE_WIDTH = 60  # pixels in the photo
MIN_FACE_WIDTH_IN_REDUCED_MASTER = 24  # 60 pixels of a photo of 26 megapixels


class CallOptions(LookOptions, total=False):
    masks: Sequence[ImageSource | None] | None
    mask_strengths: Sequence[float] | None
    keep: ImageSource | None
    output_size: int | None
    progress: Progress | None


class StyleTransferPipeline:
    """A style transfer model with its auxiliary networks. Its methods may be called from several threads."""

    def __init__(self, model: AnyModel, face_segmenter: FaceSegmenter, upsampler: Upsampler, runtime: Runtime) -> None:
        """The networks must be on `runtime.device`, in evaluation mode."""
        self.model, self.face_segmenter, self.upsampler, self.runtime = model, face_segmenter, upsampler, runtime

    @classmethod
    def from_pretrained(cls, name: CheckpointName, device: DeviceName = None, dtype: DtypeName = None) -> Self:
        """Load a shipped name, a checkpoint directory or a Hub id. The pipeline shares nothing with others.

        `dtype` is the precision of the convolutions. The weights stay in float32.
        """
        return cls.from_runtime(name, Runtime(device, dtype))

    @classmethod
    def from_runtime(cls, name: CheckpointName, runtime: Runtime) -> Self:
        """Return a pipeline that shares the loaded networks, the cache and the scheduler of `runtime`."""
        model, load = runtime.load_model(name, StyleTransferModel), runtime.load_model
        return cls(model, load("faces", FaceSegmenter), load("upsampler", Upsampler), runtime)

    @property
    def device(self) -> torch.device:
        return self.runtime.device

    @property
    def dtype(self) -> torch.dtype:
        return self.runtime.dtype

    @property
    def supports_latents(self) -> bool:
        """Whether `seed`, latents and `surprise-SEED` styles can be used."""
        return isinstance(self.model, StVae)

    def __call__(self, photo: ImageSource, styles: StyleSources | Look, **options: Unpack[CallOptions]) -> Image.Image:
        """The options and the result are those of `stylekit.stylize`, without `model` and `device`."""
        if fixed := {"model", "device"} & options.keys():
            raise StylekitError(f"A pipeline has no option `{fixed.pop()}`; give it to `from_pretrained`.")
        settings: dict[str, Any] = dict(options)
        regions = Regions(*(settings.pop(name, None) for name in ("masks", "keep", "mask_strengths")))
        output_size = settings.pop("output_size", None)
        progress = make_subprogress(settings.pop("progress", None))
        look = Look.of(styles, **settings)
        return self.render(Photo.load(photo).resize_output(output_size), look, regions, progress)

    def render(
        self,
        photo: Photo,
        look: Look,
        regions: Regions | None = None,
        progress: Progress | None = None,
        stylized: StylizedImage | None = None,
    ) -> Image.Image:
        """Return the result at the size of `photo.image`. `look.model` is ignored.

        `stylized` is what `stylize_photos` returned for `photo` and `look`, if the caller has it.
        """
        has_regions = regions is not None and any(value is not None for value in vars(regions).values())
        region_maps = RegionMaps(self.runtime, photo, regions, len(look.styles)) if regions and has_regions else None
        if look.strength == 0:
            return photo.apply_alpha(photo.image.copy())
        indices = region_maps.style_indices if region_maps else []
        looks = [look, *(replace(look, styles=(look.styles[index],), weights=(1.0,)) for index in indices)]
        step = LAYER_PROGRESS / len(looks)
        visibilities = self.runtime.run(region_maps.estimate_visibility) if region_maps else [None]
        layers = [
            self._render_layer(
                photo, x, make_subprogress(progress, i * step, (i + 1) * step), visibilities[i], None if i else stylized
            )
            for i, x in enumerate(looks)
        ]
        compositor = TiledCompositor(self.runtime, photo.image, look, region_maps)
        return photo.apply_alpha(compositor.composite_layers(layers, make_subprogress(progress, LAYER_PROGRESS)))

    def prepare_frame(self, frame: Image.Image, look: Look) -> WorkingImage:
        """Return an RGB video frame as the input of `render_frames`."""
        image = Photo.from_frame(frame).get_working_image(look.stroke_size)
        return WorkingImage(image, None, self.runtime.run(self._make_stylizer().segment_faces, image))

    def render_frames(
        self, frames: Sequence[Image.Image], sources: Sequence[WorkingImage], look: Look
    ) -> Iterator[Image.Image]:
        """Like `render` for each frame, in batches. Nothing is cached, and small faces are not rendered again."""
        upscaler, progress = Upscaler(self.runtime, self.upsampler), make_subprogress(None)
        for frame, stylized in zip(frames, self._stylize(sources, look), strict=True):
            layer = ImageLayer(upscaler.upscale_image(stylized, math.prod(frame.size), progress))
            yield TiledCompositor(self.runtime, frame, look).composite_layers([layer], progress)

    def stylize_image(self, photo: Photo, look: Look) -> Tensor:
        """Return the model's result at the working size, (1, 3, H, W) in 0..1."""
        return self.stylize_photos([photo], look)[0].image

    def stylize_photos(self, photos: Sequence[Photo], look: Look) -> list[StylizedImage]:
        """Run the model at the working size. Consecutive photos with equal working sizes are one batch."""
        return self._stylize([self._prepare_working_images(x, look.stroke_size)[0] for x in photos], look)

    def encode_latent(self, style: StyleSource) -> StyleLatent:
        """Return ST-VAE's posterior for `style`. Used as a style, it renders as `style` does at `patch_strength=0`."""
        stylizer, loaded = self._make_stylizer(), load_style(style)
        model, posterior = stylizer.require_stvae("A latent"), self.runtime.run(stylizer.encode_style, loaded).embedding
        mean, std = (x[0].to("cpu", copy=True) for x in (posterior.mean, posterior.std))
        return StyleLatent(mean, std, compute_model_digest(model), loaded.name)

    def _make_stylizer(self) -> Stylizer:
        return Stylizer(self.model, self.face_segmenter, self.runtime)

    def _render_layer(
        self, photo: Photo, look: Look, progress: Progress, visibility: Tensor | None, stylized: StylizedImage | None
    ) -> Layer:
        if look.colors == "palette":
            return self._fit_palette(photo, look)
        upscaler, size = Upscaler(self.runtime, self.upsampler), photo.image.size
        source, faces = self._prepare_working_images(photo, look.stroke_size)
        stylized = stylized or self._stylize([source], look)[0]
        image = upscaler.upscale_image(
            stylized, math.prod(size), make_subprogress(progress, 0, 0.7 if faces else 1), visibility
        )
        if not faces:
            return ImageLayer(image)
        atlas, atlas_source = faces
        (stylized_faces,) = self._stylize([atlas_source], look)
        matched = self.runtime.run(match_surroundings, stylized_faces.image, stylized.image, atlas)
        pixel_count, progress = atlas.compute_output_pixels(size), make_subprogress(progress, 0.7)
        upscaled_faces = upscaler.upscale_image(replace(stylized_faces, image=matched), pixel_count, progress)
        return ImageLayer(image, make_overlays(upscaled_faces, atlas, size))

    def _prepare_working_images(
        self, photo: Photo, stroke_size: float
    ) -> tuple[WorkingImage, tuple[FaceAtlas, WorkingImage] | None]:
        """Return the photo at the working size, and the atlas of its small faces if it has any."""

        def make_working_image(image: Image.Image, faces: Sequence[RelativeBox], name: str) -> WorkingImage:
            mask = draw_ellipses(faces, (image.width // CELL_SIZE, image.height // CELL_SIZE)) if faces else None
            return WorkingImage(image, photo.digest and (photo.digest, stroke_size, name), mask)

        def prepare() -> tuple[WorkingImage, tuple[FaceAtlas, WorkingImage] | None]:
            image, faces = photo.get_working_image(stroke_size), self._detect_faces(photo.master)
            atlas = build_face_atlas(photo.master, faces, image.width)
            atlas_pair = (atlas, make_working_image(atlas.image, atlas.list_face_boxes(), "faces")) if atlas else None
            return make_working_image(image, faces, "photo"), atlas_pair

        return (
            self.runtime.cache.get_or_compute((self.face_segmenter, photo.digest, stroke_size), prepare)
            if photo.digest
            else prepare()
        )

    def _detect_faces(self, master: Image.Image) -> list[RelativeBox]:
        (width, height), is_reduced = master.size, math.prod(master.size) > 0.99 * MASTER_SIDE**2
        min_width = MIN_FACE_WIDTH_IN_REDUCED_MASTER if is_reduced else MIN_FACE_WIDTH
        boxes = (face.box for face in detect_faces(self.runtime, self.face_segmenter, master, min_width=min_width))
        return [(left / width, top / height, right / width, bottom / height) for left, top, right, bottom in boxes]

    @run_serialized
    def _stylize(self, sources: Sequence[WorkingImage], look: Look) -> list[StylizedImage]:
        batches = (list(batch) for _, batch in itertools.groupby(sources, lambda source: source.image.size))
        results = [result for batch in batches for result in self._make_stylizer().stylize_images(batch, look)]
        if look.colors != "photo":
            return results
        return [
            replace(result, image=match_luminance(result.image, convert_to_tensor(source.image, self.device)))
            for result, source in zip(results, sources, strict=True)
        ]

    @run_serialized
    def _fit_palette(self, photo: Photo, look: Look) -> PaletteLayer:
        parts = [(look.color_style, 1.0)] if look.color_style else look.normalize_image_weights()
        moments = [measure_color_moments(convert_to_tensor(style.image.reduce(2), self.device)) for style, _ in parts]
        target = compute_weighted_sum(moments, [weight for _, weight in parts])
        return PaletteLayer(fit_color_transform(convert_to_tensor(photo.get_working_image(2.0), self.device), target))
