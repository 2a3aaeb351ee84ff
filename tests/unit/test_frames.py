"""What is tracked from frame to frame: fades, letterbox bars and keyframes."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from stylekit.io.clips import Frame
from stylekit.ops.image import merge_frequency_bands, split_frequency_bands
from stylekit.postprocess.motion import MAX_AGE, MotionTracker
from stylekit.postprocess.temporal import TemporalSmoother
from stylekit.tasks.frames import BarDetector, FadeDetector
from tests.support import load_photo

SCENE = np.asarray(load_photo("coffee", (96, 64)))
WHOLE = slice(0, 64), slice(0, 96)


def compute_gains(factors):
    frames = (
        Frame((SCENE * factor).round().astype(np.uint8), index, index + 1) for index, factor in enumerate(factors)
    )
    detector = FadeDetector(frames, seconds_per_tick=1 / 30)
    return [detector.compute_gain(index) for index in range(len(factors))]


@pytest.mark.parametrize("repeat_count", [1, 2])
def test_gain_follows_a_fade_in_and_out(repeat_count):
    ramp = np.linspace(0, 1, 20).repeat(repeat_count).tolist()
    factors = [0, 0, *ramp, *[1] * 10, *ramp[::-1]]
    assert compute_gains(factors) == pytest.approx(factors, abs=0.01)


def test_dim_scenes_cuts_and_exposure_changes_are_not_fades():
    factors = [0, *[0.4] * 10, *[1] * 10, *np.linspace(1, 0.5, 10), *[0.5] * 10, 0]
    assert compute_gains(factors) == [0, *[1] * 40, 0]


def test_bars_persist_through_subtitles_and_darkness_until_content_fills_them():
    letterboxed, detector = np.pad(SCENE, ((20, 21), (8, 8), (0, 0))), BarDetector()
    subtitled, dark = letterboxed.copy(), letterboxed.copy()
    subtitled[92:96, 30:80], dark[:40] = 255, 0
    for frame in (letterboxed, subtitled, dark, 0 * dark):
        assert detector.find_active_area(frame) == (slice(20, 84), slice(8, 104))
    assert detector.find_active_area(np.full_like(dark, 90)) == (slice(0, 105), slice(0, 112))


def test_bars_are_found_in_the_compression_noise_of_a_faded_frame():
    frame = np.pad(SCENE // 10, ((20, 20), (0, 0), (0, 0)), constant_values=3)
    assert BarDetector().find_active_area(frame, gain=0.1) == (slice(20, 84), slice(0, 96))


def test_a_black_sky_or_a_title_has_no_bars():
    night, title = SCENE.copy(), 0 * SCENE
    night[:30], title[28:36, 30:60] = 0, 255
    assert BarDetector().find_active_area(night) == BarDetector().find_active_area(title) == WHOLE


def run_smoother(frames, face_mask=None):
    """Return the indices of the keyframes and all results, with the negative of a frame as its stylization."""
    tracker, smoother, keyframes, results = MotionTracker(), TemporalSmoother(), [], []
    for index, frame in enumerate(map(np.asarray, frames)):
        motion = tracker.track_frame(frame)
        if tracker.needs_keyframe(motion):
            tracker.mark_keyframe(face_mask)
            keyframes.append(index)
            results.append(smoother.store_keyframe(frame, motion, 255 - frame))
        else:
            results.append(smoother.propagate_keyframe(frame, motion))
    return keyframes, results


def paste_object(side, left):
    frame = load_photo("rocket", (320, 240))
    frame.paste(load_photo("coffee", (side, side)), (left, 40))
    return frame


def test_a_keyframe_is_due_only_after_time_occlusion_or_a_cut():
    still, cut = load_photo("rocket", (320, 240)), load_photo("astronaut", (320, 240))
    assert run_smoother([still] * (MAX_AGE + 2))[0] == [0, MAX_AGE]
    assert run_smoother([still, still, paste_object(140, 40), paste_object(140, 40)])[0] == [0, 2]
    assert run_smoother([still, still, cut, cut])[0] == [0, 2]


def test_a_small_change_on_a_face_makes_a_keyframe():
    frames, face_mask = [load_photo("rocket", (320, 240)), paste_object(12, 60)], Image.new("L", (40, 30))
    face_mask.paste(255, (3, 2, 14, 14))
    assert [run_smoother(frames, mask)[0] for mask in (face_mask, ImageOps.mirror(face_mask))] == [[0, 1], [0]]


def test_frames_between_keyframes_follow_a_pan():
    scene = np.asarray(load_photo("coffee", (340, 240)))
    frames = [np.ascontiguousarray(scene[:, left : left + 320]) for left in (0, 2, 4, 6)]
    keyframes, results = run_smoother(frames)
    assert keyframes == [0] and np.abs(255.0 - frames[-1] - results[-1])[:, :-8].mean() < 1


def test_a_small_object_that_the_flow_misses_moves_between_keyframes():
    frames = [np.asarray(paste_object(24, left)) for left in (40, 140)]
    keyframes, (first, second) = run_smoother(frames)
    errors = [np.abs(255.0 - frames[1] - x)[40:64, 40:164].mean() for x in (first, second)]
    assert keyframes == [0] and errors[1] < 0.35 * errors[0]


def test_the_composite_is_carried_along_the_flow():
    scene, texture = np.asarray(load_photo("coffee", (340, 240))), torch.rand(1, 3, 240, 320)
    tracker, smoother = MotionTracker(), TemporalSmoother()
    for left, composite in ((0, texture), (3, torch.zeros_like(texture))):
        motion = tracker.track_frame(np.ascontiguousarray(scene[:, left : left + 320]))
        carried = merge_frequency_bands(smoother.carry_composite(motion, split_frequency_bands(composite)))
        tracker.mark_keyframe()
    assert ((carried[..., :-3] - texture[..., 3:]).abs() < 1e-4).float().mean() > 0.6
