"""Stylizes many files with one look, into a directory or a ZIP file. An interrupted batch can be resumed."""

import hashlib
import shutil
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from stylekit import __version__
from stylekit.errors import StylekitError, check_list
from stylekit.io.animation import get_animation_suffix
from stylekit.io.background import map_in_background
from stylekit.io.batch_files import PathName, ResultDirectory, list_inputs
from stylekit.io.files import check_writable, make_safe_stem, remove_temporary_files, write_output_file
from stylekit.io.images import (
    OUTPUT_FORMATS,
    get_output_format,
    hash_source,
    is_image_source,
    load_mask,
    open_image_file,
    save_image,
)
from stylekit.io.pretrained import compute_checksum
from stylekit.look import SETTING_NAMES, Look
from stylekit.photo import Photo, check_output_size
from stylekit.pipeline import StyleTransferPipeline
from stylekit.postprocess.upscaling import StylizedImage
from stylekit.progress import Progress, make_subprogress
from stylekit.regions import MASK_NAMES, Regions
from stylekit.sizes import hash_pixels

MAX_READ_AHEAD_PIXELS = 52_000_000  # a larger photo is decoded only when its turn comes, which bounds memory


@dataclass
class Report:
    written: dict[Path, str] = field(default_factory=dict)  # each input, and the name of its result in the output
    failed: dict[Path, str] = field(default_factory=dict)  # each input, and its error message
    reused: list[Path] = field(default_factory=list)  # the inputs in `written` whose result an earlier call made


def stylize_batch(
    pipeline: StyleTransferPipeline,
    inputs: Iterable[PathName] | PathName,
    output: Path,
    look: Look,
    *,
    suffix: str = ".jpg",
    regions: Regions | None = None,
    output_size: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Stylize files, and the files under directories. `output` is a directory, or a name that ends in .zip.

    A file that fails is reported, and the others continue. No file in an output directory is replaced. A photo with
    transparency becomes a PNG whatever the `suffix`, and an animated image keeps its format.
    """
    if not isinstance(suffix, str) or suffix.lower() not in OUTPUT_FORMATS:
        raise StylekitError(f"`suffix` must be one of {', '.join(OUTPUT_FORMATS)}; got {suffix!r}.")
    paths, report_progress = list_inputs(inputs, output), make_subprogress(progress)
    is_archive = output.suffix.lower() == ".zip"
    check_writable(output, is_directory=not is_archive)
    batch = _Batch(pipeline, look, _load_masks(regions), output_size, suffix)
    if not is_archive:
        return batch.stylize_into(output, paths, report_progress)
    # The results wait beside the archive until it is complete, so an interruption loses none.
    staging_directory = output.with_name(f"{make_safe_stem(output.name)}.partial-{batch.digest[:8]}")
    report = batch.stylize_into(staging_directory, paths, report_progress)
    if not report.written:
        with suppress(OSError):
            staging_directory.rmdir()
        raise StylekitError("None of the files could be used. " + " ".join(list(report.failed.values())[:5]))
    with write_output_file(output) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name in report.written.values():
            archive.write(staging_directory / name, name)
    shutil.rmtree(staging_directory)
    return report


def _load_masks(regions: Regions | None) -> Regions | None:
    """Decode each mask once, rather than once per photo."""
    if regions is not None and not isinstance(regions, Regions):
        raise StylekitError(f"`regions` must be a stylekit.regions.Regions; got {type(regions).__name__}.")
    return _map_masks(regions, lambda x: load_mask(x) if is_image_source(x) and not _is_mask_name(x) else x)


def _is_mask_name(mask: object) -> bool:
    return isinstance(mask, str) and mask in MASK_NAMES


def _map_masks(regions: Regions | None, function: Callable[[Any], Any]) -> Regions | None:
    if regions is None:
        return None
    masks = None if regions.masks is None else [function(mask) for mask in check_list("masks", regions.masks)]
    return replace(regions, masks=masks, keep=function(regions.keep))


@dataclass
class _Item:
    path: Path
    fingerprint: str = ""  # of the file and the settings; stored in the result as its comment
    name: str | None = None  # of the result
    is_reused: bool = False
    photo: Photo | None = None
    stylized: StylizedImage | None = None
    result: Image.Image | None = None
    error: str | None = None


class _Cancellation(BaseException):
    """Carries an exception from the progress callback past the handler of a file's errors."""


class _Batch:
    def __init__(
        self, pipeline: StyleTransferPipeline, look: Look, regions: Regions | None, output_size: int | None, suffix: str
    ) -> None:
        self._pipeline, self._look, self._regions = pipeline, look, regions
        self._output_size, self._suffix = output_size, suffix
        if output_size is not None:
            check_output_size(output_size)
        # A trial on a tiny photo raises the errors of the settings, which would otherwise be reported for every file.
        trial_regions = _map_masks(regions, lambda x: None if _is_mask_name(x) else x)
        pipeline.render(Photo.load(Image.new("RGB", (8, 8))), replace(look, stroke_size=2.0), trial_regions)
        settings = [getattr(look, name) for name in SETTING_NAMES if name != "model"]
        self.digest = _hash_values(
            __version__,
            pipeline.runtime.run(compute_checksum, pipeline.model.state_dict()),
            [getattr(value, "digest", value) for value in (*look.styles, *look.weights, *settings)],
            _map_masks(regions, lambda x: hash_pixels(x) if isinstance(x, Image.Image) else x),
            output_size,
            suffix,
        )

    def stylize_into(self, directory: Path, paths: list[Path], progress: Progress) -> Report:
        """Files are decoded in one worker thread and encoded in another, while this thread runs the model."""
        results, report, start_time = ResultDirectory(directory), Report(), time.time()

        def report_progress(index: int, fraction: float) -> None:
            try:
                progress((index + fraction) / len(paths))
            except Exception as error:
                raise _Cancellation from error

        def render_items(items: Iterable[_Item]) -> Iterator[_Item]:
            for index, item in enumerate(self._stylize_in_batches(items)):
                report_progress(index, 0.0)
                yield _run_step(partial(self._render_item, results, partial(report_progress, index)), item)

        read_item, save_item = (partial(_run_step, partial(step, results)) for step in (self._read_item, _save_item))
        depth = self._pipeline.runtime.batch_size
        try:
            with (
                closing(map_in_background(read_item, map(_Item, paths), depth)) as items,
                closing(map_in_background(save_item, render_items(items), depth)) as saved_items,
            ):
                for item in saved_items:
                    if item.error is not None:
                        report.failed[item.path] = item.error
                    elif item.name is not None:
                        report.written[item.path] = item.name
                        report.reused += [item.path] * item.is_reused
        except _Cancellation as cancellation:
            raise cancellation.__cause__ or cancellation from None
        remove_temporary_files(directory, modified_before=start_time)
        progress(1.0)
        return report

    def _read_item(self, results: ResultDirectory, item: _Item) -> None:
        item.fingerprint = f"stylekit {_hash_values(self.digest, hash_source(item.path))[:32]}"
        item.name = results.claim_existing_name(item.path, item.fingerprint)
        item.is_reused = item.name is not None
        if not item.is_reused:
            with open_image_file(item.path) as image:
                is_small = image.width * image.height <= MAX_READ_AHEAD_PIXELS
            item.photo = Photo.load(item.path) if is_small else None

    def _stylize_in_batches(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Set `stylized` where several photos can share a call of the model."""
        for batch in self._pipeline.runtime.split_into_batches(items, _count_pixels):
            self._stylize_together(batch)
            yield from batch

    def _stylize_together(self, items: list[_Item]) -> None:
        pairs = sorted(((x, x.photo) for x in items if x.photo), key=lambda pair: pair[1].master.size)
        if len(pairs) > 1 and self._look.strength > 0 and self._look.colors != "palette":
            with suppress(Exception):  # each file then runs alone, which shows whose error it was
                results = self._pipeline.stylize_photos([photo for _, photo in pairs], self._look)
                for (item, _), result in zip(pairs, results, strict=True):
                    item.stylized = result

    def _render_item(self, results: ResultDirectory, progress: Progress, item: _Item) -> None:
        if item.is_reused:
            return
        if suffix := get_animation_suffix(item.path):
            from stylekit.tasks.video import stylize_video_file  # imports OpenCV and PyAV

            item.name = results.reserve_name(item.path, suffix)
            stylize_video_file(
                self._pipeline,
                item.path,
                results.directory / item.name,
                self._look,
                regions=self._regions,
                output_size=self._output_size,
                comment=item.fingerprint,
                progress=progress,
            )
            return
        photo, stylized = Photo.load(item.photo or item.path).resize_output(self._output_size), item.stylized
        item.photo = item.stylized = None
        item.name = results.reserve_name(item.path, ".png" if photo.alpha else self._suffix)
        get_output_format(Path(item.name), photo.image.size)
        item.result = self._pipeline.render(photo, self._look, self._regions, progress, stylized)


def _count_pixels(item: _Item) -> int:
    return item.photo.image.width * item.photo.image.height if item.photo else 0


def _save_item(results: ResultDirectory, item: _Item) -> None:
    result, item.result = item.result, None
    if result and item.name:
        save_image(result, results.directory / item.name, comment=item.fingerprint)


def _run_step(step: Callable[[_Item], None], item: _Item) -> _Item:
    """Record any failure in `item`. The later steps skip it."""
    try:
        if item.error is None:
            step(item)
    except Exception as error:
        item.error = str(error) if isinstance(error, StylekitError) else f"{type(error).__name__}: {error}"
    return item


def _hash_values(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()
