"""What `stylize` promises with the shipped weights."""

import itertools
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from skimage.metrics import structural_similarity

from stylekit import Look, StylekitError, StyleTransferPipeline, gallery, stylize
from stylekit.api import get_default_runtime
from stylekit.checkpoints.storage import locate_checkpoint
from stylekit.io.arrays import convert_to_tensor
from stylekit.metrics import compute_similarity
from stylekit.ops.image import split_frequency_bands
from stylekit.styles import StyleImage
from tests.support import FAST_MODEL, MODELS, are_identical, compute_difference, load_photo
from training.evaluation.blends import compute_unevenness

pytestmark = pytest.mark.shipped
each_model = pytest.mark.parametrize("model", MODELS)
each_stvae = pytest.mark.parametrize("model", ["stvae", FAST_MODEL])
needs_cuda = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]
A, B, C = "starry-night", "stained-glass", "pencil"


def compute_ssim(first, second):
    return structural_similarity(*(np.asarray(x.convert("L")) for x in (first, second)), gaussian_weights=True)


def extract_detail(image):
    return split_frequency_bands(convert_to_tensor(image.convert("L"), torch.device("cpu"))).detail


def measure_similarity(result, photo, styles):
    return compute_similarity(get_default_runtime(), result, photo, Look.of(styles))


@each_model
def test_the_same_inputs_give_the_same_result_in_a_new_pipeline(model):
    first, styles = (
        stylize(load_photo(), [A, B], model=model),
        [gallery.STYLES[A].path, Image.open(gallery.STYLES[B].path)],
    )
    assert are_identical(first, StyleTransferPipeline.from_pretrained(model)(gallery.PHOTOS["cat"].path, styles))
    assert first.size == load_photo().size and compute_difference(first, load_photo()) > 20


@each_model
def test_the_order_of_styles_does_not_matter(model):
    forward = stylize(load_photo(), [A, B, C], weights=[1, 2, 3], model=model)
    assert are_identical(forward, stylize(load_photo(), [C, A, B], weights=[3, 1, 2], model=model))


@each_model
@pytest.mark.parametrize(
    ("name", "pair"), [("cat", (A, B)), ("astronaut", (C, "sunset-oils")), ("rocket", ("great-wave", "moulin"))]
)
def test_equal_slider_steps_change_the_result_equally(model, name, pair):
    results = [stylize(load_photo(name), pair, weights=[8 - step, step], model=model) for step in range(9)]
    assert compute_difference(results[0], results[-1]) > 20
    assert compute_unevenness(results) <= 1.6


@each_model
def test_a_blend_has_more_contrast_than_a_cross_fade(model):
    first, second, blend = (stylize(load_photo("coffee", (512, 512)), x, model=model) for x in (A, B, [A, B]))
    actual, faded = (extract_detail(x).flatten() for x in (blend, Image.blend(first, second, 0.5)))
    assert torch.cosine_similarity(actual, faded, 0) < 0.93 and actual.std() > 1.1 * faded.std()


@each_model
def test_strength_interpolates_from_the_photo(model):
    none, half, full = (stylize(load_photo(), A, model=model, strength=x) for x in (0, 0.5, 1))
    assert are_identical(none, load_photo())
    assert compute_difference(half, none) == pytest.approx(compute_difference(half, full), rel=0.05)


@each_model
def test_abstraction_trades_content_for_style(model):
    photo = load_photo("coffee")
    detailed, bold = (stylize(photo, A, model=model, abstraction=x) for x in (0, 1))
    assert compute_ssim(detailed, photo) > compute_ssim(bold, photo) + 0.03
    assert measure_similarity(bold, photo, A).style_match > measure_similarity(detailed, photo, A).style_match


@each_model
@pytest.mark.parametrize("patch_strength", [0, 1])
def test_results_have_the_colors_of_their_own_style(model, patch_strength):
    names = [A, C, "cafe-terrace"]
    style_colors = np.array([np.asarray(StyleImage.load(name).image).mean((0, 1)) for name in names])
    for index, name in enumerate(names):
        color = np.asarray(stylize(load_photo(), name, model=model, patch_strength=patch_strength)).mean((0, 1))
        assert np.abs(style_colors - color).sum(1).argmin() == index


@each_model
def test_a_clear_sky_shows_the_styles_patches_unless_patch_strength_is_0(model):
    def measure_copying(result, name):
        """Return the median, over windows of the sky, of the best correlation with a window of the style."""
        sky = F.normalize(F.unfold(extract_detail(result)[..., 32:128, :], 32, stride=32)[0], dim=0)
        style = F.normalize(F.unfold(extract_detail(StyleImage.load(name).image), 32, stride=8)[0], dim=0)
        return float((style.T @ sky).amax(0).median())

    scene = Image.new("RGB", (512, 512), (110, 160, 220))
    scene.paste(load_photo("coffee", (512, 320)), (0, 192))
    with_patches, without_patches = (stylize(scene, A, model=model, patch_strength=x) for x in (1, 0))
    assert measure_copying(with_patches, A) > 0.6 > 0.4 > measure_copying(with_patches, "cafe-terrace")
    assert measure_copying(without_patches, A) < 0.5


@each_model
def test_a_gray_style_gives_no_tint(model):
    result = np.asarray(stylize(load_photo("astronaut"), StyleImage.load("auvers").image.convert("L"), model=model))
    assert np.ptp(result, axis=2).max() < 2


@each_stvae
def test_variations_differ_keep_their_quality_and_are_repeatable(model):
    photo = load_photo()
    plain, *variations = (stylize(photo, A, model=model, seed=seed) for seed in (None, 0, 1, 2))
    assert all(compute_difference(a, b) > 8 for a, b in itertools.combinations([plain, *variations], 2))
    assert are_identical(variations[1], StyleTransferPipeline.from_pretrained(model)(photo, A, seed=1))
    expected = measure_similarity(plain, photo, A)
    for actual in (measure_similarity(variation, photo, A) for variation in variations):
        assert actual.style_match > 0.8 * expected.style_match and actual.content > 0.7 * expected.content


@each_stvae
def test_samples_of_the_prior_are_distinct_styles_that_keep_the_content(model):
    results = [stylize(load_photo(), f"surprise-{seed}", model=model) for seed in range(3)]
    assert all(compute_difference(a, b) > 12 for a, b in itertools.combinations([load_photo(), *results], 2))
    assert all(measure_similarity(result, load_photo(), A).content > 0.3 for result in results)
    assert len(StyleTransferPipeline.from_pretrained(model).encode_latent(A).mean) <= 512


@pytest.mark.parametrize("style", [A, C])
def test_a_black_logo_on_transparency_stays_dark(style):
    logo = Image.new("RGBA", (400, 300))
    ImageDraw.Draw(logo).text((30, 110), "ORCHARD", "black", font_size=64)
    result = stylize(logo, style, model=FAST_MODEL)
    assert np.asarray(result.convert("L"))[np.asarray(logo)[..., 3] == 255].mean() < 90


@pytest.mark.parametrize("brightness", [1, 0.45])
def test_small_faces_keep_their_features_and_a_warm_hue(brightness):
    face_box, photo = (178, 75, 272, 175), Image.new("RGB", (2000, 1400), (90, 120, 170))
    photo.paste(load_photo("astronaut").point(lambda level: round(brightness * level)))
    result = stylize(photo, A, model=FAST_MODEL)
    actual, expected = (extract_detail(x).squeeze()[85:165, 190:260].flatten() for x in (result, photo))
    assert torch.cosine_similarity(actual, expected, 0) > 0.6
    (red, _, blue), (styled_red, _, styled_blue) = (
        np.asarray(x.crop(face_box)).mean((0, 1)) for x in (result, stylize(photo, A, model=FAST_MODEL, skin_tone=1))
    )
    assert red - blue > max(10, styled_red - styled_blue)


def test_stroke_size_is_relative_to_the_image():
    small = stylize(load_photo("coffee"), B, model=FAST_MODEL)
    large = stylize(load_photo("coffee", (1500, 1000)), B, model=FAST_MODEL).resize(
        small.size, Image.Resampling.LANCZOS
    )
    fine, broad = (stylize(load_photo("coffee"), B, model=FAST_MODEL, stroke_size=x) for x in (0.5, 2))

    def measure_fineness(image):
        gray = np.asarray(image.convert("L"), float)
        return np.abs(np.diff(gray)).mean() / np.abs(gray[:, 6:] - gray[:, :-6]).mean()

    assert compute_ssim(small, large) > 0.85 > compute_ssim(small, broad)
    assert measure_fineness(fine) > measure_fineness(broad)


def test_color_modes():
    def measure_chroma_change(image):
        return compute_difference(*(Image.fromarray(np.asarray(x.convert("YCbCr"))[..., 1:]) for x in (image, photo)))

    photo = load_photo()
    styled, kept, palette = (stylize(photo, A, model=FAST_MODEL, colors=x) for x in ("style", "photo", "palette"))
    assert measure_chroma_change(kept) < 1 < 10 < measure_chroma_change(styled) and compute_ssim(kept, photo) < 0.8
    np.testing.assert_allclose(
        np.asarray(palette).mean((0, 1)), np.asarray(StyleImage.load(A).image).mean((0, 1)), atol=4
    )
    inputs, outputs = (
        np.c_[np.asarray(photo).reshape(-1, 3), np.ones(photo.width * photo.height)],
        np.asarray(palette).reshape(-1, 3),
    )
    is_unclipped = ((outputs > 0) & (outputs < 255)).all(1)
    inputs, outputs = inputs[is_unclipped], outputs[is_unclipped]
    assert np.abs(inputs @ np.linalg.lstsq(inputs, outputs)[0] - outputs).mean() < 0.5, "a palette adds no strokes"


def test_color_style_gives_its_colors_to_the_other_styles_strokes():
    photo = load_photo("rocket", (512, 512))
    actual = stylize(photo, "mosaic", color_style=A, model=FAST_MODEL)
    strokes, colors = (stylize(photo, name, model=FAST_MODEL) for name in ("mosaic", A))
    color_errors = [
        np.abs(np.asarray(actual).mean((0, 1)) - np.asarray(x).mean((0, 1))).sum() for x in (colors, strokes)
    ]
    assert color_errors[0] < 0.3 * color_errors[1]
    gray_matches = [
        measure_similarity(actual.convert("L").convert("RGB"), photo, StyleImage.load(x).image.convert("L"))
        for x in ("mosaic", A)
    ]
    assert gray_matches[0].style_match > gray_matches[1].style_match


def test_guidance_changes_only_aesstyler():
    def measure_change(model):
        return compute_difference(*(stylize(load_photo(), A, model=model, guidance=x) for x in (0, 1)))

    assert measure_change("aesstyler") > 12 and measure_change(FAST_MODEL) == 0


def test_guidance_adds_no_border_artifact():
    differences = [
        np.diff(
            [
                np.asarray(stylize(load_photo(name, (512, 512)), style, model="aesstyler", guidance=x), float)
                for x in (0, 1)
            ],
            axis=0,
        )[0]
        for name, style in (("cat", A), ("rocket", "great-wave"), ("coffee", "auvers"))
    ]
    for turns in range(4):
        rows = np.rot90(np.mean(differences, 0), turns).mean((1, 2))
        assert abs(rows[:8].mean() - rows[24:40].mean()) < 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "stave"}, "no model 'stave'"),
        ({"model": "referee"}, "holds the model IndependentScorer"),
        ({"device": "abacus"}, "Cannot use the device 'abacus'"),
    ],
)
def test_an_invalid_model_or_device_is_named(options, message):
    with pytest.raises(StylekitError, match=message):
        stylize(load_photo(), A, **options)


def test_a_directory_loads_like_a_shipped_name(tmp_path):
    directory, expected = (
        shutil.copytree(locate_checkpoint(FAST_MODEL), tmp_path / "mine"),
        stylize(load_photo(), C, model=FAST_MODEL),
    )
    assert all(are_identical(stylize(load_photo(), C, model=model), expected) for model in (directory, str(directory)))


def test_styles_are_cached_by_content_and_not_by_path(tmp_path):
    results = []
    for name in (A, C):
        Image.open(gallery.STYLES[name].path).save(tmp_path / "style.jpg")
        results.append(stylize(load_photo(), tmp_path / "style.jpg", model=FAST_MODEL))
    assert compute_difference(*results) > 20


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    size=st.tuples(st.integers(1, 700), st.integers(1, 700)) | st.sampled_from([(1, 1), (9000, 40), (2, 3000)]),
    mode=st.sampled_from(["RGB", "L", "P", "CMYK", "RGBA", "1"]),
    weights=st.lists(st.floats(0, 1e6), min_size=3, max_size=3).filter(any),
    colors=st.sampled_from(["style", "photo", "palette"]),
    stroke_size=st.floats(0.9, 2),
)
def test_any_size_mode_and_weights(size, mode, weights, colors, stroke_size):
    source = ImageOps.autocontrast(load_photo("astronaut").crop((150, 30, 300, 180))).resize(size).convert(mode)
    result = stylize(source, [A, B, C], weights=weights, model=FAST_MODEL, colors=colors, stroke_size=stroke_size)
    assert (result.size, result.mode) == (size, "RGB")
    assert np.asarray(result).max() > 20


@each_model
@pytest.mark.parametrize("size", [(1, 1), (5000, 9)])
def test_uniform_photos_and_styles(model, size):
    assert np.asarray(stylize(Image.new("RGB", size), B, model=model)).mean() > 40
    red, black = (stylize(load_photo(), Image.new("RGB", size, x), model=model) for x in ((220, 40, 40), "black"))
    mean_red, *others = np.asarray(red).mean((0, 1))
    assert mean_red > max(others) + 60
    assert np.corrcoef(np.ravel(black.convert("L")), np.ravel(load_photo().convert("L")))[0, 1] > 0.5


@each_model
def test_the_full_size_result_is_the_preview_with_finer_detail(model):
    photo = load_photo("coffee", (2100, 1400))
    preview, full = stylize(photo, A, model=model, output_size=780), stylize(photo, A, model=model)
    assert (full.size, preview.size) == ((2100, 1400), (780, 520))
    assert compute_ssim(full.resize(preview.size, Image.Resampling.LANCZOS), preview) >= 0.9

    def measure_sharpness(image):
        return np.abs(np.diff(np.asarray(image.convert("L"), float), 2)).mean()

    assert measure_sharpness(full) > 2 * measure_sharpness(preview.resize(full.size, Image.Resampling.BICUBIC))


@each_model
@pytest.mark.parametrize("patch_strength", [0, 1])
def test_saving_the_photo_as_a_jpeg_barely_changes_the_result(model, patch_strength, tmp_path):
    differences = []
    for name, style in (("cat", A), ("rocket", "great-wave"), ("coffee", "mosaic")):
        load_photo(name).save(tmp_path / "photo.jpg", quality=98)
        results = (
            stylize(photo, style, model=model, patch_strength=patch_strength)
            for photo in (load_photo(name), tmp_path / "photo.jpg")
        )
        differences.append(compute_difference(*results))
    assert np.mean(differences) < 3


@each_model
def test_bfloat16_gives_nearly_the_result_of_float32(model):
    pipelines = [StyleTransferPipeline.from_pretrained(model, dtype=x) for x in (torch.float32, torch.bfloat16)]
    assert 0 < compute_difference(*(x(load_photo(), A, stroke_size=2) for x in pipelines)) < 3


@each_model
@pytest.mark.parametrize("size", [pytest.param(size, marks=needs_cuda) for size in [(451, 300), (1800, 1200)]])
def test_cuda_matches_the_cpu(model, size):
    results = (stylize(load_photo(size=size), [A, B], model=model, device=device) for device in ("cpu", "cuda"))
    assert compute_difference(*results) < 4


@pytest.mark.parametrize("model", [pytest.param(model, marks=needs_cuda) for model in MODELS])
def test_cuda_graphs_replay_the_eager_result_for_new_inputs(model):
    pipeline = StyleTransferPipeline.from_pretrained(model, "cuda")
    photos = [load_photo(name, (512, 512)) for name in ("astronaut", "cat", "coffee", "rocket", "astronaut")]
    for index, (photo, style) in enumerate(zip(photos, [A, B, C, "mosaic", "auvers"], strict=True)):
        arguments = photo, [StyleImage.load(style).image.resize((512, 512)), "poppies"]
        actual = pipeline(*arguments, weights=[index + 1, 2])
        expected = StyleTransferPipeline.from_pretrained(model, "cuda")(*arguments, weights=[index + 1, 2])
        assert compute_difference(actual, expected) < 0.5
