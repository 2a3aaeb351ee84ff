"""From the working size toward the output size, by repeated doubling.

The upsampler keeps edges sharp. What it cannot predict, such as bristle marks and canvas, comes from the style's large
image: patch indices do not depend on the resolution, so that detail lands inside the strokes of the working size.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from stylekit.io.arrays import convert_to_image, convert_to_tensor
from stylekit.models.upsampler import Upsampler
from stylekit.ops.image import CELL_SIZE, blur_box, compute_luminance, make_vector, split_frequency_bands
from stylekit.patches.blending import compute_selection_masks
from stylekit.patches.compositing import overlap_add_patches
from stylekit.progress import Progress, make_subprogress
from stylekit.runtime import Runtime
from stylekit.stages import PatchLayer
from stylekit.styles import StyleImage

MAX_INTERPOLATION_SCALE = 1.45  # up to this, bicubic interpolation looks sharp
MAX_PIXELS = 26_000_000  # bounds the memory; a larger output is interpolated from this size
CPU_TILE_SIDE, GPU_TILE_SIDE = 256, 1024  # of the upsampler's input per unit of work
BAND_PIXELS = 2**21  # converted to bytes per unit of work
GRAIN_LIMIT = 3.0  # in multiples of a residual's median magnitude; larger values belong to the style's edges
FACE_TEXTURE_GAIN = 0.5


@dataclass(frozen=True)
class StylizedImage:
    """A result at the working size, with what the upscaler needs of its patches."""

    image: Tensor  # (1, 3, H, W) in 0..1
    face_mask: Tensor  # (1, 1, H/8, W/8)
    styles: Sequence[StyleImage] = ()
    patch_layers: Sequence[PatchLayer] = ()  # one for each of `styles`
    weights: Sequence[float] = ()  # one for each of `styles`, summing to 1
    patch_strength: float = 0.0


def count_doublings(working_pixels: int, output_pixels: int) -> int:
    scale = math.sqrt(min(output_pixels, MAX_PIXELS) / working_pixels)
    return max(0, math.ceil(math.log2(scale / MAX_INTERPOLATION_SCALE)))


class Upscaler:
    def __init__(self, runtime: Runtime, upsampler: Upsampler) -> None:
        self.runtime, self.upsampler = runtime, upsampler

    def upscale_image(
        self, stylized: StylizedImage, output_pixels: int, progress: Progress, visibility: Tensor | None = None
    ) -> Image.Image:
        """Return an image within MAX_INTERPOLATION_SCALE of the output size, or of MAX_PIXELS.

        `visibility` is a boolean map of any size, on the CPU. Tiles in which it is false are only interpolated.
        """
        image, count = stylized.image, count_doublings(stylized.image[0, 0].numel(), output_pixels)
        for level in range(1, count + 1):
            residuals = [self._get_residual(style, level) for style in stylized.styles]
            has_texture = any(residual is not None for residual in residuals)
            excess = 4 * image[0, 0].numel() / min(output_pixels, MAX_PIXELS)
            if excess > 1 and not has_texture and level > 1:  # the last doubling lands on the output size
                image = self.runtime.run(_scale_image, image, excess**-0.5)
            start, end = ((4**x - 1) / (4**count - 1) for x in (level - 1, level))
            image = self._double_image(image, make_subprogress(progress, start, end), visibility)
            if has_texture:
                self.runtime.run(_add_texture, image, stylized, residuals)
        return self._convert_to_image(image)

    def _double_image(self, image: Tensor, progress: Progress, visibility: Tensor | None = None) -> Tensor:
        (_, _, height, width), margin = image.shape, self.upsampler.radius
        result, side = image.new_empty(1, 3, 2 * height, 2 * width), CPU_TILE_SIDE if image.is_cpu else GPU_TILE_SIDE

        def double_tile(rows: slice, columns: slice) -> None:
            top, left = min(rows.start, margin), min(columns.start, margin)
            tile = image[..., rows.start - top : rows.stop + margin, columns.start - left : columns.stop + margin]
            tile = tile.contiguous(memory_format=torch.channels_last).clamp(0, 1)
            if visibility is None or _intersects_mask(visibility, rows, columns, (height, width)):
                with self.runtime.autocast():
                    doubled = self.upsampler(tile)
            else:
                doubled = F.interpolate(tile, scale_factor=2, mode="bilinear")
            target = result[..., 2 * rows.start : 2 * rows.stop, 2 * columns.start : 2 * columns.stop]
            target.copy_(doubled[..., 2 * top :, 2 * left :][..., : target.shape[2], : target.shape[3]])

        tiles = list(itertools.product(_split_axis(height, side), _split_axis(width, side)))
        for count, tile in enumerate(tiles, 1):
            self.runtime.run(double_tile, *tile)
            progress(count / len(tiles))
        return result

    def _get_residual(self, style: StyleImage, level: int) -> Tensor | None:
        """Return the luminance that the upsampler does not predict of `style` at 2**`level` times the working size."""
        large, device = style.large_image, self.runtime.device
        if large is None or large.width < style.image.width << level:
            return None

        def compute_residual() -> Tensor:
            sizes = [(style.image.width << x, style.image.height << x) for x in (level - 1, level)]
            small, target = (self.runtime.run(convert_to_tensor, large, device, size) for size in sizes)
            prediction = self._double_image(small, make_subprogress(None))
            return self.runtime.run(lambda: compute_luminance(target - prediction.clamp_(0, 1)).contiguous())

        return self.runtime.cache.get_or_compute((self.upsampler, style.digest, level), compute_residual)

    def _convert_to_image(self, image: Tensor) -> Image.Image:
        _, _, height, width = image.shape
        band_height = max(1, BAND_PIXELS // width)
        if band_height >= height:
            return self.runtime.run(convert_to_image, image)
        result = Image.new("RGB", (width, height))
        for top in range(0, height, band_height):
            result.paste(self.runtime.run(convert_to_image, image[:, :, top : top + band_height]), (0, top))
        return result


def _split_axis(length: int, max_length: int) -> list[slice]:
    step = math.ceil(length / math.ceil(length / max_length))
    return [slice(start, start + step) for start in range(0, length, step)]


def _intersects_mask(mask: Tensor, rows: slice, columns: slice, shape: tuple[int, int]) -> bool:
    """`mask` is stretched over an image of `shape`."""
    axes = zip((rows, columns), mask.shape, shape, strict=True)
    return bool(mask[tuple(slice(x.start * n // size, math.ceil(x.stop * n / size)) for x, n, size in axes)].any())


def _scale_image(image: Tensor, scale: float) -> Tensor:
    shape = [math.ceil(side * scale) for side in image.shape[2:]]
    return F.interpolate(image, shape, mode="bicubic", antialias=True)


def _add_texture(image: Tensor, stylized: StylizedImage, residuals: Sequence[Tensor | None]) -> None:
    """Add each style's residual in place: whole where the result shows its patch, and only its grain elsewhere."""
    cell_size = image.shape[3] // stylized.face_mask.shape[3]
    weights = make_vector(tuple(stylized.weights), image)[:, None]
    masks = compute_selection_masks([layer.selection_logits for layer in stylized.patch_layers], weights)
    amount = stylized.patch_strength * (1 - (1 - FACE_TEXTURE_GAIN) * stylized.face_mask)
    for layer, residual, mask in zip(stylized.patch_layers, residuals, masks.split(1, 1), strict=True):
        if residual is not None:
            limit = GRAIN_LIMIT * residual[..., ::5, ::5].abs().median() + 1e-6
            texture = overlap_add_patches(residual, layer.indices, cell_size)
            visibility, gain = (
                F.interpolate(x, scale_factor=cell_size, mode="bilinear")
                for x in (_estimate_visibility(stylized.image, layer.composite.detail), amount * mask)
            )
            image += (limit * (texture / limit).tanh()).lerp_(texture, visibility).mul_(gain)


def _estimate_visibility(image: Tensor, composite_detail: Tensor) -> Tensor:
    """Return the local regression coefficient of the image's detail on the composite's, (1, 1, H/8, W/8) in 0..1."""
    actual, copied = split_frequency_bands(compute_luminance(image)).detail, compute_luminance(composite_detail)
    covariance, variance = (blur_box(F.avg_pool2d(x * copied, CELL_SIZE), 1) for x in (actual, copied))
    return (covariance / (variance + 1e-5)).clamp(0, 1)
