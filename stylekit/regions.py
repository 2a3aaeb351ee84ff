"""Regions: which style goes where in the photo."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import Image, ImageChops
from torch import Tensor

from stylekit.errors import check_list, check_number
from stylekit.io.arrays import convert_to_tensor
from stylekit.io.images import ImageSource, load_mask
from stylekit.photo import Photo
from stylekit.postprocess.resampling import Box
from stylekit.runtime import Runtime
from stylekit.segmentation.masks import CoarseMask, fit_mask
from stylekit.sizes import hash_pixels, resize_image

MaskSource = ImageSource | CoarseMask  # or one of MASK_NAMES
MASK_NAMES = ("subject", "background")
SELECTION_TOLERANCE = 0.014  # for SAM's outlines; see `CoarseMask.tolerance`
ENLARGEMENT_TOLERANCE = 1.5  # for a mask smaller than the photo, in its own pixels
MAX_ENLARGEMENT_TOLERANCE = 0.03
VISIBILITY_SIDE, MIN_VISIBLE_WEIGHT = 64, 0.01


@dataclass(frozen=True)
class Regions:
    """A mask is "subject", "background", or a gray image that is white where it applies.

    An image is stretched over the photo. If it has fewer pixels, its outline is fitted to the photo's edges.
    """

    masks: Sequence[MaskSource | None] | None = None  # one per style
    keep: MaskSource | None = None  # where the photo is unchanged
    mask_strengths: Sequence[float] | None = None  # one per style, in 0..1: multiplies the strength inside its mask


@dataclass(frozen=True)
class RegionTile:
    layer_weights: Tensor | None  # (1, layers, h, w), summing to 1 over the layers; None if there is only the blend
    opacity: Tensor | None  # (1, 1, h, w): multiplies the look's strength; None for 1 everywhere


@dataclass(frozen=True)
class PreparedMask:
    thumbnail: Tensor  # (1, 1, VISIBILITY_SIDE, VISIBILITY_SIDE) on the CPU, before fitting to the photo's edges
    compute_tile: Callable[[Box], Tensor]  # from a box of `photo.image` to that part of the mask, in a unit of work


class RegionMaps:
    """`Regions` for one photo. Layer 0 is the blend, and each further layer is one of `style_indices` alone."""

    def __init__(self, runtime: Runtime, photo: Photo, regions: Regions, style_count: int) -> None:
        sources = [] if regions.masks is None else check_list("masks", regions.masks, style_count)
        strengths = [1.0] * style_count
        if regions.mask_strengths is not None:
            items = check_list("mask_strengths", regions.mask_strengths, style_count)
            strengths = [check_number(f"mask_strengths[{index}]", item, 0, 1) for index, item in enumerate(items)]
        self.style_indices = [index for index, source in enumerate(sources) if source is not None]
        self._strengths = [strengths[index] for index in self.style_indices]
        self._masks = [prepare_mask(runtime, photo, sources[index]) for index in self.style_indices]
        self._keep = None if regions.keep is None else prepare_mask(runtime, photo, regions.keep)

    def compute_tile(self, box: Box) -> RegionTile:
        return self._combine_masks(lambda mask: mask.compute_tile(box))

    def estimate_visibility(self) -> Tensor:
        """Return (layers, VISIBILITY_SIDE, VISIBILITY_SIDE) on the CPU: whether each layer can show near a position."""
        tile = self._combine_masks(lambda mask: mask.thumbnail)
        weights = (
            torch.ones(1, 1, VISIBILITY_SIDE, VISIBILITY_SIDE) if tile.layer_weights is None else tile.layer_weights
        )
        weights = weights if tile.opacity is None else weights * tile.opacity
        return F.max_pool2d(weights, 3, 1, 1)[0] > MIN_VISIBLE_WEIGHT

    def _combine_masks(self, evaluate: Callable[[PreparedMask], Tensor]) -> RegionTile:
        """Overlapping masks divide a pixel between them, and the blend gets the remainder."""
        layer_weights, opacity = None, None if self._keep is None else 1 - evaluate(self._keep)
        if self._masks:
            masks = torch.cat([evaluate(mask) for mask in self._masks], 1)
            total = masks.sum(1, keepdim=True)
            layer_weights = torch.cat([F.relu(1 - total), masks / total.clamp_min(1)], 1)
            if min(self._strengths) < 1:
                layer_weights = layer_weights * masks.new_tensor([1, *self._strengths]).view(-1, 1, 1)
                coverage = layer_weights.sum(1, keepdim=True)
                layer_weights = layer_weights / coverage.clamp_min(1e-12)
                opacity = coverage if opacity is None else opacity * coverage
        return RegionTile(layer_weights, opacity)


def prepare_mask(runtime: Runtime, photo: Photo, source: MaskSource) -> PreparedMask:
    if isinstance(source, str) and source in MASK_NAMES:
        subject = select_coarse_mask(runtime, photo)
        source = CoarseMask(subject if source == "subject" else ImageChops.invert(subject), SELECTION_TOLERANCE)
    if not isinstance(source, CoarseMask):
        image = load_mask(source)
        if image.width >= photo.image.width and image.height >= photo.image.height:
            exact = resize_image(image, photo.image.size)
            return PreparedMask(_make_thumbnail(exact), lambda box: convert_to_tensor(exact.crop(box), runtime.device))
        tolerance = ENLARGEMENT_TOLERANCE / math.sqrt(image.width * image.height)
        source = CoarseMask(image, min(tolerance, MAX_ENLARGEMENT_TOLERANCE))
    coarse, key = source, ("mask", photo.digest or hash_pixels(photo.master), hash_pixels(source.image))
    fitted = runtime.cache.get_or_compute(
        (key, coarse.tolerance), lambda: runtime.run(fit_mask, coarse, photo.master, runtime.device)
    )
    thumbnail = coarse.opacity * _make_thumbnail(coarse.image)
    return PreparedMask(thumbnail, lambda box: coarse.opacity * fitted.compute_tile(photo.image, box))


def _make_thumbnail(mask: Image.Image) -> Tensor:
    return convert_to_tensor(mask.resize((VISIBILITY_SIDE,) * 2, Image.Resampling.BOX), torch.device("cpu"))


def select_coarse_mask(
    runtime: Runtime, photo: Photo, point: tuple[float, float] | None = None, level: int = 0
) -> Image.Image:
    """Return the subject, or the object at `point`, (x, y) in 0..1, at the size of `photo.master`."""
    from stylekit.segmentation import subject  # imports OpenCV and timm

    return subject.segment_object(runtime, photo, point, level) if point else subject.segment_subject(runtime, photo)
