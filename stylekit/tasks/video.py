"""Stylizes a video or an animated image, whole or in segments."""

import bisect
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from stylekit.errors import StylekitError
from stylekit.io.animation import ANIMATION_SUFFIXES, check_animation_size, write_animation
from stylekit.io.background import read_ahead
from stylekit.io.clips import Clip, Frame, check_frame_size
from stylekit.io.decoding import add_alpha
from stylekit.io.files import check_not_input, check_writable
from stylekit.io.mp4 import join_mp4_files, write_mp4
from stylekit.io.video import probe_video, read_frames
from stylekit.look import Look
from stylekit.photo import Photo, compute_output_size
from stylekit.pipeline import StyleTransferPipeline
from stylekit.postprocess.motion import Motion, MotionTracker
from stylekit.postprocess.temporal import TemporalSmoother
from stylekit.progress import Progress, make_subprogress
from stylekit.regions import Regions
from stylekit.stylizer import WorkingImage
from stylekit.tasks.frames import BarDetector, FadeDetector

READ_AHEAD_FRAMES = 2
THUMBNAIL_SIZE = 96, 96
FADE_HISTORY_SECONDS = 10  # before a segment, in which a fade may have begun
MIN_GAIN = 1 / 255


@dataclass(frozen=True)
class _PreparedFrame:
    source: Frame
    gain: float  # of the fade
    active_area: tuple[slice, slice]  # between the bars
    content: np.ndarray  # the active area, divided by `gain`


@dataclass(frozen=True)
class _TrackedFrame:
    prepared: _PreparedFrame
    pixels: np.ndarray | None = None  # its content as RGB; None if the frame is copied unchanged
    motion: Motion | None = None
    is_keyframe: bool = False
    model_input: WorkingImage | None = None  # of a keyframe that can be rendered in a batch


def stylize_video_file(
    pipeline: StyleTransferPipeline,
    source: Path,
    output: Path,
    look: Look,
    *,
    regions: Regions | None = None,
    output_size: int | None = None,
    comment: str | None = None,
    progress: Progress | None = None,
) -> None:
    """Write an MP4 with the timing and sound of `source`. An animated image may also become a GIF, WebP or PNG.

    `regions` needs an animated image as the source, and `comment` needs one as the output.
    """
    check_not_input(output, [source])
    check_writable(output)
    clip, report_progress = probe_video(source), make_subprogress(progress)
    if regions and not clip.is_animated_image:
        raise StylekitError("Masks apply to photos and animated images, not to videos.")
    size = compute_output_size(clip.size, output_size)
    check_frame_size(output, size)
    stylizer = _ClipStylizer(pipeline, clip, look, size, regions)
    with closing(stylizer.stylize_frames(range(clip.frame_count), report_progress)) as frames:
        if clip.is_animated_image and output.suffix.lower() in ANIMATION_SUFFIXES.values():
            check_animation_size(output, size, clip.frame_count)
            write_animation(frames, output, clip.time_base, clip.play_count, comment)
        else:
            write_mp4(frames, output, size, clip.time_base, clip.frame_rate, audio_source=clip)
    report_progress(1.0)


def stylize_segment(
    pipeline: StyleTransferPipeline,
    clip: Clip,
    indices: range,
    output: Path,
    look: Look,
    *,
    previous_segment: Path | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the frames `indices` of `clip` to an MP4 without sound, for `join_segments`.

    `previous_segment` holds the frames before `indices`. Smoothing continues from it, so the join is not visible.
    """
    stylizer = _ClipStylizer(pipeline, clip, look, clip.size)
    indices = range(indices.start, min(indices.stop, clip.frame_count))
    if previous_segment:
        segment = probe_video(previous_segment)
        last_indices = range(segment.frame_count - 1, segment.frame_count)
        stylizer.restore_history(indices.start - 1, deque(read_frames(segment, last_indices, clip.size), 1)[0].pixels)
    with closing(stylizer.stylize_frames(indices, make_subprogress(progress))) as frames:
        write_mp4(frames, output, clip.size, clip.time_base, clip.frame_rate)


def join_segments(clip: Clip, segments: Sequence[Path], output: Path) -> None:
    """Write an MP4 of `segments`, which cover `clip` in order, with the sound of `clip`. It needs no model."""
    check_not_input(output, [clip.path])
    join_mp4_files(segments, output, audio_source=clip)


class _ClipStylizer:
    def __init__(
        self,
        pipeline: StyleTransferPipeline,
        clip: Clip,
        look: Look,
        size: tuple[int, int],
        regions: Regions | None = None,
    ) -> None:
        self._pipeline, self._clip, self._look, self._size, self._regions = pipeline, clip, look, size, regions
        self._tracker, self._smoother, self._bar_detector = MotionTracker(), TemporalSmoother(), BarDetector()
        self._renders_as_photo = regions is not None or look.colors == "palette"
        # A result that shows the source's own pixels would lose their sharpness by warping.
        shows_source = regions is not None or look.strength < 1 or look.colors != "style"
        self._has_only_keyframes = shows_source or clip.is_animated_image

    def stylize_frames(self, indices: range, progress: Progress) -> Generator[Frame, None, None]:
        start, end = self._clip.timestamps[indices.start], self._clip.timestamps[indices.stop]
        with closing(read_ahead(self._prepare_frames(indices), READ_AHEAD_FRAMES)) as frames:
            for batch in self._pipeline.runtime.split_into_batches(map(self._track_frame, frames), _count_pixels):
                results = self._render_keyframes(batch)
                for frame in batch:
                    progress((frame.prepared.source.start - start) / (end - start))
                    yield self._finish_frame(frame, results)

    def restore_history(self, index: int, result: np.ndarray) -> None:
        """Continue as if frame `index` had just been stylized to `result`."""
        for frame in map(self._track_frame, self._prepare_frames(range(index, index + 1))):
            if frame.pixels is not None:
                next(self._render_keyframes([frame]))  # gives the smoother its composite
                previous = _scale_levels(result[frame.prepared.active_area], 1 / frame.prepared.gain)
                self._smoother.store_keyframe(frame.pixels, None, previous)

    def _prepare_frames(self, indices: range) -> Generator[_PreparedFrame, None, None]:
        clip = self._clip
        history_start = clip.timestamps[indices.start] - FADE_HISTORY_SECONDS / clip.time_base
        context = range(bisect.bisect_left(clip.timestamps, history_start), clip.frame_count)
        # A second decoder looks ahead, since a fade of several seconds would not fit in memory at full size.
        with closing(read_frames(clip, context, THUMBNAIL_SIZE)) as thumbnails:
            fade_detector = FadeDetector(thumbnails, float(clip.time_base))
            for frame in read_frames(clip, indices, self._size):
                gain, area, content = 1.0, (slice(None), slice(None)), frame.pixels
                if frame.pixels.shape[2] == 3 and not self._regions:
                    gain = fade_detector.compute_gain(frame.start)
                    area = self._bar_detector.find_active_area(frame.pixels, gain)
                    content = _scale_levels(frame.pixels[area], 1 / max(gain, MIN_GAIN))
                yield _PreparedFrame(frame, gain, area, np.ascontiguousarray(content))

    def _track_frame(self, frame: _PreparedFrame) -> _TrackedFrame:
        if self._look.strength == 0 or frame.gain < MIN_GAIN:
            return _TrackedFrame(frame)
        pixels = frame.content
        if pixels.shape[2] != 3:
            pixels = np.asarray(Photo.load(Image.fromarray(pixels)).image)
        motion = self._tracker.track_frame(pixels)
        if not (self._has_only_keyframes or self._tracker.needs_keyframe(motion)):
            return _TrackedFrame(frame, pixels, motion)
        model_input = None
        if not self._renders_as_photo:
            model_input = self._pipeline.prepare_frame(Image.fromarray(pixels), self._look)
            model_input = replace(model_input, composite_filter=partial(self._smoother.carry_composite, motion))
        self._tracker.mark_keyframe(model_input.face_mask if model_input else None)
        return _TrackedFrame(frame, pixels, motion, True, model_input)

    def _render_keyframes(self, frames: Sequence[_TrackedFrame]) -> Iterator[Image.Image]:
        """Yield the result of each keyframe among `frames`, before temporal smoothing."""
        images = [Image.fromarray(x.pixels) for x in frames if x.is_keyframe and x.pixels is not None]
        if self._renders_as_photo:
            return (self._pipeline.render(Photo.from_frame(image), self._look, self._regions) for image in images)
        return self._pipeline.render_frames(images, [x.model_input for x in frames if x.model_input], self._look)

    def _finish_frame(self, tracked: _TrackedFrame, keyframe_results: Iterator[Image.Image]) -> Frame:
        frame, smoother = tracked.prepared, self._smoother
        if tracked.pixels is None:
            return frame.source
        if tracked.motion and not tracked.is_keyframe:
            pixels = smoother.propagate_keyframe(tracked.pixels, tracked.motion)
        else:
            pixels = smoother.store_keyframe(tracked.pixels, tracked.motion, np.asarray(next(keyframe_results)))
        pixels = _scale_levels(pixels, frame.gain)
        if frame.content.shape[2] == 4:
            pixels = np.asarray(add_alpha(Image.fromarray(pixels), Image.fromarray(frame.content[..., 3])))
        elif pixels.shape != frame.source.pixels.shape:
            active_pixels, pixels = pixels, frame.source.pixels.copy()
            pixels[frame.active_area] = active_pixels
        return replace(frame.source, pixels=pixels)


def _count_pixels(frame: _TrackedFrame) -> int:
    return frame.prepared.source.pixels[..., 0].size


def _scale_levels(pixels: np.ndarray, factor: float) -> np.ndarray:
    return pixels if factor == 1 else cv2.convertScaleAbs(pixels, alpha=factor)
