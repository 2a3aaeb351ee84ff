"""Tiled upscaling and resampling, and the work that regions save."""

import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps

from stylekit.io.arrays import convert_to_image
from stylekit.models.upsampler import Upsampler, UpsamplerConfig
from stylekit.postprocess.resampling import resample_tile
from stylekit.postprocess.upscaling import StylizedImage, Upscaler
from stylekit.progress import make_subprogress
from stylekit.runtime import Runtime
from tests.support import compute_difference, load_photo
from tests.unit.conftest import build_pipeline, build_stvae


@pytest.mark.parametrize("box", [(0, 0, 101, 77), (0, 30, 101, 31), (40, 60, 90, 77)])
def test_a_resampled_tile_is_a_crop_of_the_resized_map(box):
    field, (left, top, right, bottom) = torch.rand(1, 4, 9, 13), box
    expected = F.interpolate(field, (77, 101), mode="bilinear")[..., top:bottom, left:right]
    torch.testing.assert_close(resample_tile(field, (101, 77), box), expected)


@torch.no_grad()
def test_upscaling_in_tiles_has_no_seams():
    upsampler, image = Upsampler(UpsamplerConfig(4, 2)), torch.rand(1, 3, 301, 523)
    upsampler.output.weight.normal_(0, 0.3)
    stylized, upscaler = StylizedImage(image, torch.zeros(1, 1, 1, 1)), Upscaler(Runtime("cpu", "float32"), upsampler)
    actual = upscaler.upscale_image(stylized, 4 * image[0, 0].numel(), make_subprogress(None))
    assert compute_difference(actual, convert_to_image(upsampler(image))) < 0.001


def test_layers_are_upscaled_only_where_their_masks_show_them(monkeypatch):
    monkeypatch.setattr("stylekit.postprocess.upscaling.CPU_TILE_SIDE", 32)
    pipeline, photo, mask = build_pipeline(build_stvae()), load_photo(size=(512, 512)), Image.new("L", (512, 512))
    mask.paste(255, (0, 0, 256, 512))
    options, calls = {"stroke_size": 2, "patch_strength": 0}, []
    pipeline.upsampler.register_forward_hook(lambda *_: calls.append(None))
    single = pipeline(photo, "pencil", **options)
    calls_per_layer = len(calls)
    result = pipeline(photo, ["pencil", "mosaic"], masks=[mask, ImageOps.invert(mask)], **options)
    assert calls_per_layer <= len(calls) - calls_per_layer <= 1.25 * calls_per_layer
    assert compute_difference(*(image.crop(mask.getbbox()) for image in (result, single))) == 0
