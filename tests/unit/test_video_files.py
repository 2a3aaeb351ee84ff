"""Reading and writing videos and animated images. At strength 0, no model is needed."""

import av
import numpy as np
import pytest
from PIL import Image

from stylekit import Look, StylekitError
from stylekit.io import animation
from stylekit.io.video import probe_video, read_frames
from stylekit.tasks.video import join_segments, stylize_segment, stylize_video_file
from tests.media import encode_hlg, encode_pq, read_animation, read_tone, read_video, write_video
from tests.support import compute_difference, load_photo
from tests.unit.conftest import build_pipeline, build_stvae

IMAGE = load_photo(size=(160, 96))
RED = Image.new("RGB", (64, 48), (220, 30, 30))
RAMP = [Image.new("RGB", (64, 48), (10 + 4 * index,) * 3) for index in range(60)]
NOISE = [Image.effect_noise((64, 48), 60).convert("RGB") for _ in range(25)]


@pytest.fixture(scope="module")
def look():
    return Look.of("pencil", strength=0)


@pytest.fixture(scope="module")
def pipeline():
    return build_pipeline(build_stvae())


@pytest.fixture
def convert(pipeline, look):
    def convert(source, suffix=".mp4", **options):
        stylize_video_file(pipeline, source, output := source.with_name(f"out{suffix}"), look, **options)
        return output

    return convert


def read_first_frame(path):
    clip = probe_video(path)
    return Image.fromarray(next(read_frames(clip, range(1), clip.size)).pixels)


@pytest.mark.parametrize(
    ("name", "audio", "sample_rate", "expected_codec"),
    [
        ("clip.mp4", "aac", 48000, "aac"),
        ("clip.MOV", "pcm_s16le", 48000, "aac"),
        ("clip.mkv", "libopus", 48000, "aac"),
        ("clip.mkv", "mp3", 44100, "mp3"),
        ("clip.mkv", "mp3", 8000, "aac"),
    ],
)
def test_variable_timing_and_sound_are_kept(tmp_path, convert, name, audio, sample_rate, expected_codec):
    times = [0, 40, 120, 160, 410]
    output = convert(
        write_video(tmp_path / name, [IMAGE] * 5, times=times, last_duration=3000, audio=audio, sample_rate=sample_rate)
    )
    images, actual_times, duration = read_video(output)
    assert (actual_times, duration) == (times, 3410) and compute_difference(images[0], IMAGE) < 4
    assert read_tone(output) == (expected_codec, pytest.approx(440, abs=5), pytest.approx(0, abs=0.05))
    with av.open(str(output)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")


def test_start_time_is_subtracted_and_clock_jumps_are_removed(tmp_path, convert):
    source = write_video(tmp_path / "a.ts", RAMP[:25], times=list(range(600_000, 601_000, 40)), audio="aac")
    assert read_video(output := convert(source))[1:] == (list(range(0, 1000, 40)), 1000)
    assert read_tone(output)[2] == pytest.approx(0, abs=0.05)
    source.write_bytes(source.read_bytes() * 2)
    assert read_video(convert(source))[1:] == (list(range(0, 2000, 40)), 2000)


@pytest.mark.parametrize(
    ("name", "codec", "options", "audio"),
    [
        ("a.mp4", "libx264", {"bf": "3", "g": "8", "x264-params": "open-gop=1:b-adapt=0"}, "aac"),
        ("a.avi", "libx264", {"bf": "3", "g": "8", "x264-params": "b-adapt=0"}, "pcm_s16le"),
        ("a.mpg", "mpeg2video", {"bf": "2", "g": "9"}, "mp2"),
    ],
)
def test_segments_join_to_the_whole_video(tmp_path, convert, pipeline, look, name, codec, options, audio):
    source = write_video(tmp_path / name, RAMP, codec=codec, options=options, audio=audio)
    clip, segments = probe_video(source), []
    for start in range(0, clip.frame_count, 23):
        previous, path = segments[-1] if segments else None, tmp_path / f"{start}.mp4"
        stylize_segment(pipeline, clip, range(start, start + 23), path, look, previous_segment=previous)
        segments.append(path)
    join_segments(clip, segments, tmp_path / "joined.mp4")
    expected = read_video(source)[0]
    for output in (tmp_path / "joined.mp4", convert(source)):
        images, times, duration = read_video(output)
        assert (times, duration) == (list(range(0, 2400, 40)), 2400)
        # Conversion darkens every frame equally. A frame at the wrong index would be 4 levels from the others.
        errors = [image.getpixel((9, 9))[1] - x.getpixel((9, 9))[1] for image, x in zip(images, expected, strict=True)]
        assert np.abs(errors - np.median(errors)).max() <= 2 and abs(np.median(errors)) <= 3
        assert read_tone(output)[1] == pytest.approx(440, abs=5)


@pytest.mark.parametrize(
    ("matrix", "transposition"),
    [
        ((-1, 0, 0, 1), Image.Transpose.FLIP_LEFT_RIGHT),
        ((1, 0, 0, -1), Image.Transpose.FLIP_TOP_BOTTOM),
        ((-1, 0, 0, -1), Image.Transpose.ROTATE_180),
        ((0, 1, -1, 0), Image.Transpose.ROTATE_270),
        ((0, -1, 1, 0), Image.Transpose.ROTATE_90),
        ((0, 1, 1, 0), Image.Transpose.TRANSPOSE),
        ((0, -1, -1, 0), Image.Transpose.TRANSVERSE),
    ],
)
def test_display_matrix_is_applied(tmp_path, matrix, transposition):
    actual = read_first_frame(write_video(tmp_path / "a.mp4", [IMAGE], matrix=matrix))
    assert compute_difference(actual, IMAGE.transpose(transposition)) < 3


@pytest.mark.parametrize(("encode_signal", "transfer"), [(encode_hlg, 18), (encode_pq, 16)])
def test_hdr_is_tone_mapped(tmp_path, convert, encode_signal, transfer):
    frame = av.VideoFrame.from_ndarray((65535 * encode_signal(RED)).round().astype(np.uint16), "rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range="MPEG")
    tags = {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    source = write_video(tmp_path / "a.mkv", [frame], codec="ffv1", **tags)
    assert read_video(convert(source))[0][0].getpixel((9, 9)) == pytest.approx((220, 30, 30), abs=6)


@pytest.mark.parametrize(("size", "matrix"), [((1280, 720), "ITU709"), ((720, 1280), "ITU709"), ((720, 576), "ITU601")])
def test_untagged_matrix_follows_the_frame_size(tmp_path, size, matrix):
    frame = av.VideoFrame.from_image(RED.resize(size)).reformat(format="yuv420p", dst_colorspace=matrix)
    frame.colorspace = 2
    actual = read_first_frame(write_video(tmp_path / "a.mp4", [frame]))
    assert actual.getpixel((9, 9)) == pytest.approx((220, 30, 30), abs=3)


def test_interlaced_video_is_deinterlaced(tmp_path, convert):
    def measure_combing(image):
        return np.abs(np.diff(np.asarray(image, float), axis=0)).mean()

    frames = np.full((6, 48, 160, 3), 60, np.uint8)
    for field in range(12):
        frames[field // 2, field % 2 :: 2, 12 * field : 12 * field + 12] = 220
    images = list(map(Image.fromarray, frames))
    source = write_video(tmp_path / "a.ts", images, options={"x264-params": "tff=1", "flags": "+ildct"})
    actual, times, _ = read_video(convert(source))
    assert times == list(range(0, 240, 40)) and measure_combing(actual[3]) < measure_combing(images[3]) / 10


def test_output_size_scales_frames(tmp_path, convert):
    assert read_video(convert(write_video(tmp_path / "a.mp4", [IMAGE]), output_size=80))[0][0].size == (80, 48)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.mp4", "libx264"),
        ("a.flv", "flv"),
        ("a.wmv", "wmv2"),
    ],
)
def test_truncated_video_is_refused(tmp_path, convert, name, codec):
    source = write_video(tmp_path / name, NOISE, codec=codec)
    assert probe_video(source).frame_count == 25
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    with pytest.raises(StylekitError, match=f"'{name}'.*truncated"):
        convert(source)
    assert list(tmp_path.iterdir()) == [source]


def test_live_recording_without_a_declared_size_is_accepted(tmp_path):
    data = write_video(path := tmp_path / "a.webm", NOISE, codec="libvpx").read_bytes()
    offset = data.index(b"\x18\x53\x80\x67") + 4
    path.write_bytes(data[:offset] + b"\x01" + b"\xff" * 7 + data[offset + 8 :])
    assert probe_video(path).frame_count == 25


@pytest.mark.parametrize(("codec_id", "track"), [(b"V_MPEG4/ISO/AVC", "video"), (b"A_PCM/INT/LIT", "audio")])
def test_codec_without_a_decoder_is_named(tmp_path, codec_id, track):
    path = write_video(tmp_path / "a.mkv", [IMAGE], audio="pcm_s16le")
    path.write_bytes(path.read_bytes().replace(codec_id, codec_id[:2] + b"X" * (len(codec_id) - 2)))
    with pytest.raises(StylekitError, match=f"{track} codec that has no decoder"):
        probe_video(path)


def test_invalid_and_long_videos_are_refused(tmp_path):
    valid = write_video(tmp_path / "valid.mp4", RAMP)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile valid.mp4\n")
    for name, cause in {"empty.mp4": "is empty", "playlist.mp4": "not a video", "missing.mp4": "No such file"}.items():
        with pytest.raises(StylekitError, match=f"'{name}'.*{cause}"):
            probe_video(tmp_path / name)
    with pytest.raises(StylekitError, match="limit is 1 seconds"):
        probe_video(valid, max_seconds=1)


@pytest.mark.parametrize("source_suffix", [".gif", ".webp", ".png"])
@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png"])
@pytest.mark.parametrize("loop", [0, 3])
def test_animation_keeps_timing_play_count_and_transparency(tmp_path, convert, source_suffix, suffix, loop):
    frames, durations = [Image.new("RGBA", (48, 16)) for _ in range(3)], [100, 250, 1500]
    for index, frame in enumerate(frames):
        frame.paste((220, 30, 30, 255), (16 * index, 0, 16 * index + 16, 16))
    options = {"duration": durations, "loop": loop, "lossless": True, "disposal": 2 * (source_suffix == ".gif")}
    frames[0].save(source := tmp_path / f"a{source_suffix}", save_all=True, append_images=frames[1:], **options)
    actual, actual_durations = read_animation(output := convert(source, suffix))
    assert actual_durations == durations and probe_video(output).play_count == probe_video(source).play_count
    assert np.abs(np.stack(actual)[..., 3] - np.stack(frames)[..., 3].astype(int)).sum() <= 1
    images, times, duration = read_video(convert(source))
    assert (times, duration) == ([0, 100, 350], 1850) and min(images[0].getpixel((40, 8))) > 250


def test_gif_without_a_loop_or_delays_plays_as_in_a_browser(tmp_path, convert):
    RAMP[0].save(source := tmp_path / "a.gif", save_all=True, append_images=[RAMP[30]])
    assert read_animation(output := convert(source, ".gif"))[1] == [100, 100] and "loop" not in Image.open(output).info


def test_oversized_animation_is_refused(tmp_path, convert, monkeypatch):
    monkeypatch.setattr(animation, "MAX_TOTAL_PIXELS", 64 * 48)
    RAMP[0].save(source := tmp_path / "a.gif", save_all=True, append_images=[RAMP[30]])
    with pytest.raises(StylekitError, match="Use MP4"):
        convert(source, ".gif")
