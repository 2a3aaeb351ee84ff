"""Stylized videos and animations."""

from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from stylekit import Look, stylize, stylize_video
from stylekit.api import get_default_pipeline
from stylekit.io.mp4 import ENCODER_OPTIONS
from stylekit.io.video import probe_video
from stylekit.tasks.video import join_segments, stylize_segment
from tests.media import read_animation, read_video, write_video
from tests.support import FAST_MODEL, compute_difference, load_photo

pytestmark = pytest.mark.shipped


def stylize_frames(tmp_path, frames, style="starry-night", model=FAST_MODEL, **settings):
    """Return the decoded frames of the source and of the result."""
    source = write_video(tmp_path / "in.mp4", frames)
    stylize_video(source, tmp_path / "out.mp4", Look.of(style, model=model, **settings))
    return read_video(source)[0], read_video(tmp_path / "out.mp4")[0]


@pytest.mark.parametrize(
    ("model", "style"), [(FAST_MODEL, "starry-night"), (FAST_MODEL, "stained-glass"), ("stvae", "great-wave")]
)
def test_pan_does_not_flicker(tmp_path, model, style):
    scene = load_photo("coffee", (900, 600))
    _, result = stylize_frames(tmp_path, [scene.crop((x, 60, x + 854, 540)) for x in range(12)], style, model)
    steps = [compute_difference(a.crop((9, 0, 846, 480)), b.crop((8, 0, 845, 480))) for a, b in pairwise(result)]
    assert np.mean(steps) <= 4


def test_texture_survives_a_noisy_pan(tmp_path):
    def measure_texture(frame):
        sky = np.asarray(frame.convert("L").crop((40, 20, 600, 140)), float)
        return np.abs(sky[3:] - sky[:-3]).mean()

    scene, random = np.asarray(load_photo("rocket", (800, 400))), np.random.default_rng(0)
    frames = [scene[:, x : x + 640] + random.normal(0, 2, (400, 640, 3)) for x in range(0, 90, 3)]
    _, result = stylize_frames(tmp_path, [Image.fromarray(frame.clip(0, 255).astype(np.uint8)) for frame in frames])
    assert measure_texture(result[-1]) > 0.75 * measure_texture(result[0])


def test_keyframes_rendered_in_batches_equal_those_rendered_one_by_one(tmp_path, batch_sizes, monkeypatch):
    scene = load_photo("astronaut", (480, 320))
    frames = [scene.crop((x, 0, x + 320, 240)) for x in (0, 1, 20, 40, 41, 60)] + [load_photo("cat", (320, 240))]
    _, batched = stylize_frames(tmp_path, frames, stroke_size=2)
    assert batch_sizes == [3, 2]
    monkeypatch.setattr(get_default_pipeline(FAST_MODEL).runtime, "batch_size", 1)
    _, expected = stylize_frames(tmp_path, frames, stroke_size=2)
    assert max(map(compute_difference, batched, expected)) < 3  # the encoder amplifies differences of one level


def test_cuts_and_moving_objects_leave_no_ghost(tmp_path, monkeypatch):
    monkeypatch.setitem(ENCODER_OPTIONS, "crf", "1")  # otherwise the compression error differs by frame type

    def make_frame(left):
        frame = load_photo("rocket", (640, 400))
        frame.paste(load_photo("cat", (120, 120)), (left, 140))
        return frame

    frames = [load_photo("coffee", (640, 400))] * 2 + [make_frame(40 + 70 * x) for x in range(4)]
    source, result = stylize_frames(tmp_path, frames)
    stills = {index: stylize(source[index], "starry-night", model=FAST_MODEL) for index in (0, 2, 5)}
    compression_error, vacated_box = compute_difference(result[0], stills[0]), (180, 140, 240, 260)
    assert compute_difference(result[2], stills[2]) < compression_error + 1.5
    assert compute_difference(result[5].crop(vacated_box), stills[5].crop(vacated_box)) < compression_error + 3


def test_fade_and_letterbox_bars_are_kept(tmp_path):
    scene, gains = (
        np.pad(load_photo("coffee", (160, 88)), ((16, 16), (0, 0), (0, 0))),
        [0, 0.25, 0.5, 0.75, 1, 1, 0.5, 0],
    )
    frames = [Image.fromarray((scene * gain).round().astype(np.uint8)) for gain in gains]
    source, result = stylize_frames(tmp_path, frames, stroke_size=2)
    pixels = np.stack(result)
    means = pixels[:, 16:104].mean((1, 2, 3))
    assert means / means[4] == pytest.approx(gains, abs=0.08)
    assert pixels[:, :14].mean() < 1.5 and pixels[:, 106:].mean() < 1.5
    assert compute_difference(result[4], source[4]) > 15


def test_strokes_do_not_jump_between_segments(tmp_path):
    scene, look = load_photo("coffee", (360, 240)), Look.of("starry-night", model=FAST_MODEL, stroke_size=2)
    clip = probe_video(write_video(tmp_path / "in.mp4", [scene.crop((x, 0, x + 320, 240)) for x in range(0, 24, 4)]))
    pipeline, first, second = get_default_pipeline(FAST_MODEL), tmp_path / "1.mp4", tmp_path / "2.mp4"
    stylize_segment(pipeline, clip, range(4), first, look)
    jumps = []
    for previous_segment in (None, first):
        stylize_segment(pipeline, clip, range(4, 6), second, look, previous_segment=previous_segment)
        join_segments(clip, [first, second], tmp_path / "out.mp4")
        frames = read_video(tmp_path / "out.mp4")[0]
        jumps.append(compute_difference(frames[3].crop((4, 0, 320, 240)), frames[4].crop((0, 0, 316, 240))))
    assert jumps[1] < 0.6 * jumps[0]


def test_animation_is_stylized_with_its_transparency(tmp_path):
    frames = [load_photo(name, (64, 48)).convert("RGBA") for name in ("cat", "coffee")]
    frames[1].paste((0, 0, 0, 0), (0, 0, 20, 48))
    frames[0].save(tmp_path / "in.png", save_all=True, append_images=frames[1:], duration=[100, 700])
    stylize_video(tmp_path / "in.png", tmp_path / "out.webp", Look.of("pencil", model=FAST_MODEL, stroke_size=2))
    result, durations = read_animation(tmp_path / "out.webp")
    assert durations == [100, 700] and min(map(compute_difference, result, frames)) > 10
    assert result[1].getchannel("A").tobytes() == frames[1].getchannel("A").tobytes()
