"""Combines stylized layers with the photo at the output size, one tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from stylekit.io.arrays import convert_to_image, convert_to_tensor
from stylekit.look import Look
from stylekit.postprocess.color import apply_color_transform, replace_chroma
from stylekit.postprocess.resampling import Box
from stylekit.progress import Progress
from stylekit.regions import RegionMaps
from stylekit.runtime import Runtime, run_serialized

TILE_SIDE = 768
MIN_LAYER_WEIGHT = 1e-4  # a layer with no larger weight in a tile is not rendered there


@dataclass(frozen=True)
class Overlay:
    image: Image.Image  # at the output's resolution
    mask: Image.Image
    position: tuple[int, int]


@dataclass(frozen=True)
class ImageLayer:
    image: Image.Image  # of any size; it is stretched over the output
    overlays: Sequence[Overlay] = ()

    def render_tile(self, output_size: tuple[int, int], box: Box) -> Image.Image:
        """The filter reads beyond `box`, so adjacent tiles have no seam."""
        (left, top, right, bottom), (width, height), (output_width, output_height) = box, self.image.size, output_size
        source = (
            left * width / output_width,
            top * height / output_height,
            right * width / output_width,
            bottom * height / output_height,
        )
        tile = self.image.resize((right - left, bottom - top), Image.Resampling.BICUBIC, source)
        for overlay in self.overlays:
            tile.paste(overlay.image, (overlay.position[0] - left, overlay.position[1] - top), overlay.mask)
        return tile


@dataclass(frozen=True)
class PaletteLayer:
    transform: Tensor  # (1, 3, 4), applied to the photo's colors


Layer = ImageLayer | PaletteLayer


class TiledCompositor:
    """Applies the regions, the color mode and the strength. All are per pixel, so tiles have no seams."""

    def __init__(self, runtime: Runtime, photo: Image.Image, look: Look, regions: RegionMaps | None = None) -> None:
        self.runtime, self.photo, self.look, self.regions = runtime, photo, look, regions

    def composite_layers(self, layers: Sequence[Layer], progress: Progress, tile_side: int = TILE_SIDE) -> Image.Image:
        """`layers` are in the order of `RegionMaps`."""
        result, boxes = Image.new("RGB", self.photo.size), list(split_into_tiles(self.photo.size, tile_side))
        is_copy = self.regions is None and self.look.strength == 1 and self.look.colors == "style"
        for count, box in enumerate(boxes, 1):
            if is_copy and isinstance(layers[0], ImageLayer):
                result.paste(layers[0].render_tile(self.photo.size, box), box)
            else:
                result.paste(self._composite_tile(layers, box), box)
            progress(count / len(boxes))
        return result

    @run_serialized
    def _composite_tile(self, layers: Sequence[Layer], box: Box) -> Image.Image:
        device = self.runtime.device
        photo, regions = (
            convert_to_tensor(self.photo.crop(box), device),
            self.regions and self.regions.compute_tile(box),
        )

        def render_layer(layer: Layer) -> Tensor:
            if isinstance(layer, PaletteLayer):
                return apply_color_transform(photo, layer.transform)
            return convert_to_tensor(layer.render_tile(self.photo.size, box), device)

        if regions and regions.layer_weights is not None:
            stylized = torch.zeros_like(photo)
            for layer, weight in zip(layers, regions.layer_weights.split(1, 1), strict=True):
                if weight.max() > MIN_LAYER_WEIGHT:
                    stylized.addcmul_(render_layer(layer), weight)
        else:
            stylized = render_layer(layers[0])
        if self.look.colors == "photo":
            stylized = replace_chroma(stylized, photo)
        if regions and regions.opacity is not None:
            stylized = photo.lerp(stylized.clamp(0, 1), self.look.strength * regions.opacity)
        elif self.look.strength < 1:
            stylized = photo.lerp(stylized.clamp(0, 1), self.look.strength)
        return convert_to_image(stylized)


def split_into_tiles(size: tuple[int, int], side: int) -> Iterator[Box]:
    """Yield boxes of at most `side` squared pixels: whole rows where they fit."""
    width = min(size[0], 8 * side)
    height = max(1, side * side // width)
    for top in range(0, size[1], height):
        for left in range(0, size[0], width):
            yield left, top, min(left + width, size[0]), min(top + height, size[1])
