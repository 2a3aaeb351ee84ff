"""Masks at the output size, without any network."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from stylekit import StylekitError
from stylekit.photo import Photo
from stylekit.regions import SELECTION_TOLERANCE, RegionMaps, Regions, prepare_mask
from stylekit.runtime import Runtime
from stylekit.segmentation.masks import CoarseMask
from stylekit.selection import render_mask, select_subject
from tests.support import are_identical

SIZE = 1500, 1200
RUNTIME = Runtime("cpu")


def draw_head(hair_length):
    mask = Image.new("L", SIZE)
    draw = ImageDraw.Draw(mask)
    draw.circle((750, 600), 300, 255)
    for angle in np.linspace(0, 2 * np.pi, 40, endpoint=False):
        draw.line(
            [(750, 600), tuple((750, 600) + (300 + hair_length) * np.array([np.cos(angle), np.sin(angle)]))], 255, 2
        )
    return mask


@pytest.fixture(scope="module")
def photo():
    image = Image.composite(
        Image.new("RGB", SIZE, (90, 50, 30)), Image.new("RGB", SIZE, (150, 190, 230)), draw_head(10)
    )
    noise = np.random.default_rng(0).integers(0, 8, (*SIZE[::-1], 3), np.uint8)
    return Photo.load(np.asarray(image) + noise)


def test_a_full_size_mask_is_used_exactly(photo):
    assert are_identical(render_mask(RUNTIME, photo, draw_head(100)), draw_head(100))


@pytest.mark.parametrize("source", [draw_head(0).reduce(10), CoarseMask(draw_head(0), SELECTION_TOLERANCE)])
def test_a_coarse_mask_gains_the_hair_and_leaves_no_halo(photo, source):
    actual, expected = np.asarray(render_mask(RUNTIME, photo, source)), np.asarray(draw_head(10)) > 0
    assert actual[expected & (np.asarray(draw_head(0)) == 0)].mean() > 200
    assert (np.abs(actual - 255.0 * expected) > 64).sum() < 200  # the outline is 1,900 pixels long


def test_tiles_join_without_seams(photo):
    compute_mask = prepare_mask(RUNTIME, photo, draw_head(0).reduce(10)).compute_tile
    whole, part = compute_mask((0, 0, *SIZE)), compute_mask((400, 250, 800, 650))
    torch.testing.assert_close(part, whole[..., 250:650, 400:800], atol=2e-3, rtol=0)


def test_a_small_gradient_stays_a_gradient(photo):
    gradient = Image.linear_gradient("L").resize((30, 24))
    actual = np.asarray(render_mask(RUNTIME, photo, gradient), float)
    assert np.abs(actual - np.asarray(gradient.resize(SIZE, Image.Resampling.BILINEAR))).max() < 3


@pytest.mark.parametrize("size", [(2, 2), (3000, 2), (3, 500)])
def test_any_photo_shape_takes_a_mask(size):
    mask = render_mask(RUNTIME, Photo.load(Image.new("RGB", size)), Image.new("L", (1, 1), 255))
    assert mask.size == size and mask.getextrema() == (255, 255)


def test_overlapping_masks_share_a_pixel_by_their_strengths():
    photo, white = Photo.load(Image.new("RGB", (4, 4))), Image.new("L", (4, 4), 255)
    regions = Regions([white, None, white], Image.new("L", (4, 4), 51), [1, 1, 0.25])
    tile = RegionMaps(RUNTIME, photo, regions, 3).compute_tile((0, 0, 1, 1))
    assert tile.layer_weights.flatten().tolist() == pytest.approx([0, 0.8, 0.2])
    assert float(tile.opacity) == pytest.approx(0.625 * 0.8)


@pytest.mark.parametrize("strengths", [[1], [1, 2], [1, float("nan")], 0.5, [1, "1"]])
def test_invalid_strengths_are_named(strengths):
    with pytest.raises(StylekitError, match="mask_strengths"):
        RegionMaps(RUNTIME, Photo.load(Image.new("RGB", (4, 4))), Regions(mask_strengths=strengths), 2)


@pytest.mark.parametrize("points", [[], (1, 2), [(1, 2, 3)], [(5, 1)], [(1, -1)], [("1", 1)], "center"])
def test_invalid_points_are_named_before_any_download(points):
    with pytest.raises(StylekitError, match="points"):
        select_subject(Image.new("RGB", (4, 4)), points)
