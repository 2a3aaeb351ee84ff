"""Masks as images: `select_subject`, and any mask as the pipeline applies it."""

from collections.abc import Sequence

from PIL import Image, ImageChops

from stylekit.api import get_default_runtime
from stylekit.devices import DeviceName
from stylekit.errors import StylekitError, check_list, check_number
from stylekit.io.images import ImageSource
from stylekit.photo import Photo
from stylekit.postprocess.compositing import TILE_SIDE, split_into_tiles
from stylekit.postprocess.resampling import Box
from stylekit.regions import SELECTION_TOLERANCE, MaskSource, prepare_mask, select_coarse_mask
from stylekit.runtime import Runtime
from stylekit.segmentation.masks import CoarseMask


def render_mask(runtime: Runtime, photo: Photo, source: MaskSource) -> Image.Image:
    """Return the mask as it is applied: gray, at the size of `photo.image`."""
    compute_mask, result = prepare_mask(runtime, photo, source).compute_tile, Image.new("L", photo.image.size)

    def render_tile(box: Box) -> Image.Image:
        return Image.fromarray((255 * compute_mask(box)[0, 0]).round().byte().cpu().numpy())

    for box in split_into_tiles(photo.image.size, TILE_SIDE):
        result.paste(runtime.run(render_tile, box), box)
    return result


def select_subject(
    photo: ImageSource, points: Sequence[tuple[float, float]] | None = None, *, device: DeviceName = None
) -> Image.Image:
    """Return a gray image of the photo's size, white on its subject. The first call downloads SAM 2.1 (156 MB).

    With `points`, which are (x, y) pixels of the upright photo, it is white on the object at each point.
    """
    runtime, loaded = get_default_runtime(device), Photo.load(photo)
    if points is None:
        return render_mask(runtime, loaded, "subject")
    fractions = [
        _normalize_point(x, f"points[{i}]", loaded.image.size) for i, x in enumerate(check_list("points", points))
    ]
    if not fractions:
        raise StylekitError("`points` must hold at least one (x, y) pair, or be None; got an empty list.")
    union = Image.new("L", loaded.master.size)
    for point in fractions:
        union = ImageChops.lighter(union, select_coarse_mask(runtime, loaded, point))
    return render_mask(runtime, loaded, CoarseMask(union, SELECTION_TOLERANCE))


def _normalize_point(point: object, name: str, size: tuple[int, int]) -> tuple[float, float]:
    if len(coordinates := check_list(name, point)) != 2:
        raise StylekitError(f"`{name}` must be an (x, y) pair; got {point!r}.")
    x, y = (check_number(f"{name}[{axis}]", coordinates[axis], 0, size[axis]) / size[axis] for axis in (0, 1))
    return x, y
