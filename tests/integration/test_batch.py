"""Batches keep their work."""

import os
import subprocess
import sys
import zipfile

import pytest
from PIL import Image

from stylekit import Look, StylekitError, stages, stylize, stylize_files
from stylekit.pipeline import StyleTransferPipeline
from stylekit.regions import Regions
from stylekit.tasks import batch
from tests.media import read_animation
from tests.support import FAST_MODEL, are_identical, compute_difference, load_photo

pytestmark = pytest.mark.shipped
RESULT_NAMES = ["a-stylized.jpg", "b-stylized.jpg", "c-stylized.jpg"]


@pytest.fixture(scope="module")
def look():
    return Look.of("pencil", model=FAST_MODEL, stroke_size=2)


@pytest.fixture
def album(tmp_path):
    (directory := tmp_path / "album").mkdir()
    for stem, name in zip("abc", ("cat", "coffee", "rocket"), strict=True):
        load_photo(name, (60, 40)).save(directory / f"{stem}.png", dpi=(300, 300))
    return directory


def test_any_failure_of_one_file_leaves_the_others_in_the_archive(album, tmp_path, look, monkeypatch):
    def fail_for(size, function, error):
        def call(*arguments, **options):
            if any(getattr(getattr(x, "image", x), "size", None) == size for x in arguments):
                raise error
            return function(*arguments, **options)

        return call

    (album / "a-invalid.jpg").write_text("text")
    for name, size in {"a-wide": (70000, 4), "a-render": (11, 11), "a-save": (12, 12)}.items():
        Image.new("RGB", size).save(album / f"{name}.png")
    render = fail_for((11, 11), StyleTransferPipeline.render, MemoryError("no memory"))
    monkeypatch.setattr(StyleTransferPipeline, "render", render)
    monkeypatch.setattr(batch, "save_image", fail_for((12, 12), batch.save_image, RuntimeError("encoder")))
    report = stylize_files(album, tmp_path / "out.zip", look)
    causes = {"a-invalid": "not an image", "a-render": "no memory", "a-save": "encoder", "a-wide": "65500 pixels"}
    assert [causes[path.stem] in message for path, message in report.failed.items()] == [True] * 4
    assert zipfile.ZipFile(tmp_path / "out.zip").namelist() == RESULT_NAMES
    assert sorted(os.listdir(tmp_path)) == ["album", "out.zip"]


@pytest.mark.parametrize(("name", "interruption"), [("out", TimeoutError), ("out.zip", KeyboardInterrupt)])
def test_interrupted_batch_does_only_the_rest(album, tmp_path, look, name, interruption):
    def interrupt(fraction):
        if fraction > 0.7:
            raise interruption

    with pytest.raises(interruption):
        stylize_files(album, tmp_path / name, look, progress=interrupt)
    assert sorted(path.name for path in tmp_path.rglob("*.jpg")) == RESULT_NAMES[:2]
    report = stylize_files(album, tmp_path / name, look)
    assert list(report.written.values()) == RESULT_NAMES and report.reused == [album / "a.png", album / "b.png"]


def test_photos_of_one_shape_share_a_call_of_the_model(album, tmp_path, look, batch_sizes):
    load_photo("rocket", (40, 60)).save(album / "a-upright.png")
    report = stylize_files(album, tmp_path / "out", look, suffix=".png")
    assert batch_sizes == [1, 1, 3]  # the trial, the upright photo, and the others
    for path, name in report.written.items():
        assert compute_difference(Image.open(tmp_path / "out" / name), stylize(path, look)) < 0.5


def test_a_photo_that_fails_in_the_model_leaves_the_rest_of_its_batch(album, tmp_path, look, batch_sizes, monkeypatch):
    def encode_photo(model, images, face_masks, encode=stages.encode_photo):
        if (images.amin((1, 2, 3)) == 1).any():
            raise RuntimeError("white")
        return encode(model, images, face_masks)

    monkeypatch.setattr(stages, "encode_photo", encode_photo)
    Image.new("RGB", (60, 40), "white").save(album / "white.png")
    report = stylize_files(album, tmp_path / "out", look)
    assert 4 in batch_sizes and list(report.written.values()) == RESULT_NAMES
    assert report.failed == {album / "white.png": "RuntimeError: white"}


def test_killed_batch_resumes_and_removes_its_temporary_file(album, tmp_path, look):
    script = f"""if True:
        import os, sys, stylekit
        rename = os.replace
        os.replace = lambda old, new: os._exit(9) if new.name == "b-stylized.jpg" else rename(old, new)
        stylekit.stylize_files(*sys.argv[1:], stylekit.Look.of("pencil", model="{FAST_MODEL}", stroke_size=2))
    """
    assert subprocess.run([sys.executable, "-c", script, album, tmp_path / "out"]).returncode == 9
    assert len(os.listdir(tmp_path / "out")) == 2
    assert stylize_files(album, tmp_path / "out", look).reused == [album / "a.png"]
    assert sorted(os.listdir(tmp_path / "out")) == RESULT_NAMES


def test_results_are_never_inputs_and_are_reused_only_for_the_same_file_and_settings(album, look):
    stylize_files(album, album, look)
    before = {path: path.read_bytes() for path in album.iterdir()}
    for inputs in (album, sorted(album.iterdir())):
        report = stylize_files(inputs, album, look)
        assert len(report.reused) == len(report.written) == 3
    assert len(stylize_files(album, album / "other", look).written) == 3
    assert list(stylize_files(album / "a.png", album, Look.of(look, strength=0.5)).written.values()) == [
        "a-stylized-2.jpg"
    ]
    assert all(path.read_bytes() == data for path, data in before.items())
    load_photo(size=(30, 20)).save(album / "b.png")
    assert [name for name in stylize_files(album, album, look).written.values() if "-2" in name] == ["b-stylized-2.jpg"]


def test_results_equal_single_calls_with_unique_names_dpi_and_animation(album, tmp_path, look):
    (album / "trip").mkdir()
    (album / "b.png").rename(album / "trip/A.png")
    frames = [load_photo(name, (40, 30)) for name in ("cat", "coffee")]
    frames[0].save(album / "d.gif", save_all=True, append_images=frames[1:], duration=[100, 300])
    keep, output = Image.linear_gradient("L"), tmp_path / "out"
    report = stylize_files(album, output, look, suffix=".png", regions=Regions(keep=keep), output_size=120)
    assert list(report.written.values()) == ["a-stylized.png", "c-stylized.png", "d-stylized.gif", "A-stylized-2.png"]
    actual = Image.open(output / "a-stylized.png")
    assert are_identical(actual, stylize(album / "a.png", look, keep=keep, output_size=120))
    assert actual.size == (120, 80) and actual.info["dpi"] == pytest.approx((600, 600), abs=0.1)
    images, durations = read_animation(output / "d-stylized.gif")
    assert images[0].size == (120, 90) and durations == [100, 300]
    assert (
        len(stylize_files(album, output, look, suffix=".png", regions=Regions(keep=keep), output_size=120).reused) == 4
    )


@pytest.mark.parametrize("name", ["a.png/out", "a.png/out.zip"])
def test_unwritable_output_is_found_before_the_work(album, look, monkeypatch, name):
    monkeypatch.delattr(StyleTransferPipeline, "render")
    with pytest.raises(StylekitError, match="Cannot save"):
        stylize_files(album, album / name, look)
