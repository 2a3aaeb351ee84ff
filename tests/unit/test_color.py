"""The correction of a result's low-frequency colors."""

import torch
import torch.nn.functional as F

from stylekit.ops.image import split_frequency_bands
from stylekit.ops.linalg import compute_matrix_sqrt
from stylekit.ops.tree import compute_weighted_sum
from stylekit.postprocess.color import extract_low_band, match_colors, measure_color_moments

NO_FACES = torch.zeros(1, 1, 32, 32)


def make_image(mean, contrast):
    colors = F.interpolate(torch.randn(1, 3, 4, 4), 256, mode="bicubic")
    return torch.tensor(mean).view(1, 3, 1, 1) + contrast * colors + 0.03 * torch.randn(1, 3, 256, 256)


def measure_low_band(image):
    return measure_color_moments(extract_low_band(image))


def test_the_low_band_gets_the_target_moments_and_the_detail_is_unchanged():
    image, target = make_image((0.5, 0.5, 0.5), 0.08), measure_low_band(make_image((0.3, 0.4, 0.7), 0.2))
    result = match_colors(image, target, NO_FACES)
    torch.testing.assert_close(measure_low_band(result).mean, target.mean, atol=0.005, rtol=0)
    actual, expected = (compute_matrix_sqrt(x.compute_covariance()) for x in (measure_low_band(result), target))
    assert (actual - expected).norm() < 0.15 * expected.norm()
    before, after = (split_frequency_bands(x).detail for x in (image, result))
    assert (after - before).std() < 0.3 * before.std()


def test_blended_moments_are_those_of_the_mixed_pixels():
    first, second = make_image((0.7, 0.2, 0.2), 0.05), make_image((0.2, 0.2, 0.7), 0.1)
    blended = compute_weighted_sum([measure_color_moments(x) for x in (first, second)], [1 / 3, 2 / 3])
    torch.testing.assert_close(vars(blended), vars(measure_color_moments(torch.cat([first, second, second], 3))))


def test_the_correction_is_linear_in_the_amount():
    image, target = make_image((0.5, 0.5, 0.5), 0.08), measure_low_band(make_image((0.3, 0.4, 0.7), 0.2))
    expected = image.lerp(match_colors(image, target, NO_FACES), 0.25)
    torch.testing.assert_close(match_colors(image, target, NO_FACES, 0.25), expected)


def test_a_face_gets_the_mean_color_but_little_of_the_contrast():
    image, target = make_image((0.5, 0.5, 0.5), 0.05), measure_low_band(make_image((0.3, 0.4, 0.7), 0.2))
    plain, on_face = (match_colors(image, target, mask) - image for mask in (NO_FACES, NO_FACES + 1))
    torch.testing.assert_close(on_face.mean((2, 3)), plain.mean((2, 3)), atol=0.03, rtol=0)
    assert on_face.std((2, 3)).mean() < 0.5 * plain.std((2, 3)).mean()


def test_a_uniform_image_stays_uniform():
    target = measure_low_band(make_image((0.3, 0.4, 0.7), 0.2))
    result = match_colors(torch.full((1, 3, 256, 256), 0.5), target, NO_FACES)
    torch.testing.assert_close(result, target.mean[..., None].expand_as(result), atol=1e-3, rtol=0)
