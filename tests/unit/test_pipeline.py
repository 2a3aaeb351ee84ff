"""The pipeline's contract, which does not depend on trained weights."""

import gc
import math
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from stylekit import Look, StylekitError, StyleLatent, load_look, save_look
from stylekit.photo import Photo
from stylekit.postprocess.compositing import ImageLayer, Overlay, TiledCompositor
from stylekit.stylizer import Stylizer, WorkingImage
from tests.support import are_identical, compute_difference, load_photo
from tests.unit.conftest import build_aesstyler, build_pipeline, build_stvae

A, B, C = "starry-night", "stained-glass", "pencil"
PHOTO = load_photo(size=(96, 64))
FAST = {"stroke_size": 2}
MODELS_WITH_EVERY_STAGE = [
    (partial(build_stvae, predict_targets=True), {"seed": 3, "patch_strength": 0.5}),
    (build_aesstyler, {}),
]


@pytest.fixture(scope="module")
def pipeline():
    torch.manual_seed(0)
    return build_pipeline(build_stvae())


def count_calls(module):
    calls = []
    module.register_forward_hook(lambda *_: calls.append(None))
    return calls


def test_blends_ignore_order_scale_and_zero_weights(pipeline):
    expected = pipeline(PHOTO, [A, B, C], weights=[1, 2, 3], **FAST)
    assert are_identical(expected, pipeline(PHOTO, [C, A, B], weights=[3, 1, 2], **FAST))
    assert compute_difference(expected, pipeline(PHOTO, [A, B, C], weights=[1e307, 2e307, 3e307], **FAST)) < 0.5
    assert are_identical(pipeline(PHOTO, [A, B], weights=[1, 0], **FAST), pipeline(PHOTO, A, **FAST))


def test_a_batch_ends_at_its_size_or_at_the_pixel_limit(pipeline, monkeypatch):
    monkeypatch.setattr(pipeline.runtime, "batch_size", 3)
    batches = pipeline.runtime.split_into_batches([1, 2, 3, 30, 40, 4], lambda megapixels: megapixels * 1_000_000)
    assert list(batches) == [[1, 2, 3], [30, 40], [4]]


def test_options_override_a_look(pipeline):
    look = Look.of([A, B], [1, 3], abstraction=0.1, **FAST)
    assert are_identical(pipeline(PHOTO, look), pipeline(PHOTO, [A, B], weights=[1, 3], abstraction=0.1, **FAST))
    assert are_identical(
        pipeline(PHOTO, look, weights=[1, 0], abstraction=1), pipeline(PHOTO, A, abstraction=1, **FAST)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1]}, r"`weights\[1\]` must be a number of at least 0; got -1"),
        ({"weights": [1, math.nan]}, "got nan"),
        ({"weights": [1, math.inf]}, "got inf"),
        ({"weights": [1, "2"]}, "must be a number"),
        ({"weights": [0, 0]}, "must contain a positive value"),
        ({"weights": [1]}, "2 in all; got 1"),
        ({"weights": 3}, "`weights` must be a list"),
        ({"strength": math.nan}, "`strength` must be a number from 0 to 1"),
        ({"stroke_size": 9}, "from 0.5 to 2"),
        ({"abstraction": -1}, "`abstraction` must be"),
        ({"patch_strength": "0"}, "`patch_strength` must be"),
        ({"colors": "red"}, "one of style, photo, palette"),
        ({"seed": 1.5}, "`seed` must be an integer"),
        ({"styles": None}, "`styles` must be a list"),
        ({"styles": []}, "from 1 to 8 styles"),
        ({"styles": [A] * 9}, "got 9"),
        ({"styles": ["stary-night"]}, "neither a file nor a gallery style"),
        ({"styles": "surprise-1", "colors": "palette"}, "needs an image for every style"),
        ({"masks": [None]}, "`masks` must have one item per style"),
        ({"progress": 3}, "`progress` must be callable"),
        ({"strenght": 1}, "no option `strenght`"),
        ({"model": "stvae"}, "give it to `from_pretrained`"),
    ],
)
def test_invalid_arguments_are_named(pipeline, options, message):
    with pytest.raises(StylekitError, match=message):
        pipeline(PHOTO, **{"styles": [A, B]} | options)


def test_a_slider_move_runs_only_the_decoder():
    pipeline = build_pipeline(build_stvae())
    model = pipeline.model
    counts = [count_calls(x) for x in (model.encoder, model.decoder.skip_connections.content3, model.decoder)]
    pipeline(PHOTO, [A, B], **FAST)
    pipeline(PHOTO.copy(), [A, B], weights=[1, 3], abstraction=1, **FAST)
    assert list(map(len, counts)) == [3, 1, 2]


def test_changing_the_weights_invalidates_the_cache():
    pipeline = build_pipeline(build_stvae())
    before = pipeline(PHOTO, A, **FAST)
    with torch.no_grad():
        pipeline.model.variation.input_projection.weight.mul_(-3)
    after = pipeline(PHOTO, A, **FAST)
    pipeline.runtime.cache.clear()
    assert not are_identical(before, after) and are_identical(after, pipeline(PHOTO, A, **FAST))


def test_a_stored_latent_renders_as_its_style_without_patches(pipeline, tmp_path):
    pipeline.encode_latent(A).save(tmp_path / "a.safetensors")
    latents = StyleLatent.load(tmp_path / "a.safetensors"), pipeline.encode_latent(B)
    assert latents[0].mean.shape == (16,) and latents[0] == pipeline.encode_latent(A)
    assert are_identical(
        pipeline(PHOTO, tmp_path / "a.safetensors", **FAST), pipeline(PHOTO, A, patch_strength=0, **FAST)
    )
    expected = pipeline(PHOTO, [A, B], weights=[1, 3], patch_strength=0, **FAST)
    assert compute_difference(pipeline(PHOTO, StyleLatent.mix(latents, [1, 3]), **FAST), expected) < 0.01


def test_a_latent_gives_the_result_the_colors_that_it_predicts():
    model = build_stvae(match_colors=True, match_spectrum=True, predict_targets=True)
    images = 0.3 * torch.rand(8, 3, 64, 64) + torch.tensor([0.6, 0.1, 0.3]).view(3, 1, 1)
    with torch.no_grad():
        model.target_regression.fit(torch.zeros(8, len(model.summary_standardizer.mean)), [images])
    pipeline = build_pipeline(model)
    result = pipeline(PHOTO, pipeline.encode_latent(A), **FAST)
    assert are_identical(result, pipeline(PHOTO, A, patch_strength=0, **FAST))
    assert np.asarray(result).mean((0, 1)) / 255 == pytest.approx([0.75, 0.25, 0.45], abs=0.03)


def test_latents_need_the_checkpoint_that_encoded_them(pipeline):
    with pytest.raises(StylekitError, match="encoded by another checkpoint"):
        build_pipeline(build_stvae(rank=4))(PHOTO, pipeline.encode_latent(A), **FAST)
    aesstyler = build_pipeline(build_aesstyler())
    for styles, seed in (("surprise-1", None), (A, 1)):
        with pytest.raises(StylekitError, match="needs an ST-VAE model"):
            aesstyler(PHOTO, styles, seed=seed, **FAST)


def test_a_saved_look_keeps_every_kind_of_style_and_setting(pipeline, tmp_path):
    own = load_photo("rocket", (320, 214))
    looks = [
        Look.of([own, "surprise-4", pipeline.encode_latent(B), C], [1, 2, 3, 4], seed=0, abstraction=0.2, **FAST),
        Look.of(A, color_style=own, patch_strength=0.7, skin_tone=0.1, **FAST),
    ]
    for look in looks:
        save_look(look, tmp_path / "look.json")
        assert load_look(tmp_path / "look.json") == look
        assert are_identical(pipeline(PHOTO, load_look(tmp_path / "look.json")), pipeline(PHOTO, look))


def test_two_pipelines_run_at_the_same_time():
    pipelines, barrier = [build_pipeline(build_stvae()) for _ in range(2)], threading.Barrier(2, timeout=60)
    expected = [pipeline(PHOTO, A, **FAST) for pipeline in pipelines]
    for pipeline in pipelines:
        pipeline.model.decoder.register_forward_pre_hook(lambda *_: (barrier.wait(), None)[1])
    with ThreadPoolExecutor(2) as executor:
        assert all(map(are_identical, executor.map(lambda pipeline: pipeline(PHOTO, A, **FAST), pipelines), expected))


def test_deleting_a_pipeline_frees_its_model_and_cache():
    pipeline = build_pipeline(build_stvae())
    pipeline(PHOTO, A, **FAST)
    references = [weakref.ref(x) for x in (pipeline.model, pipeline.runtime.cache)]
    gc.disable()
    try:
        del pipeline
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize(("failure_count", "is_recovered"), [(1, True), (9, False)])
def test_running_out_of_memory_clears_the_cache_and_retries_once(failure_count, is_recovered):
    pipeline, failures = build_pipeline(build_stvae()), iter(range(failure_count))
    expected, encoder_calls = pipeline(PHOTO, A, **FAST), count_calls(pipeline.model.encoder)

    def fail(*_):
        if next(failures, None) is not None:
            raise torch.OutOfMemoryError

    pipeline.model.decoder.register_forward_pre_hook(fail)
    if is_recovered:
        assert are_identical(pipeline(PHOTO, A, **FAST), expected) and len(encoder_calls) == 2
    else:
        with pytest.raises(StylekitError, match="out of memory"):
            pipeline(PHOTO, A, **FAST)


def test_progress_rises_to_one_and_can_cancel(pipeline):
    fractions, photo = [], load_photo(size=(1000, 700))
    pipeline(photo, A, progress=fractions.append, **FAST)
    assert len(fractions) > 2 and fractions == sorted(fractions) and fractions[-1] == 1
    with pytest.raises(ZeroDivisionError):
        pipeline(photo, A, progress=lambda _: 1 / 0, **FAST)


@pytest.mark.parametrize("strength", [1, 0.9])
def test_tiles_have_no_seams(pipeline, strength):
    overlay = Overlay(load_photo("rocket", (90, 90)), Image.linear_gradient("L").resize((90, 90)), (40, 20))
    layers = [ImageLayer(load_photo("coffee", (150, 100)).point(lambda level: 64 + level // 2), [overlay])]
    compositor = TiledCompositor(pipeline.runtime, load_photo(size=(420, 270)), Look.of(A, strength=strength))
    whole, tiled = (compositor.composite_layers(layers, lambda _: None, side) for side in (4096, 37))
    assert np.abs(np.asarray(whole, int) - np.asarray(tiled)).max() <= 2  # each of the two filter passes rounds


def test_upscaling_in_bands_equals_upscaling_at_once(pipeline, monkeypatch):
    photo, look = Photo.load(load_photo(size=(630, 420))), Look.of(A, **FAST)
    expected = pipeline.render(photo, look)
    monkeypatch.setattr("stylekit.postprocess.upscaling.BAND_PIXELS", 5000)
    assert compute_difference(pipeline.render(photo, look), expected) < 0.001


class HostTransferRecorder(TorchDispatchMode):
    """Records floating-point tensors that are created on the CPU. Images are uploaded as bytes."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.is_cpu and result.dtype != torch.uint8 and result.ndim:
            self.operations.append(operation)
        if "linalg" in str(operation) and not any(name in str(operation) for name in ("inv_ex", "norm")):
            self.operations.append(operation)  # the other solvers check their result on the host
        return result


@pytest.mark.parametrize(("build", "options"), MODELS_WITH_EVERY_STAGE)
@torch.no_grad()
def test_each_photo_of_a_batch_gets_the_result_that_it_gets_alone(build, options):
    pipeline = build_pipeline(build(smooth_detail=True, match_spectrum=True, match_colors=True))
    stylizer, look = Stylizer(pipeline.model, pipeline.face_segmenter, pipeline.runtime), Look.of([A, B], **options)
    masks = {"astronaut": Image.new("L", (12, 8), 255), "coffee": None, "cat": Image.new("L", (12, 8), 160)}
    sources = [WorkingImage(load_photo(name, (96, 64)), name, mask) for name, mask in masks.items()]
    for source, result in zip(sources, stylizer.stylize_images(sources, look), strict=True):
        (expected,) = stylizer.stylize_images([source], look)
        torch.testing.assert_close(result.image, expected.image, atol=1e-3, rtol=0)
        assert torch.equal(result.patch_layers[1].indices, expected.patch_layers[1].indices)


@pytest.mark.parametrize(("build", "options"), MODELS_WITH_EVERY_STAGE)
@torch.no_grad()
def test_the_hot_path_never_synchronizes_with_the_device(build, options, monkeypatch):
    """A meta tensor has no values, so `item`, `cpu`, `unique`, `nonzero` and any branch on a value raise."""
    monkeypatch.setattr("stylekit.runtime.select_device", torch.device)
    pipeline, look = (
        build_pipeline(build(smooth_detail=True, match_spectrum=True, match_colors=True), "meta"),
        Look.of([A, B], **options),
    )
    for style in look.styles:
        style.exclusion_mask  # noqa: B018 - computed on the host, once per style
    source = WorkingImage(PHOTO, "key", Image.new("L", (12, 8), 255))
    with HostTransferRecorder() as recorder:
        stylizer = Stylizer(pipeline.model, pipeline.face_segmenter, pipeline.runtime)
        faceless = replace(source, key=None, face_mask=None)
        batches = [source], [faceless], [source, faceless]
        results = [result.image for batch in batches for result in stylizer.stylize_images(batch, look)]
    assert all(result.is_meta for result in results) and recorder.operations == []
    with pytest.raises((RuntimeError, NotImplementedError)):
        bool(results[0].any())
